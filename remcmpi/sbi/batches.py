"""Where a training's batches come from: the store, a piece at a time, or the simulator itself.

Both give pairs of free coordinates and simulations, which follow from the step's number.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import count, islice
from typing import Any

import numpy as np

from remcmpi.sbi.journal import Journal
from remcmpi.sbi.plan import SHUFFLE, SIMULATE, VALIDATE
from remcmpi.sbi.prior import Prior
from remcmpi.sbi.simulations import Pairs, Simulator, fresh, require_usable, simulated, usable

PIECE_BYTES, PIECES_KEPT = 2**27, 8
_MOST_HELD_OUT = 3000


class Stored:
    """All simulations so far that lie within `prior`, of which they are exact draws. Up to a tenth is held out."""

    def __init__(self, journal: Journal, prior: Prior) -> None:
        self._journal, ranks, plan = journal, journal.ranks, journal.plan
        run: Any = journal.writer.reader() if ranks.root else None
        theta, valid, shape = ranks.on_root(
            lambda: (run.read("theta"), run.read("valid"), run.layout.columns["x"].shape)
        )
        self._free = prior.free(theta)
        rows = np.flatnonzero(valid & np.isfinite(self._free).all(axis=1))
        ranks.agree(lambda: require_usable(len(rows), len(theta)))
        self._size = size = max(plan.batch, PIECE_BYTES // (4 * math.prod(shape)))
        self._piece = lru_cache(PIECES_KEPT)(lambda k: ranks.on_root(lambda: run.read("x", k * size, (k + 1) * size)))
        held = rows[:: max(10, len(rows) // min(_MOST_HELD_OUT, max(size, 200)))]
        self.held_out = self._free[held], np.concatenate([self._x(part) for part in self._by_piece(held)])
        self._parts = self._by_piece(np.setdiff1d(rows, held))
        per_epoch = sum(-(-len(part) // plan.batch) for part in self._parts)
        self.steps = per_epoch * (plan.epochs or int(np.clip(3000 // per_epoch, 30, 300)))

    def batches(self, first: int) -> Iterator[Pairs]:
        ranks = self._journal.ranks
        for rows in islice(self._rows(), first, None):
            mine = rows[ranks.rank % len(rows) :: ranks.size]
            yield self._free[mine], self._x(mine)

    def _rows(self) -> Iterator[np.ndarray]:
        plan = self._journal.plan
        for epoch in count():
            rng = plan.rng(SHUFFLE, self._journal.standing.round, epoch)
            for k in rng.permutation(len(self._parts)):
                yield from np.array_split(rng.permutation(self._parts[k]), -(-len(self._parts[k]) // plan.batch))

    def _by_piece(self, rows: np.ndarray) -> list[np.ndarray]:
        return np.split(rows, np.flatnonzero(np.diff(rows // self._size)) + 1)

    def _x(self, rows: np.ndarray) -> np.ndarray:
        return self._piece(int(rows[0]) // self._size)[rows % self._size]


class Streamed:
    """Every rank simulates a batch of its own for every step."""

    def __init__(self, journal: Journal, prior: Prior, simulator: Simulator) -> None:
        self._journal, self._prior, self._simulator, plan = journal, prior, simulator, journal.plan
        standing = journal.standing
        theta, x = fresh(simulator, prior, plan, plan.checks, VALIDATE, standing.round)
        self.held_out = prior.free(theta), x
        # From what is left, since a resumed training may have another number of ranks.
        left = plan.simulations * (standing.round + 1) // plan.rounds - standing.simulations
        self.steps = standing.step + max(1, -(-left // (plan.batch * journal.ranks.size)))

    def batches(self, first: int) -> Iterator[Pairs]:
        plan, standing, ranks = self._journal.plan, self._journal.standing, self._journal.ranks
        for step in count(first):
            rng = plan.rng(SIMULATE, standing.round, step, ranks.rank)
            theta, x = simulated(self._simulator, self._prior, plan.batch, rng)
            kept = usable(self._prior, theta, x)
            ranks.add(failed := np.array([(~kept).sum()], float))
            standing.simulations += plan.batch * ranks.size
            standing.failed += int(failed[0])
            yield self._prior.free(theta[kept]), x if kept.all() else x[kept]
