"""Fold a chain from random torsions, by Langevin dynamics under a rising weight.

The chain first passes through itself; the repulsion comes in once the fold has formed. This finds
starts and is no sampler: its masses follow the gradients, and nothing is accepted or rejected.
"""

from typing import NamedTuple

import numpy as np

from remcmpi.compiled.cache import entry, helper
from remcmpi.compiled.kernels import Doubles, Packed
from remcmpi.sampler.space import wrap
from remcmpi.sampler.streams import Stream, uniform
from remcmpi.sampler.target import Target, evaluate, evaluate_at, unpack_target
from remcmpi.sampler.tempering import LINEAR, conditional


class Schedule(NamedTuple):
    steps: int = 20_000
    first_weight: float = 0.3
    last_weight: float = 100.0  # or what the fit supports, n / chi2, if that is less
    phantom: float = 0.3  # the share of the steps without repulsion
    first_repulsion: float = 1e-4
    step: float = 0.15
    friction: float = 0.01  # the share of the momentum's variance that is renewed at each step


def anneal(target: Target, rng: np.random.Generator, tries: int = 1, schedule: Schedule = Schedule()) -> tuple[Doubles, int]:
    """The best of several tries, and the gradients that they took. Parameters other than torsions stay at zero."""
    size, torsions, packed = len(target.values), len(target.space.periodic), Packed(target)
    folds = np.zeros((tries, size))
    folds[:, :torsions] = rng.uniform(-np.pi, np.pi, (tries, torsions))
    for position in folds:
        stream = rng.integers(2**64, size=1, dtype=np.uint64)
        gradient, momentum, mass = np.zeros(size), np.zeros(torsions), np.zeros(torsions)
        _anneal(packed.address, schedule, stream, position, gradient, np.zeros(len(target.kernels)), momentum, mass)
    energies = np.array([evaluate_at(target, position).energy for position in folds])
    return folds[np.nan_to_num(energies, nan=np.inf).argmin()], tries * (schedule.steps + 1)


@entry
def _anneal(
    context: int, schedule: Schedule, stream: Stream, x: Doubles, gradient: Doubles, misfits: Doubles, momentum: Doubles, mass: Doubles
) -> None:
    target = unpack_target(context)
    kept, noise = np.sqrt(1.0 - schedule.friction), np.sqrt(12.0 * schedule.friction)
    for step in range(schedule.steps):
        _set_weights(target, schedule, step / (schedule.steps - 1), misfits)
        evaluate(target, x, gradient, misfits)
        memory = max(0.01, 1.0 / (step + 1))
        for k in range(len(momentum)):
            mass[k] += memory * (gradient[k] ** 2 + 1.0 - mass[k])
            stride = schedule.step / np.sqrt(mass[k])
            momentum[k] = kept * momentum[k] - stride * gradient[k] + noise * (uniform(stream) - 0.5)
            x[k] += stride * momentum[k]
    wrap(target.space, x)


@helper
def _set_weights(target: Target, schedule: Schedule, done: float, misfits: Doubles) -> None:
    terms = target.terms
    rising = schedule.first_weight * (schedule.last_weight / schedule.first_weight) ** done
    remaining = (1.0 - done) / (1.0 - schedule.phantom)
    for k in range(len(misfits)):
        if terms.size[k] == 0.0:
            weight = schedule.first_repulsion ** max(0.0, 1.1 * remaining - 0.1) if remaining < 1.0 else 0.0
        elif terms.fixed[k] > 0.0:
            weight = min(rising, terms.fixed[k])
        else:
            shape, rate = conditional(terms, k, 1.0, misfits[k])
            weight = min(rising, shape / rate)
        for column in range(4):
            target.tempering[k, column] = 0.5 * weight if column == LINEAR else 0.0
