"""The mass matrix M, held as M^-1 = S W' W S with S diagonal and W lower triangular.

Momenta are standard normal, and the velocity is S W' p. The best M is near the covariance of the
gradients, which unlike that of the positions is not misled by separate modes or by periodic coordinates.

Row k of W takes from gradient k what those before it predict. In a large model it looks only at a band of them,
so that cost and memory grow linearly. That suits a chain, whose neighbouring torsions feel nearly the same forces.
A matrix is stored as `width` columns a row, which end with the block of sixteen that holds the diagonal.
"""

from typing import Annotated, NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray
from scipy.linalg import solve_triangular

from remcmpi.compiled.cache import helper, routine
from remcmpi.compiled.kernels import Doubles, Singles, Table
from remcmpi.compiled.vectors import LANES, fill16, fma, load16, padded, store, total

Factors = Annotated[NDArray[np.float32], types.float32[:, ::1]]

_DENSE_LIMIT = 1500  # parameters
_BAND = 64  # columns, beyond that limit
_DRAWS_PER_COLUMN = 3
_RIDGE = 1e-7
_SEPARABLE = 0.9  # a correlation between the changes of a parameter and of its gradient


class Metric(NamedTuple):
    scale: Doubles  # (parameters,) S
    factor: Singles  # (padded parameters * width,) W, or all zero for the identity


class Moments(NamedTuple):
    """Sums over one window of warm-up."""

    observations: Doubles  # (1,)
    moves: Doubles  # (parameters,) squared changes of position
    changes: Doubles  # (parameters,) squared changes of gradient
    works: Doubles  # (parameters,) changes of position times those of gradient
    sums: Doubles  # (parameters,) of the gradients
    products: Table  # (parameters, width) lower triangle of g g'


def width_for(parameters: int, banded: bool) -> int:
    return min(padded(parameters), _BAND) if banded or parameters > _DENSE_LIMIT else padded(parameters)


@helper
def _first_column(row: int, width: int) -> int:
    return max(0, (row & -LANES) + LANES - width)


@routine
def kick(metric: Metric, amount: float, gradient: Doubles, momentum: Doubles, velocity: Doubles, work: Singles) -> None:
    """p -= amount * W S g, and velocity = S W' p, in one pass over W. The momentum is padded."""
    scale, factor = metric
    count, size = len(scale), len(momentum)
    if factor[0] == 0.0:
        for k in range(count):
            momentum[k] -= amount * scale[k] * gradient[k]
            velocity[k] = scale[k] * momentum[k]
        return
    scaled, summed = work[:size], work[size:]
    for k in range(count):
        scaled[k], summed[k] = scale[k] * gradient[k], 0.0
    width = len(factor) // size
    for k in range(0, count, 4):
        first = _first_column(k, width)
        at = k * width - first
        rows = at, at + width, at + 2 * width, at + 3 * width
        a = b = c = d = fill16(0.0)
        for j in range(first, k + 4, LANES):
            g = load16(scaled, j)
            a, b = fma(load16(factor, rows[0] + j), g, a), fma(load16(factor, rows[1] + j), g, b)
            c, d = fma(load16(factor, rows[2] + j), g, c), fma(load16(factor, rows[3] + j), g, d)
        p = momentum[k : k + 4]
        p[0], p[1] = p[0] - amount * total(a), p[1] - amount * total(b)
        p[2], p[3] = p[2] - amount * total(c), p[3] - amount * total(d)
        a, b, c, d = fill16(p[0]), fill16(p[1]), fill16(p[2]), fill16(p[3])
        for j in range(first, k + 4, LANES):
            v = fma(load16(factor, rows[0] + j), a, fma(load16(factor, rows[1] + j), b, load16(summed, j)))
            store(summed, j, fma(load16(factor, rows[2] + j), c, fma(load16(factor, rows[3] + j), d, v)))
    for k in range(count):
        velocity[k] = scale[k] * summed[k]


@helper
def observe_move(moments: Moments, before: Doubles, after: Doubles, was: Doubles, now: Doubles) -> None:
    """Add an accepted move, with its gradient at either end."""
    for k in range(len(before)):
        moments.moves[k] += (after[k] - before[k]) ** 2
        moments.changes[k] += (now[k] - was[k]) ** 2
        moments.works[k] += (after[k] - before[k]) * (now[k] - was[k])


