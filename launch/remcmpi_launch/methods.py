"""What the commands do with the folder of each `method`. That of a run that samples is None."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from remcmpi.errors import InputError
from remcmpi.sbi.extra import require_extra
from remcmpi_launch.options import COMMANDS


class Method(NamedTuple):
    """The functions are "module.function" within this package, and are imported on first use."""

    status: str  # (figures) -> lines
    summary: str  # (figures) -> lines
    resume: str = ""  # (folder, **goals)
    check: str = ""  # (out, **values) raises what a queued job would, and writes nothing
    refusal: str = ""  # why it takes no new goals or, without `resume`, why it cannot go on at all


_MINIMISES = Method(
    "minimising.status_lines", "minimising.summary_lines", "minimising.resume", "minimising.check", "minimises"
)
_TRAINING, _INFERENCE = "training_text.status_lines", "training_text.inference_lines"
_TRAINS, _COMPLETE = "trains within the budget that it began with", "is complete, so there is nothing to resume"

METHODS = {
    None: Method("text.status_lines", "text.summary_lines", "commands.resume_sampling"),
    "anneal": _MINIMISES,
    "crossvalidate": _MINIMISES,
    "scan": _MINIMISES,
    "npe": Method(
        _TRAINING,
        "training_text.summary_lines",
        refusal="was trained by your own script, which has the simulator: run that again, with train(..., resume=True)",
    ),
    "smfs": Method(
        _TRAINING, "spectroscopy_text.summary_lines", "instruments.smfs_resume", "instruments.smfs_check", _TRAINS
    ),
    "smfs-infer": Method(
        _INFERENCE, "spectroscopy_text.summary_lines", refusal=f"this result of `smfs infer` {_COMPLETE}"
    ),
    "cryo": Method(_TRAINING, "cryo_text.summary_lines", "instruments.cryo_resume", "instruments.cryo_check", _TRAINS),
    "cryo-infer": Method(_INFERENCE, "cryo_text.summary_lines", refusal=f"this result of `cryo infer` {_COMPLETE}"),
}


def function(name: str) -> Callable[..., Any]:
    module, _, attribute = name.rpartition(".")
    return getattr(import_module(f"{__package__}.{module}"), attribute)


def run_folder(path: Path) -> Path:
    """The table of `cryo infer` stands for the folder beside it."""
    beside = Path(f"{path}.remcmpi")
    return beside if not path.is_dir() and beside.is_dir() else path


def resumable(folder: Path, **goals: Any) -> str | None:
    """The folder's method, if `resume` can go on there with these goals."""
    from remcmpi.store.description import read_description

    if (name := read_description(run_folder(folder)).get("method")) not in METHODS:
        raise InputError(f"was made by the method {name!r}, which this release does not know", folder)
    method = METHODS[name]
    if not method.resume:
        raise InputError(method.refusal, folder)
    if goals and method.refusal:
        raise InputError(f"--{min(goals)} is for a run that samples, and this one {method.refusal}", folder)
    if name and any(command.neural for command in COMMANDS.values() if command.method == name):
        require_extra()
    return name
