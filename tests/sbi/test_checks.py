"""The checks pass what is right and flag what is wrong."""

import warnings

import numpy as np
import pytest
from simulators import NORMAL, OBSERVED, QUICK, linear

from remcmpi.sbi import MisspecificationWarning, train
from remcmpi.sbi.checks import LEVELS, p_values


def test_a_right_posterior_covers_at_every_level(mixture):
    assert (list(mixture.coverage["shares"]), mixture.coverage["simulations"]) == (["a", "b", "joint"], 2000)
    for shares in mixture.coverage["shares"].values():
        np.testing.assert_allclose(shares, LEVELS, atol=0.04)


def test_an_overconfident_posterior_covers_too_little():
    stages = []

    def noisier_when_checked(theta, rng):
        return linear(theta, rng, noise=1.0 if "checking" in stages else 0.5)

    estimator = train(
        noisier_when_checked,
        NORMAL,
        epochs=5,
        progress=lambda standing: stages.append(standing.stage),
        quantities=lambda theta: {"sum": theta.sum(axis=-1)},
        **QUICK,
    )
    at_90 = {name: shares[LEVELS.index(0.9)] for name, shares in estimator.coverage["shares"].items()}
    assert set(at_90) == {"a", "b", "sum", "joint"}
    assert max(at_90.values()) < 0.75


def test_an_odd_observation_is_warned_of(flow):
    with pytest.warns(MisspecificationWarning, match="unlike the simulations"):
        flow.sample([2.0, -1.5, -1.5])  # each number is usual, but not the three together
    with warnings.catch_warnings(action="error"):
        flow.sample(OBSERVED)


def test_usual_observations_are_warned_of_at_the_tests_level(mixture):
    rng, (only,) = np.random.default_rng(2), mixture.rounds
    x = linear(NORMAL.sample(rng, 3000), rng)
    p = p_values(only.reference, only.features(x))
    assert 0.004 < np.mean(p <= 0.01) < 0.02
    np.testing.assert_allclose(np.quantile(p, [0.1, 0.5, 0.9]), [0.1, 0.5, 0.9], atol=0.05)
    assert mixture.p_value(x[0]) == p[0]


def test_the_warning_can_still_come_when_most_simulations_fail():
    def failing(theta, rng):
        return np.where(rng.random((len(theta), 1)) < 0.7, np.nan, linear(theta, rng))

    with pytest.warns(MisspecificationWarning):
        train(failing, NORMAL, simulations=500, epochs=1, **QUICK).sample([9.0, -9.0, -9.0])
