"""CPU seconds for each annealed conformer of ubiquitin near the crystal, failures included, beside OpenMM, on one core.

Usage: conformers.py [OURS THEIRS], the numbers of conformers to try.
"""

import sys
import time
from tempfile import TemporaryDirectory

import common

common.on_one_core()
common.need_ubiquitin()

import numpy as np
import openmm
import openmm_peer
from openmm_peer import INPUTS, MODEL

from remcmpi.formats.coordinates import read_coordinates
from remcmpi.structure.agreement import backbone_atoms, rmsd
from remcmpi.structure.bundles import anneal_structure
from remcmpi.structure.problem import DataOptions, read_problem
from remcmpi_analysis.bundle import Bundle

NEAR = 1.5  # angstrom, over N, CA and C
CORE = 72  # residues: the tail is loose


def ours(count, options):
    """From the files to the stored bundle."""
    with TemporaryDirectory() as scratch, TemporaryDirectory() as folder:
        anneal_structure(INPUTS, scratch, models=1, seed=0, **options)  # fills numba's cache
        start = time.process_time()
        anneal_structure(INPUTS, folder, models=count, seed=1, **options)
        seconds, bundle = time.process_time() - start, Bundle(folder)
        return seconds, bundle.molecule, bundle.models()


def theirs(count):
    """Reading the files is our code, and is not charged to OpenMM."""
    problem = read_problem(INPUTS, DataOptions(**MODEL))
    start = time.process_time()
    models = list(openmm_peer.annealed(problem, count))
    return time.process_time() - start, problem.molecule, models


def cost(name, seconds, molecule, models):
    """Prints and gives the seconds for each conformer near the crystal."""
    core = backbone_atoms(molecule, np.arange(len(molecule.residues)) < CORE)
    crystal = read_coordinates(common.UBIQUITIN / "1UBQ.pdb", molecule)[0, core]
    distances = np.array([rmsd(points[core], crystal) if np.isfinite(points).all() else np.inf for points in models])
    near = int((distances <= NEAR).sum())
    each = seconds / near if near else np.inf
    tally = f"{near} of {len(models)} within {NEAR} A, median {np.median(distances):.2f} A"
    print(f"{name:26} {each:6.2f} s a conformer ({tally})", flush=True)
    return each


our_count, their_count = map(int, sys.argv[1:] or (20, 8))
models = {"default model": {"use": ("noe",), "unambiguous": True}, "the paper's model": MODEL}
costs = {name: cost(f"remcmpi, {name}", *ours(our_count, options)) for name, options in models.items()}
peer = cost(f"OpenMM {openmm.__version__}", *theirs(their_count))
for name, each in costs.items():  # a peer that never folds gives no ratio
    common.target(f"15 times less than OpenMM, with {name}: {peer / each:.1f}", 15 <= peer / each < np.inf)
common.finish()
