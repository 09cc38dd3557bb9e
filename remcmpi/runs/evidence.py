"""The log evidence of a run whose ladders reach the prior."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from remcmpi.sampler.convergence import Array
from remcmpi.sampler.tempering import Terms, log_density


class Estimate(NamedTuple):
    value: float
    error: float  # one standard error


def log_evidence(terms: Terms, betas: Sequence[float], batches: Iterable[Array]) -> Estimate:
    """By a geometric bridge between each two rungs, from batches of misfits (draws, ladders, rungs, terms).

    The error is a jackknife's, over the batches of every ladder or over whole ladders, whichever is larger.
    """
    sums = np.array([_bridge_sums(terms, betas, misfits) for misfits in batches])  # (batches, 2, pairs, ladders)
    by_batch = np.moveaxis(sums, 0, -1).reshape(*sums.shape[1:3], -1)
    error = max(_jackknife(by_batch), _jackknife(logsumexp(sums, 0)))
    return Estimate(float(_log_ratio(logsumexp(by_batch, -1))), error)


def _bridge_sums(terms: Terms, betas: Sequence[float], misfits: Array) -> Array:
    sums = np.empty((2, len(betas) - 1, misfits.shape[1]))
    for k, (colder, hotter) in enumerate(pairwise(betas)):
        both = misfits[:, :, k : k + 2]
        half = 0.5 * (log_density(terms, colder, both) - log_density(terms, hotter, both))
        sums[:, k] = logsumexp(half[..., 1], 0), logsumexp(-half[..., 0], 0)
    return sums


def _log_ratio(sums: Array) -> Array:
    return (sums[0] - sums[1]).sum(0)


def _jackknife(sums: Array) -> float:
    count = sums.shape[-1]
    estimates = [_log_ratio(logsumexp(np.delete(sums, k, -1), -1)) for k in range(count)]
    return float(np.sqrt((count - 1) * np.var(estimates)))
