"""Effective samples for each gradient on ubiquitin, against HMC with unit masses. Usage: efficiency.py [SWEEPS]

Both sample the paper's model from annealed starts. The gradients of all rungs count, and those of warm-up do not.
"""

import sys
from dataclasses import replace
from tempfile import TemporaryDirectory
from unittest.mock import patch

import common

common.need_ubiquitin()

import numpy as np

from remcmpi import sample
from remcmpi.sampler.convergence import diagnose, unwrap
from remcmpi.sampler.warmup import Warmup
from remcmpi.structure.agreement import ordered_residues
from remcmpi.structure.problem import DataOptions, read_problem
from remcmpi.structure.protein import protein_model

SWEEPS = int(sys.argv[1]) if sys.argv[1:] else 2500
INPUTS = [common.UBIQUITIN / "1D3Z.mr", common.UBIQUITIN / "1D3Z.pdb"]
problem = read_problem(INPUTS, DataOptions(use=("noe",), unambiguous=True, prior="repulsion", outliers=False))
molecule, model = problem.molecule, protein_model(problem)


def measure(model, sweeps, **settings):
    """The draws of the torsions, and each one's ESS for 1,000 gradients."""
    with TemporaryDirectory() as folder:
        before = sample(model, folder, seed=1, sweeps=0, **settings).store.progress["gradients"]
        run = sample(model, folder, resume=True, sweeps=sweeps)
        torsions, gradients = np.swapaxes(run["torsion"], 0, 1), run.store.progress["gradients"] - before
    ess = diagnose(unwrap(torsions, np.full(torsions.shape[-1], 2 * np.pi)))[1]
    return torsions, 1000 * ess / gradients


torsions, ours = measure(model, SWEEPS)
plain = replace(model.strategy, rungs=1, steps=250, jumps=0, differences=None, acceptance=0.8)
with patch.object(Warmup, "_tune"):  # which would fit the masses
    theirs = measure(replace(model, strategy=plain), SWEEPS // 2, warmup=100)[1]

names, ordered = molecule.torsion_names, ordered_residues(molecule, torsions)[molecule.torsion_residues]
backbone, watched = np.isin(names, ("phi", "psi")), ordered & np.isin(names, ("phi", "psi", "chi1"))
for what, goal, pick in (
    ("the median backbone torsion", 30, lambda ess: np.median(ess[backbone])),
    ("the slowest ordered backbone or chi1 torsion", 10, lambda ess: ess[watched].min()),
):
    figures = f"{pick(ours):.3g} against {pick(theirs):.3g} for 1,000 gradients, or {pick(ours) / pick(theirs):.1f}"
    common.target(f"{goal} times for {what}: {figures}", pick(ours) >= goal * pick(theirs))
labels = np.array(molecule.torsion_labels())[watched]
print("slowest:", *(f"{labels[k]} {ours[watched][k]:.3g};" for k in np.argsort(ours[watched])[:8]))
common.finish()
