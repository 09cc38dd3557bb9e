"""Measured distances with lognormal errors: NOEs and hydrogen bonds.

A restraint's predicted distance is (sum of r^-6 over its atom pairs)^(-1/6), and its residual is
log(measured) - log(scale * predicted). The misfit chi2 is the sum of the squared residuals.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from remcmpi.compiled.cache import helper
from remcmpi.compiled.kernels import Indices, Kernel, Pointer, Singles, unpacker
from remcmpi.compiled.vectors import LANES, aligned, fill16, fma, load16, log, padded, store, total
from remcmpi.molecule.kinematics import Atoms, atoms_at
from remcmpi.molecule.pairs import Pairs, as_pairs, push, separate
from remcmpi.sampler.tempering import slope

#: Relative errors below these are not believable. They set the weights' priors, which large data sets outweigh.
SMALLEST_ERROR = {"noe": 0.1, "hbond": 0.05}
#: The standard deviation of the normal prior on log(scale). Calibrated distances are seldom further off.
SCALE_WIDTH = 0.2


class Bundles(NamedTuple):
    """Restraints of similar size lie side by side, sixteen to a bundle, one in each lane.

    A row holds one atom pair of each. Short restraints are padded with a pair too far apart to count.
    """

    pairs: Pairs
    starts: Indices  # (bundles + 1,) each bundle's first pair
    log_measured: Singles  # (bundles * 16,)
    present: Singles  # (bundles * 16,) 1, or 0 in an empty lane


class DistanceTerm(NamedTuple):
    atoms: Atoms
    bundles: Bundles
    scale: int
    factors: Singles  # scratch (bundles * 16,)


def bundle(pairs: Sequence[NDArray[np.intp]], measured: NDArray[np.float64], far: int) -> Bundles:
    """Lay out restraints, each with its atom pairs (k, 2). `far` is a padding atom."""
    order = np.argsort([-len(p) for p in pairs], kind="stable")
    blocks = []
    for start in range(0, len(order), LANES):
        members = order[start : start + LANES]
        block = np.empty((len(pairs[members[0]]), LANES, 2), np.intp)
        block[..., 0], block[..., 1] = np.arange(LANES) % 8, far
        for lane, member in enumerate(members):
            block[: len(pairs[member]), lane] = pairs[member]
        blocks.append(block.reshape(-1, 2))
    padding = (0, padded(len(order)) - len(order))
    return Bundles(
        pairs=as_pairs(np.concatenate(blocks)),
        starts=np.cumsum([0, *map(len, blocks)]).astype(np.uint32),
        log_measured=aligned(np.pad(np.log(measured[order]), padding)),
        present=aligned(np.pad(np.ones(len(order)), padding)),
    )


def kernel(atoms: Atoms, pairs: Sequence[NDArray[np.intp]], measured: NDArray[np.float64], scale: int) -> Kernel:
    """Gives chi2. `scale` is the index of log(scale) among the parameters, or -1 for a scale of one."""
    bundles = bundle(pairs, measured, far=len(atoms.positions) // 4 - 1)
    return Kernel(_misfit, DistanceTerm(atoms, bundles, scale, aligned(np.zeros(len(bundles.present)))))


def chi2(points: NDArray[np.floating], pairs: Sequence[NDArray[np.intp]], measured: NDArray[np.float64]) -> float:
    """The unscaled misfit of given coordinates (atoms, 3)."""
    term = kernel(atoms_at(points), pairs, measured, scale=-1)
    return term(np.zeros(1), np.zeros(1), np.zeros(4))


class _Scale(NamedTuple):
    parameter: int


def scale_prior(parameter: int) -> Kernel:
    return Kernel(_scale_misfit, _Scale(parameter))


_unpack, _unpack_scale = unpacker(DistanceTerm), unpacker(_Scale)


def _scale_misfit(context: int, x: Pointer, gradient: Pointer, tempering: Pointer) -> float:
    k = _unpack_scale(context).parameter
    misfit = (x[k] / SCALE_WIDTH) ** 2
    gradient[k] += slope(tempering, misfit) * 2 * x[k] / SCALE_WIDTH**2
    return misfit


@helper
def residuals(positions: Singles, bundles: Bundles, k: int, log_scale: float) -> tuple[Any, Any]:
    """The residuals of bundle k, and its sums of r^-6."""
    sums = fill16(0.0)
    for row in range(bundles.starts[k], bundles.starts[k + 1], LANES):
        inverse = 1.0 / separate(positions, bundles.pairs, row)[0]
        sums = fma(inverse * inverse, inverse, sums)
    residual = fma(log(sums), 1 / 6, load16(bundles.log_measured, LANES * k) - log_scale)
    return residual * load16(bundles.present, LANES * k), sums


def _misfit(context: int, x: Pointer, gradient: Pointer, tempering: Pointer) -> float:
    atoms, bundles, scale, factors = _unpack(context)
    log_scale = x[scale] if scale >= 0 else 0.0
    linear, squares = fill16(0.0), fill16(0.0)
    for k in range(len(bundles.starts) - 1):
        residual, sums = residuals(atoms.positions, bundles, k, log_scale)
        linear += residual
        squares = fma(residual, residual, squares)
        store(factors, LANES * k, residual / sums)
    chi2 = total(squares)

    # d(residual)/dr = -r^-7 / sum
    factor = -2.0 * slope(tempering, chi2)
    if scale >= 0:
        gradient[scale] += factor * total(linear)
    for k in range(len(bundles.starts) - 1):
        per_restraint = load16(factors, LANES * k) * factor
        for row in range(bundles.starts[k], bundles.starts[k + 1], LANES):
            squared, separations = separate(atoms.positions, bundles.pairs, row)
            inverse = 1.0 / (squared * squared)
            push(atoms.gradient, bundles.pairs, row, separations, per_restraint * inverse * inverse)
    return chi2
