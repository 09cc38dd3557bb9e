"""A run's progress on standard error: a live bar on a terminal, and plain lines in a log."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import rich.console
import rich.progress

from remcmpi.runs.recorder import Progress
from remcmpi.sampler.ranks import Ranks
from remcmpi_launch.mpiexec import TERMINAL
from remcmpi_launch.text import duration, printable

_MOST_WEIGHTS = 2
_BAR_SECONDS, _LOG_SECONDS = 0.1, 30.0


class Display:
    """Only rank 0's says anything."""

    def __init__(self, ranks: Ranks) -> None:
        width = int(os.environ.get(TERMINAL, 0)) or None
        self.live = ranks.root and (bool(width) or sys.stderr.isatty())
        console = rich.console.Console(
            stderr=True, force_terminal=self.live, width=width, markup=False, highlight=False, quiet=not ranks.root
        )
        columns = (
            rich.progress.SpinnerColumn(),
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(12),
            rich.progress.TimeElapsedColumn(),
        )
        self.bar = rich.progress.Progress(*columns, console=console, transient=True, refresh_per_second=4)
        self.task = self.bar.add_task("")
        self.ranks, self.began = f"{ranks.size} rank{'s' * (ranks.size > 1)}", time.monotonic()
        self.stage, self.due = "", 0.0

    def say(self, *lines: str) -> None:
        for line in lines:
            stamped = f"[{duration(time.monotonic() - self.began)}] {line}"
            self.bar.console.print(printable(stamped), soft_wrap=True, emoji=False)

    def update(self, stage: str, line: str, done: float, goal: float | None) -> None:
        """Cheap enough for every step: it shows a new stage at once, and otherwise only now and then."""
        if stage == self.stage and time.monotonic() < self.due:
            return
        self.stage, self.due = stage, time.monotonic() + (_BAR_SECONDS if self.live else _LOG_SECONDS)
        if not self.live:
            self.say(line)
            return
        self.bar.tasks[0].total = goal
        self.bar.tasks[0].finished_time = None  # or a stage's end would stop the clock and the spinner
        self.bar.update(self.task, description=printable(line), completed=done)
        self.bar.start()


@contextmanager
def opened_display(ranks: Ranks) -> Iterator[Display]:
    display = Display(ranks)
    try:
        yield display
    finally:
        if display.bar.live.is_started:
            display.bar.stop()


@contextmanager
def progress_display(ranks: Ranks) -> Iterator[Callable[[Progress], None] | None]:
    """For a run that samples."""
    told: int | None = None  # of the run's events

    def show(progress: Progress) -> None:
        nonlocal told
        status = progress.status
        if told is None:
            told = len(status.events)
            display.say(f"{status.ladders} ladders of {len(status.betas)} rungs on {display.ranks}")
        if progress.compiling:
            display.say("compiling for this machine, which takes half a minute and happens once")
        display.say(*status.events[told:])
        told = len(status.events)
        display.update(*_describe(progress), progress.done, progress.goal)

    with opened_display(ranks) as display:
        yield show if ranks.root else None


def _describe(progress: Progress) -> tuple[str, str]:
    status = progress.status
    if status.tries:
        return "starting", f"annealing starts: {len(status.tries)} to go"
    stage = "sampling" if status.warm else "warm-up" + f" round {status.round + 1}" * (status.round > 0)
    parts = [f"{stage}: sweep {progress.done}" + (f" of {progress.goal}" if progress.goal else "")]
    parts += [f"{name} weight {weight:.3g}" for name, weight in progress.weights.items() if weight][:_MOST_WEIGHTS]
    if failed := [check for check in status.checks if not check.passed]:
        parts.append(f"R-hat {failed[0].rhat:.2f}" + (f", ESS {failed[0].ess:.0f}" if failed[0].ess else ""))
    return stage, ", ".join(parts)
