"""Fold a chain from random torsions, to start a ladder from.

The chain first passes through itself, and the repulsion comes in slowly once the fold has formed.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from remcmpi.molecule.angles import measure_torsions
from remcmpi.molecule.inertia import build_inertia
from remcmpi.molecule.kinematics import Tree, conformation_size
from remcmpi.molecule.placement import random_placements
from remcmpi.molecule.topology import Molecule
from remcmpi.restraints.likelihood import Term
from remcmpi.restraints.nuisances import Nuisances
from remcmpi.sampler.model import DataSet, Start
from remcmpi.sampler.space import free_coordinates
from remcmpi.sampler.target import Target
from remcmpi.structure.dynamics import Body, Dials, Pace, cool

_STEPS = 8.0  # for each torsion in the first slow pass, at an effort of 0
_QUICK = 0.4  # the steps of a quick fold, as a share of those
_PASSES = (1.0, 1.4, 3.0, 6.0)  # and of each slow pass
_SETTLED = 0.12  # kT for each torsion, within which two passes agree
_QUICK_WEIGHTS, _SLOW_WEIGHTS = 0.05, 1.5  # where the data's weights begin, as shares of their kind's first
_QUICK_PACE, _SLOW_PACE = Pace(0.6, 0.003, 0.06, 1.0), Pace(0.34, 0.006, 0.03, 0.5)
_QUICK_DOUBT = -20.0  # the logarithm of the share of false restraints that a quick fold begins with
_REFINING = 0.6  # the share of the rise that a given start skips
_MOST_WORK = 2e8  # steps times torsions, beyond which a try grows no longer: a signal must wait for its end
# The share of each part of the prior that annealing begins with. More repulsion would melt the fold.
_FIRST_SHARES = {"repulsion": 2.5e-3, "core": 1e-5, "torsions": 0.05, "cohesion": 0.01, "links": 1e-3}
_PLACEMENT_MASS, _NUISANCE_MASS = 150.0, 4.0  # the first is for each atom of the body


class Plan(NamedTuple):
    molecule: Molecule
    body: Body
    quick: Dials
    slow: Dials
    start: NDArray[np.float64] | None  # a conformation to refine


def plan_annealing(
    molecule: Molecule,
    tree: Tree,
    terms: Sequence[Term],
    priors: Sequence[str],
    nuisances: Nuisances,
    start: NDArray[np.float64] | None,
) -> Plan:
    atoms = np.bincount(molecule.bodies)[molecule.bodies[molecule.anchors[:, 0]]]
    placed = np.repeat(_PLACEMENT_MASS * atoms, np.diff(tree.placements.starts))
    body = Body(build_inertia(tree), np.r_[placed, [_NUISANCE_MASS] * len(nuisances.all)] ** -0.5)
    return Plan(molecule, body, _dials(terms, priors, nuisances, True), _dials(terms, priors, nuisances, False), start)


def _dials(terms: Sequence[Term], priors: Sequence[str], nuisances: Nuisances, quick: bool) -> Dials:
    """A quick fold begins with lower weights, lets the chain pass through itself for longer, and doubts data later."""
    lower, onset = (np.log(_QUICK_WEIGHTS), 0.33) if quick else (np.log(_SLOW_WEIGHTS), 0.05)
    weights = np.zeros((3, len(terms) + len(priors)))
    for k, term in enumerate(terms):
        if isinstance(term.dataset, DataSet):
            weights[:2, k] = lower - 2 * np.log(term.errors.first), -2 * np.log(term.errors.typical)
    for k, name in enumerate(priors, len(terms)):
        weights[::2, k] = np.log(_FIRST_SHARES.get(name, 1.0)), onset * (name in ("repulsion", "core"))
    values = np.zeros((3, len(nuisances.all)))
    for k, (parameter, centre, _, first, release) in enumerate(nuisances.all):
        if quick and parameter.name.startswith("log_false_share"):
            first = min(first, _QUICK_DOUBT)
        first += lower * parameter.name.startswith("log_weight")
        values[:, k] = first, centre, np.inf if quick and release else release
    return Dials(weights, values, _QUICK_PACE if quick else _SLOW_PACE)


def anneal(
    plan: Plan, target: Target, rng: np.random.Generator, effort: int = 0, earlier: NDArray[np.float64] | None = None
) -> Start:
    """A quick fold chooses the topology, unless an `earlier` position has one. Slow passes settle the detail.

    Each is longer than the last and loosens the best so far, until two agree. So hard data get more work than easy.
    Each degree of `effort` doubles the steps.
    """
    torsions = len(plan.molecule.torsion_names)
    steps = min(_STEPS * 2.0**effort * (torsions + 30), max(_MOST_WORK / torsions / sum(_PASSES), 3 * torsions))
    nuisances, given = plan.slow.nuisances[0], plan.start if earlier is None else earlier
    best = _quick_fold(plan, int(steps * _QUICK), target, rng, nuisances) if given is None else Start(given, np.inf, 0)
    size = conformation_size(plan.molecule)
    values, energy, gradients = np.append(best.position[:size], nuisances), np.inf, best.gradients
    for share in _PASSES:
        first = np.append(values[:size], nuisances)
        new = cool(plan.body, plan.slow, int(steps * share), target, rng, first, _REFINING * (plan.start is not None))
        agreed, gradients = abs(new.energy - energy) < _SETTLED * torsions, gradients + new.gradients
        if new.energy < energy:
            values, energy = new.position, new.energy
        if agreed:
            break
    space = target.space
    low, high = space.low[space.bounded], space.high[space.bounded]
    values[space.bounded] = np.clip(values[space.bounded], low + 0.02 * (high - low), high - 0.02 * (high - low))
    return Start(free_coordinates(space, values), energy, gradients)


def _quick_fold(
    plan: Plan, steps: int, target: Target, rng: np.random.Generator, nuisances: NDArray[np.float64]
) -> Start:
    """Distances cannot tell a fold from its mirror image, so it is tried mirrored as well."""
    molecule = plan.molecule
    torsions, turns = measure_torsions(molecule, molecule.template), _turns_freely(molecule)
    torsions[turns] = rng.uniform(-np.pi, np.pi, len(turns))
    fold = partial(cool, plan.body, plan.quick, steps, target, rng)
    folds = [fold(np.r_[torsions, random_placements(molecule, rng), nuisances])]
    mirrored = folds[0].position.copy()
    mirrored[turns] *= -1
    folds.append(fold(mirrored))
    return min(folds, key=lambda each: each.energy)._replace(gradients=2 * steps)


def _turns_freely(molecule: Molecule) -> NDArray[np.intp]:
    """The torsions, less omega and proline's phi."""
    proline = np.array([residue.name == "PRO" for residue in molecule.residues])[molecule.torsion_residues]
    return np.flatnonzero((molecule.torsion_names != "omega") & ~(proline & (molecule.torsion_names == "phi")))
