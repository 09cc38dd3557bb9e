"""From a data set's residuals r to its misfit, whatever the kind of data.

Measurements have normal residuals, and their misfit is chi2. Bounds, angles and outliers have no conjugate weight,
so their misfit is -2 log p, of the normalised density

    p(r) = (1 - pi) exp(-w r^2 / 2) / (width + T(w))  +  pi stray.

r is zero over the `width` between the bounds. T is the area of the two tails: sqrt(2 pi / w), or von Mises's
on a circle. pi is the share of false restraints, whose values have the density `stray` whatever the structure.

On a ladder that unfolds, long-range distances fade: a true one's density is raised to the power beta. In chi2, its
square gives way to a typical one instead, or the weight would rise to make up for the loss.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from remcmpi.compiled.cache import helper
from remcmpi.compiled.kernels import Kernel, Pointer, Singles
from remcmpi.compiled.vectors import LANES, aligned, exp, fill16, fma, load16, log, padded, store, total
from remcmpi.molecule.kinematics import Atoms
from remcmpi.molecule.topology import Molecule
from remcmpi.restraints.data import Data
from remcmpi.restraints.nuisances import Nuisances
from remcmpi.sampler.model import CustomDataSet, DataSet
from remcmpi.sampler.tempering import FADED, LINEAR, slope

#: The prior of the share of false restraints is flat in its logarithm, between these.
FALSE_SHARES = (1e-4, 0.25)
_NO_DOUBT, _FIRST_DOUBT = -40.0, -10.0  # logarithms of that share


class Scene(NamedTuple):
    """What the data sets of one model are built on."""

    molecule: Molecule
    atoms: Atoms
    nuisances: Nuisances


class Errors(NamedTuple):
    """What is believable of a kind of data, in the units of its residuals.

    A conjugate weight has the prior Gamma(1, typical^2), which large sets outweigh.
    Any other is flat in log(w), for errors between the smallest and the largest.
    """

    smallest: float
    typical: float
    largest: float
    first: float  # where annealing begins, on its way to the typical one


class Likelihood(NamedTuple):
    weight: int  # the index of log(w) among the parameters, or -1 where it is conjugate
    false_share: int  # of log(pi), or -1
    circular: int
    stray: float
    typical: float  # error
    widths: Singles  # (padded restraints,)
    present: Singles  # (padded restraints,) 1, or 0 in an empty lane
    fading: Singles  # (padded restraints,) 1 for those that fade on a ladder that unfolds
    residuals: Singles  # scratch, which the kernel fills in
    slopes: Singles  # scratch: dE/dr
    doubts: Singles  # scratch: each one's probability of being false


class Term(NamedTuple):
    """A data set in a model. Its arrays hold the last evaluation, with restraint `order[k]` in lane k."""

    dataset: DataSet | CustomDataSet
    kernel: Kernel
    errors: Errors
    residuals: Singles
    doubts: Singles
    order: NDArray[np.intp]
    pull: float = 0.0  # the summed typical weights of the restraints that fade


def add_weight(scene: Scene, data: Data, errors: Errors) -> int:
    high, typical, low, first = -2 * np.log(errors)
    return scene.nuisances.flat(f"log_weight_{data.name}", low, high, typical, first)


def build_likelihood(
    scene: Scene, data: Data, errors: Errors, widths: ArrayLike = 0.0, stray: float = 0.0, fading: ArrayLike = 0.0
) -> Likelihood:
    """`widths` and `fading` are in the order of the lanes."""
    circular, size = data.kind == "dihedral", padded(data.used)
    weight = false_share = -1
    if circular or data.outliers or data.likelihood == "bounds":
        weight = add_weight(scene, data, errors)
    if data.outliers:
        low, high = np.log(FALSE_SHARES)
        # Annealing at first doubts only what is about threefold too far. Bounds get there at a higher energy.
        first = _NO_DOUBT if data.likelihood == "bounds" else _FIRST_DOUBT
        false_share = scene.nuisances.flat(f"log_false_share_{data.name}", low, high, np.log(0.005), first)

    def lanes(values: ArrayLike, empty: float = 0.0) -> Singles:
        return aligned(np.pad(np.broadcast_to(values, data.used), (0, size - data.used), constant_values=empty))

    scratch = (lanes(0.0) for _ in range(3))
    given = lanes(widths, 1.0), lanes(1.0), lanes(fading)
    return Likelihood(weight, false_share, circular, stray, errors.typical, *given, *scratch)


def build_term(
    data: Data, errors: Errors, function: Callable[..., float], record: Any, order: NDArray[np.intp] | None = None
) -> Term:
    """For a kernel whose record has a `likelihood`."""
    likelihood, kernel = record.likelihood, Kernel(function, record)
    args = np.concatenate(data.atoms), data.lower, data.upper
    dataset = (
        DataSet(data.name, kernel, errors.typical, args, size=data.used)
        if likelihood.weight < 0
        else CustomDataSet(data.name, kernel, data.used, f"log_weight_{data.name}", args)
    )
    order = np.arange(data.used) if order is None else order
    pull = float(likelihood.fading.sum()) / errors.typical**2
    return Term(dataset, kernel, errors, likelihood.residuals, likelihood.doubts, order, pull)


@helper
def weigh(likelihood: Likelihood, x: Pointer, gradient: Pointer, tempering: Pointer) -> float:
    """The misfit of the residuals. Fills in their slopes, and adds the gradient of log(w) and log(pi)."""
    if likelihood.weight >= 0:
        return _weigh_mixture(likelihood, x, gradient, 2 * tempering[LINEAR], tempering[FADED])
    residuals, squares = likelihood.residuals, fill16(0.0)
    for k in range(0, len(residuals), LANES):
        lost = load16(likelihood.fading, k) * tempering[FADED]
        store(likelihood.slopes, k, load16(residuals, k) * (1.0 - lost))
        squares += fma(load16(likelihood.slopes, k), load16(residuals, k), lost * likelihood.typical**2)
    chi2 = total(squares)
    factor = 2 * slope(tempering, chi2)
    for k in range(0, len(residuals), LANES):
        store(likelihood.slopes, k, load16(likelihood.slopes, k) * factor)
    return chi2


@helper
def _weigh_mixture(likelihood: Likelihood, x: Pointer, gradient: Pointer, beta: float, faded: float) -> float:
    w = np.exp(x[likelihood.weight])
    area, shrinkage = _von_mises_area(w) if likelihood.circular else (np.sqrt(2 * np.pi / w), 0.5)
    share = np.exp(x[likelihood.false_share]) if likelihood.false_share >= 0 else 0.0
    energy, by_weight, by_share = 0.0, fill16(0.0), fill16(0.0)
    for k in range(0, len(likelihood.residuals), LANES):
        r, present = load16(likelihood.residuals, k), load16(likelihood.present, k)
        tails, penalty = present * area, r * r * (0.5 * w)
        height = 1.0 / (load16(likelihood.widths, k) + tails)
        left = 1.0 - load16(likelihood.fading, k) * faded
        if share > 0.0:
            true = (exp(left * (log(height) - penalty)) if faded else exp(0.0 - penalty) * height) * (1.0 - share)
            density = true + share * likelihood.stray
            trust = present * true / density
            energy -= total(present * log(density))
            by_share += fma(trust, 1.0 / (1.0 - share), 0.0 - present)
            store(likelihood.doubts, k, present - trust)
        else:
            trust = present
            energy += total(left * (penalty - log(height)))
        by_weight += left * trust * (penalty - tails * height * shrinkage)
        store(likelihood.slopes, k, left * trust * r * (beta * w))
    gradient[likelihood.weight] += beta * total(by_weight)
    if share > 0.0:
        gradient[likelihood.false_share] += beta * total(by_share)
    return 2 * energy


@helper
def _von_mises_area(w: float) -> tuple[float, float]:
    """T = 2 pi exp(-w) I0(w), and -d log(T) / d log(w): by I0's power series, or its asymptotic one."""
    term = series = 1.0
    moment = 0.0
    if w < 15.0:
        for n in range(1, 30):
            term *= (0.5 * w / n) ** 2
            series, moment = series + term, moment + 2 * n * term
        return 2 * np.pi * np.exp(-w) * series, w - moment / series
    for n in range(1, 10):
        term *= (2 * n - 1) ** 2 / (8 * n * w)
        series, moment = series + term, moment + n * term
    return np.sqrt(2 * np.pi / w) * series, 0.5 + moment / series
