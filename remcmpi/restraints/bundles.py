"""Restraints on sums over pairs of atoms, laid out for sixteen lanes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from remcmpi.compiled.cache import helper
from remcmpi.compiled.kernels import Indices, Singles
from remcmpi.compiled.vectors import LANES, aligned, fill16, fma, load16, padded, store
from remcmpi.molecule.kinematics import Atoms
from remcmpi.molecule.pairs import Pairs, as_pairs, push, separate


class Bundles(NamedTuple):
    """Restraints of similar size lie side by side, sixteen to a bundle, one in each lane.

    A row holds one atom pair of each. Short restraints are padded with a pair too far apart to count.
    """

    atoms: Atoms
    pairs: Pairs
    starts: Indices  # (bundles + 1,) each bundle's first pair
    kept: Singles  # scratch (5 * pairs,) each row's separations and r^-8


def bundle(atoms: Atoms, pairs: Sequence[NDArray[np.intp]]) -> tuple[Bundles, NDArray[np.intp]]:
    """Lay out restraints, each with its atom pairs (k, 2). Also gives the restraint in each lane."""
    order, far = np.argsort([-len(p) for p in pairs], kind="stable"), len(atoms.positions) // 4 - 1
    blocks = []
    for start in range(0, len(order), LANES):
        members = order[start : start + LANES]
        block = np.empty((len(pairs[members[0]]), LANES, 2), np.intp)
        block[..., 0], block[..., 1] = np.arange(LANES) % 8, far
        for lane, member in enumerate(members):
            block[: len(pairs[member]), lane] = pairs[member]
        blocks.append(block.reshape(-1, 2))
    starts = np.cumsum([0, *map(len, blocks)]).astype(np.uint32)
    return Bundles(atoms, as_pairs(np.concatenate(blocks)), starts, aligned(np.zeros(5 * starts[-1]))), order


def in_lanes(values: NDArray[np.floating]) -> Singles:
    return aligned(np.pad(values, (0, padded(len(values)) - len(values))))


@helper
def sixth_powers(bundles: Bundles, k: int) -> Any:
    """The sums of r^-6 of bundle k."""
    sums = fill16(0.0)
    for row in range(bundles.starts[k], bundles.starts[k + 1], LANES):
        squared, separations = separate(bundles.atoms.positions, bundles.pairs, row)
        inverse = 1.0 / squared
        fourth = inverse * inverse
        sums = fma(fourth, inverse, sums)
        for i in range(4):
            store(bundles.kept, 5 * row + LANES * i, separations[i])
        store(bundles.kept, 5 * row + LANES * 4, fourth * fourth)
    return sums


@helper
def push_sixth_powers(bundles: Bundles, k: int, slopes: Any) -> None:
    """Add the gradient of bundle k, whose `slopes` are -6 dE/dsum."""
    for row in range(bundles.starts[k], bundles.starts[k + 1], LANES):
        kept, at = bundles.kept, 5 * row
        separations = load16(kept, at), load16(kept, at + 16), load16(kept, at + 32), load16(kept, at + 48)
        push(bundles.atoms.gradient, bundles.pairs, row, separations, slopes * load16(kept, at + 64))
