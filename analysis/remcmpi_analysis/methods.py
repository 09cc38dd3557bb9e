"""Which functions read the folder of each `method`. A run that samples has none."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from remcmpi.errors import InputError


class Readers(NamedTuple):
    """Each is "module.function" within this package, and is imported on first use so that `status` stays quick."""

    status: str  # (RunReader) -> figures
    summary: str  # (folder) -> figures
    page: str  # (folder) -> Page
    export: str = ""  # (folder, file) -> remarks; without one, the folder exports as a protein's does


_GRID = Readers("progress.task_status", "validation.summary", "report_parts.minimised.grid_page")
_FIT = "spectroscopy.summary", "report_parts.spectroscopy.page", "spectroscopy.export"
METHODS = {
    "anneal": Readers("progress.task_status", "summarising.annealing_summary", "reporting.annealing_page"),
    "crossvalidate": _GRID,
    "scan": _GRID,
    "npe": Readers("progress.training_status", "training.summary", "report_parts.training.page", "training.export"),
    "smfs": Readers("progress.fit_status", *_FIT),
    "smfs-infer": Readers("progress.inference_status", *_FIT),
    "cryo": Readers(
        "progress.assessed_status",
        "cryo_estimator.summary",
        "report_parts.cryo_estimator.page",
        "cryo_estimator.export",
    ),
    "cryo-infer": Readers(
        "progress.inference_status", "cryo_stack.summary", "report_parts.cryo_stack.page", "cryo_stack.export"
    ),
}


def readers(method: str, folder: Path) -> Readers:
    if method not in METHODS:
        raise InputError(f"was made by the method {method!r}, which this release does not know", folder)
    return METHODS[method]


def function(name: str) -> Callable[..., Any]:
    module, _, attribute = name.rpartition(".")
    return getattr(import_module(f"{__package__}.{module}"), attribute)
