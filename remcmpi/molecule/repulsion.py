"""The force field: E = k (contact - r)^4 for atoms closer than the sum of their radii.

The values are those of ARIA's PROLSQ force field, at 300 K.
"""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from remcmpi.compiled.cache import helper
from remcmpi.compiled.kernels import Kernel, Pointer, Singles, unpacker
from remcmpi.compiled.vectors import LANES, fill16, fma, load16, maximum, padded, sqrt, total
from remcmpi.molecule.kinematics import Atoms, rigid_groups
from remcmpi.molecule.neighbours import Search, build_search, find_overlaps
from remcmpi.molecule.pairs import Pairs, as_pairs, push, separate
from remcmpi.molecule.topology import Molecule
from remcmpi.molecule.geometry import axes
from remcmpi.sampler.tempering import LINEAR

STIFFNESS = 25.0 / (0.0019872043 * 300.0)  # kT / angstrom^4, from 25 kcal/mol
ONE_FOUR_ALLOWANCE = 0.3  # angstrom
_RADII = {"C": 1.85, "N": 1.50, "O": 1.45, "S": 1.80, "H": 1.00}
_CARBONYL_RADIUS, _POLAR_HYDROGEN_RADIUS = 1.70, 0.80
_OVERLAPS_PER_ATOM = 64  # a folded protein has about one


class Repulsion(NamedTuple):
    """The 1-4 pairs stand first in the list of pairs, and the search appends the rest."""

    atoms: Atoms
    search: Search
    fixed_pairs: int
    pairs: Pairs
    contacts: Singles  # angstrom, for each pair


def atom_radii(molecule: Molecule) -> NDArray[np.float64]:
    elements, parents = molecule.elements, molecule.parents
    radii = np.array([_RADII[element] for element in elements])
    radii[(elements == "H") & (elements[parents] != "C")] = _POLAR_HYDROGEN_RADIUS
    bond_counts = np.bincount(molecule.bonds.ravel())
    radii[parents[(elements == "O") & (bond_counts == 1)]] = _CARBONYL_RADIUS
    return radii


def exclusions(molecule: Molecule) -> tuple[set[tuple[int, int]], set[tuple[int, int]]]:
    """The pairs (i < j) that do not repel, being 1-2, 1-3 or held at a fixed distance; and the other 1-4 pairs."""
    bonded: list[list[int]] = [[] for _ in molecule.names]
    for a, b in molecule.bonds.tolist():
        bonded[a].append(b)
        bonded[b].append(a)
    bodies = [[], *molecule.torsion_atoms[:, 1:3].tolist()]
    for atom, group in enumerate(rigid_groups(molecule).tolist()):
        bodies[group].append(atom)
    bodies += [[atom, *others] for atom, others in enumerate(bonded)]
    excluded = {pair for body in bodies for pair in combinations(sorted(body), 2)}
    ends = ((a, d) for b, c in molecule.bonds.tolist() for a in bonded[b] for d in bonded[c] if a != d)
    return excluded, {(min(pair), max(pair)) for pair in ends} - excluded


def build_repulsion(molecule: Molecule, atoms: Atoms) -> Repulsion:
    radii, size = atom_radii(molecule), len(atoms.positions) // 4
    excluded, one_four = exclusions(molecule)
    fixed = np.array(sorted(one_four), np.intp).reshape(-1, 2)
    contacts = radii[fixed].sum(1) - ONE_FOUR_ALLOWANCE
    can_touch = _closest_approach(molecule, fixed) < contacts
    # Neighbours in the list then share no atom, and so need not wait for each other's sums.
    order = np.argsort(np.arange(can_touch.sum()) % LANES, kind="stable")
    fixed, contacts = fixed[can_touch][order], contacts[can_touch][order]
    room = _OVERLAPS_PER_ATOM * size
    return Repulsion(
        atoms=atoms,
        search=build_search(radii, size, excluded | one_four),
        fixed_pairs=len(fixed),
        pairs=as_pairs(np.pad(fixed, ((0, room), (0, 0)))),
        contacts=np.pad(contacts, (0, room)).astype(np.float32),
    )


def kernel(repulsion: Repulsion) -> Kernel:
    """Gives twice the energy, as a misfit of unit weight."""
    return Kernel(_misfit, repulsion)


def _closest_approach(molecule: Molecule, pairs: NDArray[np.intp]) -> NDArray[np.float64]:
    """The least distance of pairs that one torsion separates, and zero for any others."""
    group, x = rigid_groups(molecule), molecule.template
    second = np.where(group[pairs[:, 0]] < group[pairs[:, 1]], pairs[:, 1], pairs[:, 0])
    first = pairs.sum(1) - second
    a, b, c, _ = molecule.torsion_atoms[group[second] - 1].T
    local = np.einsum("nij,knj->kni", axes(x[b], x[c], x[a]), x[[first, second]] - x[c])
    off_axis, along = np.hypot(local[..., 0], local[..., 1]), local[..., 2]
    distance = np.hypot(off_axis[0] - off_axis[1], along[0] - along[1])
    return np.where((molecule.parents[second] == c) & ((molecule.parents[first] == b) | (molecule.parents[b] == first)), distance, 0.0)


_unpack = unpacker(Repulsion)


@helper
def quartic(squared: Any, contact: Any) -> tuple[Any, Any]:
    """(contact - r)^4 where that overlap is positive, and its derivative over r."""
    r = sqrt(squared)
    overlap = maximum(0.0, contact - r)
    cube = overlap * overlap * overlap
    return cube * overlap, -4.0 * cube / r


def _misfit(context: int, x: Pointer, gradient: Pointer, tempering: Pointer) -> float:
    atoms, search, fixed_pairs, pairs, contacts = _unpack(context)
    if tempering[LINEAR] == 0.0:  # switched off, early in annealing
        return 0.0
    count = find_overlaps(search, atoms.positions, pairs, fixed_pairs)
    if count < 0:
        return np.inf
    for k in range(count, count + LANES):
        pairs.first[k], pairs.second[k] = len(search.x) - 2, len(search.x) - 1
    for k in range(np.uint64(fixed_pairs), np.uint64(count + LANES)):
        contacts[k] = search.radii[pairs.first[k]] + search.radii[pairs.second[k]]
        pairs.first[k] *= 4
        pairs.second[k] *= 4
    energies, factor = fill16(0.0), 2 * STIFFNESS * tempering[LINEAR]
    for k in range(0, count, LANES):
        squared, separations = separate(atoms.positions, pairs, k)
        energy, slopes = quartic(squared, load16(contacts, k))
        energies += energy
        push(atoms.gradient, pairs, k, separations, slopes * factor)
    return 2 * STIFFNESS * total(energies)
