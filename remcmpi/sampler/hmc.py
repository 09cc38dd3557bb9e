"""Hamiltonian Monte Carlo: one trajectory, its Metropolis test, and the tuning of its step and length.

Steps come in pairs, with unequal kicks: the two-stage integrator of Blanes, Casas and Sanz-Serna. For the same
gradients, it keeps the energy of a nearly normal target far better than leapfrog does.
"""

from typing import NamedTuple

import numpy as np

from remcmpi.compiled.cache import helper, routine
from remcmpi.compiled.kernels import Doubles, Singles
from remcmpi.compiled.vectors import aligned, padded
from remcmpi.sampler.metric import Metric, Moments, kick, observe_gradient
from remcmpi.sampler.streams import Stream, normal, uniform
from remcmpi.sampler.target import Target, evaluate

# A rung's pace: the logarithms of its step and of its trajectories' duration; whether it has met places
# too stiff for that step; and the state of the tuning.
PACE = LOG_STEP, LOG_DURATION, WARY, REVERSALS, LAST_ERROR = range(5)

_OUTER_KICK = 0.42356  # in steps, at either end of a pair; leapfrog has 0.5
MAX_STEPS = 512
_DIVERGENT, _ON_COURSE = 1000.0, 20.0  # errors in energy, kT
_OBSERVE_EVERY = 6  # steps


class Aims(NamedTuple):
    acceptance: float
    growth: float  # trajectories lengthen while the squared distance grows faster than this power of their duration


#: Alone, a rung goes furthest per gradient. On a ladder it stops sooner, where the energy is least correlated.
GROWTH_ALONE, GROWTH_ON_A_LADDER = 1.0, 1.4


class State(NamedTuple):
    position: Doubles  # (parameters,) free coordinates
    gradient: Doubles  # (parameters,)
    misfits: Doubles  # (terms,)


class Scratch(NamedTuple):
    proposal: State
    momentum: Doubles  # (padded parameters,)
    travelled: Doubles  # (parameters,) the sum of the momenta along the way
    velocity: Doubles  # (parameters,)
    work: Singles  # (2 * padded parameters,)


class Leg(NamedTuple):
    step: float
    steps: int
    tuning: bool  # measure the growth, and add gradients along the way to the moments


class Outcome(NamedTuple):
    energy: float  # of the proposal
    acceptance: float  # probability
    growth: float  # d log(squared distance) / d log(duration) at the end
    steps: int  # taken: fewer than asked if it diverged


def build_scratch(parameters: int, terms: int) -> Scratch:
    proposal = State(np.zeros(parameters), np.zeros(parameters), np.zeros(terms))
    work = aligned(np.zeros(2 * padded(parameters)))
    return Scratch(proposal, np.zeros(padded(parameters)), np.zeros(parameters), np.zeros(parameters), work)


@helper
def draw_pace(pace: Doubles, steps: int, stream: Stream) -> tuple[float, int, bool]:
    """A step, an even number of steps, and whether the step is of the usual size. They vary, against resonance.

    Given `steps`, only their size does. Otherwise a wary rung at times takes far smaller steps, without which it would
    never enter a funnel's neck.
    """
    step, usual = np.exp(pace[LOG_STEP]) * (0.7 + 0.6 * uniform(stream)), True
    if steps:
        return step, steps, usual
    while pace[WARY] and uniform(stream) < 0.35:
        step, usual = step / 3.0, False
    duration = np.exp(pace[LOG_DURATION]) * (0.55 + 0.8 * uniform(stream))
    steps = 2 * int(min(1.0 + 0.5 * duration / step, MAX_STEPS / 2))
    return min(step, duration / steps), steps, usual


@helper
def kick_share(taken: int, steps: int) -> float:
    """The kick after so many steps, as a share of one."""
    return 2.0 - 2.0 * _OUTER_KICK if taken % 2 else 2.0 * _OUTER_KICK if 0 < taken < steps else _OUTER_KICK


@helper
def propose(
    target: Target,
    metric: Metric,
    moments: Moments,
    state: State,
    energy: float,
    leg: Leg,
    stream: Stream,
    scratch: Scratch,
) -> Outcome:
    """Integrate from `state`, whose energy is given, into `scratch.proposal`."""
    step, steps, tuning = leg
    (position, gradient, misfits), momentum, travelled, velocity, work = scratch
    size = len(position)
    for k in range(size, len(momentum)):
        momentum[k] = 0.0
    for k in range(size):
        momentum[k] = normal(stream)
    start = energy + 0.5 * dot(momentum, momentum, size)
    for k in range(size):
        position[k], travelled[k] = state.position[k], 0.0
    kick(metric, _OUTER_KICK * step, state.gradient, momentum, velocity, work)
    for taken in range(1, steps + 1):
        for k in range(size):
            position[k] += step * velocity[k]
        if tuning:
            for k in range(size):
                travelled[k] += momentum[k]
        energy = evaluate(target, position, gradient, misfits)
        if not -np.inf < energy < start + _DIVERGENT:
            return Outcome(energy, 0.0, 0.0, taken)
        kick(metric, kick_share(taken, steps) * step, gradient, momentum, velocity, work)
        if tuning and taken % _OBSERVE_EVERY == 0 and taken + _OBSERVE_EVERY // 2 < steps:
            error = energy + 0.5 * dot(momentum, momentum, size) - start
            if error < _ON_COURSE:
                observe_gradient(moments, gradient)
    gain = start - energy - 0.5 * dot(momentum, momentum, size)
    acceptance = np.exp(min(gain, 0.0)) if np.isfinite(gain) else 0.0
    growth = 2.0 * steps * dot(travelled, momentum, size) / dot(travelled, travelled, size) if tuning else 0.0
    return Outcome(energy, acceptance, growth, steps)


@routine
def copy_state(source: State, destination: State) -> None:
    for k in range(len(source.position)):
        destination.position[k], destination.gradient[k] = source.position[k], source.gradient[k]
    for k in range(len(source.misfits)):
        destination.misfits[k] = source.misfits[k]


@helper
def tune_pace(pace: Doubles, outcome: Outcome, aims: Aims) -> None:
    """A Robbins-Monro step. By Kesten's rule it shrinks only as the error changes sign, so any scale is found fast."""
    error = outcome.acceptance - aims.acceptance
    pace[REVERSALS] += error * pace[LAST_ERROR] < 0.0
    pace[LAST_ERROR] = error
    if pace[REVERSALS] > 10 and outcome.acceptance < np.exp(-_ON_COURSE) and np.isfinite(outcome.energy):
        pace[WARY] = 1.0
    rate = (1.0 + pace[REVERSALS]) ** -0.8
    change = rate * error
    if pace[REVERSALS] == 0.0:  # still searching for the scale, which the duration shares
        change = 0.5 if error > 0.0 else 2.0 * error
        pace[LOG_DURATION] += change
    pace[LOG_STEP] = min(max(pace[LOG_STEP] + change, -60.0), 30.0)
    if outcome.acceptance > 0.0 and np.isfinite(outcome.growth):
        pace[LOG_DURATION] += 0.5 * rate * outcome.acceptance * (min(max(outcome.growth, -3.0), 3.0) - aims.growth)
    pace[LOG_DURATION] = min(
        max(pace[LOG_DURATION], pace[LOG_STEP] + np.log(2.0)), pace[LOG_STEP] + np.log(MAX_STEPS / 2)
    )


@helper
def dot(a: Doubles, b: Doubles, size: int) -> float:
    value = 0.0
    for k in range(size):
        value += a[k] * b[k]
    return value
