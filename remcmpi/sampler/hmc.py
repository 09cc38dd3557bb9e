"""Hamiltonian Monte Carlo: one leapfrog trajectory, its Metropolis test, and the tuning of its step and length."""

from typing import NamedTuple

import numpy as np

from remcmpi.compiled.cache import helper
from remcmpi.compiled.kernels import Doubles, Singles
from remcmpi.compiled.vectors import aligned, padded
from remcmpi.sampler.metric import Metric, kick
from remcmpi.sampler.streams import Stream, fill_normal, uniform
from remcmpi.sampler.target import Target, evaluate

# A rung's pace: the logarithms of its step and of its trajectories' duration, and the state of their tuning.
LOG_STEP, LOG_DURATION, REVERSALS, LAST_ERROR = range(4)

ACCEPTANCE = 0.8
MAX_STEPS = 512
_DIVERGENT = 1000.0  # kT
#: Tuning lengthens trajectories while the squared distance covered grows faster than this power of their duration.
_GROWTH = 1.4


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
def draw_pace(pace: Doubles, trajectory: int, stream: Stream) -> tuple[float, int]:
    """A step and a number of steps. Both vary, against resonance and to get out of stiff corners."""
    step = np.exp(pace[LOG_STEP])
    steps = (trajectory or np.exp(pace[LOG_DURATION]) / step) * (0.5 + uniform(stream))
    return step * (0.7 + 0.6 * uniform(stream)), int(min(max(1.0, steps + uniform(stream)), MAX_STEPS))


@helper
def propose(
    target: Target,
    metric: Metric,
    state: State,
    energy: float,
    step: float,
    steps: int,
    stream: Stream,
    scratch: Scratch,
) -> Outcome:
    """Integrate from `state`, whose energy is given, into `scratch.proposal`."""
    (position, gradient, misfits), momentum, travelled, velocity, work = scratch
    size = len(position)
    for k in range(size, len(momentum)):
        momentum[k] = 0.0
    fill_normal(stream, momentum[:size])
    start = energy + 0.5 * _dot(momentum, momentum, size)
    for k in range(size):
        position[k], travelled[k] = state.position[k], 0.0
    kick(metric, 0.5 * step, state.gradient, momentum, velocity, work)
    for taken in range(1, steps + 1):
        for k in range(size):
            position[k] += step * velocity[k]
            travelled[k] += momentum[k]
        energy = evaluate(target, position, gradient, misfits)
        if not -np.inf < energy < start + _DIVERGENT:
            return Outcome(energy, 0.0, 0.0, taken)
        kick(metric, step if taken < steps else 0.5 * step, gradient, momentum, velocity, work)
    gain = start - energy - 0.5 * _dot(momentum, momentum, size)
    acceptance = np.exp(min(gain, 0.0)) if np.isfinite(gain) else 0.0
    growth = 2.0 * steps * _dot(travelled, momentum, size) / _dot(travelled, travelled, size)
    return Outcome(energy, acceptance, growth, steps)


@helper
def copy_state(source: State, destination: State) -> None:
    for k in range(len(source.position)):
        destination.position[k], destination.gradient[k] = source.position[k], source.gradient[k]
    for k in range(len(source.misfits)):
        destination.misfits[k] = source.misfits[k]


@helper
def tune_pace(pace: Doubles, outcome: Outcome) -> None:
    """A Robbins-Monro step. By Kesten's rule it shrinks only as the error changes sign, so any scale is found fast."""
    error = outcome.acceptance - ACCEPTANCE
    pace[REVERSALS] += error * pace[LAST_ERROR] < 0.0
    pace[LAST_ERROR] = error
    rate = (1.0 + pace[REVERSALS]) ** -0.8
    pace[LOG_STEP] = min(max(pace[LOG_STEP] + rate * error, -60.0), 30.0)
    if outcome.acceptance > 0.0 and np.isfinite(outcome.growth):
        pace[LOG_DURATION] += (
            0.5 * rate * outcome.acceptance * (min(max(outcome.growth, -3.0), 3.0) - _GROWTH)
        )
    pace[LOG_DURATION] = min(max(pace[LOG_DURATION], pace[LOG_STEP]), pace[LOG_STEP] + np.log(MAX_STEPS / 2))


@helper
def _dot(a: Doubles, b: Doubles, size: int) -> float:
    value = 0.0
    for k in range(size):
        value += a[k] * b[k]
    return value
