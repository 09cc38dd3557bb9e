"""What is kept of a trace: histograms, transitions and displacements over many lags.

Traces come in reduced units, in which the measured ones span -1 to 1, and time counts frames.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from remcmpi.compiled.cache import entry, helper
from remcmpi.compiled.vectors import LANES, fill16, fma, load16, total
from remcmpi.smfs.integrator import Traces
from remcmpi.smfs.model import Values

BINS, _STATES, REACH = 48, 12, 1.2
EDGES = np.linspace(-REACH, REACH, BINS + 1)
_SMOOTHINGS, _WINDOW = 4, 4  # histograms of the trace, and of its means over 4, 16 and 64 frames
_TRANSITION_LAGS = 2 * 4 ** np.arange(7)
LAGS = np.array([1, 2, 3, 4, 6, *(2 ** np.arange(3, 16))])
_STRETCHES = 32  # of a trace, whose means show a drift
_BELOW = np.arange(_STATES) < np.arange(1, _STATES)[:, None]
_ACROSS = _BELOW[:, :, None] != _BELOW[:, None, :]  # (borders, states, states)


class Tally(NamedTuple):
    """Sums over the frames of n traces, so that pooling adds them. A lag counts up to a quarter of a trace."""

    histograms: Values  # (n, smoothings, BINS); what lies beyond the edges counts in the nearer end
    transitions: Values  # (n, lags, states, states)
    squares: Values  # (n, LAGS) of displacements
    pairs: Values  # (n, LAGS)
    drift: Values  # (n, 3) times the frames

    @property
    def frames(self) -> Values:
        return self.histograms[:, 0].sum(axis=1)

    @property
    def variance(self) -> Values:
        """From the histogram, with Sheppard's correction."""
        shares, middles = self.histograms[:, 0] / self.frames[:, None], (EDGES[1:] + EDGES[:-1]) / 2
        return np.maximum(shares @ middles**2 - (shares @ middles) ** 2 - (EDGES[1] - EDGES[0]) ** 2 / 12, 1e-6)

    @property
    def displacements(self) -> Values:
        """(n, LAGS) mean squared; a lag that is too long repeats the last that is not."""
        last = np.minimum(np.arange(len(LAGS)), (self.pairs > 0).sum(axis=1, keepdims=True) - 1)
        return np.take_along_axis(self.squares / np.maximum(self.pairs, 1), last, axis=1) + 1e-12


def tally(pieces: Iterable[Traces]) -> Tally:
    """Pool pieces of shape (n, frames), of any lengths. This uses up their contents."""
    return Tally(*map(sum, zip(*map(_tally, pieces), strict=True)))  # type: ignore[arg-type]


def joined(tallies: Iterable[Tally]) -> Tally:
    return Tally(*map(np.concatenate, zip(*tallies, strict=True)))


def summaries(counted: Tally, longest: int) -> NDArray[np.float32]:
    """(n, features) for the network, which knows no traces of more than `longest` frames."""
    parts = [
        _log_shares(counted.histograms, _WINDOW ** np.arange(_SMOOTHINGS) / longest),
        _crossings(counted, longest),
        _slopes(counted),
        np.log(np.minimum(counted.frames / longest, 1)),
    ]
    return np.concatenate([part.reshape(len(part), -1) for part in parts], axis=1, dtype=np.float32)


