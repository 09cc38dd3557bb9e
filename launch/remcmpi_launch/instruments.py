"""The `smfs` and `cryo` commands. Each calls one public function. Imports wait, so that --help is quick."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from remcmpi import cryoem, smfs
from remcmpi_launch.commands import summary
from remcmpi_launch.text import printable, significant

if TYPE_CHECKING:
    from remcmpi.sbi.folder import Standing
    from remcmpi_launch.display import Display


def smfs_fit(inputs: list[Path], out: Path, **options: Any) -> None:
    from remcmpi_launch.spectroscopy_text import opening_lines

    with _display() as display:
        smfs.fit_traces(
            inputs,
            out,
            progress=_training(display),
            announce=lambda *read: display.say(*opening_lines(*read)),
            **options,
        )
    _summarise(out)


def smfs_resume(folder: Path) -> None:
    with _display() as display:
        smfs.resume_fit(folder, _training(display))
    _summarise(folder)


def smfs_check(out: Path, inputs: list[Path], rate: float | None = None, resume: bool = False, **options: Any) -> None:
    from remcmpi.smfs.fitting import checked_fit

    checked_fit(inputs, out, rate, resume, options)


def smfs_infer(estimator: Path, inputs: list[Path], out: Path, **options: Any) -> None:
    summary(smfs.infer_traces(estimator, inputs, out, **options))


def smfs_simulate(out: Path, **options: Any) -> None:
    from remcmpi_launch.spectroscopy_text import linker_lines

    values, model, rate, unit, seed = smfs.simulate_trace(out, **options)
    what = f"{len(values):,} frames at {rate:g} Hz, or {significant(len(values) / rate)} s, with seed {seed}"
    print(*map(printable, [f"Wrote {out}: {what}", *linker_lines(model, unit)]), sep="\n", file=sys.stderr)


def cryo_train(inputs: list[Path], out: Path, resume: bool = False, **options: Any) -> None:
    with _display() as display:
        cryoem.train_estimator(
            inputs,
            out,
            resume=resume,
            progress=_training(display),
            announce=lambda lines: display.say(*lines),
            **options,
        )
    _summarise(out)


def cryo_resume(folder: Path) -> None:
    with _display() as display:
        cryoem.resume_training(folder, _training(display))
    _summarise(folder)


def cryo_check(out: Path, inputs: list[Path], resume: bool = False, **options: Any) -> None:
    from remcmpi.sbi.extra import require_extra

    require_extra()
    from remcmpi.cryoem.training import checked_training

    checked_training(inputs, out, resume, options)


def cryo_infer(estimator: Path, particles: Path, out: Path, **options: Any) -> None:
    with _display() as display:
        folder = cryoem.infer_particles(estimator, particles, out, progress=_counting(display, "inferring"), **options)
        display.say(f"Wrote {out}, and the results for the whole stack in {folder}")
    _summarise(folder)


def cryo_simulate(inputs: list[Path], out: Path, **options: Any) -> None:
    with _display() as display:
        star = cryoem.simulate_particles(
            inputs,
            out,
            progress=_counting(display, "simulating"),
            announce=lambda lines: display.say(*lines),
            **options,
        )
        display.say(f"Wrote {star}, and its stack beside it")


def _display() -> AbstractContextManager[Display]:
    from remcmpi import world
    from remcmpi_launch.display import opened_display

    return opened_display(world())


def _training(display: Display) -> Callable[[Standing], None]:
    from remcmpi_launch.training_text import progress_line

    def show(standing: Standing) -> None:
        if not display.stage:
            display.say(f"working on {display.ranks}")
        display.update(f"{standing.round} {standing.stage}", progress_line(standing), standing.share, 1)

    return show


def _counting(display: Display, stage: str) -> Callable[[int, int], None]:
    return lambda done, total: display.update(stage, f"{stage}: {done:,} of {total:,} images", done, total)


def _summarise(folder: Path) -> None:
    from remcmpi import world

    if world().root:
        summary(folder)
