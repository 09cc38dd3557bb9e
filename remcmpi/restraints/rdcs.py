"""Residual dipolar couplings, with normal errors and one alignment tensor S for each medium.

A coupling is scale * sum of r'S r / |r|^5 over its atom pairs. Files scale and sign their lists as they please, so
every data set but a medium's first has an inferred scale. S enters linearly, and has a wide normal prior that is the
same in every orientation. It is integrated out, so that no parameter is tied to the molecule's orientation:

    -2 log p = sum_i w_i r_i^2 + |S|^2 / width^2 + log det H - sum_i log(w_i / 2 pi)

at the best S, whose precision is H. That couples the weights of a medium, so they are not conjugate.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from remcmpi.compiled.cache import helper
from remcmpi.compiled.kernels import Doubles, Indices, Kernel, Pointer, Singles, Table, relay, unpacker
from remcmpi.compiled.vectors import LANES, aligned, fill16, fma, load16, padded, sqrt, store, total
from remcmpi.molecule.pairs import Pairs, columns, push_vectors, separate
from remcmpi.restraints.bundles import Bundles, bundle, in_lanes
from remcmpi.restraints.data import Data
from remcmpi.restraints.likelihood import Errors, Scene, Term, add_weight
from remcmpi.sampler.model import CustomDataSet
from remcmpi.sampler.tempering import LINEAR

# In units of a data set's root mean square. Ideal bond angles cannot fit closer than the smallest.
_ERRORS = Errors(0.04, 0.3, 1.5, 1.5)
_TENSOR_WIDTH = 5.0  # of each element, in units in which a typical one is 1
_SCALE_WIDTH = 1.5  # likewise
_ROOT_3 = np.sqrt(3.0)


class Medium(NamedTuple):
    """Its data sets lie one after another, each in bundles of its own."""

    bundles: Bundles
    firsts: Indices  # (sets + 1,) each one's first bundle
    sizes: Doubles  # (sets,)
    weights: Indices  # (sets,) the index of log(w)
    scales: Indices  # (sets,) of the scale; the first is not used
    units: Doubles  # (sets,) hertz for a tensor element of 1, at 1 angstrom
    measured: Singles  # (bundles * 16,)
    residuals: Singles  # scratch (bundles * 16,)
    rows: Singles  # scratch (bundles * 5 * 16,) the five functions of direction
    system: Table  # scratch (5, 6) H, and beside it H S; then the inverse of H, and S
    results: Doubles  # (sets,) the misfits, on their way to the kernels of the later sets


def terms(scene: Scene, datasets: Sequence[Data]) -> list[Term]:
    """The data sets of one medium must follow each other."""
    media = groupby(datasets, lambda data: data.constants["medium"])
    return [term for _, members in media for term in _medium_terms(scene, list(members))]


def _medium_terms(scene: Scene, datasets: list[Data]) -> list[Term]:
    layouts, orders = zip(*(bundle(scene.atoms, data.atoms) for data in datasets), strict=True)
    starts = np.cumsum([0, *np.concatenate([np.diff(layout.starts) for layout in layouts])]).astype(np.uint32)
    pairs = Pairs(*np.concatenate([layout.pairs for layout in layouts], axis=1))
    firsts = np.cumsum([0, *(padded(data.used) // LANES for data in datasets)])
    spreads = [np.sqrt(np.mean(data.upper**2)) for data in datasets]
    errors = [Errors(*spread * np.array(_ERRORS)) for spread in spreads]
    weights = [add_weight(scene, *each) for each in zip(datasets, errors, strict=True)]
    scales = [scene.nuisances.normal(f"scale_{data.name}", 0.0, _SCALE_WIDTH, release=0.0) for data in datasets[1:]]
    measured = np.concatenate([in_lanes(data.upper[order]) for data, order in zip(datasets, orders, strict=True)])
    medium = Medium(
        bundles=layouts[0]._replace(pairs=pairs, starts=starts),
        firsts=firsts.astype(np.uint32),
        sizes=np.array([data.used for data in datasets], np.float64),
        weights=np.array(weights, np.uint32),
        scales=np.array([0, *scales], np.uint32),
        units=np.array([spread * _length(scene, data) ** 3 for data, spread in zip(datasets, spreads, strict=True)]),
        measured=aligned(measured),
        residuals=aligned(np.zeros(len(measured))),
        rows=aligned(np.zeros(5 * len(measured))),
        system=np.zeros((5, 6)),
        results=np.zeros(len(datasets)),
    )
    made = []
    for k, (data, order) in enumerate(zip(datasets, orders, strict=True)):
        kernel = relay(medium.results[k:]) if k else Kernel(_misfit, medium)
        args = np.concatenate(data.atoms), data.upper
        dataset = CustomDataSet(data.name, kernel, data.used, f"log_weight_{data.name}", args)
        made.append(
            Term(dataset, kernel, errors[k], medium.residuals[LANES * firsts[k] :], in_lanes(0 * data.upper), order)
        )
    return made


def _length(scene: Scene, data: Data) -> float:
    """A typical distance between the coupled nuclei."""
    first, second = scene.molecule.template[[pairs[0] for pairs in data.atoms]].swapaxes(0, 1)
    return min(3.0, float(np.median(np.linalg.norm(first - second, axis=1))))


_unpack = unpacker(Medium)


@helper
def _directions(bundles: Bundles, row: int) -> tuple[Any, Any, Any, Any, Any]:
    """The separations' x, y and z, with |r|^-2 and |r|^-5."""
    squared, separations = separate(bundles.atoms.positions, bundles.pairs, row)
    x, y, z = columns(separations[0], separations[1], separations[2], separations[3])
    inverse = 1.0 / squared
    return x, y, z, inverse, inverse * inverse * sqrt(inverse)


