"""Metropolis jumps of a few periodic parameters at once, over barriers that HMC seldom crosses."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from remcmpi.compiled.cache import helper
from remcmpi.compiled.kernels import Indices
from remcmpi.sampler.hmc import State, copy_state
from remcmpi.sampler.space import wrap
from remcmpi.sampler.streams import Stream, uniform
from remcmpi.sampler.target import Target, evaluate


class Jumps(NamedTuple):
    per_sweep: int
    starts: Indices  # (groups + 1,)
    members: Indices  # the parameters of each group in turn


def build_jumps(groups: Sequence[Sequence[int]], count: int) -> Jumps:
    starts = np.cumsum([0, *map(len, groups)]).astype(np.uint32)
    return Jumps(count if groups else 0, starts, np.array([k for group in groups for k in group], np.uint32))


@helper
def choose_jump(jumps: Jumps, target: Target, state: State, stream: Stream, proposal: State) -> None:
    """Propose to turn one member of a random group, and each of the others by chance."""
    group = int(uniform(stream) * (len(jumps.starts) - 1))
    members = jumps.members[jumps.starts[group] : jumps.starts[group + 1]]
    certain = int(uniform(stream) * len(members))
    copy_state(state, proposal)
    for i, k in enumerate(members):
        if i == certain or uniform(stream) < 0.3:
            proposal.position[k] += _turn(stream) * (target.space.high[k] - target.space.low[k])


@helper
def try_proposal(target: Target, state: State, energy: float, growth: float, stream: Stream, proposal: State) -> float:
    """The Metropolis test of a move that scales volume by exp(growth). Returns the new energy."""
    wrap(target.space, proposal.position)
    proposed = evaluate(target, proposal.position, proposal.gradient, proposal.misfits)
    if -np.inf < proposed < energy + growth - np.log(uniform(stream)):
        copy_state(proposal, state)
        return proposed
    return energy


@helper
def _turn(stream: Stream) -> float:
    """A share of the period, as likely as its reverse: a third between rotamers, a half to flip a ring, or any."""
    kind, u = uniform(stream), uniform(stream)
    if kind < 0.3:
        return 1 / 3 if u < 0.5 else -1 / 3
    return 0.5 if kind < 0.45 else u - 0.5