@routine
def observe_gradient(moments: Moments, gradient: Doubles) -> None:
    moments.observations[0] += 1.0
    for i in range(len(gradient)):
        moments.sums[i] += gradient[i]
        row, g = moments.products[i], gradient[i]
        others = gradient[_first_column(i, len(row)) : i + 1]
        for j in range(len(others)):
            row[j] += g * others[j]


@np.errstate(all="ignore")
def fit_rough(metric: Metric, moments: Moments, floor: Doubles) -> None:
    """A diagonal metric from how the gradient changed along the moves, which holds far from equilibrium too."""
    seen = (moments.moves > 0) & (moments.changes > 0) & np.isfinite(moments.changes + moments.moves)
    metric.scale[seen] = (np.sqrt(moments.changes[seen] / moments.moves[seen]) + floor[seen]) ** -0.5


@np.errstate(all="ignore")
def fit(metric: Metric, moments: Moments, floor: Doubles) -> None:
    """Set M to the gradients' covariance plus `floor` on the diagonal, shrunk toward the present M.

    It stays diagonal while each gradient follows its own parameter alone, or the correlations are mostly noise.
    """
    count, size, width = moments.observations[0], *moments.products.shape
    was_diagonal = metric.factor[0] == 0
    if was_diagonal and np.all(moments.works >= _SEPARABLE * np.sqrt(moments.moves * moments.changes)):
        fit_rough(metric, moments, floor)  # exact for independent normals, however few the draws
        return
    rows = np.arange(size)
    firsts = np.maximum(0, (rows & -LANES) + LANES - width)
    # Far from equilibrium the gradients' mean is not zero, and as mass it would keep the chain there.
    mean = moments.sums / max(count, 1)
    variance = moments.products[rows, rows - firsts] / max(count, 1) - mean**2 + floor
    if count < 10 or not np.all((variance > 0) & np.isfinite(variance)):
        return
    scale, factor = variance**-0.5, metric.factor.reshape(-1, width)[:size]

    def covariance(start: int, stop: int) -> Table:
        columns = np.minimum(rows[start:stop] - firsts[start:stop, None], width - 1)
        lower = np.tril(np.take_along_axis(moments.products[start:stop], columns, 1)) / count
        return lower + np.tril(lower, -1).T + np.diag(floor[start:stop]) - np.outer(mean[start:stop], mean[start:stop])

    if width >= size:
        whitener = np.diag(scale) if was_diagonal else factor[:, :size] * metric.scale
        whitened = whitener @ covariance(0, size) @ whitener.T
        if not np.isfinite(whitened).all():
            return
        whitened, shrinkage = _shrink(whitened, count)
        if not was_diagonal or shrinkage < 0.4:
            factor[:, :size] = np.tril(np.linalg.solve(np.linalg.cholesky(whitened), whitener / scale))
    elif count >= _DRAWS_PER_COLUMN * width:
        for block in range(0, size, LANES):
            start, stop = firsts[block], min(block + LANES, size)
            correlation = covariance(start, stop) * np.outer(scale[start:stop], scale[start:stop])
            factor[block:stop, : stop - start] = _last_rows(correlation, stop - block, count)
    elif not was_diagonal:
        return
    if not np.isfinite(factor).all():
        factor[:] = 0.0
    metric.scale[:] = scale


def _last_rows(correlation: Table, rows: int, count: float) -> Table:
    """Of the inverse Cholesky factor. A regression on k others understates what is left by k / count."""
    size = len(correlation)
    lower = np.linalg.cholesky(correlation + _RIDGE * np.eye(size))
    inverse = solve_triangular(lower, np.eye(size)[:, -rows:], lower=True, trans="T", check_finite=False).T
    return inverse * np.sqrt(1 - np.arange(size - rows, size) / count)[:, None]


def _shrink(covariance: Table, count: float) -> tuple[Table, float]:
    """Toward a multiple of the identity, by the share of its eigenvalues' spread that noise explains."""
    size = len(covariance)
    values, vectors = np.linalg.eigh(covariance)
    values = np.maximum(values, 1e-8 * values[-1])
    # With ample draws even the smallest eigenvalues are known to a factor, and only a logarithm keeps them small.
    ample = count >= 3 * size
    spread = np.log(values) if ample else values / values.mean()
    shrinkage = float(np.clip((size + 1) / count / max(spread.var(), 1e-12), 1e-6, 1.0))
    spread += shrinkage * (spread.mean() - spread)
    return (vectors * (np.exp(spread) if ample else spread * values.mean())) @ vectors.T, shrinkage
