"""Drag a few periodic parameters from one mode to another, slowly enough for all the others to give way.

Springs are tied to the parameters, at points drawn from their exact conditional, and move during one long
trajectory. A Metropolis test on the whole change of energy then keeps the move exact (Nilmeier, Crooks, Minh and
Chodera, PNAS 2011). The modes are those in which the ladders were found, so they share places but never states.
"""

from typing import NamedTuple

import numpy as np

from remcmpi.compiled.cache import helper
from remcmpi.compiled.kernels import Doubles, Table
from remcmpi.sampler.hmc import Scratch, State, copy_state, dot, kick_share
from remcmpi.sampler.metric import Metric, kick
from remcmpi.sampler.settings import Drag
from remcmpi.sampler.space import wrap
from remcmpi.sampler.streams import Stream, normal, uniform
from remcmpi.sampler.target import Target, evaluate, set_rung

#: Each member of a drag is a parameter of period 2 pi: its index, its value in one mode, and its shift to the other.
INDEX, ORIGIN, SHIFT, TIE = range(4)
MOST_MEMBERS = 4  # more hardly ever arrive
STEPS = 4000
_MOST_DIFFERENCES = 12  # beyond this, dragging them one by one would not make the ladders agree
_MOST_DRAGS = 16
_STIFFNESS = 30.0  # kT per square radian
_STEP_SHARE = 0.5  # of the rung's own step: the metric fits poorly between the modes, and errors have long to add up
_SOFTEST = 0.4  # what is left on the way of the term that fades fastest


class Route(NamedTuple):
    members: Table  # (members, 4), of which the ties are scratch
    beta: float
    weights: Doubles
    step: float


def new_drags(differences: list[Drag], known: list[Drag]) -> list[Drag]:
    """Those of the differences between ladders that are worth dragging, and share no parameter with another drag."""
    taken, new = {member[INDEX] for each in known for member in each}, []
    for each in differences if len(differences) <= _MOST_DIFFERENCES else ():
        if len(each) <= MOST_MEMBERS and taken.isdisjoint(member[INDEX] for member in each):
            taken.update(member[INDEX] for member in each)
            new.append(each)
    return new[: _MOST_DRAGS - len(known)]


@helper
def drag(route: Route, target: Target, metric: Metric, state: State, stream: Stream, scratch: Scratch) -> int:
    """Try to take `state` to the mode that it is further from. Returns the gradients that it took."""
    (position, gradient, misfits), momentum, _, velocity, work = scratch
    members, step, outward = route.members, _STEP_SHARE * route.step, _nearer_origin(route.members, state.position)
    copy_state(state, scratch.proposal)
    for k in range(len(momentum)):
        momentum[k] = normal(stream) if k < len(position) else 0.0
    for member in members:
        member[TIE] = position[int(member[INDEX])] + normal(stream) / np.sqrt(_STIFFNESS)
    fastest = 1.0
    for power in target.terms.power:
        fastest = max(fastest, power)
    dip, first, total = 1.0 - _SOFTEST ** (1.0 / fastest), 0.0, 0.0
    for taken in range(STEPS + 1):
        done = taken / STEPS
        set_rung(target, route.beta * (1.0 - dip * min(1.0, 6.0 * min(done, 1.0 - done))), route.weights)
        energy = evaluate(target, position, gradient, misfits)
        way = (done - np.sin(2 * np.pi * done) / (4 * np.pi)) * (1.0 if outward else -1.0)
        energy += _add_springs(members, way, position, gradient)
        if taken == 0:
            first = energy + 0.5 * dot(momentum, momentum, len(position))
        if not np.isfinite(energy):
            return taken + 1
        kick(metric, kick_share(taken, STEPS) * step, gradient, momentum, velocity, work)
        total = energy + 0.5 * dot(momentum, momentum, len(position)) if taken == STEPS else total
        for k in range(len(position) if taken < STEPS else 0):
            position[k] += step * velocity[k]
    # From the same side, the reverse move would set out the wrong way.
    if _nearer_origin(members, position) != outward and total < first - np.log(uniform(stream)):
        copy_state(scratch.proposal, state)
        wrap(target.space, state.position)
    return STEPS + 1


@helper
def _nearer_origin(members: Table, position: Doubles) -> bool:
    lead = 0.0
    for member in members:
        away = position[int(member[INDEX])] - member[ORIGIN]
        lead += np.cos(away) - np.cos(away - member[SHIFT])
    return lead > 0.0


@helper
def _add_springs(members: Table, way: float, position: Doubles, gradient: Doubles) -> float:
    energy = 0.0
    for member in members:
        stretch = position[int(member[INDEX])] - member[TIE] - way * member[SHIFT]
        energy += 0.5 * _STIFFNESS * stretch**2
        gradient[int(member[INDEX])] += _STIFFNESS * stretch
    return energy
