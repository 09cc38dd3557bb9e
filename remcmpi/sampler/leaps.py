"""Leaps: jumps of a group of periodic parameters from one of its known modes straight to another.

A leap shifts a box around one mode onto the box around the other, or back. That map is its own inverse and keeps
volume, so a Metropolis test makes it exact. The modes are those in which the ladders were found.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from remcmpi.compiled.cache import helper
from remcmpi.compiled.kernels import Doubles, Indices, Table
from remcmpi.sampler.convergence import Array, Draws
from remcmpi.sampler.drags import INDEX, ORIGIN, SHIFT
from remcmpi.sampler.hmc import State, copy_state
from remcmpi.sampler.settings import Drag
from remcmpi.sampler.streams import Stream, uniform
from remcmpi.sampler.target import Target

_REACH = 0.11  # of a box from its mode, as a share of the period
_SAMPLE, _MOST_MODES, _RAREST = 300, 6, 0.015  # draws that are searched; and the share of them that makes a mode
_MOST_REPEATS = 12


class Leaps(NamedTuple):
    per_sweep: int  # tries, most of which cost nothing since the state is in neither box
    starts: Indices  # (leaps + 1,)
    members: Table  # (all members, 3) of each leap in turn, as those of a drag


def build_leaps(leaps: Sequence[Drag], count: int) -> Leaps:
    starts = np.cumsum([0, *map(len, leaps)]).astype(np.uint32)
    return Leaps(count if leaps else 0, starts, np.reshape([row for each in leaps for row in each], (-1, 3)) * 1.0)


def find_leaps(groups: Sequence[Sequence[int]], draws: Draws) -> list[Drag]:
    """Between the modes of each group. Those that the ladders visit unevenly are listed, and so tried, more often."""
    sample, leaps = draws.positions[:: 1 + draws.log_posterior.size // _SAMPLE], []
    for group in map(list, groups):
        periods = draws.periods[group]
        for (first, in_first), (second, in_second) in combinations(_modes(sample[..., group] / periods), 2):
            # Boxes must not overlap. A group's later members, such as the tip of a side chain, turn easily anyway.
            if np.abs(shift := _around(second - first))[:2].max() > 2 * _REACH + 0.001:
                members = np.column_stack([group, first * periods, shift * periods]).tolist()
                leaps += [members] * (1 + int(min(50 * _unevenness(in_first, in_second), _MOST_REPEATS)))
    return leaps


def _around(turns: np.ndarray) -> np.ndarray:
    return turns - np.rint(turns)


def _modes(turns: Array) -> Iterator[tuple[Array, np.ndarray]]:
    """Of (draws, ladders, members), the densest first: each one's centre, and which draws are its own."""
    points = turns.reshape(-1, turns.shape[-1])
    near, left = np.ones((len(points), len(points)), bool), np.ones(len(points), bool)
    for column in points.T.astype(np.float32):
        near &= np.abs(_around(column[:, None] - column)) < _REACH
    for _ in range(_MOST_MODES):
        own = near[(near[:, left].sum(1) * left).argmax()] & left
        if own.sum() < max(2, _RAREST * len(points)):
            return
        left &= ~own
        yield np.angle(np.exp(2j * np.pi * points[own]).mean(0)) / (2 * np.pi), own.reshape(turns.shape[:2])


def _unevenness(first: np.ndarray, second: np.ndarray) -> float:
    """Of the variance in which of two modes a draw is, the share that lies between the ladders, beyond chance."""
    lead = first * 1.0 - second
    return max(float(lead.mean(0).var() / lead.var()) - 1 / len(lead), 0.0)


@helper
def choose_leap(leaps: Leaps, target: Target, state: State, stream: Stream, proposal: State) -> bool:
    """Fill in the proposal of a random leap, if the state is in either of its boxes."""
    k = int(uniform(stream) * (len(leaps.starts) - 1))
    members = leaps.members[leaps.starts[k] : leaps.starts[k + 1]]
    for end in 0.0, 1.0:
        if _is_near(members, end, target, state.position):
            copy_state(state, proposal)
            for member in members:
                proposal.position[int(member[INDEX])] += (1.0 - 2.0 * end) * member[SHIFT]
            return True
    return False


@helper
def _is_near(members: Table, end: float, target: Target, position: Doubles) -> bool:
    near = True
    for member in members:
        k = int(member[INDEX])
        turns = (position[k] - member[ORIGIN] - end * member[SHIFT]) / (target.space.high[k] - target.space.low[k])
        near &= abs(turns - np.rint(turns)) < _REACH
    return near
