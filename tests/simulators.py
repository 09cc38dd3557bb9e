"""Simulators whose posteriors are known: a linear one, and two of the sbibm benchmark (Lueckmann and others, 2021)."""

import numpy as np
from numba import njit
from scipy import stats

import remcmpi
from remcmpi.sbi.prior import Prior

NORMAL = Prior({"a": stats.norm(), "b": stats.norm()})
MIXING = np.array([[1.0, 1.0], [0.0, 0.7], [0.5, 0.0]])
OBSERVED = np.array([0.9, -0.2, 0.5])
QUICK = {"density": "mixture", "components": 1, "width": 16, "depth": 1, "seed": 1, "learning_rate": 0.02}


def linear(theta, rng, noise=0.5):
    return rng.normal(theta @ MIXING.T, noise)


def linear_posterior(x=OBSERVED, noise=0.5, prior_covariance=((1, 0), (0, 1))):
    covariance = np.linalg.inv(np.linalg.inv(prior_covariance) + MIXING.T @ MIXING / noise**2)
    return stats.multivariate_normal(covariance @ MIXING.T @ x / noise**2, covariance)


def assert_drawn_from(normal, draws):
    """Whitened by the exact answer, the mean is within 0.2 of 0, and the width along any axis within 12% of 1."""
    white = np.linalg.solve(np.linalg.cholesky(normal.cov), (draws - normal.mean).T)
    np.testing.assert_allclose(white.mean(axis=1), 0, atol=0.2)
    np.testing.assert_allclose(np.linalg.eigvalsh(np.cov(white)) ** 0.5, 1, atol=0.12)


def two_moons(theta, rng):
    angle, radius = rng.uniform(-np.pi / 2, np.pi / 2, len(theta)), rng.normal(0.1, 0.01, len(theta))
    along, across = theta.sum(axis=1) / np.sqrt(2), (theta[:, 1] - theta[:, 0]) / np.sqrt(2)
    return np.column_stack([radius * np.cos(angle) + 0.25 - abs(along), radius * np.sin(angle) + across])


def slcp(theta, rng):
    """Four points of a normal in the plane, whose means, widths and correlation are the parameters."""
    mean_x, mean_y, root_x, root_y, tilt = theta.T[:, :, None]
    a, b = rng.normal(size=(2, len(theta), 4))
    points = mean_x + root_x**2 * a, mean_y + root_y**2 * (np.tanh(tilt) * a + b / np.cosh(tilt))
    return np.stack(points, axis=-1).reshape(-1, 8)


TASKS = {"two_moons": (two_moons, 2, 1.0), "slcp": (slcp, 5, 3.0)}  # with the parameters' number and bound


def uniform_prior(size, bound):
    return Prior({f"theta{k + 1}": stats.uniform(-bound, 2 * bound) for k in range(size)})


def known(folder, task):
    """The observation, and 10,000 draws of its posterior."""
    names = "observation.csv", "reference_posterior_samples.csv.bz2"
    return [np.loadtxt(folder / f"{task}_{name}", delimiter=",", skiprows=1) for name in names]


def exact_slcp(observation, **settings):
    """(draws, 5) by replica exchange, from the likelihood."""
    xs, ys = observation[::2].copy(), observation[1::2].copy()

    @njit
    def log_likelihood(theta):
        sx, sy, rho, total = theta[2] ** 2, theta[3] ** 2, np.tanh(theta[4]), 0.0
        for k in range(4):
            u, v = (xs[k] - theta[0]) / sx, (ys[k] - theta[1]) / sy
            total -= 0.5 * (u * u - 2 * rho * u * v + v * v) / (1 - rho * rho)
        return total - 4 * np.log(sx * sy * np.sqrt(1 - rho * rho))

    model = remcmpi.Model([remcmpi.Parameter("theta", 5, low=-3, high=3)], log_likelihood=log_likelihood)
    result = remcmpi.sample(model, hottest=0, **settings)
    assert result.converged
    return result["theta"].reshape(-1, 5)
