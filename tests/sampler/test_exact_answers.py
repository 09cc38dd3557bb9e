"""The samples against answers that are known exactly. Tolerances are four Monte Carlo standard errors."""

import numpy as np
import pytest
from models import Mixture, Regression, ess, z_score
from numba import njit
from scipy import special, stats

from remcmpi import DataSet, Model, Parameter, Strategy, sample


@pytest.fixture(scope="module")
def mixture():
    return Mixture()


@pytest.fixture(scope="module")
def regression():
    return Regression()


def test_mixture_weights_and_evidence(mixture):
    result = sample(mixture.model, seed=1, hottest=0, sweeps=20_000)
    upper = result["x"].mean(-1) > 0
    assert ess(upper)[0] > 2000
    assert abs(z_score(upper, mixture.upper_share)) < 4
    assert result.log_evidence.error < 0.03
    assert abs(result.log_evidence.value - mixture.log_evidence) < 4 * result.log_evidence.error
    summary = result.summary()
    assert np.ptp(summary["swap_rejection"]) < 0.1
    assert summary["round_trips"] > 1000


@pytest.mark.parametrize("seed", range(3))
def test_default_ladders_grow_until_they_agree(mixture, seed):
    result = sample(mixture.model, seed=seed, ess=1000)
    assert result.converged
    assert "the ladders disagreed" in result.status.events[0]
    assert abs(z_score(result["x"].mean(-1) > 0, mixture.upper_share)) < 4


def test_separate_modes_are_not_called_converged(mixture):
    result = sample(mixture.model, seed=1, replicas=8, ladders=8, sweeps=1000)
    assert result.status.events == []
    assert not result.converged


@pytest.mark.parametrize("weights", ["gibbs", "marginal"])
def test_two_data_sets_of_unknown_noise(regression, weights):
    """On every rung, and tightly enough to see a bias of 0.5% in chi2."""
    result = sample(regression.model, seed=2, replicas=12, hottest=0.2, sweeps=150_000, weights=weights)
    drawn, misfits = result.read("weight"), result.read("misfit")
    for rung, beta in enumerate(result.status.betas):
        exact = regression.exact(beta)
        for k, name in enumerate(result.datasets):
            assert abs(z_score(drawn[:, :, rung, k].T, exact[f"weight {name}"])) < 4
            assert abs(z_score(misfits[:, :, rung, k].T, exact[f"chi2 {name}"])) < 4
    exact = regression.exact()
    assert misfits[:, :, 0, 0].mean() == pytest.approx(exact["chi2 fine"], rel=0.004)
    for name in "offset", "slope":
        assert abs(z_score(result[name], exact[name])) < 4


@pytest.mark.parametrize("weights", ["gibbs", 3.0])
def test_evidence_with_inferred_and_fixed_weights(regression, weights):
    result = sample(regression.model, seed=3, hottest=0, sweeps=8000, weights=weights)
    exact = regression.exact(weight=None if weights == "gibbs" else weights)
    assert result.log_evidence.error < 0.03
    assert abs(result.log_evidence.value - exact["log evidence"]) < 4 * result.log_evidence.error
    assert abs(z_score(result["slope"], exact["slope"])) < 4


def test_weight_has_its_analytic_distribution():
    """For a mean under a flat prior, w ~ Gamma(a + (n - 1) / 2, b + S / 2)."""
    y = np.random.default_rng(0).normal(2.0, 0.5, 9)
    data = DataSet("y", njit(lambda x: (y - x[0], -np.ones((9, 1)))), smallest_error=0.1)
    weights = sample(Model([Parameter("mean")], [data]), seed=4, replicas=8, hottest=0.5, sweeps=50_000).weight("y")
    exact = stats.gamma(1 + 8 / 2, scale=1 / (0.01 + 9 * y.var() / 2))
    assert stats.kstest(weights[:, ::5].ravel(), exact.cdf).pvalue > 0.001


