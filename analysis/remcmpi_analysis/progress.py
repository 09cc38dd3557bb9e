"""Where a run stands, from its checkpoint alone."""

from pathlib import Path
from typing import Any

from remcmpi.runs.task_reading import task_status
from remcmpi.sampler.settings import Status
from remcmpi.sbi.folder import training_status
from remcmpi.store.folder import RunReader
from remcmpi_analysis.methods import function, readers

__all__ = ["assessed_status", "fit_status", "inference_status", "status", "task_status", "training_status"]


def status(folder: str | Path) -> dict[str, Any]:
    """`sweeps` counts those after warm-up that are safely stored. `ending` says why the last job stopped.

    A route that minimises has instead its `method`, and how many of its `tasks` are `done`. A training has its
    `stage` and `round`. Both say whether they are `complete`.
    """
    run = RunReader(folder)
    if method := run.description.get("method"):
        return function(readers(method, run.folder).status)(run)
    state = Status.stored(run.description, run.progress)
    return {
        "running": run.running,
        "ending": None if run.running else state.ending,
        "warm": state.warm,
        "sweeps": run.length,
        "goal": run.description["settings"]["sweeps"],
        "warmup_sweeps": state.sweep - state.sweeps,
        "ladders": state.ladders,
        "replicas": state.replicas,
        "seconds": run.progress.get("seconds", 0.0),
        "store": run.description["store"],
    }


def fit_status(run: RunReader) -> dict[str, Any]:
    from remcmpi.smfs.result import RESULT

    return _status_with(run, RESULT)


def assessed_status(run: RunReader) -> dict[str, Any]:
    """Of a cryo-EM training. The file's name is repeated here, since `remcmpi.cryoem.result` imports numba."""
    return _status_with(run, "assessment.npz")


def inference_status(run: RunReader) -> dict[str, Any]:
    method, estimator = run.description["method"], run.description["estimator"]
    return {"method": method, "running": run.running, "complete": True, "estimator": estimator}


def _status_with(run: RunReader, result: str) -> dict[str, Any]:
    """The result is written after the training, and a job can end between the two."""
    figures = training_status(run)
    return figures | {"complete": figures["complete"] and (run.folder / result).exists()}
