"""Rank 0's part of a sweep: decide the swaps, then draw the weights.

Swaps are judged with the inferred weights integrated out, so each replica's misfits are all that rank 0
needs. That is exact only because every weight is drawn afresh before anything uses it.
Even and odd pairs take turns, which makes states travel along the ladder instead of diffusing.
"""

from typing import NamedTuple

import numpy as np

from remcmpi.compiled.cache import entry, helper
from remcmpi.compiled.kernels import Doubles, Table, unpacker
from remcmpi.sampler.streams import SWAP, WEIGHT, Stream, begin, gamma, new_stream, uniform
from remcmpi.sampler.tempering import ROW, Terms, conditional, marginal_energy

# A replica's report to rank 0, and rank 0's order to it. Replica = ladder * rungs + rung.
# The misfits are followed by the weights of custom data sets, and then by the misfits on the partner's rung.
STOPPING, GRADIENTS, ACCEPTED, MISFITS = range(4)
COMMAND, SOURCE, WEIGHTS = range(3)
# A walker is a state, followed as it changes rungs.
WALKER, LAST_END = range(2)
_COLD, _HOT = 1.0, 2.0
# Running totals.
SWEEPS, ROUND_TRIPS, ALL_GRADIENTS = range(3)


class Board(NamedTuple):
    seed: int
    terms: Terms
    betas: Doubles  # (rungs,)
    reports: Table  # (replicas, 3 + 3 * terms)
    orders: Table  # (replicas, 2 + terms)
    walkers: Table  # (replicas, 2)
    rejection: Doubles  # (rungs - 1,) the mean over the ladders, summed over sweeps
    acceptance: Doubles  # (rungs,) of HMC, likewise
    totals: Doubles  # (3,)
    tempering: Doubles  # scratch (ROW,)
    stream: Stream


def build_board(seed: int, terms: Terms, betas: Doubles, ladders: int) -> Board:
    rungs, count = len(betas), len(terms.size)
    walkers = np.zeros((ladders * rungs, 2))
    walkers[:, WALKER] = np.arange(len(walkers)) % rungs
    return Board(
        seed=seed,
        terms=terms,
        betas=betas,
        reports=np.zeros((len(walkers), MISFITS + 3 * count)),
        orders=np.zeros((len(walkers), WEIGHTS + count)),
        walkers=walkers,
        rejection=np.zeros(rungs - 1),
        acceptance=np.zeros(rungs),
        totals=np.zeros(3),
        tempering=np.zeros(ROW),
        stream=new_stream(),
    )


unpack_board = unpacker(Board)


@entry
def decide(context: int, sweep: int) -> bool:
    """Turn the reports into orders. Returns whether any rank has asked to stop."""
    board = unpack_board(context)
    rungs, stopping = len(board.betas), False
    ladders = len(board.reports) // rungs
    for replica, report in enumerate(board.reports):
        stopping |= report[STOPPING] != 0.0
        board.totals[ALL_GRADIENTS] += report[GRADIENTS]
        board.acceptance[replica % rungs] += report[ACCEPTED] / ladders
        board.orders[replica, SOURCE] = replica
    for ladder in range(ladders):
        _swap(board, ladder, ladders, sweep)
        _count_round_trip(board, ladder)
        _draw_weights(board, ladder, sweep)
    board.totals[SWEEPS] += 1.0
    return stopping


@helper
def _swap(board: Board, ladder: int, ladders: int, sweep: int) -> None:
    rungs = len(board.betas)
    begin(board.stream, board.seed, SWAP, ladder, 0, sweep)
    first, terms = ladder * rungs, len(board.terms.size)
    # Misfits that do not depend on the rung also tell of the pairs whose turn it is not.
    stride = 2 if depends_on_rung(board.terms) else 1
    for rung in range(sweep % stride, rungs - 1, stride):
        chance = _swap_chance(board, first + rung, rung)
        board.rejection[rung] += stride * (1.0 - chance) / ladders
        board.reports[first + rung, ACCEPTED] = chance
    for a in range(first + sweep % 2, first + rungs - 1, 2):
        if uniform(board.stream) < board.reports[a, ACCEPTED]:
            board.orders[a, SOURCE], board.orders[a + 1, SOURCE] = a + 1, a
            swap_rows(board.reports, a, a + 1)
            swap_rows(board.walkers, a, a + 1)
            for report in board.reports[a : a + 2]:
                for k in range(MISFITS, MISFITS + terms):
                    report[k] = report[k + 2 * terms]


@helper
def depends_on_rung(terms: Terms) -> bool:
    found = False
    for fades in terms.fades:
        found |= fades != 0.0
    return found


@helper
def partner_rung(rung: int, rungs: int, sweep: int) -> int:
    """Its own, where it has no partner in this sweep."""
    return min(max(rung + 1 - 2 * ((rung + sweep) % 2), 0), rungs - 1)


@helper
def _swap_chance(board: Board, replica: int, rung: int) -> float:
    cold, hot = board.reports[replica, MISFITS:], board.reports[replica + 1, MISFITS:]
    gain = 0.0
    for beta, own, other in ((board.betas[rung], cold, hot), (board.betas[rung + 1], hot, cold)):
        gain += marginal_energy(board.terms, beta, own, board.tempering)
        gain -= marginal_energy(board.terms, beta, other[2 * len(board.terms.size) :], board.tempering)
    return np.exp(min(gain, 0.0)) if gain == gain else 0.0


@helper
def _count_round_trip(board: Board, ladder: int) -> None:
    """A round trip goes from rung 0 to the hottest and back."""
    rungs = len(board.betas)
    cold, hot = board.walkers[ladder * rungs], board.walkers[(ladder + 1) * rungs - 1]
    board.totals[ROUND_TRIPS] += cold[LAST_END] == _HOT
    if hot[LAST_END] == _COLD:
        hot[LAST_END] = _HOT
    cold[LAST_END] = _COLD


@helper
def _draw_weights(board: Board, ladder: int, sweep: int) -> None:
    terms, rungs = board.terms, len(board.betas)
    for rung in range(rungs):
        replica = ladder * rungs + rung
        begin(board.stream, board.seed, WEIGHT, ladder, rung, sweep)
        for k in range(len(terms.size)):
            weight = terms.fixed[k]
            if terms.parameter[k] >= 0.0:
                weight = board.reports[replica, MISFITS + len(terms.size) + k]
            elif weight == 0.0:
                shape, rate = conditional(terms, k, board.betas[rung], board.reports[replica, MISFITS + k])
                weight = gamma(board.stream, shape) / rate
            board.orders[replica, WEIGHTS + k] = weight


@helper
def swap_rows(table: Table, a: int, b: int) -> None:
    for k in range(table.shape[1]):
        table[a, k], table[b, k] = table[b, k], table[a, k]
