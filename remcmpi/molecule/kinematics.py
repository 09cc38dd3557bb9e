"""From torsions to coordinates, and from a gradient on the atoms back to the torsions.

The atoms that a torsion turns, less those of later torsions, form a rigid group with its own frame.
Points and vectors take four floats: x, y, z and a zero.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from remcmpi.compiled.cache import entry, helper
from remcmpi.compiled.kernels import Doubles, Indices, Kernel, Packed, Pointer, Singles, unpacker, view
from remcmpi.compiled.vectors import aligned, fill4, fma, lane, load4, padded, shuffler, store
from remcmpi.molecule.geometry import axes
from remcmpi.molecule.topology import Molecule

_FAR = 2e4  # angstrom: where the padding atoms lie


class Atoms(NamedTuple):
    """The scratch space that all energy terms share. Padded with at least two far-off atoms."""

    positions: Singles  # (padded atoms * 4,) angstrom
    gradient: Singles  # (padded atoms * 4,) kT per angstrom


class Tree(NamedTuple):
    """Frame 0 is the laboratory's, and frame k + 1 turns with torsion k. A frame is x, y, z and origin."""

    atoms: Atoms
    group: Indices  # (atoms,) each atom's frame
    local: Singles  # (atoms * 4,) its position there
    parent: Indices  # (torsions,) the frame that holds the axis
    joint: Singles  # (torsions * 16,) the frame at a torsion of zero, in its parent
    start: Indices  # (torsions,) the first atom that it turns
    stop: Indices  # (torsions,) one past the last
    frames: Singles  # scratch ((torsions + 1) * 16,)
    cosines: Singles  # scratch (torsions,)
    sines: Singles  # scratch (torsions,)
    sums: Singles  # scratch ((atoms + 1) * 8,) running sums of gradient and moment


def atoms_at(points: NDArray[np.floating]) -> Atoms:
    """From coordinates (atoms, 3)."""
    count = len(points)
    positions = np.zeros((padded(count + 2), 4))
    positions[:count, :3] = points
    positions[count:, 0] = _FAR + 10.0 * np.arange(len(positions) - count)
    return Atoms(aligned(positions.ravel()), aligned(np.zeros(positions.size)))


def rigid_groups(molecule: Molecule) -> NDArray[np.intp]:
    """(atoms,) k + 1 where torsion k is the last that turns the atom, or 0."""
    turned_by = {atom: k + 1 for k, atom in enumerate(molecule.torsion_atoms[:, 2].tolist())}
    group = np.zeros(len(molecule.names), np.intp)
    for atom, parent in enumerate(molecule.parents.tolist()):
        group[atom] = 0 if parent < 0 else turned_by.get(parent, group[parent])
    return group


def turned_ranges(molecule: Molecule) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """(torsions,) the first atom that each torsion turns, and one past the last."""
    stop = np.arange(len(molecule.names)) + 1
    for atom, parent in reversed(list(enumerate(molecule.parents.tolist()))):
        if parent >= 0:
            stop[parent] = max(stop[parent], stop[atom])
    hinge = molecule.torsion_atoms[:, 2]
    return hinge + 1, stop[hinge]


def build_tree(molecule: Molecule) -> Tree:
    count, torsions = len(molecule.names), len(molecule.torsion_names)
    group = rigid_groups(molecule)
    parent = group[molecule.torsion_atoms[:, 2]]
    a, b, c, d = molecule.template[molecule.torsion_atoms.T]
    rotation = np.concatenate([np.eye(3)[None], axes(b, c, d)])
    origin = np.concatenate([np.zeros((1, 3)), c])
    local = np.einsum("nij,nj->ni", rotation[group], molecule.template - origin[group])
    at_zero = np.concatenate([axes(b, c, a), (c - origin[parent])[:, None]], axis=1)
    joint = np.einsum("nij,nkj->nki", rotation[parent], at_zero)

    frames = np.zeros((torsions + 1, 4, 4))
    frames[0, :3, :3] = np.eye(3)
    start, stop = turned_ranges(molecule)
    return Tree(
        atoms=atoms_at(molecule.template),
        group=group.astype(np.uint32),
        local=aligned(np.pad(local, ((0, 0), (0, 1))).ravel()),
        parent=parent.astype(np.uint32),
        joint=aligned(np.pad(joint, ((0, 0), (0, 0), (0, 1))).ravel()),
        start=start.astype(np.uint32),
        stop=stop.astype(np.uint32),
        frames=aligned(frames.ravel()),
        cosines=aligned(np.zeros(torsions)),
        sines=aligned(np.zeros(torsions)),
        sums=aligned(np.zeros(8 * (count + 1))),
    )


def kernels(tree: Tree) -> tuple[Kernel, Kernel]:
    """The steps before and after the energy terms. The torsions are the model's first parameters."""
    return Kernel(_forward, tree), Kernel(_backward, tree)


