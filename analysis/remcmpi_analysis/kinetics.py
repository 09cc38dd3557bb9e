"""How often the molecule crosses a barrier: as the linker model predicts, and as the traces show."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.linalg import solveh_banded
from scipy.special import logsumexp

from remcmpi.smfs.model import Models, Values
from remcmpi_analysis.landscape import Landscape

_ORDERS = 16  # Hermite polynomials of the linker's stretch
_PER_KNOT = 8
_CEILING = 200.0  # kT; keeps exp(-G) from underflowing in the walls
_FALSE, _FALSE_SHARE = 0.1, 0.03  # the crossings that noise may be expected to add: so many, and this share more


def fluxes(models: Models, centres: Values) -> Values:
    """(draws, barriers) crossings in a unit of time, in one direction, between neighbouring `centres`.

    The flux is one over the resistance that diffusion in (x, q) meets between two wells' bottoms. Expanded in Hermite
    polynomials of q - x, order 0 is the one-dimensional first-passage integral, and the others are the probe's drag.
    That gives Langer's rate at a high barrier, and also holds where his fails: a slow probe on a soft linker.
    """
    x = models.grid(_PER_KNOT)
    step, profiles = x[1] - x[0], models.profile(x)
    density = np.exp(-np.minimum(profiles + logsumexp(-profiles, axis=1, keepdims=True), _CEILING)) / step
    # Order n lives on every other point from the nth on, so that its differences fall on the points of order n + 1.
    points = np.arange(-_ORDERS, len(x), 2)[:, None] + np.arange(_ORDERS + 1)
    points = np.clip(points, 0, len(x) - 1)
    sources = np.zeros((len(points) * _ORDERS, len(centres) - 1))
    sources[::_ORDERS] = _overlaps(x[points[:, 0]], 2 * step, centres)
    resistances = (1 / density) @ _overlaps(x, step, centres) / models.molecule_diffusion[:, None]
    for draw, (k, molecule, probe) in enumerate(zip(*models[2:], strict=True)):
        bands = _dissipation(density[draw, points], 2 * step, k, molecule, probe)
        response = solveh_banded(bands, sources, lower=True, overwrite_ab=True, check_finite=False)
        resistances[draw] += k * (sources * response).sum(axis=0)
    return 1 / resistances


def _overlaps(x: Values, width: float, centres: Values) -> Values:
    """(points, barriers) how much of the cell around each point lies between neighbouring centres."""
    return np.diff(np.clip(centres - x[:, None], -width / 2, width / 2), axis=1)


def _dissipation(density: Values, step: float, k: float, molecule: float, probe: float) -> Values:
    """The lower bands of the quadratic form < sum of Dq k n c_n^2 + Dx (c_n' - sqrt(k (n+1)) c_n+1)^2 >, n >= 1."""
    orders = np.arange(1, _ORDERS + 1)
    coupling = np.sqrt(k * (orders + 1)) * (orders < _ORDERS)
    weight = molecule * density[:, 1:]
    weight[-1] = 0
    bands = np.zeros((_ORDERS + 1, *weight.shape))
    bands[0] = step * probe * k * orders * density[:, :-1] + weight / step
    bands[0, 1:] += weight[:-1] / step
    bands[0, :, 1:] += (step * weight * coupling**2)[:, :-1]
    bands[1] = weight * coupling
    bands[_ORDERS - 1, :, 1:] = -(weight * coupling)[:, :-1]
    bands[_ORDERS] = -weight / step
    return bands.reshape(_ORDERS + 1, -1)


def transitions(traces: Sequence[Values], rate: float, models: Models, found: Landscape) -> list[int]:
    """For each barrier, how often the traces pass from one well's bottom to the other's, in either direction.

    The traces are averaged over the shortest window in which the scatter within a well is unlikely to reach the other.
    So visits briefer than that window are missed, and the count errs on the low side.
    """
    variance = found.variances + 1 / models.stiffness[:, None]  # of q
    covariance_integral = (
        found.variances**2 / models.molecule_diffusion[:, None] + variance**2 / models.probe_diffusion[:, None]
    )
    memory = rate * np.median(covariance_integral / variance, axis=0)  # frames
    frames = found.populations.mean(axis=0) * sum(map(len, traces))
    scatter = np.stack([np.median(variance, axis=0), memory, frames])
    sums = [np.concatenate([[0], np.cumsum(trace, dtype=float)]) for trace in traces]
    return [_count(sums, *ends, scatter[:, k : k + 2]) for k, ends in enumerate(pairwise(found.centres))]


def _count(sums: Sequence[Values], left: float, right: float, scatter: Values) -> int:
    window = 1
    while window < max(map(len, sums)):
        count = sum(_crossings(_averages(each, window), left, right) for each in sums)
        if _false_crossings(right - left, window, *scatter) <= _FALSE + _FALSE_SHARE * count:
            return count
        window = int(np.ceil(1.4 * window))
    return 0


def _averages(sums: Values, window: int) -> Values:
    stride = 1 + window // 4
    return (sums[window::stride] - sums[:-window:stride]) / window


def _crossings(trace: Values, left: float, right: float) -> int:
    sides = (trace >= right)[(trace <= left) | (trace >= right)]
    return int(np.count_nonzero(sides[1:] != sides[:-1]))


def _false_crossings(distance: float, window: int, variance: Values, memory: Values, frames: Values) -> float:
    """Roughly how many crossings the scatter in two wells would feign, were it an Ornstein-Uhlenbeck process."""
    span = window / memory
    kept = np.maximum(2 * (span + np.expm1(-span)) / span**2, 1 / window)
    return float((frames / np.maximum(window, memory) * np.exp(-(distance**2) / (2 * variance * kept))).sum())
