"""Trained estimators against exact posteriors."""

from functools import partial

import numpy as np
import pytest
import torch
from scipy import stats
from simulators import NORMAL, OBSERVED, QUICK, assert_drawn_from, exact_slcp, known, linear, linear_posterior
from torch import nn

from remcmpi.sbi import MisspecificationWarning, Prior, batches, train
from remcmpi.store.folder import RunReader


def integral(estimator, x, low, high, cells=200):
    """Of a posterior of two parameters over a rectangle."""
    middles = low + np.subtract(high, low) * (np.arange(cells)[:, None] + 0.5) / cells
    grid = np.stack(np.meshgrid(*middles.T), -1).reshape(-1, 2)
    return np.exp(estimator.log_prob(grid, x)).mean() * np.subtract(high, low).prod()


@pytest.mark.parametrize("density", ["flow", "mixture"])
@pytest.mark.parametrize("x", [OBSERVED, np.array([-1.0, -0.8, 0.1])])
def test_a_gaussian_posterior(request, density, x):
    estimator, exact = request.getfixturevalue(density), linear_posterior(x)
    assert_drawn_from(exact, estimator.sample(x, seed=1))
    theta = exact.rvs(5000, random_state=1)
    assert abs(np.mean(exact.logpdf(theta) - estimator.log_prob(theta, x))) < 0.03
    assert integral(estimator, x, [-4, -4], [4, 4]) == pytest.approx(1, abs=1e-3)


def test_a_posterior_against_the_priors_edge_does_not_leak():
    prior = Prior({"p": stats.uniform(2, 3)})
    estimator = train(lambda theta, rng: rng.normal(theta[:, 0], 0.5), prior, epochs=8, width=16, depth=1, seed=1)
    draws = estimator.sample(1.8, 50_000, seed=1)[:, 0]
    assert 2 <= draws.min() <= draws.max() <= 5
    assert stats.kstest(draws, stats.truncnorm(0.4, 6.4, 1.8, 0.5).cdf).statistic < 0.05
    assert estimator.log_prob([[1.999], [5.001], [np.nan]], 1.8).tolist() == [-np.inf] * 3
    grid = np.linspace(2, 5, 6001)[1::2, None]
    assert 3 * np.exp(estimator.log_prob(grid, 1.8)).mean() == pytest.approx(1, abs=5e-3)


@pytest.mark.parametrize("stream", [False, True])
def test_rounds_close_in_on_the_exact_posterior(stream):
    x, simulator = np.array([0.7, -0.21, 0.5]), partial(linear, noise=0.03)
    effort = {"stream": True, "simulations": 200_000} if stream else {"simulations": 12_000, "epochs": 12}
    estimator = train(simulator, NORMAL, observation=x, rounds=3, **effort, **QUICK)
    last, exact = estimator.rounds[-1], linear_posterior(x, 0.03)
    assert estimator.round_for(x) is last
    assert np.prod([box.mass for box in last.prior.boxes]) < 0.05
    assert_drawn_from(exact, estimator.sample(x, seed=1))
    assert integral(estimator, x, exact.mean - 0.25, exact.mean + 0.25) == pytest.approx(1, abs=2e-3)
    # Another observation lies outside the truncations, and is answered under the whole prior.
    assert estimator.round_for(-x) is estimator.rounds[0]
    np.testing.assert_allclose(estimator.sample(-x, seed=1).mean(axis=0), -exact.mean, atol=0.05)


def test_rounds_survive_an_observation_far_beyond_the_prior():
    x = 1e4 * OBSERVED
    estimator = train(linear, NORMAL, observation=x, rounds=2, simulations=2000, epochs=10, **QUICK | {"depth": 0})
    with pytest.warns(MisspecificationWarning):
        assert np.isfinite(estimator.sample(x, seed=1)).all()


@pytest.mark.parametrize("rounds", [1, 2])
def test_a_prior_whose_parameters_depend_on_each_other(rounds):
    covariance = [[1, 0.9], [0.9, 1]]
    prior = Prior(NORMAL.parameters, lambda rng, n: rng.multivariate_normal([0, 0], covariance, n))
    # In a box's free coordinates this posterior is not Gaussian.
    estimator = train(linear, prior, observation=OBSERVED, rounds=rounds, epochs=15, **QUICK | {"components": 3})
    assert_drawn_from(linear_posterior(prior_covariance=covariance), estimator.sample(OBSERVED, seed=1))


