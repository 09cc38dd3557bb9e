"""An all-atom protein built from its sequence: atoms, bonds and the tree of torsions."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from remcmpi.molecule.geometry import Points, place, place_hydrogens
from remcmpi.molecule.residues import RING_CLOSURES, Placement, placements
from remcmpi.molecule.sequence import Residue

_CHAIN_SPACING = 30.0


@dataclass(frozen=True, eq=False)
class Molecule:
    """Atoms in depth-first order, so that every torsion turns one consecutive range of them.

    Bond lengths and angles are rigid, and the torsions are the only variables.
    """

    residues: tuple[Residue, ...]
    names: NDArray[np.str_]  # (atoms,)
    residue_index: NDArray[np.intp]  # (atoms,)
    parents: NDArray[np.intp]  # (atoms,) the bonded atom toward the N-terminus; -1 starts a chain
    bonds: NDArray[np.intp]  # (bonds, 2), ring closures and disulfides included
    template: Points  # (atoms, 3) an extended conformation, angstrom
    torsion_names: NDArray[np.str_]  # (torsions,) "phi", "psi", "chi1", ... or "rotor"
    torsion_atoms: NDArray[np.intp]  # (torsions, 4) as IUPAC defines them; the middle two are the axis

    @cached_property
    def elements(self) -> NDArray[np.str_]:
        return self.names.astype("U1")

    @cached_property
    def torsion_residues(self) -> NDArray[np.intp]:
        return self.residue_index[self.torsion_atoms[:, 2]]

    @cached_property
    def _atoms(self) -> dict[tuple[int, str], int]:
        keys = zip(self.residue_index.tolist(), self.names.tolist(), strict=True)
        return {key: atom for atom, key in enumerate(keys)}

    def atom(self, residue_index: int, name: str) -> int:
        """The index of an atom. Raises KeyError if there is none."""
        return self._atoms[residue_index, name]

    def label(self, atom: int) -> str:
        return f"{self.residues[self.residue_index[atom]]} {self.names[atom]}"

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """Plain arrays, so that stored torsions give the same coordinates whatever geometry later releases use."""
        columns = dict(zip(Residue._fields, zip(*self.residues, strict=True), strict=True))
        arrays = {f.name: getattr(self, f.name) for f in fields(self) if f.name != "residues"}
        return arrays | {f"residue_{name}": np.array(values) for name, values in columns.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        residues = tuple(map(Residue, *(arrays[f"residue_{name}"].tolist() for name in Residue._fields)))
        return cls(residues, *(arrays[f.name] for f in fields(cls)[1:]))

    def torsion_labels(self) -> list[str]:
        """Unique names such as "A 3 ILE chi1" and, for a methyl or hydroxyl group, "A 3 ILE CD1 rotor"."""
        labels = []
        for name, atom in zip(self.torsion_names, self.torsion_atoms[:, 2], strict=True):
            chain, number, residue = self.residues[self.residue_index[atom]]
            centre = f"{self.names[atom]} " if name == "rotor" else ""
            labels.append(f"{chain} {number} {residue} {centre}{name}")
        return labels


def build_molecule(
    residues: Sequence[Residue], cis: Collection[int] = (), disulfides: Collection[tuple[int, int]] = ()
) -> Molecule:
    """Build a protein of one or more chains, with ideal geometry.

    `cis` holds the residues that follow a cis peptide bond and `disulfides` the pairs of bridged
    cysteines, all as indices into `residues`.

    >>> from remcmpi.molecule.sequence import from_letters
    >>> molecule = build_molecule(from_letters("GAV"))
    >>> len(molecule.names), len(molecule.torsion_names)
    (36, 10)
    """
    parts = _Parts()
    bridged = {index for pair in disulfides for index in pair}
    for index, residue in enumerate(residues):
        first = index == 0 or residues[index - 1].chain != residue.chain
        last = index == len(residues) - 1 or residues[index + 1].chain != residue.chain
        rows = placements(residue.name, first, last, index in cis, index in bridged)
        _add_residue(parts, index, residue.name, rows, first)

    atoms = {key: atom for atom, key in enumerate(parts.points)}
    bonds = [*parts.parents.items(), *parts.closures, *(((i, "SG"), (j, "SG")) for i, j in disulfides)]
    torsions = sorted(parts.torsions, key=lambda torsion: atoms[torsion[1][2]])
    return Molecule(
        residues=tuple(residues),
        names=np.array([name for _, name in atoms]),
        residue_index=np.array([index for index, _ in atoms]),
        parents=np.array([atoms[parts.parents[key]] if key in parts.parents else -1 for key in atoms]),
        bonds=np.array([(atoms[a], atoms[b]) for a, b in bonds]),
        template=np.array(list(parts.points.values())),
        torsion_names=np.array([name for name, _ in torsions]),
        torsion_atoms=np.array([[atoms[key] for key in keys] for _, keys in torsions]),
    )


_Key = tuple[int, str]  # residue index, atom name


@dataclass
class _Parts:
    points: dict[_Key, Points] = field(default_factory=dict)
    parents: dict[_Key, _Key] = field(default_factory=dict)
    closures: list[tuple[_Key, _Key]] = field(default_factory=list)
    torsions: list[tuple[str, list[_Key]]] = field(default_factory=list)
    chains: int = 0


def _add_residue(parts: _Parts, index: int, name: str, rows: list[Placement], first: bool) -> None:
    def key(atom: str) -> _Key:
        return (index - 1, atom[1:]) if atom[0] == "-" else (index, atom)

    if first:
        # A chain starts from a peptide group that is not kept.
        start = np.array([[0.0, 1.0, 0.0], [0.0, 0.0, 0.0], [1.0, -1.0, 0.0]])
        start[:, 2] = _CHAIN_SPACING * parts.chains
        parts.chains += 1
    else:
        start = np.array([parts.points[key(atom)] for atom in ("-CA", "-C", "-O")])
    points = dict(zip(("-CA", "-C", "-O"), start, strict=True))
    for row in sorted(rows, key=lambda row: row.name not in ("N", "CA", "C")):
        anchors = points[row.parent], points[row.second], points[row.third]
        points[row.name] = place(*anchors, row.length, row.angle, row.dihedral)

    links = [(row.parent, row.name) for row in rows[first:]]
    closures = RING_CLOSURES.get(name, [])
    parts.parents.update((key(child), key(parent)) for parent, child in links)
    parts.closures += [(key(a), key(b)) for a, b in closures]
    for row in rows:
        parts.points[key(row.name)] = points[row.name]
        if row.torsion:
            third = "H1" if first and row.third == "-C" else row.third
            moved = key(row.name)
            if row.torsion == "psi":
                moved = key("OXT") if "OXT" in points else (index + 1, "N")
            parts.torsions.append((row.torsion, [key(third), key(row.second), key(row.parent), moved]))
        if not row.hydrogens:
            continue
        bonded = [a if b == row.name else b for a, b in links + closures if row.name in (a, b)]
        if (name, row.name) == ("PRO", "CD"):
            bonded.reverse()  # its protons are numbered along the side chain, not from N
        beyond = "C" if row.name == "N" else row.second
        neighbours = np.array([points[atom] for atom in bonded])
        placed = place_hydrogens(row.name[0], points[row.name], neighbours, points[beyond], len(row.hydrogens))
        for hydrogen, point in zip(row.hydrogens, placed, strict=True):
            parts.points[key(hydrogen)] = point
            parts.parents[key(hydrogen)] = key(row.name)
        if len(bonded) == 1 and len(row.hydrogens) != 2 and row.name != "N":
            parts.torsions.append(("rotor", [*map(key, (beyond, row.parent, row.name, row.hydrogens[0]))]))