def coordinates(molecule: Molecule, torsions: NDArray[Any]) -> NDArray[np.float32]:
    """Coordinates (..., atoms, 3) in angstrom, from torsions (..., torsions) in radians.

    >>> from remcmpi.molecule.sequence import from_letters
    >>> from remcmpi.molecule.topology import build_molecule
    >>> coordinates(build_molecule(from_letters("GAV")), np.zeros((5, 10))).shape
    (5, 36, 3)
    """
    if torsions.shape[-1] != len(molecule.torsion_names):
        raise ValueError(f"expected {len(molecule.torsion_names)} torsions, got {torsions.shape[-1]}")
    rows = np.array(torsions.reshape(-1, torsions.shape[-1]), np.float64, order="C")
    result = np.empty((len(rows), len(molecule.names), 3), np.float32)
    tree = Packed(build_tree(molecule))
    _fill_coordinates(tree.address, rows, result)
    return result.reshape(*torsions.shape[:-1], len(molecule.names), 3)


_unpack = unpacker(Tree)
_yzx = shuffler([1, 2, 0, 3])


@helper
def _rotate(frames: Singles, frame: int, vectors: Singles, at: int) -> Any:
    x, y, z = load4(frames, 16 * frame), load4(frames, 16 * frame + 4), load4(frames, 16 * frame + 8)
    v = load4(vectors, at)
    return fma(z, lane(v, 2), fma(y, lane(v, 1), x * lane(v, 0)))


@helper
def _cross(a: Any, b: Any) -> Any:
    zxy = a * _yzx(b, b) - _yzx(a, a) * b
    return _yzx(zxy, zxy)


@helper
def _sine_and_cosine(angle: float) -> tuple[float, float]:
    """By Taylor series of the half angle, which LLVM vectorises where it cannot the library's functions."""
    h = 0.5 * angle - np.pi * np.rint(angle * (0.5 / np.pi))
    z = h * h
    s = c = 1.0
    for n in (12, 10, 8, 6, 4, 2):
        s, c = 1.0 - s * z * (1.0 / (n * (n + 1))), 1.0 - c * z * (1.0 / (n * (n - 1)))
    s *= h
    return 2 * s * c, c * c - s * s


@helper
def _turn_frames(tree: Tree, torsions: Doubles) -> None:
    frames, joint = tree.frames, tree.joint
    for k in range(len(tree.parent)):
        tree.sines[k], tree.cosines[k] = _sine_and_cosine(torsions[k])
    for k in range(len(tree.parent)):
        parent, sine, cosine = tree.parent[k], tree.sines[k], tree.cosines[k]
        x, y = _rotate(frames, parent, joint, 16 * k), _rotate(frames, parent, joint, 16 * k + 4)
        z = _rotate(frames, parent, joint, 16 * k + 8)
        origin = _rotate(frames, parent, joint, 16 * k + 12) + load4(frames, 16 * parent + 12)
        store(frames, 16 * k + 16, fma(x, cosine, y * sine))
        store(frames, 16 * k + 20, fma(x, -sine, y * cosine))
        store(frames, 16 * k + 24, z)
        store(frames, 16 * k + 28, origin)


@helper
def _build(tree: Tree, torsions: Doubles) -> None:
    _turn_frames(tree, torsions)
    for atom in range(len(tree.group)):
        frame = tree.group[atom]
        position = _rotate(tree.frames, frame, tree.local, 4 * atom) + load4(tree.frames, 16 * frame + 12)
        store(tree.atoms.positions, 4 * atom, position)


def _forward(context: int, x: Pointer, gradient: Pointer, tempering: Pointer) -> float:
    tree = _unpack(context)
    _build(tree, view(x, len(tree.parent)))
    for k in range(len(tree.atoms.gradient)):
        tree.atoms.gradient[k] = 0.0
    return 0.0


def _backward(context: int, x: Pointer, gradient: Pointer, tempering: Pointer) -> float:
    """dE/dtorsion = axis . sum of (position - origin) x dE/dposition, over the atoms that it turns."""
    tree = _unpack(context)
    sums = tree.sums
    pull, moment = fill4(0.0), fill4(0.0)
    for atom in range(len(tree.group)):
        on_atom = load4(tree.atoms.gradient, 4 * atom)
        pull += on_atom
        moment += _cross(load4(tree.atoms.positions, 4 * atom), on_atom)
        store(sums, 8 * atom + 8, pull)
        store(sums, 8 * atom + 12, moment)
    for k in range(len(tree.parent)):
        start, stop = 8 * tree.start[k], 8 * tree.stop[k]
        pull = load4(sums, stop) - load4(sums, start)
        moment = load4(sums, stop + 4) - load4(sums, start + 4)
        torque = load4(tree.frames, 16 * k + 24) * (moment - _cross(load4(tree.frames, 16 * k + 28), pull))
        gradient[k] += lane(torque, 0) + lane(torque, 1) + lane(torque, 2)
    return 0.0


@entry
def _fill_coordinates(context: int, torsions: NDArray[np.float64], result: NDArray[np.float32]) -> None:
    tree = _unpack(context)
    for model in range(len(torsions)):
        _build(tree, torsions[model])
        for atom in range(len(tree.group)):
            for axis in range(3):
                result[model, atom, axis] = tree.atoms.positions[4 * atom + axis]
