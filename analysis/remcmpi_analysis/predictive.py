"""How well each restraint is predicted from all the others, by Pareto-smoothed importance sampling."""

from typing import Any

import numpy as np
from scipy.special import i0e, logsumexp

from remcmpi.sampler.convergence import Array
from remcmpi_analysis.fit import Fit

FEWEST_DRAWS = 100
_GOOD, _BAD = 0.7, 1.0  # Pareto k


def log_likelihoods(fit: Fit, weights: Array, false_shares: Array) -> Array:
    """(draws, restraints) of the density in restraints/likelihood.py, given each draw's weight and share (draws,).

    An RDC's is taken at the draw's best tensor.
    """
    w, share = weights[:, None], false_shares[:, None]
    tails = 2 * np.pi * i0e(w) if fit.data.kind == "dihedral" else np.sqrt(2 * np.pi / w)
    true = -w * fit.residuals**2 / 2 - np.log(fit.widths + tails)
    return np.logaddexp(np.log1p(-share) + true, np.log(share * fit.stray)) if fit.data.outliers else true


def score(fit: Fit, pointwise: Array) -> dict[str, Any]:
    """`elpd` sums the log predictive densities. It is unreliable where k is "bad" (over 0.7) or "very_bad" (over 1)."""
    log_weights, k = map(np.array, zip(*map(_smoothed, pointwise.T), strict=True))
    elpd = logsumexp(log_weights + pointwise.T, 1) - logsumexp(log_weights, 1)
    effective = (logsumexp(pointwise, 0, 1 / len(pointwise)) - elpd).sum()
    if fit.data.likelihood == "lognormal":
        elpd = elpd - np.log(fit.data.upper)  # per angstrom, to compare with a Gaussian likelihood
    good, bad, very_bad = np.bincount(np.digitize(k, [_GOOD, _BAD], right=True), minlength=3).tolist()
    return {
        "name": fit.data.name,
        "used": fit.data.used,
        "elpd": float(elpd.sum()),
        "error": float(np.sqrt(len(elpd) * elpd.var())),
        "effective_parameters": float(effective),
        "pareto_k": {"good": good, "bad": bad, "very_bad": very_bad},
        "approximate": fit.data.kind == "rdc",
    }


def _smoothed(values: Array) -> tuple[Array, float]:
    """One restraint's log importance weights (draws,) and Pareto k."""
    from arviz_stats.base import array_stats

    try:
        with np.errstate(all="ignore"):
            log_weights, k = array_stats.psislw(values)
    except ValueError:  # a flat tail, as of a bound that always holds under a fixed weight: nothing to smooth
        log_weights, k = -values, 0.0
    return log_weights, float(k)
