"""Leaps: jumps of a few periodic parameters from one of their known modes straight to another.

A leap shifts a box around one mode onto the box around the other, or back. That map is its own inverse, so a
Metropolis test makes it exact. If its members are a chain of hinges, they then close it again.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from remcmpi.compiled.cache import helper
from remcmpi.compiled.kernels import Doubles, Indices, Table
from remcmpi.sampler.drags import INDEX, ORIGIN, SHIFT
from remcmpi.sampler.hinges import COLUMNS, FRAME, Closing, build_closing, close
from remcmpi.sampler.hmc import State, copy_state
from remcmpi.sampler.settings import Leap
from remcmpi.sampler.streams import Stream, uniform
from remcmpi.sampler.target import Target

#: After those of a drag's member: the box's reach, as a share of the period. A leap's two boxes must not overlap.
REACH = 3


class Leaps(NamedTuple):
    per_sweep: int  # tries, most of which cost nothing since the state is in neither box
    choices: Indices  # each leap, as often as its weight says
    starts: Indices  # (leaps + 1,)
    members: Table  # (all members, COLUMNS) of each leap in turn
    closing: Closing


def build_leaps(leaps: Sequence[Leap], count: int, parameters: int) -> Leaps:
    choices = np.repeat(np.arange(len(leaps), dtype=np.uint32), np.array([weight for weight, _ in leaps], int))
    starts = np.cumsum([0, *(len(rows) for _, rows in leaps)]).astype(np.uint32)
    members = np.array([row + [0.0] * (COLUMNS - len(row)) for _, rows in leaps for row in rows], np.float64)
    return Leaps(count if leaps else 0, choices, starts, members.reshape(-1, COLUMNS), build_closing(parameters))


@helper
def choose_leap(leaps: Leaps, target: Target, state: State, stream: Stream, proposal: State) -> float:
    """Fill in the proposal of a random leap. Returns the log of the volume's growth, or -inf if there is none."""
    k = leaps.choices[int(uniform(stream) * len(leaps.choices))]
    members = leaps.members[leaps.starts[k] : leaps.starts[k + 1]]
    end = 0.0 if _is_near(members, 0.0, target, state.position) else 1.0
    if not _is_near(members, end, target, state.position):
        return -np.inf
    copy_state(state, proposal)
    for member in members:
        proposal.position[int(member[INDEX])] += (1.0 - 2.0 * end) * member[SHIFT]
    hinged = abs(members[0, FRAME]) + abs(members[0, FRAME + 1]) + abs(members[0, FRAME + 2]) > 0.0
    growth = close(leaps.closing, members, 1.0 - 2.0 * end, state.position, proposal.position) if hinged else 0.0
    return growth if _is_near(members, 1.0 - end, target, proposal.position) else -np.inf


@helper
def _is_near(members: Table, end: float, target: Target, position: Doubles) -> bool:
    near = True
    for member in members:
        k = int(member[INDEX])
        turns = (position[k] - member[ORIGIN] - end * member[SHIFT]) / (target.space.high[k] - target.space.low[k])
        near &= abs(turns - np.rint(turns)) <= member[REACH]
    return near
