"""Whether independent ladders agree, and have given enough draws."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

RHAT = 1.05
FEWEST_DRAWS = 8

Array = NDArray[np.float64]


class Draws(NamedTuple):
    """From rung 0."""

    positions: Array  # (draws, ladders, parameters)
    weights: Array  # (draws, ladders, data sets)
    log_posterior: Array  # (draws, ladders)
    datasets: Sequence[str]
    periods: Array  # (parameters,) 0 unless periodic
    walkers: NDArray[np.intp]  # (draws, ladders) which of its ladder's states each draw is


def cold_draws(column: Callable[[str], Array], datasets: Sequence[str], periods: Array) -> Draws:
    """Pick rung 0 out of a run's columns, which `column` gives by name."""
    weights, log_posterior, walkers = (column(name)[:, :, 0] for name in ("weight", "log_density", "walker"))
    return Draws(
        column("position").astype(np.float64, copy=False),
        weights,
        log_posterior,
        datasets,
        periods,
        walkers.astype(np.intp),
    )


class Limits(NamedTuple):
    rhat: float
    ess: float


class Check(NamedTuple):
    """One quantity's split R-hat and bulk ESS, or the limiting ones of a group."""

    name: str
    rhat: float
    ess: float | None
    passed: bool


#: The checks that a kind of problem adds to those of the weights and the log posterior.
Judge = Callable[[Draws, Limits], list[Check]]


def thinning(draws: int, ladders: int, ess: float = 0) -> int:
    """The stride at which a long run is judged in bounded memory. Thinning can only understate the ESS."""
    return max(1, -(-draws // max(100, int(max(8000, 8 * ess)) // ladders)))


def diagnose(values: Array, with_ess: bool = True) -> tuple[Array, Array]:
    """Rank-normalised split R-hat and bulk ESS (k,) of values (draws, ladders, k). A constant gives NaN."""
    from arviz_stats.base import array_stats

    rhat, ess = np.full((2, values.shape[2]), np.nan)
    varies = np.ptp(values, axis=(0, 1)) > 0 if len(values) >= FEWEST_DRAWS else np.zeros(len(rhat), bool)
    if varies.any():
        chains = np.ascontiguousarray(values[..., varies].T)
        with np.errstate(all="ignore"):
            rhat[varies] = array_stats.rhat(chains, method="rank")
            ess[varies] = array_stats.ess(chains, method="bulk") if with_ess else np.inf
    return rhat, ess


def resultant(angles: Array) -> np.ndarray:
    """The mean of exp(i angle) over the first axis. Its angle is the circular mean, its size the order parameter."""
    singles = angles.astype(np.float32)  # whose sines are many times faster
    return np.cos(singles).mean(0, np.float64) + 1j * np.sin(singles).mean(0, np.float64)


def unwrap(values: Array, periods: Array) -> Array:
    """Shift periodic values (..., k) by whole periods to lie around their circular mean."""
    result, periodic = values.copy(), periods > 0
    turns = values[..., periodic] / periods[periodic]
    rows = turns.reshape(math.prod(turns.shape[:-1]), turns.shape[-1])
    mean = np.angle(resultant(2 * np.pi * rows)) / (2 * np.pi)
    result[..., periodic] -= np.round(turns - mean) * periods[periodic]
    return result


def check_group(name: str, values: Array, limits: Limits, share: float = 1.0) -> Check:
    """At least `share` of the quantities (draws, ladders, k) must meet both limits."""
    rhat, ess = diagnose(values, with_ess=limits.ess > 0)
    needed = int(np.ceil(share * len(rhat) - 1e-9))
    passed = np.sum((rhat <= limits.rhat) & (ess >= limits.ess)) >= needed
    return Check(name, float(np.sort(rhat)[needed - 1]), float(-np.sort(-ess)[needed - 1]), bool(passed))


def judge_parameters(draws: Draws, limits: Limits) -> list[Check]:
    return [check_group("every parameter", unwrap(draws.positions, draws.periods), limits)]


def _is_fixed(name: str, values: Array) -> bool:
    """A fixed weight that is a parameter still moves in its sixth digit."""
    return bool(np.ptp(values) <= (1e-5 * values.max() if name.startswith("weight") else 0.0))


def judge(draws: Draws, limits: Limits, extra: Judge, stop_early: bool = False) -> list[Check]:
    """All the checks. With `stop_early`, the costly ones are left out once a cheap one has failed."""
    scalars = {f"weight of {name}": draws.weights[..., k] for k, name in enumerate(draws.datasets)}
    scalars["log posterior"] = draws.log_posterior
    # A fixed weight or a flat posterior has nothing to say.
    checks = [check_group(name, v[..., None], limits) for name, v in scalars.items() if not _is_fixed(name, v)]
    if stop_early and not all(check.passed for check in checks):
        return checks
    return checks + extra(draws, limits)
