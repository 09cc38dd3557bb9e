"""The commands that minimise instead of sampling, and their figures as lines for people to read."""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from remcmpi_launch.text import Figures, duration, formatted, likelihood, printable, significant, table, unused_lines

_TASKS = {"anneal": "conformers", "crossvalidate": "folds", "scan": "conformers at every weight"}
_COLUMNS = {
    "working_residual": ("working", ".4f"),
    "test_residual": ("test", ".4f"),
    "free_r": ("free R", ".5f"),
    "free_r_error": ("+-", ".5f"),
    "free_r_sixth": ("free R_1/6", ".4f"),
    "favoured": ("favoured", ".1%"),
    "clashes": ("clashes", ".1f"),
    "packing": ("packing", ".2f"),
    "spread": ("spread", ".2f"),
    "rmsd": ("RMSD", ".2f"),
    "rmsd_sd": ("sd", ".2f"),
}
_SHOW_SECONDS = 5.0


def anneal(**keywords: Any) -> None:
    _run("anneal_structure", keywords)


def crossvalidate(**keywords: Any) -> None:
    _run("cross_validate", keywords)


def scan(**keywords: Any) -> None:
    _run("scan_weights", keywords)


def resume(folder: Path) -> None:
    _run("resume_bundles", {"folder": folder})


def check(out: Path, resume: bool = False, **values: Any) -> None:
    from remcmpi.store.folder import check_new, holds_run
    from remcmpi.structure.bundles import checked_request

    checked_request(**{key: values[key] for key in ("models", "folds", "weights", "grid") if key in values})
    if not (resume and holds_run(out)):
        check_new(out, "zarr", {})


def status_lines(status: Figures) -> list[str]:
    state = "It is running." if status["running"] else "" if status["complete"] else "`remcmpi resume DIR` goes on."
    stored = f"{status['done']} of {status['tasks']} {_TASKS[status['method']]} are stored"
    return [f"{stored}, after {duration(status['seconds'])} with seed {status['seed']}. {state}".rstrip()]


def summary_lines(summary: Figures) -> list[str]:
    figures = _bundle_lines if summary["method"] == "anneal" else _grid_lines
    body = figures(summary) if summary["done"] else []
    return [*summary["notes"], summary["verdict"], *body, "", *status_lines(summary), *unused_lines(summary)]


def _run(function: str, keywords: dict[str, Any]) -> None:
    from remcmpi import world
    from remcmpi.structure import bundles

    folder = getattr(bundles, function)(progress=_progress(), **keywords)
    if world().root:
        import remcmpi_analysis

        print(*map(printable, summary_lines(remcmpi_analysis.summary(folder))), sep="\n", flush=True)


def _progress() -> Callable[[int, int], None]:
    began = due = time.monotonic()

    def show(done: int, count: int) -> None:
        nonlocal due
        if (now := time.monotonic()) >= due:
            print(f"[{duration(now - began)}] annealing: {done} of {count} done", file=sys.stderr, flush=True)
            due = now + _SHOW_SECONDS

    return show


def _bundle_lines(summary: Figures) -> list[str]:
    weights = [
        [
            d["name"],
            likelihood(d),
            d["used"],
            significant(w["mean"]),
            "fixed" if w["fixed"] else significant(w["sd"], 2),
        ]
        for d in summary["datasets"]
        for w in [d["weight"]]
    ]
    conformers = [
        [k, f"{c['energy']:.1f}", f"{c['rmsd_to_best']:.2f}", _state(c)] for k, c in enumerate(summary["conformers"], 1)
    ]
    return [
        "",
        *table([["data set", "likelihood", "used", "weight", "sd"], *weights]),
        "",
        *table([["model", "energy / kT", "RMSD to best", ""], *conformers]),
        f"The ordered backbone of those that folded lies {summary['spread']:.2f} A from its mean.",
    ]


def _state(conformer: Figures) -> str:
    return "FAILED" if conformer["failed"] else "-" if conformer["settled"] else "still falling"


def _grid_lines(summary: Figures) -> list[str]:
    columns = {key: column for key, column in _COLUMNS.items() if key in summary}
    rows = [
        [f"{weight:g}", *(formatted(summary[key][k], form) for key, (_, form) in columns.items())]
        for k, weight in enumerate(summary["weights"])
    ]
    inferred = f"{significant(summary['inferred_weight'])} +- {significant(summary['inferred_weight_sd'], 2)}"
    lines = ["", *table([["weight", *(title for title, _ in columns.values())], *rows]), ""]
    if "best_weight" in summary:
        unit, (low, high) = "angstrom" if summary["residual_unit"] == "A" else "log(distance)", summary["best_range"]
        lines += [
            f"The working and test residuals are root mean squares, in {unit}.",
            f"Free R is least at {summary['best_weight']:g}, and within its error of that from {low:g} to {high:g}.",
        ]
    return [*lines, f"The inferred weight of {', '.join(summary['varied'])} is {inferred}."]