@helper
def _harmonics(x: Any, y: Any, z: Any) -> tuple[Any, Any, Any, Any, Any]:
    """An orthonormal basis of traceless quadratic forms."""
    return (
        z * z - (x * x + y * y) * 0.5,
        (x * x - y * y) * (_ROOT_3 / 2),
        x * y * _ROOT_3,
        x * z * _ROOT_3,
        y * z * _ROOT_3,
    )


@helper
def _row(medium: Medium, k: int, i: int) -> Any:
    return load16(medium.rows, LANES * (5 * k + i))


@helper
def _fill_rows(medium: Medium, k: int) -> None:
    for i in range(5):
        store(medium.rows, LANES * (5 * k + i), fill16(0.0))
    for row in range(medium.bundles.starts[k], medium.bundles.starts[k + 1], LANES):
        x, y, z, _, falloff = _directions(medium.bundles, row)
        for i, harmonic in enumerate(_harmonics(x, y, z)):
            store(medium.rows, LANES * (5 * k + i), fma(harmonic, falloff, _row(medium, k, i)))


@helper
def _scale(medium: Medium, member: int, x: Pointer) -> float:
    return medium.units[member] * (x[medium.scales[member]] if member else 1.0)


@helper
def _fit_tensor(medium: Medium, x: Pointer) -> float:
    """Leaves the inverse of H and the best S in `system`, and returns log det(H width^2)."""
    system = medium.system
    for i in range(5):
        for j in range(6):
            system[i, j] = (i == j) / _TENSOR_WIDTH**2
    for member in range(len(medium.sizes)):
        scale, w = _scale(medium, member, x), np.exp(x[medium.weights[member]])
        for i in range(5):
            for j in range(i, 6):
                products = fill16(0.0)
                for k in range(medium.firsts[member], medium.firsts[member + 1]):
                    other = _row(medium, k, j) * scale if j < 5 else load16(medium.measured, LANES * k)
                    products = fma(_row(medium, k, i), other, products)
                system[i, j] += w * scale * total(products)
    return np.log(_invert(system) * _TENSOR_WIDTH**10)


