"""Round trips between ubiquitin's posterior and an unfolded rung, on two ranks. Usage: round_trips.py [TIME]"""

import sys
from tempfile import TemporaryDirectory

import common
import numpy as np
from jobs import remcmpi

from remcmpi.molecule.kinematics import coordinates
from remcmpi.structure.agreement import backbone_atoms, rmsd
from remcmpi_analysis import Ensemble

LADDERS = "--hottest", 0.04, "--replicas", 4 * 40, "--warmup", 300, "--keep-hot"
UNFOLDED = 8.0  # angstrom from the posterior

common.need_ubiquitin()
with TemporaryDirectory() as folder:
    limits = "--sweeps", 10**6, "--time", sys.argv[1] if sys.argv[1:] else "10m", "--seed", 1
    remcmpi("run", *common.PAPER_DATA, *common.PAPER_MODEL, *LADDERS, *limits, "--out", folder, ranks=2, timeout=86400)
    ensemble = Ensemble(folder)
    molecule, progress, last = ensemble.molecule, ensemble.store.progress, ensemble.sweeps - 1
    core = backbone_atoms(molecule, np.arange(len(molecule.residues)) < 72)
    hottest = coordinates(molecule, ensemble.read("hot_position", last)[0, :, -1])[:, core]
    away = float(np.median(rmsd(hottest, ensemble.models(1)[0, core])))
    rungs = ensemble.read("walker").argsort(axis=2)
print(f"{last + 1:,} sweeps, {progress['gradients'] / 1e6:.1f}M gradients, barrier {sum(progress['rejection']):.1f}")
print(f"of {rungs.shape[2]} rungs, a state visits {np.median(np.ptp(rungs, axis=0)) + 1:.0f}, as the median")
common.target(f"the hottest rung is unfolded: {away:.1f} A", away > UNFOLDED)
common.target(f"10 round trips: {progress['round_trips']}", progress["round_trips"] >= 10)
common.finish()
