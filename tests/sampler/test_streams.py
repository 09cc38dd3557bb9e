import numpy as np
import pytest
from numba import njit
from scipy import stats

from remcmpi.sampler.streams import begin, gamma, new_stream, normal, uniform


@njit
def draws(stream, shape, count):
    values = np.empty(count)
    for k in range(count):
        values[k] = gamma(stream, shape) if shape else normal(stream)
    return values


def test_normals_into_the_far_tails():
    values = draws(new_stream(), 0.0, 10_000_000)
    edges = np.r_[-np.inf, np.linspace(-4.5, 4.5, 181), np.inf]
    expected = np.diff(stats.norm.cdf(edges)) * len(values)
    assert stats.chisquare(np.histogram(values, edges)[0], expected).pvalue > 0.001


@pytest.mark.parametrize("shape", [1.0, 1.5, 723.0])
def test_gammas(shape):
    assert stats.kstest(draws(new_stream(), shape, 300_000), stats.gamma(shape).cdf).pvalue > 0.001


def test_neighbouring_keys_give_unrelated_streams():
    @njit
    def first_draws(stream, keys):
        values = np.empty(len(keys))
        for k, key in enumerate(keys):
            begin(stream, key[0], key[1], key[2], key[3], key[4])
            values[k] = uniform(stream)
        return values

    values = first_draws(new_stream(), np.indices([8] * 5).reshape(5, -1).T)
    assert len(np.unique(values)) == len(values)
    assert stats.kstest(values, "uniform").pvalue > 0.001
    grid = values.reshape([8] * 5) - 0.5
    assert all(abs(12 * np.mean(grid * np.roll(grid, 1, axis))) < 4 / np.sqrt(len(values)) for axis in range(5))