def aspects(counted: Tally) -> dict[str, Values]:
    """Three small sets of features, by which simulated traces are compared with measured ones."""
    coarse = counted.histograms[:, 0].reshape(-1, BINS // 2, 2).sum(axis=2)
    return {
        "histogram": np.sqrt(coarse / counted.frames[:, None] + 1e-3),
        "dynamics": _slopes(counted),
        "drift": counted.drift / counted.frames[:, None],
    }


def _log_shares(counts: Values, floors: Values) -> Values:
    return np.log(counts / np.maximum(counts.sum(axis=2, keepdims=True), 1) + floors[:, None])


def _crossings(counted: Tally, longest: int) -> Values:
    """How the transitions across each border between states grow from lag to lag. Whole matrices would overfit."""
    pairs = np.maximum(counted.transitions.sum(axis=(2, 3)), 1)[:, :, None]
    shares = np.tensordot(counted.transitions, _ACROSS, ([2, 3], [1, 2])) / pairs
    return np.diff(np.log(shares + 16 / longest), axis=1, prepend=0)


def _slopes(counted: Tally) -> Values:
    return np.diff(np.log(counted.displacements), axis=1, prepend=0)


def _tally(traces: Traces) -> Tally:
    n, frames = traces.shape
    means = traces[:, : frames - frames % _STRETCHES].reshape(n, _STRETCHES, -1).mean(axis=2).astype(float)
    means -= means.mean(axis=1, keepdims=True)
    ramp, spread = np.linspace(-1, 1, _STRETCHES), (means**2).sum(axis=1) + 1e-12
    trend, roughness = (means @ ramp) ** 2 / (ramp @ ramp), (np.diff(means) ** 2).sum(axis=1) + 1e-12
    drift = np.column_stack([np.log(1.001 - trend / spread), np.log(roughness / spread), np.log(spread)]) * frames
    histograms = np.zeros((n, _SMOOTHINGS, BINS), np.int32)
    transitions = np.zeros((n, len(_TRANSITION_LAGS), _STATES, _STATES), np.int32)
    squares, pairs = np.zeros((2, n, len(LAGS)))
    _count(traces, np.empty(frames, np.uint8), histograms, transitions, squares, pairs)
    return Tally(histograms.astype(float), transitions.astype(float), squares, pairs, drift)


@entry
def _count(
    traces: Traces, bins: np.ndarray, histograms: np.ndarray, transitions: np.ndarray, squares: Values, pairs: Values
) -> None:
    for k, trace in enumerate(traces):
        frames = len(trace)
        for j, lag in enumerate(LAGS):
            if 4 * lag <= frames:
                squares[k, j], pairs[k, j] = _squares(trace, lag)
        for level in range(_SMOOTHINGS):
            _histogram(trace[:frames], bins, histograms[k, level])
            for j, lag in enumerate(_TRANSITION_LAGS):
                if level == 0 and 4 * lag <= frames:
                    _transitions(bins, lag, transitions[k, j])
            frames //= _WINDOW
            for t in range(np.uint64(frames)):
                at = np.uint64(_WINDOW) * t
                trace[t] = np.float32(0.25) * ((trace[at] + trace[at + 1]) + (trace[at + 2] + trace[at + 3]))


@helper
def _squares(trace: Traces, lag: int) -> tuple[float, int]:
    """At long lags neighbouring frames say the same, so most are skipped."""
    stride, end = LANES * min(max(1, lag // LANES), 16), len(trace) - lag - LANES + 1
    summed, pairs = 0.0, 0
    for start in range(0, end, 256 * stride):  # float32 would lose digits over a whole trace
        part = fill16(0.0)
        for t in range(start, min(start + 256 * stride, end), stride):
            step = load16(trace, t + lag) - load16(trace, t)
            part, pairs = fma(step, step, part), pairs + LANES
        summed += total(part)
    return summed, pairs


@helper
def _histogram(trace: Traces, bins: np.ndarray, counts: np.ndarray) -> None:
    for t in range(np.uint64(len(trace))):
        place = trace[t] * np.float32(BINS / (2 * REACH)) + np.float32(BINS / 2)
        bins[t] = np.int32(min(place if place > 0 else np.float32(0), np.float32(BINS - 1)))
    for t in range(np.uint64(len(trace))):
        counts[bins[t]] += 1


@helper
def _transitions(bins: np.ndarray, lag: int, counts: np.ndarray) -> None:
    later, merged = bins[lag:], np.uint8(BINS // _STATES)
    for t in range(np.uint64(0), np.uint64(len(later)), np.uint64(min(lag, 64))):
        counts[np.uint8(bins[t] // merged), np.uint8(later[t] // merged)] += 1
