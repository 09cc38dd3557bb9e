"""The main loop: warm up, then sample until converged, with checkpoints along the way."""

import math
import time
from collections.abc import Callable
from functools import cache
from typing import Protocol

import numpy as np

from remcmpi.errors import InputError
from remcmpi.sampler import spacing
from remcmpi.sampler.convergence import RHAT, Draws, Limits, judge
from remcmpi.sampler.drags import new_drags
from remcmpi.sampler.exchange import ROUND_TRIPS
from remcmpi.sampler.ladders import METRIC_FIELDS, MOMENT_FIELDS, Arrays, Ladders
from remcmpi.sampler.posterior import Posterior
from remcmpi.sampler.ranks import Ranks
from remcmpi.sampler.settings import FEWEST_LADDERS, Settings, Status
from remcmpi.sampler.warmup import Warmup

_GO_ON, _SAVE, _TIME_UP, _SIGNALLED = range(4)
SAVE_SECONDS = 20.0
_BATCH_SECONDS = 7.0  # of tries for starts, and so the longest that a signal should wait


class Journal(Protocol):
    """Where a run goes. Only rank 0 has one."""

    def begin(self, ladders: Ladders) -> None:
        """Warm-up is over."""

    def add(self) -> None:
        """Take the sweep that has just ended."""

    def room(self) -> int:
        """How many more sweeps it can take before it must save."""

    def save(self, ladders: Ladders, status: Status, state: Arrays, metrics: Arrays | None) -> None:
        """Commit the sweeps taken, with a checkpoint. `metrics` is None if they have not changed."""

    def draws(self) -> Draws:
        """All sweeps taken, thinned for judging."""

    def show(self, ladders: Ladders, status: Status, round_length: int) -> None:
        """Called after every sweep."""


