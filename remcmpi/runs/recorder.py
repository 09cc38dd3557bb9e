"""Rank 0's journal: buffers the sweeps, commits them to a store, and tells of progress."""

import time
from collections.abc import Callable
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np

from remcmpi.sampler.convergence import Array, Draws, cold_draws, thinning
from remcmpi.sampler.exchange import ALL_GRADIENTS, ROUND_TRIPS, WEIGHTS
from remcmpi.sampler.ladders import Arrays, Ladders
from remcmpi.sampler.settings import Settings, Status
from remcmpi.sampler.trace import DIMENSIONS, Trace
from remcmpi.store.folder import Column, Layout, RunWriter
from remcmpi.store.memory import MemoryRun

_BUFFERED_CHUNKS = 8
_SHOW_SECONDS = 0.2


class Progress(NamedTuple):
    """What a `progress` function is told, a few times a second."""

    status: Status
    done: int  # sweeps of this round of warm-up, or after it
    goal: int | None
    weights: dict[str, float]  # the latest on rung 0, averaged over the ladders
    compiling: bool = False  # true once, if numba's cache is still empty


class Recorder:
    def __init__(
        self, store: RunWriter | MemoryRun, settings: Settings, progress: Callable[[Progress], None] | None
    ) -> None:
        self.store, self.settings, self.progress = store, settings, progress
        self._trace: Trace | None = None
        self._show_at = 0.0
        self._began = time.monotonic() - store.reader().progress.get("seconds", 0.0)

    def begin(self, ladders: Ladders) -> None:
        self._posterior = posterior = ladders.posterior
        empty = Trace(ladders, 0).columns()
        columns = {name: Column(DIMENSIONS[name], v.shape[1:], v.dtype.name) for name, v in empty.items()}
        labels = {"parameter": posterior.labels, "dataset": posterior.dataset_names, "term": posterior.term_names}
        self.store.begin(Layout(columns, labels))
        self._trace = Trace(ladders, _BUFFERED_CHUNKS * self.store.chunk_rows)
        self._plan_commit()

    def add(self) -> None:
        assert self._trace
        self._trace.add()
        self._room -= 1

    def room(self) -> int:
        return self._room

    def save(self, ladders: Ladders, status: Status, state: Arrays, metrics: Arrays | None) -> None:
        rejection, acceptance = ladders.rates()
        progress: dict[str, Any] = {
            "status": asdict(status),
            "seconds": time.monotonic() - self._began,
            "gradients": int(ladders.board.totals[ALL_GRADIENTS]),
            "round_trips": int(ladders.board.totals[ROUND_TRIPS]),
            "rejection": rejection.tolist(),
            "acceptance": acceptance.tolist(),
        }
        if status.ending != "converged":
            progress["status"]["checks"] = []  # they are of fewer sweeps than are stored
        rows = self._trace.columns() if self._trace else None
        self.store.commit(rows, state, progress, None if metrics is None else (status.epoch, metrics))
        if self._trace:
            self._trace.length = 0
            self._plan_commit()

    def draws(self) -> Draws:
        assert self._trace
        stored, buffered = self.store.reader(), self._trace.columns()
        step = thinning(stored.length + self._trace.length, buffered["position"].shape[1], self.settings.ess)

        def column(name: str) -> Array:
            return np.concatenate([stored.read(name, step=step), buffered[name][-stored.length % step :: step]])

        return cold_draws(column, self._posterior.dataset_names, self._posterior.periods())

    def show(self, ladders: Ladders, status: Status, round_length: int) -> None:
        if self.progress is None or (time.monotonic() < self._show_at and not (status.ending or status.tries)):
            return
        self._show_at = time.monotonic() + _SHOW_SECONDS
        weights = ladders.board.orders[:: len(ladders.betas), WEIGHTS:].mean(0)
        named = {name: float(weights[k]) for k, name in enumerate(ladders.posterior.dataset_names)}
        done, goal = (
            (status.sweeps, self.settings.sweeps) if status.warm else (status.sweep - status.round_start, round_length)
        )
        self.progress(Progress(status, done, goal, named))

    def _plan_commit(self) -> None:
        """To end on a chunk's boundary."""
        self._room = _BUFFERED_CHUNKS * self.store.chunk_rows - self.store.length % self.store.chunk_rows