def test_calibration_by_simulation():
    """A truth drawn from the prior ranks uniformly among the posterior's draws."""
    rng, t, ranks = np.random.default_rng(6), np.linspace(0, 2, 4), []

    def residuals(x, y):
        return y - np.sin(x[0] + t), -np.cos(x[0] + t)[:, None]

    for seed in range(120):
        angle, weights = rng.uniform(-np.pi, np.pi), rng.exponential([4.0, 25.0])
        data = [
            DataSet(name, residuals, error, (np.sin(angle + t) + rng.normal(size=4) / np.sqrt(weight),))
            for name, error, weight in zip("ab", (0.5, 0.2), weights, strict=True)
        ]
        model = Model([Parameter("angle", low=-np.pi, high=np.pi, periodic=True)], data)
        result = sample(model, seed=seed, replicas=8, hottest=0.2, warmup=30, sweeps=50)
        draws = result["angle"], result.weight("a"), result.weight("b")
        ranks.append([(d[:, ::5] < truth).sum() for d, truth in zip(draws, (angle, *weights), strict=True)])
    for column in np.transpose(ranks):
        assert stats.kstest((column + rng.random(len(column))) / 41, "uniform").pvalue > 0.001


def test_bounded_and_periodic_parameters():
    @njit
    def log_prior(x):
        value = 2 * np.log(x[0] - 1) - x[0] + np.log(-x[1]) + x[1] + np.log(x[2] / 4) + 4 * np.log(1 - x[2] / 4)
        angle = np.radians(x[3] - 350)
        slopes = [2 / (x[0] - 1) - 1, 1 / x[1] + 1, 1 / x[2] - 4 / (4 - x[2]), -np.radians(2 * np.sin(angle))]
        return value + 2 * np.cos(angle), np.array(slopes)

    parameters = [
        Parameter("above", low=1),
        Parameter("below", high=0),
        Parameter("between", low=0, high=4),
        Parameter("angle", low=0, high=360, periodic=True),
    ]
    result = sample(Model(parameters, log_prior=log_prior), seed=7, sweeps=10_000)
    assert 0 <= result["angle"].min() < result["angle"].max() <= 360
    cosine = np.cos(np.radians(result["angle"] - 350))
    exact = (
        (result["above"], 4),
        (result["below"], -2),
        (result["between"], 8 / 7),
        (cosine, special.i1(2) / special.i0(2)),
    )
    assert all(abs(z_score(draws, mean)) < 4 for draws, mean in exact)


def test_jumps_weigh_modes_that_hmc_cannot_cross():
    @njit
    def log_prior(x):
        return 30 * np.cos(3 * x[0]) + np.cos(x[0]), np.array([-90 * np.sin(3 * x[0]) - np.sin(x[0])])

    angle = Parameter("angle", low=-np.pi, high=np.pi, periodic=True)
    model = Model([angle], log_prior=log_prior, strategy=Strategy(jumps=2, jump_groups=[[0]]))
    draws = sample(model, seed=8, warmup=300, sweeps=10_000)["angle"]
    grid = np.linspace(-np.pi, np.pi, 20_000, endpoint=False)
    density = np.exp(30 * np.cos(3 * grid) + np.cos(grid))
    for function in np.cos, np.sin:
        assert ess(function(draws))[0] > 5000
        assert abs(z_score(function(draws), np.average(function(grid), weights=density))) < 4


@pytest.mark.parametrize("poison", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("in_gradient", [False, True])
def test_a_proposal_that_is_not_finite_is_rejected(poison, in_gradient):
    def log_prior(x):
        value, gradient = -0.5 * x[0] ** 2, -x
        if x[0] > 0.5:
            return (value, gradient * poison) if in_gradient else (poison, gradient)
        return value, gradient

    draws = sample(Model([Parameter("x")], log_prior=log_prior), seed=9, replicas=4, warmup=200, sweeps=1500)["x"]
    assert draws.max() <= 0.5
    assert abs(z_score(draws, stats.truncnorm.mean(-np.inf, 0.5))) < 4


def test_the_metric_learns_scales_and_correlations():
    rng = np.random.default_rng(10)
    widths, rotation = np.geomspace(1e-4, 1e4, 21), stats.ortho_group.rvs(21, random_state=rng)
    root = widths[:, None] * (rotation * np.geomspace(0.01, 1, 21))
    whitener, centre = np.linalg.inv(root), 50 * widths

    @njit
    def log_prior(x):
        z = whitener @ (x - centre)
        return -0.5 * z @ z, -(z @ whitener)

    model = Model([Parameter("x", 21)], log_prior=log_prior)
    warmed, result = (sample(model, seed=10, sweeps=sweeps) for sweeps in (0, 2000))
    assert result.status.replicas == 8
    z = (result["x"] - centre) @ whitener.T
    assert ess(z).min() > 5000
    assert result.summary()["gradients"] - warmed.summary()["gradients"] < 15 * 8 * 2000
    assert abs(z_score((z**2).sum(-1), 21)) < 4
