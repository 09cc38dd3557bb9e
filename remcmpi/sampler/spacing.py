"""The powers `betas` of the likelihood along a ladder, falling from 1 at rung 0."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import erf, erfinv

Array = NDArray[np.float64]

#: The swap rejection rate that a ladder is laid out for. Round trips per gradient peak near one half.
REJECTION = 0.45


def first_guess(rungs: int, parameters: int, hottest: float | None, first_gaps: Sequence[float] = ()) -> Array:
    """Geometric. Without `hottest`, spaced as for a normal posterior in this many dimensions."""
    if hottest is None:
        gaps = [0.0, *first_gaps, *[1.0] * rungs][:rungs]
        return np.exp(-min(_spacing(parameters), 30.0 / rungs) * np.cumsum(gaps))
    if hottest > 0:
        return np.geomspace(1.0, hottest, rungs)
    return np.append(np.geomspace(1.0, 1e-4, rungs - 1), 0.0)


def rungs_to_reach(hottest: float, parameters: int) -> int:
    return int(np.ceil(-np.log(hottest or 1e-2) / _spacing(parameters))) + 1 + (hottest == 0)


def rungs_needed(rejection: Array) -> int:
    """To span the same range at about the intended rejection rate."""
    return int(np.ceil(_lengths(rejection).sum() / erfinv(REJECTION))) + 1


def equalise(betas: Array, rejection: Array, rungs: int) -> Array:
    """Move the rungs between the two ends, so that all neighbours reject swaps equally often."""
    if len(betas) == 1:
        return betas
    travelled = np.append(0.0, np.cumsum(_lengths(rejection) + 1e-3))
    offset = 0.05 * betas[-2] if betas[-1] == 0 else 0.0  # gives the prior a logarithm
    logs = np.interp(np.linspace(0, travelled[-1], rungs), travelled, np.log(betas + offset))
    return np.concatenate([[1.0], np.exp(logs[1:-1]) - offset, betas[-1:]])


def extend(betas: Array, parameters: int) -> Array:
    """Half as many rungs again, and at least four, reaching hotter."""
    added = max(len(betas) // 2, 4 - len(betas))
    return np.append(betas, betas[-1] * first_guess(added + 1, parameters, None)[1:])


def _spacing(parameters: int) -> float:
    """In log(beta). For a normal posterior, swaps are rejected at the rate erf(spacing * sqrt(parameters / 8))."""
    return float(erfinv(REJECTION) / np.sqrt(parameters / 8))


def _lengths(rejection: Array) -> Array:
    """Rejection saturates at 1. This measure of the gap between rungs keeps adding up."""
    return erfinv(np.minimum(rejection, erf(2.0)))
