"""One rank's replicas, and its part of a sweep: move them, then take rank 0's orders."""

from typing import Annotated, NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from remcmpi.compiled.cache import entry, helper
from remcmpi.compiled.kernels import Doubles, Table, unpacker
from remcmpi.sampler.drags import Route, drag
from remcmpi.sampler.exchange import (
    ACCEPTED,
    GRADIENTS,
    MISFITS,
    SOURCE,
    STOPPING,
    WEIGHTS,
    depends_on_rung,
    partner_rung,
    swap_rows,
)
from remcmpi.sampler.hmc import LOG_STEP, Aims, Leg, Scratch, State, copy_state, draw_pace, propose, tune_pace
from remcmpi.sampler.jumps import Jumps, choose_jump, try_proposal
from remcmpi.sampler.leaps import Leaps, choose_leap
from remcmpi.sampler.metric import Factors, Metric, Moments, observe_gradient, observe_move
from remcmpi.sampler.space import bounded_value, constrain, wrap
from remcmpi.sampler.streams import MOVE, Stream, begin, uniform
from remcmpi.sampler.target import Target, evaluate, set_rung

Tables = Annotated[NDArray[np.float64], types.float64[:, :, ::1]]


class Rungs(NamedTuple):
    """What lasts from sweep to sweep, a row for each replica. Only `position` moves in a swap."""

    position: Table  # (n, parameters) free coordinates
    pace: Table  # (n, 5)
    recent: Tables  # (n, glimpses, parameters) earlier positions, where leaps are learnt from hot rungs too
    scale: Table  # (n, parameters)
    factor: Factors  # (n, padded parameters * width)
    observations: Table  # (n, 1) this and the rest are the moments of warm-up
    moves: Table
    changes: Table
    works: Table
    sums: Table
    products: Tables


class Replicas(NamedTuple):
    seed: int
    first: int  # the index of the first among all replicas
    steps: int  # in a trajectory; 0 where its length is tuned
    aims: Aims
    kept_rungs: int  # how many rungs of each ladder have their positions stored
    target: Target
    jumps: Jumps
    leaps: Leaps
    members: Table  # (most members, 4) of this sweep's drag
    betas: Doubles  # (rungs,)
    rungs: Rungs
    reports: Table  # (n, 3 + 3 * terms)
    orders: Table  # (all replicas, 2 + terms)
    kept: Table  # (those of the n that are stored, parameters) within their bounds
    gradient: Doubles  # scratch (parameters,)
    scratch: Scratch
    stream: Stream


_unpack = unpacker(Replicas)


@entry
def explore(context: int, sweep: int, tuning: bool, stopping: bool, dragged: int) -> None:
    """Move every replica at its own temperature and weights, and write its report.

    If there are `dragged` members, it first tries that drag.
    """
    replicas = _unpack(context)
    for i in range(len(replicas.reports)):
        ladder, rung = divmod(replicas.first + i, len(replicas.betas))
        begin(replicas.stream, replicas.seed, MOVE, ladder, rung, sweep)
        beta, weights = replicas.betas[rung], replicas.orders[replicas.first + i, WEIGHTS:]
        gradients = _drag(replicas, i, replicas.members[:dragged], beta, weights) if dragged else 0
        set_rung(replicas.target, beta, weights)
        _move(replicas, i, tuning)
        set_rung(replicas.target, replicas.betas[partner_rung(rung, len(replicas.betas), sweep)], weights)
        replicas.reports[i, GRADIENTS] += gradients + _report_for_partner(replicas, i)
        replicas.reports[i, STOPPING] = stopping


@helper
def _state(replicas: Replicas, i: int) -> State:
    misfits = replicas.reports[i, MISFITS : MISFITS + len(replicas.target.kernels)]
    return State(replicas.rungs.position[i], replicas.gradient, misfits)


@helper
def _drag(replicas: Replicas, i: int, members: Table, beta: float, weights: Doubles) -> int:
    rungs = replicas.rungs
    route, metric = (
        Route(members, beta, weights, np.exp(rungs.pace[i, LOG_STEP])),
        Metric(rungs.scale[i], rungs.factor[i]),
    )
    return drag(route, replicas.target, metric, _state(replicas, i), replicas.stream, replicas.scratch)


@helper
def _move(replicas: Replicas, i: int, tuning: bool) -> None:
    target, rungs, stream, report = replicas.target, replicas.rungs, replicas.stream, replicas.reports[i]
    state, proposal = _state(replicas, i), replicas.scratch.proposal
    metric = Metric(rungs.scale[i], rungs.factor[i])
    moments = Moments(
        rungs.observations[i], rungs.moves[i], rungs.changes[i], rungs.works[i], rungs.sums[i], rungs.products[i]
    )
    energy, gradients = evaluate(target, state.position, state.gradient, state.misfits), 1
    for k in range(replicas.jumps.per_sweep + replicas.leaps.per_sweep):
        growth = 0.0
        if k < replicas.jumps.per_sweep:
            choose_jump(replicas.jumps, target, state, stream, proposal)
        else:
            growth = choose_leap(replicas.leaps, target, state, stream, proposal)
        if growth > -np.inf:
            energy, gradients = try_proposal(target, state, energy, growth, stream, proposal), gradients + 1
    step, steps, usual = draw_pace(rungs.pace[i], replicas.steps, stream)
    outcome = propose(target, metric, moments, state, energy, Leg(step, steps, tuning), stream, replicas.scratch)
    if uniform(stream) < outcome.acceptance:
        if tuning:
            observe_move(moments, state.position, proposal.position, state.gradient, proposal.gradient)
        copy_state(proposal, state)
        wrap(target.space, state.position)
    if tuning:
        observe_gradient(moments, state.gradient)
        if usual:
            tune_pace(rungs.pace[i], outcome, replicas.aims)
    report[GRADIENTS], report[ACCEPTED] = gradients + outcome.steps, outcome.acceptance
    _report_weights(target, state.position, report[MISFITS + len(state.misfits) :])


@helper
def _report_for_partner(replicas: Replicas, i: int) -> int:
    """The misfits on the rung that has been set. Returns the gradients that it took."""
    position, gradient, own = _state(replicas, i)
    there = replicas.reports[i, MISFITS + 2 * len(own) :]
    if depends_on_rung(replicas.target.terms):
        evaluate(replicas.target, position, gradient, there)
        return 1
    for k in range(len(own)):
        there[k] = own[k]
    return 0


@helper
def _report_weights(target: Target, position: Doubles, weights: Doubles) -> None:
    for k, parameter in enumerate(target.terms.parameter):
        if parameter >= 0.0:
            weights[k] = np.exp(bounded_value(target.space, position, int(parameter)))


@entry
def settle(context: int) -> None:
    """Carry out the swaps within this rank, and fill in the positions to be stored."""
    replicas = _unpack(context)
    position, kept = replicas.rungs.position, 0
    for i in range(len(position)):
        if i + 1 < len(position) and replicas.orders[replicas.first + i, SOURCE] == replicas.first + i + 1:
            swap_rows(position, i, i + 1)
        if (replicas.first + i) % len(replicas.betas) < replicas.kept_rungs:
            constrain(replicas.target.space, position[i], replicas.kept[kept])
            kept += 1
