"""The wells and barriers of a posterior over free-energy profiles."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.signal import find_peaks
from scipy.special import logsumexp

from remcmpi.smfs.model import Models, Values

Cells = NDArray[np.intp]

PROMINENCE = 0.5  # kT: the least barrier, from either side, that parts two wells
_HIGHEST_WELL = 10.0  # kT above the lowest; no trace visits a higher one, so it would be the prior's


class Extrema(NamedTuple):
    position: Values  # (draws, count)
    energy: Values  # (draws, count) kT


class Landscape(NamedTuple):
    """Barrier b lies between the wells b and b + 1."""

    x: Values  # (points,) reaches beyond the knots, into the walls
    profiles: Values  # (draws, points) kT; the least of their mean is 0
    zero: float  # exp(-profiles - zero) is each draw's density
    centres: Values  # (wells,) the minima of the mean profile
    wells: Extrema
    barriers: Extrema
    populations: Values  # (draws, wells)
    variances: Values  # (draws, wells) of x within each well


def survey(models: Models) -> Landscape:
    """The mean profile says which wells there are, and each draw says where they lie and how deep.

    >>> knots = np.linspace(-2, 2, 41)
    >>> found = survey(Models(knots, 3 * (knots[None] ** 2 - 1) ** 2, *np.ones((3, 1))))
    >>> found.wells.position.round(2).tolist(), found.barriers.energy.round(2).tolist()
    ([[-1.0, 1.0]], [[3.0]])
    """
    x = models.grid()
    profiles = models.profile(x)
    # The data fix where the weight is. A zero at the mean height would carry the walls' doubt into the wells.
    profiles += logsumexp(-profiles, axis=1, keepdims=True) + np.log(x[1] - x[0])
    zero = float(profiles.mean(axis=0).min())
    profiles -= zero
    centres, rims = _basins(profiles.mean(axis=0))
    wells = np.stack([_lowest(profiles, *ends) for ends in pairwise([1, *rims, len(x) - 1])], axis=1)
    tops = _highest_between(profiles, wells)
    extrema = _refined(x, profiles, wells, 1), _refined(x, profiles, tops, -1)
    return Landscape(x, profiles, zero, x[centres], *extrema, *_occupation(x, profiles, extrema[1].position))


def heights(wells: Values, tops: Values) -> dict[str, Values]:
    """(draws, barriers) from the energies of the wells and of the barriers. Forward is toward larger x."""
    forward, backward = tops - wells[:, :-1], tops - wells[:, 1:]
    return {
        "height": np.maximum(forward, backward),
        "forward": forward,
        "backward": backward,
        "difference": forward - backward,
    }


def _basins(profile: Values) -> tuple[Cells, list[int]]:
    """The wells, and the highest point between each two."""
    wells = list(find_peaks(-np.pad(profile[1:-1], 1, constant_values=np.inf), height=-_HIGHEST_WELL)[0])
    while True:
        rims = [int(left + profile[left:right].argmax()) for left, right in pairwise(wells)]
        depths = profile[rims] - np.maximum(profile[wells[:-1]], profile[wells[1:]])
        if not rims or depths.min() >= PROMINENCE:
            return np.array(wells), rims
        least = int(depths.argmin())
        del wells[least + int(profile[wells[least + 1]] > profile[wells[least]])]


def _lowest(profiles: Values, start: int, stop: int) -> Cells:
    """Each draw's deepest minimum there. Only a draw with none takes an end, which may be a deeper well's flank."""
    before, here, after = (profiles[:, start + shift : stop + shift] for shift in (-1, 0, 1))
    minima = (here <= before) & (here <= after)
    return start + np.where(minima | ~minima.any(axis=1, keepdims=True), here, np.inf).argmin(axis=1)


def _highest_between(profiles: Values, wells: Cells) -> Cells:
    cells, tops = np.arange(profiles.shape[1]), np.empty_like(wells[:, 1:])
    for k, (left, right) in enumerate(pairwise(wells.T[..., None])):
        tops[:, k] = np.where((left <= cells) & (cells <= right), profiles, -np.inf).argmax(axis=1)
    return tops


def _refined(x: Values, profiles: Values, cells: Cells, sign: int) -> Extrema:
    """A parabola places true minima (`sign` 1) or maxima (-1) between the grid's points."""
    before, here, after = (np.take_along_axis(profiles, cells + shift, axis=1) for shift in (-1, 0, 1))
    slope, curvature = (after - before) / 2, before - 2 * here + after
    shift = np.divide(-slope, curvature, out=np.zeros_like(here), where=sign * curvature > 2 * np.abs(slope))
    return Extrema(x[cells] + shift * (x[1] - x[0]), here + slope * shift / 2)


def _occupation(x: Values, profiles: Values, tops: Values) -> tuple[Values, Values]:
    """Each well's population and variance. The cell that holds a barrier is shared between its wells."""
    density, offset = np.exp(-profiles), x - x.mean()
    below = [np.clip((top[:, None] - x) / (x[1] - x[0]) + 0.5, 0, 1) for top in tops.T]
    moments = [(density * (high - low)) @ offset[:, None] ** [0, 1, 2] for low, high in pairwise([0, *below, 1])]
    mass, first, second = np.stack(moments, axis=1).transpose(2, 0, 1)
    return mass / mass.sum(axis=1, keepdims=True), second / mass - (first / mass) ** 2
