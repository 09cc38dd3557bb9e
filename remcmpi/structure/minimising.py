"""From a conformer at 300 K to the nearest minimum of the hybrid energy.

Stiff and soft torsions differ by a factor of a million, so L-BFGS works in coordinates that the Hessian has whitened.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import Bounds, minimize

from remcmpi.sampler.convergence import Array
from remcmpi.sampler.target import Evaluation, Target, evaluator, unbounded

Evaluate = Callable[[Array], Evaluation]

_ROUNDS, _ITERATIONS = 12, 150  # the Hessian is renewed for each round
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
    for _ in range(_ROUNDS):
        if not np.isfinite(energy):
            break
        before, (values, energy) = energy, _descend(evaluate, values, low, high)
        if before - energy < _SETTLED:
            return values, True
    return values, False


def _descend(evaluate: Evaluate, values: Array, low: Array, high: Array) -> tuple[Array, float]:
    bounded = np.isfinite(low) | np.isfinite(high)
    basis = _whitening(evaluate, values, bounded)

    def energy_and_gradient(step: Array) -> tuple[float, Array]:
        energy, gradient, *_ = evaluate(values + basis @ step)
        return energy, gradient @ basis

    scale = np.where(bounded, basis.diagonal(), 1.0)
    limits = Bounds((low - values) / scale, (high - values) / scale)
    options = {"maxiter": _ITERATIONS, "ftol": 0.0, "gtol": 1e-3, "maxls": 10}
    found = minimize(energy_and_gradient, 0 * values, jac=True, method="L-BFGS-B", bounds=limits, options=options)
    end = evaluate(np.clip(values + basis @ found.x, low, high))
    return end.values, end.energy


def _whitening(evaluate: Evaluate, values: Array, bounded: np.ndarray) -> Array:
    """(parameters, parameters) Bounded ones are only scaled, so that their limits remain a box."""
    nudged = [evaluate(values + step).gradient for step in _NUDGE * np.eye(len(values))]
    hessian = np.nan_to_num((np.array(nudged) - evaluate(values).gradient) / _NUDGE)
    basis, free = np.diag((np.abs(hessian.diagonal()) + _SOFTEST) ** -0.5), np.ix_(~bounded, ~bounded)
    curvatures, axes = np.linalg.eigh((hessian + hessian.T)[free] / 2)
    basis[free] = axes / np.sqrt(np.abs(curvatures) + _SOFTEST)
    return basis
