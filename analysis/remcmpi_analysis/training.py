"""The figures of a neural estimator's training, as plain data."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from remcmpi.errors import InputError
from remcmpi.sbi.folder import ESTIMATOR, VERSION, training_status
from remcmpi.store.archives import read_archive
from remcmpi.store.folder import RunReader

LEVEL = 0.9
_LEAST_COVERAGE = 0.85


def summary(folder: Path) -> dict[str, Any]:
    """The status, the `prior`, and the last round's `coverage`, which is None until the training is complete."""
    run = RunReader(folder)
    figures = training_status(run) | {"prior": run.description["prior"]}
    if not figures["complete"]:
        return figures | {"verdict": "NOT FINISHED: there is no estimator yet.", "coverage": None, "warnings": []}
    coverage = read_archive(folder / ESTIMATOR, VERSION)[0]["coverage"][-1]
    warnings = coverage_warnings(coverage)
    verdict = "Trained, but overconfident." if warnings else "Trained: the intervals cover fresh simulations."
    return figures | {"verdict": verdict, "coverage": coverage, "warnings": warnings}


def export(folder: Path, file: Path) -> list[str]:
    raise InputError("a training has nothing to export; in Python, `remcmpi.sbi.load` gives its estimator", folder)


def covered(coverage: Mapping[str, Any]) -> dict[str, float]:
    """For each quantity, the share of fresh simulations that its 90% interval holds."""
    return {name: float(np.interp(LEVEL, coverage["levels"], shares)) for name, shares in coverage["shares"].items()}


def chance(levels: Any, simulations: int) -> Any:
    """Two standard errors of the coverage of exact intervals."""
    return 2 * np.sqrt(levels * (1 - levels) / simulations)


def coverage_warnings(coverage: Mapping[str, Any]) -> list[str]:
    least = min(_LEAST_COVERAGE, LEVEL - chance(LEVEL, coverage["simulations"]))
    narrow = ", ".join(f"{name} {share:.0%}" for name, share in covered(coverage).items() if share < least)
    text = f"Some 90% intervals are too narrow, and hold the truth of too few fresh simulations: {narrow}."
    return [f"{text} A longer training should mend that."] if narrow else []


def distribution(kind: str, arguments: list[float], keywords: Mapping[str, float]) -> str:
    """A parameter's prior, as it is called in `scipy.stats`.

    >>> distribution("norm", [0], {"scale": 2.5})
    'norm(0, scale=2.5)'
    """
    values = [*(f"{value:g}" for value in arguments), *(f"{name}={value:g}" for name, value in keywords.items())]
    return f"{kind}({', '.join(values)})"
