"""Bounded and periodic parameters, mapped onto the free coordinates in which HMC moves.

One bound gives a logarithm and two a logit. A periodic coordinate is wrapped into its range.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from remcmpi.compiled.cache import helper, routine
from remcmpi.compiled.kernels import Doubles, Indices


class Space(NamedTuple):
    low: Doubles  # (parameters,)
    high: Doubles  # (parameters,)
    bounded: Indices
    periodic: Indices
    jacobians: Doubles  # scratch (parameters,) dvalue/du, from `constrain` for `pull_back`
    log_slopes: Doubles  # scratch (parameters,) d log(jacobian) / du


def build_space(low: Doubles, high: Doubles, periodic: NDArray[np.bool_]) -> Space:
    bounded = (np.isfinite(low) | np.isfinite(high)) & ~periodic
    indices = (np.flatnonzero(chosen).astype(np.uint32) for chosen in (bounded, periodic))
    return Space(low, high, next(indices), next(indices), np.zeros(len(low)), np.zeros(len(low)))


def free_coordinates(space: Space, values: Doubles) -> Doubles:
    """The inverse of `constrain`. It is not finite on or beyond a bound."""
    free, k = np.array(values, np.float64), space.bounded
    with np.errstate(all="ignore"):
        above, below = np.log(free[k] - space.low[k]), np.log(space.high[k] - free[k])
    free[k] = np.where(np.isfinite(space.low[k]), above, 0.0) - np.where(np.isfinite(space.high[k]), below, 0.0)
    return free


@routine
def wrap(space: Space, values: Doubles) -> None:
    for k in space.periodic:
        if not space.low[k] <= values[k] < space.high[k]:
            period = space.high[k] - space.low[k]
            values[k] -= period * np.floor((values[k] - space.low[k]) / period)


@helper
def _bounded(low: float, high: float, u: float) -> tuple[float, float, float]:
    """The value at free coordinate u, its derivative J, and d log(J) / du."""
    if high == np.inf:
        return low + np.exp(u), np.exp(u), 1.0
    if low == -np.inf:
        return high - np.exp(-u), np.exp(-u), -1.0
    odds = np.exp(-abs(u))
    far = 1.0 / (1.0 + odds)  # the share of the range to the further bound
    gap = (high - low) * odds * far
    return low + gap if u < 0.0 else high - gap, gap * far, np.copysign((1.0 - odds) * far, -u)


@helper
def bounded_value(space: Space, free: Doubles, k: int) -> float:
    return _bounded(space.low[k], space.high[k], free[k])[0]


@helper
def constrain(space: Space, free: Doubles, values: Doubles) -> bool:
    """Returns False if a value has been rounded onto its bound."""
    inside = True
    for k in range(len(free)):
        values[k] = free[k]
    wrap(space, values)
    for k in space.bounded:
        values[k], space.jacobians[k], space.log_slopes[k] = _bounded(space.low[k], space.high[k], free[k])
        inside &= space.low[k] < values[k] < space.high[k]
    return inside


@helper
def pull_back(space: Space, gradient: Doubles) -> float:
    """Turn an energy's gradient into one over the free coordinates. Returns the Jacobian's energy, -log J."""
    energy, product = 0.0, 1.0
    for k in space.bounded:
        gradient[k] = gradient[k] * space.jacobians[k] - space.log_slopes[k]
        product *= space.jacobians[k]
        if not 1e-100 < product < 1e100:  # logarithms are slow, so take as few as the range of floats allows
            energy, product = energy - np.log(product), 1.0
    return energy - np.log(product)
