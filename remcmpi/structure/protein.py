"""The posterior of a protein's torsions and of its data sets' weights, as a model like any other."""

from functools import partial

import numpy as np

from remcmpi.molecule import kinematics, repulsion
from remcmpi.restraints import distances
from remcmpi.sampler.model import DataSet, Function, Model, Parameter, Strategy
from remcmpi.structure.agreement import judge_structure
from remcmpi.structure.annealing import anneal, default_schedule
from remcmpi.structure.problem import Problem

RUNGS = 3  # of a ladder, before it grows
_LONG_RANGE = 5  # residues


def protein_model(problem: Problem) -> Model:
    """The parameters are the torsions in radians, then the logarithm of each NOE set's scale."""
    molecule = problem.molecule
    tree, labels = kinematics.build_tree(molecule), molecule.torsion_labels()
    parameters = [Parameter("torsion", len(labels), -np.pi, np.pi, periodic=True, labels=labels)]
    priors: dict[str, Function] = {**repulsion.kernels(repulsion.build_repulsion(molecule, tree.atoms))}
    datasets = []
    for data in problem.datasets:
        scale = -1
        if data.kind == "noe":
            scale = len(labels) + len(parameters) - 1
            parameters.append(Parameter(f"log_scale_{data.name}"))
            priors[f"log_scale_{data.name}"] = distances.scale_prior(scale)
        kernel = distances.kernel(tree.atoms, data.pairs, data.measured, scale)
        values = np.concatenate(data.pairs), data.measured
        datasets.append(DataSet(data.name, kernel, distances.SMALLEST_ERROR[data.kind], values, size=data.used))
    forward, backward = kinematics.kernels(tree)
    return Model(parameters, datasets, priors, before=[forward], after=[backward], strategy=_strategy(problem))


def _strategy(problem: Problem) -> Strategy:
    torsions = len(problem.molecule.torsion_names)
    return Strategy(
        ladders=4,
        rungs=RUNGS,
        # The core fades within the first rungs, where it takes about half of each gap.
        softened={"core": 1.5 * np.sqrt(torsions)},
        first_gaps=(0.5, 0.5),
        warmup=max(300, torsions),
        steps=150,
        trajectory=25,
        acceptance=0.8,
        jumps=25,
        jump_groups=_jump_groups(problem),
        anneal=partial(anneal, default_schedule(torsions)),
        tries=4,
        judge=partial(judge_structure, problem.molecule),
        disagreement=1.15,
    )


def _jump_groups(problem: Problem) -> list[list[int]]:
    """Each side chain; and the backbone's peptides and residues, where no long-range restraint ties them down."""
    molecule = problem.molecule
    residues, names = molecule.torsion_residues, molecule.torsion_names
    tied = np.zeros(len(molecule.residues), bool)
    for data in problem.datasets:
        for pairs in data.pairs:
            first, last = molecule.residue_index[pairs[0]]
            tied[first + 1 : last] |= last - first >= _LONG_RANGE
    loose = ~tied[residues] & np.isin(names, ("phi", "psi"))
    keys = [(np.char.startswith(names, "chi"), residues), (loose, residues), (loose, residues + (names == "psi"))]
    return [np.flatnonzero(chosen & (key == k)).tolist() for chosen, key in keys for k in np.unique(key[chosen])]
