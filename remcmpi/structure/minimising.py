"""From a conformer at 300 K to the nearest minimum of the hybrid energy.

Stiff and soft torsions differ by a factor of a million, so L-BFGS works in coordinates that the Hessian has whitened.
A band of it is enough, since neighbouring torsions feel nearly the same forces.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import Bounds, minimize
from scipy.sparse import csr_array

from remcmpi.sampler.convergence import Array
from remcmpi.sampler.target import Evaluation, Target, evaluator, unbounded

Evaluate = Callable[[Array], Evaluation]

_ROUNDS, _ITERATIONS = 12, 150
_RENEWAL = 4  # rounds that share a Hessian, which costs a gradient for every parameter
_BAND, _BLOCK = 32, 16  # parameters: wider bands save next to no iterations
_SETTLED = 0.05  # kT that a round must gain; the kernels' single precision allows little less
_NUDGE, _SOFTEST = 1e-3, 10.0  # radians, and kT per square radian


def hybrid_energy(target: Target, joint: bool = False) -> Target:
    """The energy as a function of the parameters' values: a Jacobian would move the minimum.

    With its weight integrated out, a data set adds (a + n/2) log(b + chi2/2). The joint energy, with w set to its best
    value at every step, is the same with a - 1 for a.
    """
    terms = target.terms._replace(shape=target.terms.shape - joint * (target.terms.size > 0))
    return unbounded(target)._replace(terms=terms)


def minimise(target: Target, values: Array) -> tuple[Array, bool]:
    """Takes a `hybrid_energy`. Returns the values (parameters,), and whether the energy had stopped falling."""
    low, high = target.space.low.copy(), target.space.high.copy()
    low[target.space.periodic], high[target.space.periodic] = -np.inf, np.inf
    evaluate = evaluator(target)
    energy = evaluate(values).energy
    for done in range(_ROUNDS):
        if not np.isfinite(energy):
            break
        if done % _RENEWAL == 0:
            basis = _whitening(evaluate, values, np.isfinite(low) | np.isfinite(high))
        before, (values, energy) = energy, _descend(evaluate, values, basis, low, high)
        if before - energy < _SETTLED:
            return values, True
    return values, False


def _descend(evaluate: Evaluate, values: Array, basis: csr_array, low: Array, high: Array) -> tuple[Array, float]:
    transposed = basis.T

    def energy_and_gradient(step: Array) -> tuple[float, Array]:
        energy, gradient, *_ = evaluate(values + basis @ step)
        return energy, transposed @ gradient

    limits = Bounds((low - values) / basis.diagonal(), (high - values) / basis.diagonal())
    options = {"maxiter": _ITERATIONS, "ftol": 0.0, "gtol": 1e-3, "maxls": 10}
    found = minimize(energy_and_gradient, 0 * values, jac=True, method="L-BFGS-B", bounds=limits, options=options)
    end = evaluate(np.clip(values + basis @ found.x, low, high))
    return end.values, end.energy


def _whitening(evaluate: Evaluate, values: Array, bounded: np.ndarray) -> csr_array:
    """B (parameters, parameters), banded, with B' H B near the identity.

    Each block of its columns is the end of the inverse Cholesky factor of a window of H. Bounded parameters are only
    scaled, so that their limits remain a box.
    """
    band, blocks = _hessian_band(evaluate, values), []
    for first in range(0, len(values), _BLOCK):
        stop = min(first + _BLOCK, len(values))
        window = np.arange(max(0, stop - _BAND), stop)
        coupled = np.outer(~bounded[window], ~bounded[window]) | (window == window[:, None])
        hessian = band[window[:, None], window - window[:, None] + _BAND] * coupled
        curvatures, axes = np.linalg.eigh((hessian + hessian.T) / 2)
        factor = np.linalg.inv(np.linalg.cholesky((axes * (np.abs(curvatures) + _SOFTEST)) @ axes.T)) * coupled
        blocks.append((factor[first - stop :].ravel(), *(k.ravel() for k in np.meshgrid(window, range(first, stop)))))
    entries, rows, columns = map(np.concatenate, zip(*blocks, strict=True))
    return csr_array((entries, (rows, columns)))


def _hessian_band(evaluate: Evaluate, values: Array) -> Array:
    """(parameters, 2 * _BAND) by finite differences, with the diagonal in column _BAND."""
    gradient, band = evaluate(values).gradient, np.empty((len(values), 2 * _BAND))
    nudged, changes = values.copy(), np.zeros(len(values) + 2 * _BAND)
    for k, value in enumerate(values):
        nudged[k] = value + _NUDGE
        changes[_BAND:-_BAND] = evaluate(nudged).gradient - gradient
        nudged[k], band[k] = value, changes[k : k + 2 * _BAND]
    return np.nan_to_num(band / _NUDGE)
