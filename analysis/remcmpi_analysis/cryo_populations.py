"""The populations of ordered conformers, and of groups of neighbours, which trade weight."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter1d

from remcmpi.cryoem.optics import Values

Figures = dict[str, Any]

_SMOOTHING = 1 / 40  # of the whole range
_VALLEY = 0.5  # of the lower of the peaks beside it
_LEAST_SHARE = 0.02  # of a group, at the low end of its interval
_MOST_GROUPS = 6


def populations(draws: Values, names: Sequence[str]) -> Figures:
    """From (draws, M + 1) shares of all particles. All but `other` are shares of the particles that are conformers."""
    weights = draws[:, :-1].astype(float) + np.finfo(float).tiny  # a draw may leave the conformers nothing
    shares = weights / weights.sum(axis=1, keepdims=True)
    starts, grouping = _at_valleys(shares), "peaks"
    if len(starts) == 2:
        parts, grouping = (4, "quarters") if len(names) >= 8 else (2, "halves")
        starts = [(k * len(names) + 1) // parts for k in range(parts + 1)]
    return {
        "populations": [{"name": name, **_interval(own)} for name, own in zip(names, shares.T, strict=True)],
        "cumulative": _interval(shares.cumsum(axis=1)),
        "groups": [{"first": a, "last": b - 1, **_interval(shares[:, a:b].sum(axis=1))} for a, b in pairwise(starts)],
        "grouping": grouping,
        "other": _interval(draws[:, -1]),
    }


def _at_valleys(shares: Values) -> list[int]:
    """The first conformer of each group, and then M. The deepest valley is cut first."""
    count = shares.shape[1]
    smooth, starts = gaussian_filter1d(shares.mean(axis=0), _SMOOTHING * count), [0, count]
    while len(starts) <= _MOST_GROUPS:
        found = [(depth, a + cut) for a, b in pairwise(starts) for depth, cut in _valley(shares[:, a:b], smooth[a:b])]
        if not found:
            break
        starts = sorted([*starts, min(found)[1]])
    return starts


def _valley(shares: Values, smooth: Values) -> list[tuple[float, int]]:
    """The deepest clear valley, if any: its height over the lower peak, and the first conformer after the cut."""
    peaks = np.minimum(np.maximum.accumulate(smooth), np.maximum.accumulate(smooth[::-1])[::-1])
    before, after = shares.cumsum(axis=1), shares[:, ::-1].cumsum(axis=1)[:, ::-1]
    filled = np.quantile([before - shares, after - shares], 0.05, axis=1).min(axis=0) >= _LEAST_SHARE
    depths = np.where(filled, smooth / peaks, 1.0)
    if depths.min() > _VALLEY:
        return []
    lowest = int(depths.argmin())
    floor = np.flatnonzero(depths[lowest:] > depths[lowest] + 1e-9)[0]  # a flat one is cut in its middle
    middle = lowest + int(floor) // 2
    return [(float(depths[lowest]), middle + int(smooth[middle - 1] > 1.001 * smooth[middle + 1]))]


def _interval(draws: Values) -> Figures:
    low, high = np.quantile(draws, [0.05, 0.95], axis=0)
    return {"mean": draws.mean(axis=0).tolist(), "low": low.tolist(), "high": high.tolist()}
