"""Placing atoms from internal coordinates. Lengths are in angstrom, angles in degrees."""

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.float64]

_HYDROGEN_BOND_LENGTHS = {"C": 1.08, "N": 0.98, "O": 0.96, "S": 1.33}


def unit(vectors: Points) -> Points:
    return vectors / np.sqrt((vectors * vectors).sum(-1, keepdims=True))


def axes(start: Points, end: Points, toward: Points) -> Points:
    """Right-handed axes as rows (..., 3, 3): z from `start` to `end`, and x leaning `toward` a point."""
    z = unit(end - start)
    lean = toward - end
    x = unit(lean - (lean * z).sum(-1, keepdims=True) * z)
    y = z[..., [1, 2, 0]] * x[..., [2, 0, 1]] - z[..., [2, 0, 1]] * x[..., [1, 2, 0]]
    return np.stack([x, y, z], axis=-2)


def place(parent: Points, second: Points, third: Points, length: float, angle: float, dihedral: float) -> Points:
    """The point bonded to `parent`, at `angle` to `second` and `dihedral` to `third`."""
    bend, twist = np.radians(angle), np.radians(dihedral)
    direction = np.array([np.sin(bend) * np.cos(twist), np.sin(bend) * np.sin(twist), -np.cos(bend)])
    return parent + length * direction @ axes(second, parent, third)


def dihedral(a: Points, b: Points, c: Points, d: Points) -> Points:
    """The dihedral a-b-c-d in radians, for points of shape (..., 3)."""
    local = np.einsum("...ij,...j->...i", axes(b, c, a), d - c)
    return np.arctan2(local[..., 1], local[..., 0])


def place_hydrogens(element: str, centre: Points, neighbours: Points, beyond: Points, count: int) -> list[Points]:
    """The hydrogens on a heavy atom, in the order of their IUPAC numbers.

    `neighbours` (k, 3) are its heavy neighbours, the one nearest the N-terminus first.
    `beyond` is an atom bonded to that one, which orients a terminal group.
    """
    length = _HYDROGEN_BOND_LENGTHS[element]
    if len(neighbours) == 1:
        angle = 120.0 if count == 2 else 96.0 if element == "S" else 109.5
        twists = {1: [180], 2: [0, 180], 3: [180, 60, -60]}[count]
        return [place(centre, neighbours[0], beyond, length, angle, twist) for twist in twists]
    bonds = unit(neighbours - centre)
    away = -unit(bonds.sum(0))
    if count == 1:
        return [centre + length * away]
    normal, half = unit(np.cross(bonds[0], bonds[1])), np.radians(108.0 / 2)
    return [centre + length * (np.cos(half) * away + side * np.sin(half) * normal) for side in (-1, 1)]
