"""The posterior of a protein's conformation and of its data sets' weights, as a model like any other."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import chain, groupby

import numpy as np

from remcmpi.molecule import cohesion, kinematics, links, placement, repulsion, torsion_prior
from remcmpi.molecule.topology import LONG_RANGE
from remcmpi.restraints import dihedrals, distances, fret, jcouplings, rdcs
from remcmpi.restraints.data import Data
from remcmpi.restraints.likelihood import Scene, Term
from remcmpi.restraints.nuisances import Nuisances
from remcmpi.sampler.model import Function, Model, Parameter, Strategy
from remcmpi.structure.agreement import judge_structure
from remcmpi.structure.annealing import Plan, anneal, plan_annealing
from remcmpi.structure.differences import find_differences
from remcmpi.structure.modes import find_leaps
from remcmpi.structure.problem import Problem

RUNGS = 3  # of a ladder, before it grows
_MODULES = {"dihedral": dihedrals, "jcoupling": jcouplings, "rdc": rdcs, "fret": fret}  # the other kinds are distances
_LAST_PULL = 10.0  # the summed weights of the long-range distances on the rung that is to be unfolded
_PATIENCE = 1.5e9  # gradients times torsions: one to two minutes on two cores


def data_terms(scene: Scene, datasets: Iterable[Data]) -> list[Term]:
    by_module = groupby(datasets, lambda data: _MODULES.get(data.kind, distances))
    return [term for module, members in by_module for term in module.terms(scene, list(members))]


def protein_model(problem: Problem) -> Model:
    """The parameters are the torsions in radians, the placements of any further bodies, then the nuisances."""
    return model_and_terms(problem)[0]


def model_and_terms(problem: Problem) -> tuple[Model, list[Term]]:
    molecule = problem.molecule
    tree, labels = kinematics.build_tree(molecule), molecule.torsion_labels()
    parameters = [Parameter("torsion", len(labels), -np.pi, np.pi, periodic=True, labels=labels)]
    priors: dict[str, Function] = {**repulsion.kernels(repulsion.build_repulsion(molecule, tree.atoms))}
    if problem.prior != "repulsion":
        priors["torsions"] = torsion_prior.kernel(molecule)
        if len(cohesion.centres(molecule)) > 1:
            priors["cohesion"] = cohesion.kernel(molecule, tree.atoms)
    if len(molecule.links):
        priors["links"] = links.kernel(molecule, tree.atoms)
    if placed := list(chain(*placement.placement_labels(molecule))):
        parameters.append(Parameter("placement", len(placed), labels=placed))
        priors["placements"] = placement.prior(tree.placements)
    nuisances = Nuisances(len(labels) + len(placed))
    terms = data_terms(Scene(molecule, tree.atoms, nuisances), problem.datasets)
    parameters += [nuisance.parameter for nuisance in nuisances.all]
    priors["nuisances"] = nuisances.prior()
    plan = plan_annealing(molecule, tree, terms, list(priors), nuisances, problem.start)
    forward, backward = kinematics.kernels(tree)
    datasets, strategy = [term.dataset for term in terms], _strategy(problem, tree, plan)
    strategy = replace(strategy, unfolding=_unfolding(strategy, problem, terms))
    return Model(parameters, datasets, priors, before=[forward], after=[backward], strategy=strategy), terms


def _strategy(problem: Problem, tree: kinematics.Tree, plan: Plan) -> Strategy:
    torsions, groups = len(problem.molecule.torsion_names), _jump_groups(problem)
    return Strategy(
        ladders=4,
        rungs=RUNGS,
        # The core fades within the first rungs, where it takes about half of each gap.
        softened={"core": 1.5 * np.sqrt(torsions)},
        first_gaps=(0.5, 0.5),
        warmup=600,
        steps=32,
        acceptance=0.8,
        banded=True,
        pooled=True,
        jumps=3,
        leaps=12,
        jump_groups=groups,
        find_leaps=partial(find_leaps, problem.molecule, tree, groups),
        anneal=partial(anneal, plan),
        tries=2,
        tolerance=0.75 * np.sqrt(torsions) + 5,
        patience=_PATIENCE / torsions,
        differences=partial(find_differences, problem.molecule),
        drag_every=500,
        precision="float32",  # as are the energies
        judge=partial(judge_structure, problem.molecule),
        disagreement=1.15,
    )


def _unfolding(usual: Strategy, problem: Problem, terms: list[Term]) -> Strategy:
    """Local terms stay whole, which shortens the way and keeps steps long. The kernels fade the long-range ones."""
    pull = sum(term.pull for term in terms)
    local = {data.name: 0.0 for data in problem.datasets if data.kind not in ("rdc", "fret")}
    return replace(
        usual,
        rungs=2 + round(1.45 * np.sqrt(len(problem.molecule.torsion_names))),
        hottest=min(_LAST_PULL / max(pull, 1.0), 0.01),
        softened=local | {"core": 6.0, "cohesion": 1.0},
        warmup=70,
        steps=12,
        jumps=0,
        leaps=4,
        glimpses=10,
        differences=None,
    )


def _jump_groups(problem: Problem) -> list[list[int]]:
    """Each side chain; and the backbone's peptides and residues, where no long-range restraint ties them down."""
    molecule = problem.molecule
    residues, names = molecule.torsion_residues, molecule.torsion_names
    tied = np.zeros(len(molecule.residues), bool)
    ties = [pairs[0] for data in problem.datasets for pairs in data.atoms if pairs.shape[1] == 2]
    held = molecule.residue_index[np.concatenate([np.reshape(ties, (-1, 2)).astype(np.intp), molecule.links])]
    for first, last in np.sort(held).tolist():
        tied[first + 1 : last] |= last - first >= LONG_RANGE
    loose = ~tied[residues] & np.isin(names, ("phi", "psi"))
    keys = [(np.char.startswith(names, "chi"), residues), (loose, residues), (loose, residues + (names == "psi"))]
    return [np.flatnonzero(chosen & (key == k)).tolist() for chosen, key in keys for k in np.unique(key[chosen])]
