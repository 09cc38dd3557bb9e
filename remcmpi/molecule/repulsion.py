"""The force field: E = k (contact - r)^4 for atoms closer than the sum of their radii.

The values are those of ARIA's PROLSQ force field, at 300 K. The energy is split into two terms that sum
to it exactly: a soft part, which levels off at 3 kT a pair, and the core beyond that. Few pairs ever
feel the core, yet it makes the barriers between rotamers, so a short ladder can take most of it away.
"""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from remcmpi.compiled.cache import helper
from remcmpi.compiled.kernels import Doubles, Indices, Kernel, Pointer, Singles, relay, unpacker
from remcmpi.compiled.vectors import LANES, fill16, fma, load16, maximum, sqrt, total
from remcmpi.molecule.angles import neighbours
from remcmpi.molecule.geometry import axes
from remcmpi.molecule.kinematics import Atoms
from remcmpi.molecule.neighbours import Search, build_search, find_overlaps
from remcmpi.molecule.pairs import Pairs, as_pairs, push, separate
from remcmpi.molecule.topology import LONG_RANGE, Molecule
from remcmpi.sampler.tempering import FADED, LINEAR, ROW

STIFFNESS = 25.0 / (0.0019872043 * 300.0)  # kT / angstrom^4, from 25 kcal/mol
ONE_FOUR_ALLOWANCE = 0.3  # angstrom
_RADII = {"C": 1.85, "N": 1.50, "O": 1.45, "S": 1.80, "Se": 1.90, "H": 1.00}
_ION_RADIUS = 0.5  # what zinc's bonds to S and N leave. Links and restraints set an ion's distances
_CARBONYL_RADIUS, _POLAR_HYDROGEN_RADIUS = 1.70, 0.80
_CORE_ONSET, _CORE_WIDTH = 2.0, 1.0  # kT
_OVERLAPS_PER_ATOM = 64  # a folded protein has about one; beyond this the energy counts as infinite

_Pair = tuple[int, int]


class Repulsion(NamedTuple):
    """The 1-4 pairs stand first in the list of pairs, and the search appends the rest."""

    atoms: Atoms
    search: Search
    fixed_pairs: int
    pairs: Pairs
    contacts: Singles  # angstrom, for each pair
    residues: Indices  # (padded atoms,) each one's index
    shares: Singles  # scratch: what is left of each pair's soft part, on a ladder that unfolds
    results: Doubles  # (1,) the core's misfit, on its way between the two kernels


def atom_radii(molecule: Molecule) -> NDArray[np.float64]:
    elements, parents = molecule.elements, molecule.parents
    radii = np.array([_RADII.get(element, _ION_RADIUS) for element in elements])
    radii[(elements == "H") & (elements[parents] != "C")] = _POLAR_HYDROGEN_RADIUS
    bond_counts = np.bincount(_covalent_bonds(molecule).ravel(), minlength=len(radii))
    radii[parents[(elements == "O") & (bond_counts == 1)]] = _CARBONYL_RADIUS
    return radii


def exclusions(molecule: Molecule) -> tuple[set[_Pair], set[_Pair]]:
    """The pairs (i < j) that do not repel, being 1-2, 1-3 or in one rigid body; and the other 1-4 pairs."""
    bonds = _covalent_bonds(molecule).tolist()
    bonded = neighbours(molecule, bonds)
    bodies: list[list[int]] = [
        *molecule.torsion_atoms[:, 1:3].tolist(),
        *([] for _ in range(len(molecule.anchors) + 1)),
    ]
    for atom, group in enumerate(_rigid_groups(molecule).tolist()):
        bodies[group].append(atom)
    bodies += [[atom, *others] for atom, others in enumerate(bonded)]
    excluded = {pair for body in bodies for pair in combinations(sorted(body), 2)}
    ends = ((a, d) for b, c in bonds for a in bonded[b] for d in bonded[c] if a != d)
    return excluded, {(min(pair), max(pair)) for pair in ends} - excluded


def build_repulsion(molecule: Molecule, atoms: Atoms) -> Repulsion:
    radii, size = atom_radii(molecule), len(atoms.positions) // 4
    excluded, one_four = exclusions(molecule)
    fixed = np.array(sorted(one_four), np.intp).reshape(-1, 2)
    contacts = radii[fixed].sum(1) - ONE_FOUR_ALLOWANCE
    touching = np.flatnonzero(_closest_approach(molecule, fixed) < contacts)
    # Pairs that follow each other then share no atom, and need not wait for each other's sums.
    touching = touching[np.argsort(np.arange(len(touching)) % LANES, kind="stable")]
    room = _OVERLAPS_PER_ATOM * size
    return Repulsion(
        atoms=atoms,
        search=build_search(radii, size, excluded | one_four),
        fixed_pairs=len(touching),
        pairs=as_pairs(np.pad(fixed[touching], ((0, room), (0, 0)))),
        contacts=np.pad(contacts[touching], (0, room)).astype(np.float32),
        residues=np.pad(molecule.residue_index, (0, size - len(radii))).astype(np.uint32),
        shares=np.ones(len(touching) + room, np.float32),
        results=np.zeros(1),
    )


