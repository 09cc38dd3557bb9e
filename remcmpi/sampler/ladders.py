"""All the ladders of a run, spread over its ranks, and one sweep of them."""

from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from remcmpi.compiled.kernels import Doubles, Packed
from remcmpi.compiled.vectors import aligned, padded
from remcmpi.sampler import drags, exchange, hmc
from remcmpi.sampler.convergence import Array, Draws
from remcmpi.sampler.exchange import COMMAND, SOURCE, WEIGHTS
from remcmpi.sampler.jumps import build_jumps
from remcmpi.sampler.leaps import build_leaps
from remcmpi.sampler.metric import Metric, Moments, width_for
from remcmpi.sampler.model import Start
from remcmpi.sampler.posterior import Posterior
from remcmpi.sampler.ranks import Ranks
from remcmpi.sampler.replicas import Replicas, Rungs, explore, settle
from remcmpi.sampler.settings import Leap, Status
from remcmpi.sampler.streams import new_stream

Arrays = dict[str, NDArray[Any]]

METRIC_FIELDS = Metric._fields
MOMENT_FIELDS = Moments._fields
_BOARD_FIELDS = ("orders", "walkers", "rejection", "acceptance", "totals")
_GLIMPSE_EVERY = 30  # sweeps
_RUNGS_SEARCHED, _FOLDED_SHARE = 14, 0.8  # for leaps: so many, from this share of a ladder


