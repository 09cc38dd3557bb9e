"""The posterior of the populations w of K classes: prod_i sum_k w_k L_ik, times a prior.

The prior is Jeffreys' Dirichlet(1/2), which is worth K/2 particles. So that hundreds of conformers do not outweigh
a small stack, neighbours form at most GROUPS groups, with that prior among the groups and again within each.

The sampler moves y, one for each group, and u, one for each class: w_k = y_g^2 u_k^2 / sum(u^2 in g). Any density
that is the same in all directions of y, and of each group's u, gives that prior, and zero is no boundary. The factor
exp(-n sum(w)) holds sum(w) near 1 and leaves the posterior of w / sum(w) as it is.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from remcmpi.compiled.kernels import Doubles, Indices, Kernel, Pointer, Singles, Table, unpacker
from remcmpi.compiled.vectors import LANES, aligned, fill16, fma, load16, padded, store, total
from remcmpi.errors import InputError
from remcmpi.runs.interrupts import Interrupted
from remcmpi.runs.jobs import as_job
from remcmpi.runs.result import Result
from remcmpi.runs.sampling import sample
from remcmpi.sampler.convergence import Check, Draws, Limits, check_group, diagnose
from remcmpi.sampler.model import Model, Parameter, Strategy
from remcmpi.sampler.ranks import world
from remcmpi.sampler.tempering import LINEAR

GROUPS = 20  # of conformers; "none of these" is one more
ESS = 400
SECONDS, SECONDS_PER_PARTICLE = 30.0, 5e-5  # the most that the main run takes
_EXACT_ROWS = 128
_SHELL = 8.0  # keeps a group's u away from 0, where its direction would turn too fast for HMC
_CHUNK = 8192  # rows


class Compressed(NamedTuple):
    """With t = row . (w - centre), a row that has a count adds count log(1 + t) to log L, and any other -t^2 / 2."""

    rows: Singles  # (rows * padded K,)
    counts: Doubles  # of particles, for the first rows
    centre: Doubles  # (K,)
    edges: Indices  # (groups + 1,) where each starts
    shift: Singles  # scratch (padded K,) w - centre
    slopes: Singles  # scratch (padded K,) of the log likelihood


def sample_populations(likelihoods: NDArray[np.float32], seed: int) -> tuple[Table, dict[str, Any]]:
    """Draws (d, K) of the populations, and their `converged`, worst `rhat` and least `ess`.

    Row i of `likelihoods` (n, K) is particle i's likelihood under each class, and sums to 1. The classes are ordered
    conformers, and last "none of these". Every rank calls this, and gets the result. A signal raises `Interrupted`.

    >>> draws, checks = sample_populations(np.eye(3, dtype=np.float32).repeat([700, 300, 0], axis=0), seed=1)
    >>> draws.mean(0).round(2).tolist(), checks["converged"]
    ([0.7, 0.3, 0.0], True)
    """
    (count, classes), ranks = likelihoods.shape, world()
    groups = min(GROUPS, classes - 1)
    edges = np.append(np.arange(groups + 1) * (classes - 1) // groups, classes)
    with as_job():
        guess = ranks.on_root(lambda: _guess(likelihoods, edges))
        shares, sizes = np.add.reduceat(guess, edges[:-1]), np.diff(edges)
        start = np.sqrt(np.append(shares, guess * np.repeat((sizes + 2 * _SHELL) / shares, sizes)))
        # A pilot finds the posterior's centre, where compression is best, and takes any compiling off the clock.
        pilot = _run(likelihoods, edges, start[None], seed=seed, warmup=80, sweeps=20)
        starts, seconds = np.concatenate(pilot.draws.positions), SECONDS + SECONDS_PER_PARTICLE * count
        result = _run(likelihoods, edges, starts, seed=seed, warmup=200, ess=ESS, time=seconds)
        draws = _populations((result if result.sweeps > pilot.sweeps else pilot).draws.positions, edges)
        rhat, ess = ranks.on_root(lambda: diagnose(draws))
    converged = result.status.ending == "converged"
    return np.concatenate(draws), {"converged": converged, "rhat": float(rhat.max()), "ess": float(ess.min())}


def _run(likelihoods: NDArray[np.float32], edges: NDArray[np.intp], starts: Table, **settings: Any) -> Result:
    """Sample from among `starts` (starts, groups + K), with the rows compressed about their mean."""

    def judge(draws: Draws, limits: Limits) -> list[Check]:
        return [check_group("populations", _populations(draws.positions, edges), limits)]

    centre = _populations(starts, edges).mean(0)
    rows, counts = world().on_root(lambda: _compress(likelihoods, centre))
    shift, slopes = (aligned(np.zeros(rows.shape[1])) for _ in range(2))
    kernel = Kernel(_misfit, Compressed(aligned(rows.ravel()), counts, centre, edges.astype(np.uint32), shift, slopes))
    # The likelihood is log-concave in w, so the ladders need no hot rungs, and all of the posterior is one term.
    strategy, parameters = Strategy(acceptance=0.85, judge=judge), [Parameter("x", starts.shape[1])]
    model = Model(parameters, log_prior=kernel, start=lambda rng: rng.choice(starts), strategy=strategy)
    result = sample(model, ladders=4, **settings)  # or their number, and so the draws, would depend on the ranks
    if result.status.ending == "signal":
        raise Interrupted
    return result


def _populations(x: Table, edges: NDArray[np.intp]) -> Table:
    """(..., K) from the sampler's (..., groups + K)."""
    shares, parts = np.split(x**2, [len(edges) - 1], axis=-1)
    scales = shares / shares.sum(-1, keepdims=True) / np.add.reduceat(parts, edges[:-1], axis=-1)
    return parts * np.repeat(scales, np.diff(edges), axis=-1)


