import json

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from remcmpi.sbi.prior import Box, Prior

KINDS = [stats.norm(3, 2), stats.uniform(-1, 5), stats.loguniform(1e-3, 10), stats.beta(2, 3), stats.gamma(2, scale=4)]
properties = settings(max_examples=25, deadline=None, derandomize=True, database=None)


@st.composite
def priors(draw, least_boxes=0):
    """With a generator. Each box is around a tilted cloud of draws."""
    prior = Prior(
        {f"p{k}": kind for k, kind in enumerate(draw(st.lists(st.sampled_from(KINDS), min_size=1, max_size=3)))}
    )
    rng, size = np.random.default_rng(draw(st.integers(0, 2**32))), len(prior.names)
    for _ in range(draw(st.integers(least_boxes, 2))):
        cloud = rng.normal(size=(100, size)) @ (0.2 * np.eye(size) + rng.uniform(0, 0.1, (size, size)))
        prior = prior.truncated(Box.around(rng.uniform(-1, 1, size) + cloud))
    return prior, rng


@properties
@given(priors())
def test_free_coordinates_round_trip(case):
    prior, rng = case
    free = rng.normal(size=(4, 5, len(prior.names)))
    np.testing.assert_allclose(prior.free(prior.natural(free)), free, atol=1e-6)


@properties
@given(priors(), st.floats(allow_nan=False))
def test_every_free_point_lies_within_the_prior(case, value):
    prior, _ = case
    (theta,) = prior.natural(np.full((1, len(prior.names)), value))
    assert all(np.isfinite(each.logpdf(x)) for each, x in zip(prior.parameters.values(), theta, strict=True))


@properties
@given(priors())
def test_the_jacobian_is_that_of_the_free_coordinates(case):
    prior, rng = case
    free, nudges = rng.normal(size=len(prior.names)), 1e-5 * np.eye(len(prior.names))
    slopes = (prior.natural(free + nudges) - prior.natural(free - nudges)) / 2e-5
    np.testing.assert_allclose(prior.log_jacobian(prior.natural(free)), -np.linalg.slogdet(slopes)[1], atol=1e-4)


@settings(properties, max_examples=8)
@given(priors(least_boxes=1))
def test_a_truncation_draws_as_rejection_would(case):
    prior, rng = case
    wider = Prior(prior.parameters, boxes=prior.boxes[:-1]).sample(rng, 5000)
    kept = wider[np.isfinite(prior.free(wider)).all(axis=1)]
    assert stats.binomtest(len(kept), 5000, prior.boxes[-1].mass.prod()).pvalue > 1e-4
    assert stats.ks_2samp(kept, prior.sample(rng, 2000)).pvalue.min() > 1e-4


def test_a_box_far_in_a_tail_still_has_mass():
    box = Box.around(np.random.default_rng(0).normal([30, -30], [0.1, 1], (100, 2)))
    inner = np.array([[-2.0, 2.0]])
    np.testing.assert_allclose(box.inner(box.outer(inner)), inner, atol=1e-5)


def test_settings_are_plain_and_give_the_same_prior():
    prior = Prior({str(k): kind for k, kind in enumerate([*KINDS, stats.truncnorm(0, np.inf)])})
    again = Prior.from_settings(json.loads(json.dumps(prior.settings())))
    np.testing.assert_array_equal(*(each.sample(np.random.default_rng(0), 5) for each in (prior, again)))