class Ladders:
    """Each rank holds a consecutive share of the replicas. Every method is collective."""

    def __init__(
        self, posterior: Posterior, ranks: Ranks, seed: int, count: int, betas: Doubles, keep_hot: bool
    ) -> None:
        self.posterior, self.ranks, self.seed, self.count, self.keep_hot = (posterior, ranks, seed, count, keep_hot)
        self.betas = np.array(betas)
        self.board = exchange.build_board(seed, posterior.terms, self.betas, count)
        self.shares = ranks.shares(count * len(betas))
        self.mine = range(*self.shares[ranks.rank : ranks.rank + 2])
        self.replicas = self._build_replicas()
        self._leaps: list[Leap] = []
        self.kept = np.zeros((count, self.replicas.kept_rungs, len(posterior.labels)))
        self._packed_board, self._packed = Packed(self.board), Packed(self.replicas)
        self._gather_reports = ranks.gatherer(self.replicas.reports, self.board.reports)
        self.gather_kept = ranks.gatherer(self.replicas.kept, self.kept.reshape(-1, self.kept.shape[-1]))

    def sweep(self, status: Status, stopping: bool, command: Callable[[bool], int]) -> int:
        """Move, swap and draw the weights. Rank 0's `command(anyone is stopping)` is returned on every rank."""
        orders, number, members = self.board.orders, status.sweep, status.drag_due(self.posterior.strategy.drag_every)
        if status.leaps is not self._leaps:
            self._leaps, tries = status.leaps, self.posterior.strategy.leaps
            self.replicas = self.replicas._replace(leaps=build_leaps(status.leaps, tries, self.kept.shape[-1]))
            self._packed = Packed(self.replicas)
        if members:
            self.replicas.members[: len(members), : drags.TIE] = members
        explore(self._packed.address, number, not status.warm, stopping, len(members))
        self.posterior.raise_failure()
        self._gather_reports()
        if self.ranks.root:
            orders[0, COMMAND] = command(exchange.decide(self._packed_board.address, number) or stopping)
        if self.ranks.comm:
            self.ranks.broadcast(orders)
            self._swap_across_ranks()
        settle(self._packed.address)
        if (glimpses := self.posterior.strategy.glimpses) and number % _GLIMPSE_EVERY == 0:
            newest = number // _GLIMPSE_EVERY % glimpses if number else slice(None)
            self.replicas.rungs.recent.swapaxes(0, 1)[newest] = self.replicas.rungs.position
        return int(orders[0, COMMAND])

    def try_starts(self, status: Status, each: int) -> None:
        """Every rank makes `each` of the pending tries. All rungs of a ladder take the best that it has had.

        The first try of any later attempt sets out from where the ladder stands.
        """
        ranks, rungs = self.ranks, len(self.betas)
        batch, status.tries = status.tries[: each * ranks.size], status.tries[each * ranks.size :]
        mine = batch[slice(*ranks.shares(len(batch))[ranks.rank : ranks.rank + 2])]
        standing = self.snapshot(["position"])
        positions = ranks.on_root(lambda: standing["position"][::rungs])

        def attempt(ladder: int, number: int) -> Start:
            effort = status.attempts[ladder]
            earlier = positions[ladder] if effort and not number else None
            return self.posterior.start(self.seed, ladder, effort, number, effort=effort, earlier=earlier)

        found = ranks.collect(ranks.agree(lambda: [attempt(*key) for key in mine]))
        for (ladder, _), start in zip(batch, ranks.on_root(lambda: list(chain(*found))), strict=True):
            self.board.totals[exchange.ALL_GRADIENTS] += start.gradients
            best, energy = status.best_tries[ladder], float(np.nan_to_num(start.energy, nan=1e300))
            if best is None or energy < best:
                status.best_tries[ladder], replicas = energy, range(ladder * rungs, (ladder + 1) * rungs)
                self.replicas.rungs.position[[r - self.mine.start for r in replicas if r in self.mine]] = start.position
                # The first sweep has no weights yet, and integrates them out.
                self.board.orders[replicas, WEIGHTS:] = self.posterior.terms.fixed

    def learn_leaps(self, cold: Callable[[], Draws]) -> list[Leap]:
        """A state that comes down a long ladder brings modes that rung 0 never shows, and must be rid of them."""
        find, recent = self.posterior.strategy.find_leaps, self.snapshot(["recent"])

        def positions() -> Array:
            if not recent["recent"].size:
                return cold().positions
            rungs = np.linspace(0, _FOLDED_SHARE * (len(self.betas) - 1), _RUNGS_SEARCHED).astype(int)
            by_rung = recent["recent"].reshape(self.count, len(self.betas), -1, self.kept.shape[-1])[:, rungs]
            return by_rung.transpose(2, 0, 1, 3).reshape(-1, len(rungs), self.kept.shape[-1])

        return self.ranks.on_root(lambda: find(positions())) if find else []

    def reset_tallies(self) -> None:
        board = self.board
        board.rejection[:], board.acceptance[:], board.walkers[:, exchange.LAST_END] = 0.0, 0.0, 0.0
        board.totals[[exchange.SWEEPS, exchange.ROUND_TRIPS]] = 0.0

    def rates(self) -> tuple[Doubles, Doubles]:
        """Of swap rejection (rungs - 1,) and HMC acceptance (rungs,), since the tallies were reset. On rank 0."""
        sweeps = max(self.board.totals[exchange.SWEEPS], 1.0)
        return np.minimum(self.board.rejection / sweeps, 1.0), self.board.acceptance / sweeps

    def tallies(self) -> Arrays:
        """Rank 0's board. Not collective."""
        return {name: getattr(self.board, name) for name in _BOARD_FIELDS}

    def snapshot(self, fields: Iterable[str]) -> Arrays:
        """On rank 0, these fields of `Rungs` for all replicas."""
        parts = {name: self.ranks.collect(getattr(self.replicas.rungs, name)) for name in fields}
        return {name: np.concatenate(arrays) for name, arrays in parts.items() if arrays}

    def restore(self, arrays: Arrays) -> None:
        """From any part of rank 0's tallies and snapshot."""
        shared = self.ranks.on_root(lambda: {name: arrays[name] for name in _BOARD_FIELDS if name in arrays})
        for name, values in shared.items():
            getattr(self.board, name)[...] = values
        fields = self.ranks.on_root(lambda: [name for name in Rungs._fields if name in arrays])
        for name in fields:
            parts = np.split(arrays[name], self.shares[1:-1]) if self.ranks.root else None
            getattr(self.replicas.rungs, name)[...] = self.ranks.deal(parts)

    def resized(self, betas: Doubles) -> Ladders:
        """With other rungs. Each takes the state and tuning of the old rung of its ladder that is nearest."""
        arrays = self.snapshot(("position", "pace", *METRIC_FIELDS))
        nearest = np.abs(np.log(betas + 1e-300)[:, None] - np.log(self.betas + 1e-300)).argmin(1)
        rows = (len(self.betas) * np.arange(self.count)[:, None] + nearest).ravel()
        new = Ladders(self.posterior, self.ranks, self.seed, self.count, betas, self.keep_hot)
        carried = {name: values[rows] for name, values in (arrays | {"orders": self.board.orders}).items()}
        new.restore(carried | {"totals": self.board.totals})
        return new

    def _swap_across_ranks(self) -> None:
        mine = self.mine
        for replica in sorted({mine.start, mine.stop - 1}) if mine else ():
            if (partner := int(self.board.orders[replica, SOURCE])) not in mine:
                owner = int(np.searchsorted(self.shares, partner, "right")) - 1
                self.ranks.swap(self.replicas.rungs.position[replica - mine.start], owner)

    def _build_replicas(self) -> Replicas:
        posterior, n, size = self.posterior, len(self.mine), len(self.posterior.labels)
        kept_rungs = len(self.betas) if self.keep_hot else 1
        growth = hmc.GROWTH_ALONE if len(self.betas) == 1 else hmc.GROWTH_ON_A_LADDER
        width = width_for(size, posterior.strategy.banded)
        pace = np.zeros((n, len(hmc.PACE)))
        pace[:, [hmc.LOG_STEP, hmc.LOG_DURATION]] = np.log([0.1, 0.5])
        rungs = Rungs(
            position=np.zeros((n, size)),
            pace=pace,
            recent=np.zeros((n, posterior.strategy.glimpses, size)),
            scale=np.ones((n, size)),
            factor=aligned(np.zeros((n, padded(size) * width), np.float32)),
            observations=np.zeros((n, 1)),
            moves=np.zeros((n, size)),
            changes=np.zeros((n, size)),
            works=np.zeros((n, size)),
            sums=np.zeros((n, size)),
            products=np.zeros((n, size, width)),
        )
        return Replicas(
            seed=self.seed,
            first=self.mine.start,
            steps=padded(posterior.strategy.steps, 2),
            aims=hmc.Aims(posterior.strategy.acceptance, growth),
            kept_rungs=kept_rungs,
            target=posterior.target,
            jumps=build_jumps(posterior.strategy.jump_groups, posterior.strategy.jumps),
            leaps=build_leaps([], 0, size),
            members=np.zeros((drags.MOST_MEMBERS, 4)),
            betas=self.betas,
            rungs=rungs,
            reports=np.zeros((n, self.board.reports.shape[1])),
            orders=self.board.orders,
            kept=np.zeros((sum(replica % len(self.betas) < kept_rungs for replica in self.mine), size)),
            gradient=np.zeros(size),
            scratch=hmc.build_scratch(size, len(posterior.term_names)),
            stream=new_stream(),
        )
