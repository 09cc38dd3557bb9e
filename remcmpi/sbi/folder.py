"""A training's folder and where it stands. Reading that needs neither torch nor MPI."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from remcmpi.errors import InputError
from remcmpi.store.description import read_description
from remcmpi.store.folder import RunReader

VERSION = 1  # of the training's record, and of the estimator's file
ESTIMATOR = "estimator.npz"
METHODS = ("npe", "smfs", "cryo")


@dataclass
class Standing:
    """How far a training has come. It is stored with every commit, and handed to `progress`."""

    rounds: int = 1
    round: int = 0  # those that are finished
    stage: str = "simulating"  # then "training" and "checking" in each round, and at last "done"
    share: float = 0.0  # of this stage
    seconds: float = 0.0  # over all jobs
    began: float = 0.0  # the seconds at which this stage did
    simulations: int = 0
    failed: int = 0  # simulations that held NaN or infinity
    blocks: int = 0  # simulated in this round
    step: int = 0  # of this round's training
    history: list[list[float]] = field(default_factory=list)  # round, step, and the nats learnt on held-out simulations


def training_status(run: RunReader) -> dict[str, Any]:
    standing = Standing(**run.progress) if run.progress else Standing(run.description["plan"]["rounds"])
    return {
        "method": run.description["method"],
        "running": run.running,
        "complete": standing.stage == "done",
        "seed": run.description["plan"]["seed"],
        **{key: getattr(standing, key) for key in ("stage", "round", "rounds", "simulations", "failed", "seconds")},
        "information": standing.history[-1][2] if standing.history else None,
    }


def estimator_file(path: Path) -> Path:
    if path.is_file():
        return path
    if read_description(path).get("method") not in METHODS:
        raise InputError("this run trains no estimator", path)
    if not (path / ESTIMATOR).exists():
        raise InputError("the training has not finished; `remcmpi resume` goes on", path)
    return path / ESTIMATOR
