"""Round trips between ubiquitin's posterior and an unfolded rung, on two ranks: round_trips.py [TIME [OPTION...]]"""

import sys
from tempfile import TemporaryDirectory

import common
import numpy as np
from jobs import remcmpi

from remcmpi.molecule.kinematics import coordinates
from remcmpi.structure.agreement import backbone_atoms, rmsd
from remcmpi_analysis import Ensemble

UNFOLDED = 8.0  # angstrom from the posterior

common.need_ubiquitin()
with TemporaryDirectory() as folder:
    limits = "--sweeps", 10**6, "--time", sys.argv[1] if sys.argv[1:] else "10m", "--seed", 1
    options = "--unfold", "--keep-hot", *sys.argv[2:], *limits
    remcmpi("run", *common.PAPER_DATA, *options, "--out", folder, ranks=2, timeout=86400)
    ensemble = Ensemble(folder)
    molecule, progress = ensemble.molecule, ensemble.store.progress
    rungs = ensemble.replica_paths(ensemble.sweeps).rungs
    core = backbone_atoms(molecule, np.arange(len(molecule.residues)) < 72)
    hottest = coordinates(molecule, ensemble.read("hot_position", step=50)[:, :, -1])[..., core, :]
    away = float(np.median(rmsd(hottest, ensemble.models(1)[0, core])))
ends = (np.sign(path[(path == 0) | (path == rungs.shape[2] - 1)]) for path in rungs.reshape(len(rungs), -1).T)
turns = np.concatenate([np.diff(each) for each in ends])
print(f"states unfolded {np.sum(turns > 0)} times, and folded {np.sum(turns < 0)} times")
print(f"{len(rungs):,} sweeps, {progress['gradients'] / 1e6:.1f}M gradients, barrier {sum(progress['rejection']):.1f}")
print(f"of {rungs.shape[2]} rungs, a state visits {np.median(np.ptp(rungs, axis=0)) + 1:.0f}, as the median")
common.target(f"the hottest rung is unfolded: {away:.1f} A", away > UNFOLDED)
common.target(f"10 round trips: {progress['round_trips']}", progress["round_trips"] >= 10)
common.finish()
