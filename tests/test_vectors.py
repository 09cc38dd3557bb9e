"""The vector random numbers, against their exact distributions."""

import numba
import numpy as np
import pytest
from scipy import stats

from remcmpi.compiled.vectors import LANES, generators, load16, normals16, phasor, store, uniform16

DRAWS = 250_000  # in each lane
LEVEL = 1e-4  # of each statistical test


@numba.njit
def fill_uniform(state, out):
    for at in range(0, out.size, LANES):
        store(out, at, uniform16(state))


@numba.njit
def fill_normal(state, out):
    for at in range(0, out.size, 2 * LANES):
        first, second = normals16(state)
        store(out, at, first)
        store(out, at + LANES, second)


@numba.njit
def fill_phasors(turns, sines, cosines):
    for at in range(0, turns.size, LANES):
        sine, cosine = phasor(load16(turns, at))
        store(sines, at, sine)
        store(cosines, at, cosine)


def drawn(fill, shape, state=None):
    fill(generators(np.random.default_rng(1)) if state is None else state, out := np.empty(shape, np.float32))
    return out.astype(float)


@pytest.fixture(scope="module")
def normals():
    return drawn(fill_normal, (DRAWS, 2 * LANES))


def xoshiro128pp(s, count):
    """Blackman and Vigna's generator, on (4, lanes) words."""
    for _ in range(count):
        total, shifted = s[0] + s[3], s[1] << 9
        yield (total << 7 | total >> 25) + s[0]
        s[2] ^= s[0]
        s[3] ^= s[1]
        s[1] ^= s[2]
        s[0] ^= s[3]
        s[2] ^= shifted
        s[3] = s[3] << 11 | s[3] >> 21


def test_uniform_numbers_are_those_of_xoshiro():
    state = generators(np.random.default_rng(1))
    words = np.array(list(xoshiro128pp(advanced := state.copy(), 100)))
    np.testing.assert_allclose(drawn(fill_uniform, (100, LANES), state), words / 2**32, rtol=2**-24, atol=2**-31)
    np.testing.assert_array_equal(state, advanced)


def test_uniform_numbers_fill_the_square_in_pairs():
    pairs = drawn(fill_uniform, (2 * DRAWS, LANES)).reshape(DRAWS, 2, LANES)
    cells = np.ceil(64 * pairs).astype(int) - 1
    assert stats.chisquare(np.bincount((64 * cells[:, 0] + cells[:, 1]).ravel(), minlength=64**2)).pvalue > LEVEL


@pytest.mark.parametrize(("word", "uniform", "radius"), [(0, 2**-31, np.sqrt(62 * np.log(2))), (2**32 - 1, 1, 0)])
def test_the_extreme_words_give_finite_normals(word, uniform, radius):
    state = np.repeat(np.array([[0], [1], [1], [word]], np.uint32), LANES, axis=1)  # whose first output is that word
    assert (drawn(fill_uniform, LANES, state.copy()) == uniform).all()
    np.testing.assert_allclose(np.hypot(*drawn(fill_normal, (2, LANES), state)), radius, rtol=1e-5)


def test_normals_have_the_normal_distribution_out_to_its_tails(normals):
    edges = np.r_[-np.inf, np.linspace(-4.5, 4.5, 91), np.inf]
    counts, expected = np.histogram(normals, edges)[0], normals.size * np.diff(stats.norm.cdf(edges))
    assert stats.chisquare(counts, expected).pvalue > LEVEL
    for limit in 3, 4, 4.5:
        beyond = int(np.count_nonzero(abs(normals) > limit))
        assert stats.binomtest(beyond, normals.size, 2 * stats.norm.sf(limit)).pvalue > LEVEL
    assert abs(normals.var() - 1) < 4 * np.sqrt(2 / normals.size)
    assert abs(normals.mean(axis=0)).max() < 4.5 / np.sqrt(DRAWS)


@pytest.mark.parametrize("power", [1, 2])
def test_lanes_vectors_and_successive_draws_are_independent(normals, power):
    """The squares would show a radius that two numbers wrongly share."""
    correlations = np.corrcoef(np.c_[normals[1:], normals[:-1]].T ** power)
    assert abs(correlations - np.eye(4 * LANES)).max() < 5 / np.sqrt(DRAWS)


def test_phasors_are_sines_and_cosines():
    turns = np.r_[np.linspace(-2, 2, 2**16 + 1)[1:], np.random.default_rng(1).uniform(-500, 500, 2**12)].astype("f4")
    fill_phasors(turns, *(found := np.empty((2, len(turns)), np.float32)))
    angles = 2 * np.pi * turns.astype(float)
    np.testing.assert_allclose(found, [np.sin(angles), np.cos(angles)], rtol=0, atol=1.5e-6)
