"""Whether a posterior can be believed: its coverage on fresh simulations, and how odd an observation is."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

LEVELS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_NEIGHBOURS = 5
_FLOOR = 0.05  # of variance, so that a direction in which the reference happens to be thin does not dominate


def ranks_among(truth: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """The share of the (draws, ...) below each true value, with half of any ties."""
    return ((draws < truth).sum(axis=0) + 0.5 * (draws == truth).sum(axis=0) + 0.5) / (len(draws) + 1)


def coverage(credibilities: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """How often each quantity lies in its regions of each of `LEVELS`, given the least level that holds it."""
    shares = {name: [float(np.mean(values <= level)) for level in LEVELS] for name, values in credibilities.items()}
    return {"levels": list(LEVELS), "simulations": min(map(len, credibilities.values())), "shares": shares}


def central(ranks: np.ndarray) -> np.ndarray:
    """The level of the smallest central interval that holds a value of this rank."""
    return np.abs(2 * ranks - 1)


def p_values(reference: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """(n,) the share of simulations that lie as far from their fellows as each of (n, features) observations does.

    Half of the (m, features) `reference` sets the metric and serves as neighbours, and the other half is ranked with
    the observation. So the test is exact, and the least p-value is 1 / (m / 2 + 1).

    >>> simulated = np.random.default_rng(0).normal(size=(398, 3))
    >>> p_values(simulated, np.array([[9.0, 0, 0]])).tolist()
    [0.005]
    """
    known, ranked = reference[::2].astype(float), reference[1::2]
    centre, scale = known.mean(axis=0), np.where(known.std(axis=0) > 0, known.std(axis=0), 1.0)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(((known - centre) / scale).T)))
    whitening = axes / np.sqrt(np.abs(variances) + _FLOOR) / scale[:, None]

    def remoteness(features: np.ndarray) -> np.ndarray:
        distances = cdist((features - centre) @ whitening, (known - centre) @ whitening)
        return np.sort(distances, axis=1)[:, :_NEIGHBOURS].mean(axis=1)

    return tail_shares(remoteness(ranked), remoteness(observed))


def tail_shares(reference: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """The p-value of each observed score, where high scores are odd."""
    return (len(reference) - np.searchsorted(np.sort(reference), observed) + 1) / (len(reference) + 1)