def _guess(likelihoods: NDArray[np.float32], edges: NDArray[np.intp]) -> Doubles:
    """EM with the prior's half counts, mostly on a sample of the rows."""
    sums = likelihoods.sum(1)
    if not (len(sums) and np.all((sums > 0) & (sums < np.inf)) and likelihoods.min() >= 0):
        raise InputError("populations need particles whose likelihoods are finite, not negative and not all zero")
    w = np.full(likelihoods.shape[1], 1 / likelihoods.shape[1])
    for rows in [likelihoods[:: 1 + len(likelihoods) // _CHUNK].copy()] * 100 + [likelihoods] * 5:
        counts = w * ((1 / (rows @ w.astype(np.float32))) @ rows)
        w = _populations(np.sqrt(np.append(np.add.reduceat(counts, edges[:-1]), counts) + 0.5), edges)
    return w


def _compress(likelihoods: NDArray[np.float32], centre: Doubles) -> tuple[Table, Doubles]:
    """The `rows` and `counts` of a log likelihood that has the exact gradient and curvature at `centre`.

    The rows that the centre explains worst stay as they are. The others merge by their likeliest class, and their
    scatter about the merged rows becomes the quadratic term.
    """
    classes, scale = len(centre), np.sqrt(centre)
    chunks = [slice(first, first + _CHUNK) for first in range(0, len(likelihoods), _CHUNK)]

    def scaled(chunk: slice) -> Table:
        return likelihoods[chunk] * scale / (likelihoods[chunk] @ centre)[:, None]

    leverage = np.concatenate([np.square(scaled(chunk)).sum(1) for chunk in chunks])
    labels, exact = likelihoods.argmax(1), np.argsort(leverage)[-_EXACT_ROWS:]
    labels[exact] = classes + np.arange(len(exact))
    _, labels, counts = np.unique(labels, return_inverse=True, return_counts=True)
    sums, products = np.zeros((len(counts), classes)), np.zeros((classes, classes))
    for chunk in chunks:
        rows = scaled(chunk)
        sums += csr_array((np.ones(len(rows)), (labels[chunk], np.arange(len(rows)))), (len(counts), len(rows))) @ rows
        products += rows.T @ rows
    means = sums / counts[:, None]
    values, vectors = np.linalg.eigh(products - means.T @ sums)
    matter = values > 1e-3  # the others change log L by less than this, anywhere near the centre
    rows = np.vstack([means, (vectors[:, matter] * np.sqrt(values[matter])).T]) / scale
    rows[abs(rows) < 1e-12] = 0.0  # subnormal numbers are slow
    return np.pad(rows, ((0, 0), (0, padded(classes) - classes))), counts.astype(np.float64)


_unpack = unpacker(Compressed)


def _misfit(context: int, x: Pointer, gradient: Pointer, tempering: Pointer) -> float:
    rows, counts, centre, edges, shift, slopes = _unpack(context)
    groups, width, particles = len(edges) - 1, len(shift), 0.0
    for g in range(groups):
        norm = 0.0
        for k in range(edges[g], edges[g + 1]):
            norm += x[groups + k] ** 2
        for k in range(edges[g], edges[g + 1]):
            shift[k], slopes[k] = (x[g] * x[groups + k]) ** 2 / norm - centre[k], 0.0
    value = 0.0
    for i in range(len(rows) // width):
        sums = fill16(0.0)
        for k in range(0, width, LANES):
            sums = fma(load16(rows, i * width + k), load16(shift, k), sums)
        t = np.float64(total(sums))
        if i < len(counts):
            value, slope, particles = value + counts[i] * np.log(1 + t), counts[i] / (1 + t), particles + counts[i]
        else:
            value, slope = value - 0.5 * t * t, -t
        for k in range(0, width, LANES):
            store(slopes, k, fma(load16(rows, i * width + k), fill16(slope), load16(slopes, k)))
    rate, gain = particles + 0.5 * groups, -4 * tempering[LINEAR]
    value += rate  # or the misfit would grow with n
    for g in range(groups):
        norm = mean = 0.0
        for k in range(edges[g], edges[g + 1]):
            norm, mean = norm + x[groups + k] ** 2, mean + x[groups + k] ** 2 * slopes[k]
        mean /= norm
        value += _SHELL * np.log(norm) - 0.5 * norm - rate * x[g] ** 2
        gradient[g] += gain * x[g] * (mean - rate)
        for k in range(edges[g], edges[g + 1]):
            gradient[groups + k] += gain * x[groups + k] * ((x[g] ** 2 * (slopes[k] - mean) + _SHELL) / norm - 0.5)
    return -2 * value