def test_an_embedding_learns_to_average_repeats():
    def repeats(theta, rng):
        return np.stack([linear(theta, rng, noise=1.0) for _ in range(4)], axis=1)

    torch.manual_seed(0)
    embedding = nn.Sequential(nn.Flatten(), nn.Linear(12, 2), nn.BatchNorm1d(2))
    before = embedding[1].weight.clone()
    estimator = train(repeats, NORMAL, embedding=embedding, epochs=10, **QUICK)
    x = OBSERVED + np.array([[1.0], [-1.0], [0.5], [-0.5]])
    assert_drawn_from(linear_posterior(), estimator.sample(x, seed=1))
    assert torch.equal(embedding[1].weight, before)


@pytest.mark.parametrize("stream", [False, True])
def test_failed_simulations_are_counted_and_left_out(tmp_path, stream):
    def failing(theta, rng):
        return linear(theta, rng) * rng.choice([1, np.nan, 1e300], (len(theta), 1), p=[0.75, 0.125, 0.125])

    count = 51_200 if stream else 12_800
    estimator = train(failing, NORMAL, tmp_path, stream=stream, simulations=count, epochs=8, **QUICK)
    run = RunReader(tmp_path)
    assert (run.progress["simulations"], run.length) == (count, 0 if stream else count)
    assert run.progress["failed"] == pytest.approx(count / 4, rel=0.05)
    assert_drawn_from(linear_posterior(), estimator.sample(OBSERVED, seed=1))


def test_a_histogram_gives_the_shares_of_classes():
    edges, prior = [0, 0.2, 0.7, 1], Prior({"u": stats.uniform()})

    def noisy_class(theta, rng):
        return rng.normal(np.digitize(theta, edges[1:-1]), 0.8)

    estimator = train(noisy_class, prior, epochs=8, **QUICK | {"density": "histogram", "edges": edges})
    exact = np.diff(edges) * stats.norm.pdf(0.4, np.arange(3), 0.8)
    (only,) = estimator.rounds
    with torch.inference_mode():
        shares = only.network.density.log_shares(only.context(np.array([[0.4]]))).exp()[0].numpy()
    np.testing.assert_allclose(shares, exact / exact.sum(), atol=0.03)
    np.testing.assert_allclose(np.histogram(estimator.sample(0.4, seed=1), edges)[0] / 10_000, shares, atol=0.015)
    np.testing.assert_allclose(np.exp(estimator.log_prob([[0.1], [0.3], [0.99]], 0.4)), shares / np.diff(edges), 1e-4)


def test_a_store_is_read_a_piece_at_a_time(monkeypatch):
    lengths, read = [], RunReader.read

    def noted(run, name, *bounds):
        values = read(run, name, *bounds)
        lengths.extend([len(values)] * (name == "x"))
        return values

    monkeypatch.setattr(RunReader, "read", noted)
    monkeypatch.setattr(batches, "PIECE_BYTES", 900 * 3 * 4)
    estimator = train(linear, NORMAL, epochs=8, **QUICK)
    assert max(lengths) == 900
    assert len(lengths) > 12  # pieces were dropped, and read again
    assert_drawn_from(linear_posterior(), estimator.sample(OBSERVED, seed=1))


def test_replica_exchange_reproduces_the_reference_of_slcp(request):
    if not (folder := request.config.rootpath.parent / "shared" / "data" / "sbibm").is_dir():
        pytest.skip("the sbibm references are not in ../shared/data")
    observation, reference = known(folder, "slcp")
    draws = exact_slcp(observation, seed=1, ess=2000)
    # The signs of two parameters make four modes. The widths within a mode show in their absolute values.
    for fold in np.asarray, np.abs:
        ours, theirs = fold(draws), fold(reference)
        np.testing.assert_allclose((ours.mean(axis=0) - theirs.mean(axis=0)) / theirs.std(axis=0), 0, atol=0.1)
        np.testing.assert_allclose(ours.std(axis=0), theirs.std(axis=0), rtol=0.08)
