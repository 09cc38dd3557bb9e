"""The mass matrix M, held as M^-1 = S W' W S with S diagonal and W lower triangular.

Momenta are standard normal, and the velocity is S W' p. The best M is near the covariance of the
gradients, which unlike that of the positions is not misled by separate modes or by periodic coordinates.
"""

from typing import Annotated, NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from remcmpi.compiled.cache import helper
from remcmpi.compiled.kernels import Doubles, Singles, Table
from remcmpi.compiled.vectors import LANES, fill16, fma, load16, padded, store, total

Factors = Annotated[NDArray[np.float32], types.float32[:, ::1]]

#: Beyond this many parameters a dense matrix costs more than it gains, and the metric is diagonal.
DENSE_LIMIT = 1500
_SEPARABLE = 0.9  # a correlation between the changes of a parameter and of its gradient


class Metric(NamedTuple):
    scale: Doubles  # (parameters,) S
    factor: Singles  # (padded parameters ** 2,) W, or all zero for the identity


class Moments(NamedTuple):
    """Sums over one window of warm-up."""

    observations: Doubles  # (1,)
    moves: Doubles  # (parameters,) squared changes of position
    changes: Doubles  # (parameters,) squared changes of gradient
    works: Doubles  # (parameters,) changes of position times those of gradient
    sums: Doubles  # (parameters,) of the gradients
    products: Table  # (parameters, parameters) lower triangle of g g', or (1, parameters) its diagonal


def factor_size(parameters: int) -> int:
    return padded(parameters) ** 2 if parameters <= DENSE_LIMIT else 1


@helper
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
    for k in range(0, count, 4):
        rows = k * size, (k + 1) * size, (k + 2) * size, (k + 3) * size
        a = b = c = d = fill16(0.0)
        for j in range(0, k + 4, LANES):
            g = load16(scaled, j)
            a, b = fma(load16(factor, rows[0] + j), g, a), fma(load16(factor, rows[1] + j), g, b)
            c, d = fma(load16(factor, rows[2] + j), g, c), fma(load16(factor, rows[3] + j), g, d)
        p = momentum[k : k + 4]
        p[0], p[1] = p[0] - amount * total(a), p[1] - amount * total(b)
        p[2], p[3] = p[2] - amount * total(c), p[3] - amount * total(d)
        a, b, c, d = fill16(p[0]), fill16(p[1]), fill16(p[2]), fill16(p[3])
        for j in range(0, k + 4, LANES):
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


@helper
def observe_gradient(moments: Moments, gradient: Doubles) -> None:
    moments.observations[0] += 1.0
    dense = len(moments.products) == len(gradient)
    for i in range(len(gradient)):
        moments.sums[i] += gradient[i]
        if dense:
            row, g = moments.products[i], gradient[i]
            for j in range(i + 1):
                row[j] += g * gradient[j]
        else:
            moments.products[0, i] += gradient[i] ** 2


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
    count, size, was_dense = moments.observations[0], len(metric.scale), metric.factor[0] != 0
    if not was_dense and np.all(moments.works >= _SEPARABLE * np.sqrt(moments.moves * moments.changes)):
        fit_rough(metric, moments, floor)  # exact for independent normals, however few the draws
        return
    # Far from equilibrium the gradients' mean is not zero, and as mass it would keep the chain there.
    dense, mean = len(moments.products) == size, moments.sums / max(count, 1)
    variance = (np.diag(moments.products) if dense else moments.products[0]) / max(count, 1) - mean**2 + floor
    if count < 10 or not np.all((variance > 0) & np.isfinite(variance)):
        return
    scale = variance**-0.5
    if dense:
        covariance = (moments.products + np.tril(moments.products, -1).T) / count
        covariance += np.diag(floor) - np.outer(mean, mean)
        stored = metric.factor.reshape(padded(size), -1)[:size, :size]
        whitener = stored * metric.scale if was_dense else np.diag(scale)
        whitened = whitener @ covariance @ whitener.T
        if not np.isfinite(whitened).all():
            return
        whitened, shrinkage = _shrink(whitened, count)
        if was_dense or shrinkage < 0.4:
            factor = np.tril(np.linalg.solve(np.linalg.cholesky(whitened), whitener / scale)).astype(np.float32)
            stored[:] = factor if np.isfinite(factor).all() else 0.0
    metric.scale[:] = scale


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