def kernels(repulsion: Repulsion) -> dict[str, Kernel]:
    """The two terms, which must stay together and in this order. Each gives twice its energy, as a misfit."""
    return {"repulsion": Kernel(_soft_and_core, repulsion), "core": relay(repulsion.results)}


def _covalent_bonds(molecule: Molecule) -> NDArray[np.intp]:
    """Without those to ions, whose ligands must go on repelling each other."""
    return molecule.bonds[np.isin(molecule.elements[molecule.bonds], list(_RADII)).all(1)]


def _rigid_groups(molecule: Molecule) -> NDArray[np.intp]:
    """(atoms,) k where torsion k is the last that turns the atom; or else -1 in the first body, -2 in the next."""
    turned_by = {atom: k for k, atom in enumerate(molecule.torsion_atoms[:, 2].tolist())}
    group = (-1 - molecule.bodies).tolist()
    for atom, parent in enumerate(molecule.parents.tolist()):
        if parent >= 0:
            group[atom] = turned_by.get(parent, group[parent])
    return np.array(group)


def _closest_approach(molecule: Molecule, pairs: NDArray[np.intp]) -> NDArray[np.float64]:
    """The least distance of 1-4 pairs as the torsion between them turns, or zero if there are several."""
    group, x = _rigid_groups(molecule), molecule.template
    first, second = np.take_along_axis(pairs, group[pairs].argsort(1), 1).T
    a, b, c, _ = molecule.torsion_atoms[np.maximum(group[second], 0)].T
    local = np.einsum("nij,knj->kni", axes(x[b], x[c], x[a]), x[[first, second]] - x[c])
    off_axis, along = np.hypot(local[..., 0], local[..., 1]), local[..., 2]
    one_torsion = (group[second] >= 0) & ((group[first] == group[c]) | (first == molecule.parents[b]))
    return np.where(one_torsion, np.hypot(off_axis[0] - off_axis[1], along[0] - along[1]), 0.0)


_unpack = unpacker(Repulsion)


@helper
def _list_pairs(repulsion: Repulsion, faded: float) -> int:
    """Returns how many there are, or -1. Pairs of padding atoms fill up the last vector."""
    atoms, search, fixed_pairs, pairs, contacts, residues, shares, _ = repulsion
    count = find_overlaps(search, atoms.positions, pairs, fixed_pairs)
    if count >= 0:
        for k in range(count, count + LANES):
            pairs.first[k], pairs.second[k] = len(search.x) - 2, len(search.x) - 1
        for k in range(np.uint64(fixed_pairs), np.uint64(count + LANES)):
            contacts[k] = search.radii[pairs.first[k]] + search.radii[pairs.second[k]]
            if faded > 0.0:
                shares[k] = 1.0 - faded * (residues[pairs.second[k]] >= residues[pairs.first[k]] + LONG_RANGE)
            pairs.first[k] *= 4
            pairs.second[k] *= 4
    return count


@helper
def _quartic(squared: Any, contact: Any) -> tuple[Any, Any]:
    """The energy, and (dE/dr) / r."""
    r = sqrt(squared)
    overlap = maximum(0.0, contact - r)
    cube = STIFFNESS * overlap * overlap * overlap
    return cube * overlap, -4.0 * cube / r


@helper
def _core_part(energy: Any) -> tuple[Any, Any]:
    """The part of a pair's energy that is core, and its derivative by that energy."""
    over = maximum(0.0, energy - _CORE_ONSET)
    share = over / (over + _CORE_WIDTH)
    return over * share, share * (2.0 - share)


def _soft_and_core(context: int, x: Pointer, gradient: Pointer, tempering: Pointer) -> float:
    """One pass serves both terms. The core's tempering is the table's next row."""
    repulsion = _unpack(context)
    atoms, _, _, pairs, contacts, _, shares, results = repulsion
    soft_factor, core_factor, faded = 2 * tempering[LINEAR], 2 * tempering[ROW + LINEAR], tempering[FADED]
    count = _list_pairs(repulsion, faded) if soft_factor > 0.0 else 0  # annealing starts without repulsion
    soft, core = fill16(0.0), fill16(0.0)
    for k in range(0, count, LANES):
        squared, separations = separate(atoms.positions, pairs, k)
        energy, slopes = _quartic(squared, load16(contacts, k))
        in_core, share = _core_part(energy)
        left = load16(shares, k) if faded > 0.0 else fill16(1.0)
        soft, core, factor = fma(left, energy - in_core, soft), core + in_core, left * soft_factor
        push(atoms.gradient, pairs, k, separations, slopes * fma(share, core_factor - factor, factor))
    results[0] = 2 * total(core)
    return 2 * total(soft) if count >= 0 else np.inf