@helper
def _invert(system: Table) -> float:
    """Gauss-Jordan in place, from the upper triangle. Returns the determinant."""
    determinant = 1.0
    for i in range(5):
        for j in range(i):
            system[i, j] = system[j, i]
    for pivot in range(5):
        value, system[pivot, pivot] = system[pivot, pivot], 1.0
        determinant *= value
        for j in range(6):
            system[pivot, j] /= value
        for i in range(5):
            if i != pivot:
                factor, system[i, pivot] = system[i, pivot], 0.0
                for j in range(6):
                    system[i, j] -= factor * system[pivot, j]
    return determinant


@helper
def _times_rows(medium: Medium, k: int, column: int) -> Any:
    value = fill16(0.0)
    for i in range(5):
        value = fma(_row(medium, k, i), medium.system[i, column], value)
    return value


@helper
def _push(bundles: Bundles, k: int, s: Any) -> None:
    """Add the gradient of bundle k, from the energy's slopes `s` by its five rows."""
    xx, yy, zz = s[1] * _ROOT_3 - s[0], s[1] * -_ROOT_3 - s[0], s[0] * 2.0
    xy, xz, yz = s[2] * _ROOT_3, s[3] * _ROOT_3, s[4] * _ROOT_3
    for row in range(bundles.starts[k], bundles.starts[k + 1], LANES):
        x, y, z, inverse, falloff = _directions(bundles, row)
        u, v, w = xx * x + xy * y + xz * z, xy * x + yy * y + yz * z, xz * x + yz * y + zz * z
        radial = (u * x + v * y + w * z) * inverse * -2.5
        amounts = fma(radial, x, u) * falloff, fma(radial, y, v) * falloff, fma(radial, z, w) * falloff
        push_vectors(bundles.atoms.gradient, bundles.pairs, row, amounts)


@helper
def _weigh(medium: Medium, member: int, x: Pointer, gradient: Pointer, beta: float) -> float:
    """One data set's part of the misfit. Adds the gradient, that of log det H included."""
    system, scale, log_w = medium.system, _scale(medium, member, x), x[medium.weights[member]]
    w, squares, overlap, leverage = np.exp(log_w), fill16(0.0), fill16(0.0), fill16(0.0)
    factor = beta * w * scale
    for k in range(medium.firsts[member], medium.firsts[member + 1]):
        unscaled = _times_rows(medium, k, 5)
        r = fma(unscaled, scale, 0.0 - load16(medium.measured, LANES * k))
        store(medium.residuals, LANES * k, r)
        squares, overlap = fma(r, r, squares), fma(r, unscaled, overlap)
        for i in range(5):
            leverage = fma(_times_rows(medium, k, i), _row(medium, k, i), leverage)
        slopes = (
            fma(r, factor * system[0, 5], _times_rows(medium, k, 0) * (factor * scale)),
            fma(r, factor * system[1, 5], _times_rows(medium, k, 1) * (factor * scale)),
            fma(r, factor * system[2, 5], _times_rows(medium, k, 2) * (factor * scale)),
            fma(r, factor * system[3, 5], _times_rows(medium, k, 3) * (factor * scale)),
            fma(r, factor * system[4, 5], _times_rows(medium, k, 4) * (factor * scale)),
        )
        _push(medium.bundles, k, slopes)
    chi2, size = total(squares), medium.sizes[member]
    gradient[medium.weights[member]] += 0.5 * beta * (w * (chi2 + scale**2 * total(leverage)) - size)
    if member:
        gradient[medium.scales[member]] += beta * w * medium.units[member] * (total(overlap) + scale * total(leverage))
    return w * chi2 - size * (log_w - np.log(2 * np.pi))


def _misfit(context: int, x: Pointer, gradient: Pointer, tempering: Pointer) -> float:
    """One pass serves all the data sets of a medium. The first one's misfit includes the tensor's part."""
    medium = _unpack(context)
    for k in range(len(medium.bundles.starts) - 1):
        _fill_rows(medium, k)
    shared = _fit_tensor(medium, x)
    for i in range(5):
        shared += (medium.system[i, 5] / _TENSOR_WIDTH) ** 2
    for member in range(len(medium.sizes)):
        medium.results[member] = _weigh(medium, member, x, gradient, 2 * tempering[LINEAR])
    return medium.results[0] + shared
