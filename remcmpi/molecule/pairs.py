"""Sixteen pairs of atoms at a time: their distances, and the gradient of any function of them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from remcmpi.compiled.cache import helper
from remcmpi.compiled.kernels import Indices, Singles
from remcmpi.compiled.vectors import fill16, fma, join4, join8, load4, shuffler, store


class Pairs(NamedTuple):
    """Four times the atoms' indices, which is where their positions start."""

    first: Indices
    second: Indices


def as_pairs(atoms: NDArray[np.intp]) -> Pairs:
    """From atom indices (pairs, 2)."""
    return Pairs(*np.ascontiguousarray(4 * atoms.T, np.uint32))


# Vector j holds the points j, j + 4, j + 8 and j + 12. Then no shuffle leaves its four lanes, which is costly.
_FOURS = range(0, 16, 4)


def _within_fours(*order: int) -> Any:
    """In each four lanes, picks from the first vector's by 0 to 3, and from the second's by 4 to 7."""
    return shuffler([first + k % 4 + 16 * (k // 4) for first in _FOURS for k in order])


_low, _high = _within_fours(0, 4, 1, 5), _within_fours(2, 6, 3, 7)
_fronts, _backs = _within_fours(0, 1, 4, 5), _within_fours(2, 3, 6, 7)
_spread0, _spread1, _spread2, _spread3 = (_within_fours(k, k, k, k) for k in range(4))
_quarter0, _quarter1, _quarter2, _quarter3 = (shuffler(range(k, k + 4)) for k in _FOURS)


@helper
def columns(a: Any, b: Any, c: Any, d: Any) -> tuple[Any, Any, Any]:
    """x, y and z of the sixteen points that four vectors hold."""
    xy_ab, xy_cd = _low(a, b), _low(c, d)
    return _fronts(xy_ab, xy_cd), _backs(xy_ab, xy_cd), _fronts(_high(a, b), _high(c, d))


@helper
def four_points(positions: Singles, starts: Any) -> Any:
    front = join4(load4(positions, starts[0]), load4(positions, starts[1]))
    return join8(front, join4(load4(positions, starts[2]), load4(positions, starts[3])))


@helper
def _every_fourth(indices: Indices, k: int) -> Any:
    return indices[np.uint64(k)], indices[np.uint64(k + 4)], indices[np.uint64(k + 8)], indices[np.uint64(k + 12)]


@helper
def _four_separations(positions: Singles, pairs: Pairs, k: int) -> Any:
    first = four_points(positions, _every_fourth(pairs.first, k))
    return first - four_points(positions, _every_fourth(pairs.second, k))


@helper
def separate(positions: Singles, pairs: Pairs, k: int) -> tuple[Any, Any]:
    """For pairs k to k + 15: the squared distances, and the separations for `push`."""
    a, b = _four_separations(positions, pairs, k), _four_separations(positions, pairs, k + 1)
    c, d = _four_separations(positions, pairs, k + 2), _four_separations(positions, pairs, k + 3)
    x, y, z = columns(a, b, c, d)
    return fma(x, x, fma(y, y, z * z)), (a, b, c, d)


@helper
def _push_one(gradient: Singles, first: int, second: int, amount: Any) -> None:
    store(gradient, first, load4(gradient, first) + amount)
    store(gradient, second, load4(gradient, second) - amount)


@helper
def _push_four(gradient: Singles, pairs: Pairs, k: int, amounts: Any) -> None:
    """The indices are read first, since a load may have to wait for the addresses of all earlier stores."""
    first, second = _every_fourth(pairs.first, k), _every_fourth(pairs.second, k)
    _push_one(gradient, first[0], second[0], _quarter0(amounts, amounts))
    _push_one(gradient, first[1], second[1], _quarter1(amounts, amounts))
    _push_one(gradient, first[2], second[2], _quarter2(amounts, amounts))
    _push_one(gradient, first[3], second[3], _quarter3(amounts, amounts))


@helper
def push(gradient: Singles, pairs: Pairs, k: int, separations: Any, slopes: Any) -> None:
    """Add the gradient of pairs k to k + 15, whose `slopes` are (dE/dr) / r."""
    _push_four(gradient, pairs, k, separations[0] * _spread0(slopes, slopes))
    _push_four(gradient, pairs, k + 1, separations[1] * _spread1(slopes, slopes))
    _push_four(gradient, pairs, k + 2, separations[2] * _spread2(slopes, slopes))
    _push_four(gradient, pairs, k + 3, separations[3] * _spread3(slopes, slopes))


@helper
def push_vectors(gradient: Singles, pairs: Pairs, k: int, amounts: Any) -> None:
    """Add the gradient of pairs k to k + 15, whose `amounts` are dE by the x, y and z of their separations."""
    x, y, z = amounts
    zero = fill16(0.0)
    _push_four(gradient, pairs, k, _fronts(_low(x, y), _low(z, zero)))
    _push_four(gradient, pairs, k + 1, _backs(_low(x, y), _low(z, zero)))
    _push_four(gradient, pairs, k + 2, _fronts(_high(x, y), _high(z, zero)))
    _push_four(gradient, pairs, k + 3, _backs(_high(x, y), _high(z, zero)))
