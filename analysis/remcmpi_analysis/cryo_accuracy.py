"""How well a cryo-EM estimator does on fresh simulations. Errors are RMS, in conformers."""

import math
from typing import Any, NamedTuple

import numpy as np

from remcmpi.cryoem.optics import Values
from remcmpi.cryoem.result import Assessment, flagged
from remcmpi.sbi import checks
from remcmpi_analysis.training import LEVEL

Figures = dict[str, Any]

TYPICAL_SNR = 0.1
CONE = 20  # degrees around a view; it holds 6% of the images
_MOST_BINS = 6
_WINDOW = 1.5  # the factor around an SNR within which images inform its error
_FEWEST = 10  # images for the error of a view or an SNR
_AXES = "long", "middle", "short"


class Views(NamedTuple):
    """A grid over the hemisphere of the short axis. Opposite beams give mirror images, so they count as one view."""

    directions: Values  # (tilts, turns, 3) along the long, middle and short axes
    errors: Values  # (tilts, turns); NaN where images are too few


def accuracy(assessment: Assessment) -> Figures:
    coverage = checks.coverage({"conformer": checks.central(assessment.rank)})
    outliers, decoys = (flagged(assessment.oddness, each)[1] for each in (assessment.oddness, assessment.decoy_oddness))
    return {
        "images": len(assessment.truth),
        "guessing": math.sqrt((_count(assessment) ** 2 - 1) / 12),
        **_scores(assessment, np.ones(len(assessment.truth), bool)),
        "by_snr": _by_snr(assessment),
        "typical": _at_snr(assessment, TYPICAL_SNR),
        "views": _extremes(views(assessment)),
        "coverage": coverage,
        "simulated_flagged": float(outliers.mean()),
        "decoys_flagged": float(decoys.mean()),
    }


def resolved_groups(conformers: int, error: float) -> float:
    """Sorting without fault into so many equal groups of neighbours would leave this error.

    Guessing gives 1, and no error gives the number of conformers.

    >>> resolved_groups(20, math.sqrt(2))  # within a group of 5
    4.0
    """
    return round(max(conformers / math.sqrt(1 + 12 * error**2), 1.0), 2)


def views(assessment: Assessment) -> Views:
    tilt, turn = np.radians(np.mgrid[0:91:10, 0:361:10])
    directions = np.stack([np.sin(tilt) * np.cos(turn), np.sin(tilt) * np.sin(turn), np.cos(tilt)], axis=-1)
    near = abs(directions @ assessment.view.T) >= math.cos(math.radians(CONE))
    counts, sums = near.sum(axis=-1), near @ (assessment.mean - assessment.truth) ** 2
    return Views(directions, np.sqrt(sums / np.where(counts >= _FEWEST, counts, np.nan)))


def _count(assessment: Assessment) -> int:
    return len(assessment.settings["names"])


def _squares(assessment: Assessment, chosen: np.ndarray) -> Values:
    """(2, chosen) squared errors, with the CTF known and unknown."""
    return (np.array([assessment.mean, assessment.blind_mean]) - assessment.truth)[:, chosen] ** 2


def _errors(assessment: Assessment, mean_squares: Values) -> Figures:
    error, blind = np.sqrt(mean_squares).tolist()
    return {"error": error, "blind_error": blind, "resolved": resolved_groups(_count(assessment), error)}


def _scores(assessment: Assessment, chosen: np.ndarray) -> Figures:
    return _errors(assessment, _squares(assessment, chosen).mean(axis=1)) | {
        "width": float(assessment.width[chosen].mean()),
        "covered": float(np.mean(checks.central(assessment.rank[chosen]) <= LEVEL)),
    }


def _by_snr(assessment: Assessment) -> list[Figures]:
    """In bins of about a factor of two. A fixed SNR has one."""
    low, high = assessment.settings["ranges"]["snr"]
    edges = np.geomspace(low, high, min(max(round(math.log2(high / low)), 1), _MOST_BINS) + 1)
    bins = np.searchsorted(edges[1:-1], assessment.snr)
    return [
        {"snr": edges[k : k + 2].tolist(), "images": int(np.sum(bins == k)), **_scores(assessment, bins == k)}
        for k in np.unique(bins)
    ]


def _at_snr(assessment: Assessment, snr: float) -> Figures | None:
    """By a local line, since a plain mean would lean to one side at the end of the range."""
    low, high = assessment.settings["ranges"]["snr"]
    offset = np.log(assessment.snr / snr)
    near = abs(offset) <= math.log(_WINDOW)
    if not low <= snr <= high or near.sum() < _FEWEST:
        return None
    line = np.linalg.lstsq(np.vander(offset[near], 2), _squares(assessment, near).T, rcond=1e-4)[0]
    return {"snr": snr, **_errors(assessment, np.maximum(line[1], 0))}


def _extremes(grid: Views) -> Figures | None:
    if np.isnan(grid.errors).all():
        return None
    places = {"best": np.nanargmin(grid.errors), "worst": np.nanargmax(grid.errors)}
    return {name: _view(grid.directions.reshape(-1, 3)[k], grid.errors.flat[k]) for name, k in places.items()}


def _view(direction: Values, error: float) -> Figures:
    nearest = abs(direction).argmax()
    angle = round(math.degrees(math.acos(min(abs(direction[nearest]), 1))))
    return {"error": float(error), "direction": direction.round(3).tolist(), "axis": _AXES[nearest], "angle": angle}
