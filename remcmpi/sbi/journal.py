"""A training's clock and checkpoints. Every rank keeps the same standing, and rank 0 writes it."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from remcmpi.runs.interrupts import Interrupted
from remcmpi.sampler.ranks import world
from remcmpi.sbi.folder import Standing
from remcmpi.sbi.plan import Plan
from remcmpi.store.folder import RunWriter

Arrays = Mapping[str, np.ndarray]
Report = Callable[[Standing], None]


class Journal:
    def __init__(
        self, writer: RunWriter | None, plan: Plan, signalled: Callable[[], bool], report: Report | None, began: float
    ) -> None:
        """`writer` is rank 0's. `began` is when this job did, on the monotonic clock."""
        self.writer: Any = writer
        self.ranks, self.plan, self._signalled, self._report = world(), plan, signalled, report
        progress, state = self.ranks.on_root(lambda: ((run := self.writer.reader()).progress, run.checkpoint()))
        self.standing = Standing(**progress) if progress else Standing(plan.rounds)
        self.state: Arrays = state or {}
        self.stopping = False
        self._origin = began - self.standing.seconds

    def tick(self) -> None:
        """Agree on the time, which is rank 0's, and on whether any rank has had a signal."""
        shared = np.array([(time.monotonic() - self._origin) * self.ranks.root, self._signalled()])
        self.ranks.add(shared)
        self.standing.seconds, self.stopping = float(shared[0]), bool(shared[1])

    def report(self) -> None:
        if self._report and self.ranks.root:
            self._report(self.standing)

    def time_share(self, weight: float, weights_to_come: float) -> float:
        """How much of its time this stage has used. Stages share what is left of the budget by their weights."""
        allowed = ((self.plan.time or math.inf) - self.standing.began) * weight / (weight + weights_to_come)
        return (self.standing.seconds - self.standing.began) / allowed if allowed > 0 else 1.0

    def enter(self, stage: str) -> None:
        self.standing.stage, self.standing.share, self.standing.began = stage, 0.0, self.standing.seconds

    def commit(self, rows: Arrays | None = None, state: Arrays | None = None, frozen: Arrays | None = None) -> None:
        """`frozen` holds the finished rounds. After a signal, this raises `Interrupted` unless all is done."""
        standing = self.standing
        finished = None if frozen is None else (standing.round, frozen)
        self.ranks.on_root(lambda: self.writer.commit(rows, state or {}, asdict(standing), finished))
        if self.stopping and standing.stage != "done":
            raise Interrupted