class Run:
    """A run on all ranks. `checkpoint` is rank 0's, and empty for a new run."""

    def __init__(
        self,
        posterior: Posterior,
        ranks: Ranks,
        settings: Settings,
        status: Status,
        journal: Journal,
        checkpoint: Arrays,
    ) -> None:
        assert settings.seed is not None
        self.ranks, self.settings, self.status, self.journal = ranks, settings, status, journal
        ladders = Ladders(posterior, ranks, settings.seed, status.ladders, np.array(status.betas), settings.keep_hot)
        self.warmup = Warmup(ladders, status, settings)
        self._saved_epoch, self._deadline, self._save_at = -1, math.inf, math.inf
        self._try_seconds = math.inf
        ladders.restore(checkpoint)
        if checkpoint and not status.warm:
            self.warmup.trace.restore(checkpoint)
        checkpoint.clear()  # warm-up's moments are large
        status.checks = []
        status.ending, status.warm = None, status.warm or self.warmup.length == 0

    @property
    def ladders(self) -> Ladders:
        return self.warmup.ladders

    def finish(self, deadline: float, signalled: Callable[[], bool]) -> None:
        """Sweep until `status.ending` is set. `deadline` is on the monotonic clock."""
        status = self.status
        self._deadline, self._save_at = deadline, time.monotonic() + SAVE_SECONDS
        if status.warm:
            self._begin_sampling()
        milestone = self._next_milestone()
        while not status.ending:
            if status.tries:
                command = self._try_starts(signalled)
            else:
                command = self.ladders.sweep(status, signalled(), self._command)
                self._record()
            if status.sweep == milestone:
                self._pass_milestone()
                milestone = self._next_milestone()
            if command >= _TIME_UP and not status.ending:
                status.ending = "time" if command == _TIME_UP else "signal"
            if command == _SAVE and not status.ending:
                self._save()
            if self.ranks.root:
                self.journal.show(self.ladders, status, self.warmup.length)
        self._save()

    def _try_starts(self, signalled: Callable[[], bool]) -> int:
        began, each = time.monotonic(), self.ranks.on_root(self._tries_that_fit)
        rounds = min(each, -(-len(self.status.tries) // self.ranks.size))
        self.warmup.try_starts(each)
        self._try_seconds = (time.monotonic() - began) / rounds
        heard = self.ranks.collect(signalled())
        return self.ranks.on_root(lambda: self._command(any(heard)))

    def _tries_that_fit(self) -> int:
        """Ranks wait less for each other after several tries than after each. The outcome is the same."""
        return max(1, int(min(_BATCH_SECONDS, self._deadline - time.monotonic()) / max(self._try_seconds, 1e-6)))

    def _record(self) -> None:
        self.status.sweep += 1
        if not self.status.warm:
            self.warmup.record()
            return
        self.status.sweeps += 1
        self.ladders.gather_kept()
        if self.ranks.root:
            self.journal.add()

    def _command(self, signalled: bool) -> int:
        now = time.monotonic()
        if signalled or now >= self._deadline:
            return _SIGNALLED if signalled else _TIME_UP
        return _SAVE if now >= self._save_at or (self.status.warm and self.journal.room() == 1) else _GO_ON

    def _next_milestone(self) -> int:
        status = self.status
        if not status.warm:
            return self.warmup.next_stop()
        goals = [] if self.settings.sweeps is None else [self.settings.sweeps]
        if not goals or self.ladders.posterior.strategy.learns_moves:
            goals.append(next_test(status.sweeps))
        return status.sweep + min(goals) - status.sweeps

    def _pass_milestone(self) -> None:
        status = self.status
        if not status.warm:
            self.warmup.end_window()
            if status.warm:
                self._begin_sampling()
            return
        draws = cache(lambda: self.journal.draws())
        if status.sweeps == next_test(status.sweeps - 1):
            self._add_moves(draws)
        if self.settings.sweeps is None:
            self._test_convergence(draws)
        elif status.sweeps == self.settings.sweeps:
            status.ending = "sweeps"

    def _add_moves(self, draws: Callable[[], Draws]) -> None:
        """A mode may turn up only after warm-up. Each move is exact, and they change ever more seldom."""
        strategy, status = self.ladders.posterior.strategy, self.status
        if differences := strategy.differences:
            status.drags = status.drags + self.ranks.on_root(lambda: new_drags(differences(draws()), status.drags))
        status.leaps = self.ladders.learn_leaps(draws)

    def _begin_sampling(self) -> None:
        status = self.status
        self.ranks.on_root(lambda: self.journal.begin(self.ladders))
        if self.settings.sweeps is not None:
            status.ending = "sweeps" if status.sweeps >= self.settings.sweeps else None
        elif status.sweeps and status.sweeps == next_test(status.sweeps - 1):
            self._test_convergence(lambda: self.journal.draws())  # a run that stopped here may need no more

    def _test_convergence(self, draws: Callable[[], Draws]) -> None:
        limits, extra = Limits(RHAT, self.settings.ess), self.ladders.posterior.strategy.judge
        self.status.checks = self.ranks.on_root(lambda: judge(draws(), limits, extra, stop_early=True))
        # Ladders that unfold have shown nothing new until states have come back.
        trips = self.ranks.on_root(lambda: self.ladders.board.totals[ROUND_TRIPS])
        if all(check.passed for check in self.status.checks) and trips >= self.settings.unfold * FEWEST_LADDERS:
            self.status.ending = "converged"

    def _save(self) -> None:
        status, ladders = self.status, self.ladders
        state = ladders.snapshot(("position", "pace", "recent", *(() if status.warm else MOMENT_FIELDS)))
        state |= ladders.tallies()
        if self.ranks.root and not status.tries:  # by these, resuming knows the model again
            state["misfits"] = ladders.posterior.evaluate(state["position"][0]).misfits
        if not status.warm:
            state |= self.warmup.trace.snapshot()
        metrics = ladders.snapshot(METRIC_FIELDS) if status.epoch != self._saved_epoch else None
        if self.ranks.root:
            self.journal.save(ladders, status, state, metrics)
        self._saved_epoch, self._save_at = status.epoch, time.monotonic() + SAVE_SECONDS


def first_status(posterior: Posterior, settings: Settings, ranks: int) -> Status:
    """Lay out the ladders. Unless the replicas are counted, ranks beyond the default get further ladders."""
    size, hottest, strategy = len(posterior.labels), settings.hottest, posterior.strategy
    if replicas := settings.replicas:
        count = settings.ladders or next(n for n in range(FEWEST_LADDERS, replicas + 1) if replicas % n == 0)
        rungs = replicas // count
        if (hottest is not None or strategy.hottest) and rungs < 2:
            raise InputError(f"{replicas} replicas on {count} ladders leave no rung to be the hottest")
    else:
        rungs = strategy.rungs if hottest is None or strategy.hottest else spacing.rungs_to_reach(hottest, size)
        count = settings.ladders or max(strategy.ladders, ranks // rungs)
    hottest = strategy.hottest if hottest is None else hottest
    status = Status(count, spacing.first_guess(rungs, size, hottest, strategy.first_gaps).tolist(), [0] * count)
    status.plan_starts(range(count), strategy.tries)
    return status


def next_test(sweeps: int) -> int:
    """The next number of sweeps at which convergence is tested."""
    test = 100
    while test <= sweeps:
        test += test // 5
    return test
