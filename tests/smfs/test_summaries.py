"""What is counted of traces, against plain NumPy."""

import numpy as np
import pytest
from scipy.signal import lfilter

from remcmpi.smfs.summaries import EDGES, LAGS, joined, tally


def wandering(count, frames, seed=1):
    """They go beyond the edges. No value, nor a mean of up to 64, is rounded in float32 or lies on an edge."""
    noise = np.random.default_rng(seed).normal(0, 0.2, (count, frames))
    return np.round(lfilter([1], [1, -0.95], noise) * 16) / 16 + 2**-12


def counted(*pieces):
    return tally(piece.astype(np.float32) for piece in pieces)


def binned(values, edges):
    return np.digitize(values, edges[1:-1])


@pytest.mark.parametrize("frames", [1000, 8192, 40_003])
def test_counts_are_those_of_numpy(frames):
    traces = wandering(2, frames)
    found = counted(traces)
    assert traces.min() < EDGES[0] < EDGES[-1] < traces.max()
    for trace, histograms, transitions in zip(traces, found.histograms, found.transitions, strict=True):
        for window, histogram in zip((1, 4, 16, 64), histograms, strict=True):
            means = trace[: frames - frames % window].reshape(-1, window).mean(axis=1)
            np.testing.assert_array_equal(histogram, np.bincount(binned(means, EDGES), minlength=len(EDGES) - 1))
        states = binned(trace, EDGES[::4])
        for lag, matrix in zip(2 * 4 ** np.arange(7), transitions, strict=True):
            expected, stride = np.zeros_like(matrix), min(lag, 64)
            np.add.at(expected, (states[:-lag:stride], states[lag::stride]), 4 * lag <= frames)
            np.testing.assert_array_equal(matrix, expected)


@pytest.mark.parametrize("frames", [1000, 8192, 140_003])
def test_displacements_are_those_of_numpy(frames):
    traces, usable = wandering(2, frames), LAGS[frames >= 4 * LAGS]
    found = counted(traces)
    assert (found.pairs[:, len(usable) :] == 0).all()
    for k, lag in enumerate(LAGS.clip(max=usable[-1])):
        starts = np.arange(0, frames - lag - 15, np.clip(lag, 16, 256))  # of runs of 16 frames
        at = (starts[:, None] + np.arange(16)).ravel()
        expected = np.mean((traces[:, at + lag] - traces[:, at]) ** 2, axis=1)
        np.testing.assert_allclose(found.displacements[:, k], expected, rtol=1e-5)


def test_the_variance_is_corrected_for_the_bins():
    traces = np.random.default_rng(1).normal(0.3, [[0.05], [0.2]], (2, 100_000))
    np.testing.assert_allclose(counted(traces).variance, traces.var(axis=1), rtol=0.01)


def test_pooling_adds_counts_and_makes_no_pair_across_traces():
    long, short = wandering(3, 9000) / 8 - 0.6, wandering(3, 2000, seed=2) / 8 + 0.6
    pooled = counted(long, short)
    for both, first, second in zip(pooled, counted(long), counted(short), strict=True):
        np.testing.assert_array_equal(both, first + second)
    assert pooled.frames.tolist() == [11_000] * 3
    assert not pooled.transitions[:, :, :6, 6:].any()


def test_traces_are_counted_apart():
    traces = wandering(3, 3000)
    for together, apart in zip(counted(traces), joined(counted(trace[None]) for trace in traces), strict=True):
        np.testing.assert_allclose(together, apart, rtol=1e-9)
