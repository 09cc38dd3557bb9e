"""Small models with exact answers, shared by the tests and the benchmarks."""

import numpy as np
from numba import njit
from scipy import special, stats

from remcmpi import DataSet, Model, Parameter, Result
from remcmpi.sampler.convergence import diagnose


def z_score(draws, exact):
    """How many Monte Carlo standard errors the mean of draws (chains, draws) lies from the exact value."""
    draws = np.asarray(draws, float)
    batches = np.array([part.mean(1) for part in np.array_split(draws, 10, axis=1)]).ravel()
    return (draws.mean() - exact) / (batches.std(ddof=1) / np.sqrt(len(batches)))


def ess(draws):
    """The bulk ESS of each element of draws (chains, draws, ...)."""
    return diagnose(np.swapaxes(draws, 0, 1).reshape(draws.shape[1], len(draws), -1).astype(float))[1]


def same_samples(first, second):
    a, b = (run if isinstance(run, Result) else Result(run) for run in (first, second))
    columns = a.store.layout.columns
    return a.sweeps == b.sweeps > 0 and all(np.array_equal(a.read(name), b.read(name)) for name in columns)


class Mixture:
    """A likelihood of two normal modes, at -1 and +1 on every axis, under a normal prior."""

    def __init__(self, size=32, shares=(0.3, 0.7), widths=(0.9, 1.0), prior=3.0):
        (low, high), (narrow, wide) = np.log(shares), widths

        @njit
        def log_likelihood(x):
            a = low - size * np.log(narrow) - 0.5 * np.sum((x + 1) ** 2) / narrow**2
            b = high - size * np.log(wide) - 0.5 * np.sum((x - 1) ** 2) / wide**2
            total = np.logaddexp(a, b)
            p, q = np.exp(a - total) / narrow**2, np.exp(b - total) / wide**2
            return total - 0.5 * size * np.log(2 * np.pi), -(p * (x + 1) + q * (x - 1))

        @njit
        def log_prior(x):
            return -0.5 * np.sum(x**2) / prior**2, x * (-1 / prior**2)

        self.model = Model([Parameter("x", size)], log_prior=log_prior, log_likelihood=log_likelihood)
        parts = np.log(shares) + size * stats.norm.logpdf(1.0, 0.0, np.hypot(widths, prior))
        self.log_evidence = special.logsumexp(parts)
        self.upper_share = np.exp(parts[1] - self.log_evidence)


@njit
def line(x, t, y):
    return y - x[0] - x[1] * t, -np.stack((np.ones_like(t), t), axis=1)


@njit
def unit_normal(x):
    return -0.5 * np.sum(x**2), -x


class Regression:
    """One line through two data sets of different unknown noise. The exact answers come from a grid."""

    SMALLEST_ERROR = 0.05

    def __init__(self, python=False):
        rng = np.random.default_rng(5)
        self.data = {}
        for name, count, noise in ("fine", 8, 0.1), ("coarse", 14, 0.7):
            t = np.linspace(-1, 1, count)
            self.data[name] = t, 0.4 + 0.9 * t + noise * rng.normal(size=count)
        residuals, prior = (f.py_func if python else f for f in (line, unit_normal))
        datasets = [DataSet(name, residuals, self.SMALLEST_ERROR, data) for name, data in self.data.items()]
        self.model = Model([Parameter("offset"), Parameter("slope")], datasets, prior)

    def exact(self, beta=1.0, weight=None):
        """Means on the rung of this power, and its log evidence; with a fixed weight if one is given."""
        axis = np.linspace(-6, 6, 1501)
        offset, slope = np.meshgrid(axis, axis)
        log_density, values = (stats.norm.logpdf(offset) + stats.norm.logpdf(slope), {"offset": offset, "slope": slope})
        for name, (t, y) in self.data.items():
            chi2 = sum((yi - offset - slope * ti) ** 2 for ti, yi in zip(t, y, strict=True))
            half, b = beta * len(t) / 2, self.SMALLEST_ERROR**2
            rate = b + beta * chi2 / 2
            if weight:
                log_density += half * np.log(weight / (2 * np.pi)) - beta * weight * chi2 / 2
            else:
                log_density += (
                    np.log(b) + special.gammaln(1 + half) - (1 + half) * np.log(rate) - half * np.log(2 * np.pi)
                )
            values |= {f"weight {name}": (1 + half) / rate, f"chi2 {name}": chi2}
        total = special.logsumexp(log_density)
        means = {name: (np.exp(log_density - total) * value).sum() for name, value in values.items()}
        return means | {"log evidence": total + 2 * np.log(axis[1] - axis[0])}
