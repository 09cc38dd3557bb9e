"""The posterior of a protein's torsions and of its data sets' weights, as a model like any other."""

from functools import partial

import numpy as np

from remcmpi.compiled.kernels import Kernel, Pointer, unpacker
from remcmpi.molecule import kinematics, repulsion
from remcmpi.restraints import distances
from remcmpi.sampler.model import DataSet, Function, Model, Parameter, Strategy
from remcmpi.structure.annealing import anneal
from remcmpi.structure.problem import Problem


def protein_model(problem: Problem) -> Model:
    """The parameters are the torsions in radians, then the logarithm of each NOE set's scale."""
    molecule = problem.molecule
    tree = kinematics.build_tree(molecule)
    labels = molecule.torsion_labels()
    parameters = [Parameter("torsion", len(labels), -np.pi, np.pi, periodic=True, labels=labels)]
    priors: dict[str, Function] = {"repulsion": repulsion.kernel(repulsion.build_repulsion(molecule, tree.atoms))}
    datasets = []
    for data in problem.datasets:
        scale = -1
        if data.kind == "noe":
            scale = len(labels) + len(parameters) - 1
            parameters.append(Parameter(f"log_scale_{data.name}"))
            priors[f"scale_{data.name}"] = distances.scale_prior(scale)
        term = distances.distance_term(tree.atoms, data.pairs, data.measured, scale)
        datasets.append(DataSet(data.name, distances.kernel(term), distances.SMALLEST_ERROR[data.kind], size=data.used))
    forward, backward = kinematics.kernels(tree)
    strategy = Strategy(ladders=4, rungs=1, warmup=500, steps=200, anneal=anneal)
    return Model(parameters, datasets, priors, before=[forward], after=[backward], strategy=strategy)
