"""Torsion-angle dynamics while weights are turned up.

Momenta are whitened by the molecule's inertia, so that a step moves all atoms about equally far, whatever the fold.
This is no sampler: it leaves out Coriolis forces, shortens its strides where forces waver, caps its temperature, and
accepts everything.
"""

from typing import NamedTuple

import numpy as np

from remcmpi.compiled.cache import entry, helper
from remcmpi.compiled.kernels import Doubles, Packed, Table
from remcmpi.molecule.inertia import Inertia, factor, turn, whiten
from remcmpi.sampler.model import Start
from remcmpi.sampler.space import wrap
from remcmpi.sampler.streams import Stream, uniform
from remcmpi.sampler.target import Target, evaluate, unbounded, unpack_target
from remcmpi.sampler.tempering import LINEAR, conditional, marginal_energy

_HOLD = 0.12  # the share of the steps at the end, over which the energy is averaged
_LEAST_MASS = 0.14
_TREND = 0.08  # how fast the mean of a force follows it. A steady pull is no reason for short strides


class Pace(NamedTuple):
    step: float
    friction: float  # the share of the momentum's variance that is renewed at each step
    memory: float  # how fast the masses follow the forces' variance
    warmth: float  # the cap on the temperature. Long steps heat the chain beyond what its momenta show


_HOLDING = Pace(0.2, 0.02, 0.03, 1.0)


class Dials(NamedTuple):
    """What annealing turns, each from its first to its last value."""

    weights: Table  # (3, terms) the logarithms of the first and the last, and the share of the rise before it comes in
    nuisances: Table  # (3, nuisances) the first, the last, and the share of the rise after which it moves freely
    pace: Pace


class Body(NamedTuple):
    inertia: Inertia
    scales: Doubles  # one over the root of the mass of each parameter after the torsions


class Dynamics(NamedTuple):
    """The last four are whitened: for each joint, and then for each parameter after the torsions."""

    stream: Stream
    gradient: Doubles
    misfits: Doubles
    momentum: Doubles
    force: Doubles
    trend: Doubles
    mass: Doubles


def cool(
    body: Body, dials: Dials, steps: int, target: Target, rng: np.random.Generator, values: Doubles, skipped: float = 0
) -> Start:
    """It moves the parameters' values, not their free coordinates, since it turns some beyond their bounds."""
    packed, x, rise = Packed(unbounded(target)), values.copy(), int(steps * (1.0 - _HOLD))
    stream, first = rng.integers(2**64, size=1, dtype=np.uint64), int(skipped * rise)
    whitened = np.zeros((4, len(body.inertia.parent) + len(body.scales)))
    dynamics = Dynamics(stream, np.zeros(len(x)), np.zeros(len(target.kernels)), *whitened)
    held = _run(packed.address, body, dials, x, first, rise, steps, dynamics)
    return Start(x, float(np.nan_to_num(held / (steps - rise), nan=np.inf, posinf=np.inf)), steps - first)


@entry
def _run(
    context: int, body: Body, dials: Dials, x: Doubles, first: int, rise: int, steps: int, dynamics: Dynamics
) -> float:
    """Returns the sum of the energies after the rise."""
    target, gradient, misfits, held = unpack_target(context), dynamics.gradient, dynamics.misfits, 0.0
    for step in range(first, steps):
        done = min(1.0, step / rise)
        _set_weights(target, dials, done, misfits)
        _set_nuisances(target, dials, done, x, dynamics.momentum)
        evaluate(target, x, gradient, misfits)
        if step >= rise:
            held += marginal_energy(target.terms, 1.0, misfits, target.tempering[0])
        for i in range(dials.nuisances.shape[1]):
            if done < dials.nuisances[2, i]:
                gradient[len(x) - dials.nuisances.shape[1] + i] = 0.0
        _advance(body, dials.pace if step < rise else _HOLDING, x, dynamics, step - first)
    wrap(target.space, x)
    return held


@helper
def _advance(body: Body, pace: Pace, x: Doubles, dynamics: Dynamics, age: int) -> None:
    (inertia, scales), (stream, gradient, _, momentum, force, trend, mass) = body, dynamics
    joints, squares = len(inertia.parent), 1e-9
    factor(inertia)
    whiten(inertia, gradient, force)
    for i in range(len(scales)):
        force[joints + i] = scales[i] * gradient[inertia.torsions + i]
    for k in range(len(force)):
        squares += momentum[k] ** 2
    kept = np.sqrt((1.0 - pace.friction) * min(1.0, pace.warmth * len(force) / squares))
    for k in range(len(force)):
        momentum[k] = kept * momentum[k] + np.sqrt(12.0 * pace.friction) * (uniform(stream) - 0.5)
    memory = max(pace.memory, 1.0 / (age + 1))
    for k in range(len(force)):
        wavering = force[k] - trend[k]
        trend[k] += _TREND * wavering
        mass[k] += memory * (wavering**2 + _LEAST_MASS - mass[k])
        stride = pace.step / np.sqrt(mass[k])
        momentum[k] -= stride * force[k]
        force[k] = stride * momentum[k]
    turn(inertia, force, x)
    for i in range(len(scales)):
        x[inertia.torsions + i] += scales[i] * force[joints + i]


@helper
def _set_weights(target: Target, dials: Dials, done: float, misfits: Doubles) -> None:
    """A data set's weight rises no further than its fit supports."""
    terms = target.terms
    for k in range(len(misfits)):
        first, last, onset = dials.weights[0, k], dials.weights[1, k], dials.weights[2, k]
        if terms.size[k] > 0.0 and terms.fixed[k] > 0.0:
            last = max(last, np.log(terms.fixed[k]))
        weight = np.exp(first + (last - first) * (done - onset) / (1.0 - onset)) if done >= onset else 0.0
        if terms.size[k] > 0.0:
            shape, rate = conditional(terms, k, 1.0, misfits[k])
            weight = min(weight, terms.fixed[k] or shape / rate)
        target.tempering[k] = 0.0
        target.tempering[k, LINEAR] = 0.5 * weight


@helper
def _set_nuisances(target: Target, dials: Dials, done: float, x: Doubles, momentum: Doubles) -> None:
    count = dials.nuisances.shape[1]
    for i in range(count):
        k, own = len(x) - count + i, len(momentum) - count + i
        first, last = dials.nuisances[0, i], dials.nuisances[1, i]
        if done < dials.nuisances[2, i]:
            x[k], momentum[own] = first + (last - first) * done, 0.0
        else:  # strongly damped, or what they gain on their way down would heat the chain
            x[k], momentum[own] = min(max(x[k], target.space.low[k]), target.space.high[k]), 0.7 * momentum[own]
