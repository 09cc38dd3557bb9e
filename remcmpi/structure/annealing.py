"""Fold a chain from random torsions, by Langevin dynamics under a rising weight.

The chain first passes through itself, and the repulsion comes in slowly once the fold has formed. This finds
starts and is no sampler: its masses follow the gradients, and nothing is accepted or rejected.
"""

from typing import NamedTuple

import numpy as np

from remcmpi.compiled.cache import entry, helper
from remcmpi.compiled.kernels import Doubles, Packed
from remcmpi.sampler.hmc import State
from remcmpi.sampler.model import Start
from remcmpi.sampler.space import wrap
from remcmpi.sampler.streams import Stream, uniform
from remcmpi.sampler.target import Target, evaluate, unpack_target
from remcmpi.sampler.tempering import LINEAR, conditional, marginal_energy


class Schedule(NamedTuple):
    steps: int
    first_weight: float = 5.0
    last_weight: float = 100.0  # or what the fit supports, n / chi2, if that is less
    phantom: float = 0.05  # the share of the rise without repulsion
    first_repulsion: float = 1e-4  # much more would melt the fold while the weight is low
    hold: float = 0.12  # the share of the steps at the end, over which the energy is averaged
    quick: float = 0.1  # the steps of a quick fold, as a share
    quick_weight: float = 1.0
    step: float = 0.16
    friction: float = 0.004  # the share of the momentum's variance that is renewed at each step


def default_schedule(torsions: int) -> Schedule:
    return Schedule(steps=int(min(120 * torsions, 2400 * np.sqrt(torsions))) + 1000)


def anneal(schedule: Schedule, target: Target, rng: np.random.Generator) -> Start:
    """A quick fold chooses the topology, and a slow one from there settles the detail.

    Distances cannot tell a fold from its mirror image, so the quick one is tried mirrored as well.
    The torsions are the target's periodic parameters. Any others stay at zero.
    """
    torsions = len(target.space.periodic)
    quick = schedule._replace(
        steps=int(schedule.steps * schedule.quick), phantom=0.5, first_weight=schedule.quick_weight
    )
    random = np.zeros(len(target.values))
    random[:torsions] = rng.uniform(-np.pi, np.pi, torsions)
    folds = [_cool(quick, target, rng, random)]
    folds.append(_cool(quick, target, rng, -folds[0].position))
    best = min(folds, key=lambda fold: np.nan_to_num(fold.energy, nan=np.inf))
    return _cool(schedule, target, rng, best.position)._replace(gradients=schedule.steps + len(folds) * quick.steps)


def _cool(schedule: Schedule, target: Target, rng: np.random.Generator, position: Doubles) -> Start:
    packed, torsions = Packed(target), len(target.space.periodic)
    state = State(position.copy(), np.zeros(len(position)), np.zeros(len(target.kernels)))
    stream = rng.integers(2**64, size=1, dtype=np.uint64)
    energy = _anneal(packed.address, schedule, stream, state, np.zeros(torsions), np.zeros(torsions))
    return Start(state.position, energy, schedule.steps)


@entry
def _anneal(context: int, schedule: Schedule, stream: Stream, state: State, momentum: Doubles, mass: Doubles) -> float:
    target, (x, gradient, misfits) = unpack_target(context), state
    kept, noise = np.sqrt(1.0 - schedule.friction), np.sqrt(12.0 * schedule.friction)
    rise, held = int(schedule.steps * (1.0 - schedule.hold)), 0.0
    for step in range(schedule.steps):
        _set_weights(target, schedule, min(1.0, step / rise), misfits)
        evaluate(target, x, gradient, misfits)
        if step >= rise:
            held += marginal_energy(target.terms, 1.0, misfits, target.tempering[0])
        memory = max(0.01, 1.0 / (step + 1))
        for k in range(len(momentum)):
            momentum[k] = kept * momentum[k] + noise * (uniform(stream) - 0.5)
        for k in range(len(momentum)):
            mass[k] += memory * (gradient[k] ** 2 + 1.0 - mass[k])
            stride = schedule.step / np.sqrt(mass[k])
            momentum[k] -= stride * gradient[k]
            x[k] += stride * momentum[k]
    wrap(target.space, x)
    return held / (schedule.steps - rise)


@helper
def _set_weights(target: Target, schedule: Schedule, done: float, misfits: Doubles) -> None:
    terms = target.terms
    rising = schedule.first_weight * (schedule.last_weight / schedule.first_weight) ** done
    remaining = (1.0 - done) / (1.0 - schedule.phantom)
    for k in range(len(misfits)):
        if terms.size[k] == 0.0:
            weight = schedule.first_repulsion**remaining if remaining < 1.0 else 0.0
        elif terms.fixed[k] > 0.0:
            weight = min(rising, terms.fixed[k])
        else:
            shape, rate = conditional(terms, k, 1.0, misfits[k])
            weight = min(rising, shape / rate)
        target.tempering[k] = 0.0
        target.tempering[k, LINEAR] = 0.5 * weight
