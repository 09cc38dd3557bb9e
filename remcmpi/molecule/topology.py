"""An all-atom protein built from its sequence: atoms, bonds and the tree of torsions."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import groupby
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from remcmpi.errors import InputError
from remcmpi.molecule.fragments import Form, Fragment, ImpossibleVariant, build_fragment
from remcmpi.molecule.geometry import Points, axes
from remcmpi.molecule.sequence import AMINO_ACIDS, CAPS, IONS, Residue

LONG_RANGE = 5  # residues between two atoms, from which on their contact is tertiary
_BODY_SPACING = 30.0  # angstrom

AtomKey = tuple[int, str]  # residue index, atom name


@dataclass(frozen=True, eq=False)
class Molecule:
    """Atoms in depth-first order, so that every torsion turns one consecutive range of them.

    Bond lengths and angles are rigid. A body is a chain or an ion. The atoms of the chains come first
    and those of the ions last, wherever an ion stands among the `residues`.
    """

    residues: tuple[Residue, ...]
    names: NDArray[np.str_]  # (atoms,)
    elements: NDArray[np.str_]  # (atoms,) "C", "Se", "Ca", ...
    residue_index: NDArray[np.intp]  # (atoms,)
    parents: NDArray[np.intp]  # (atoms,) the bonded atom toward the N-terminus; -1 starts a body
    bonds: NDArray[np.intp]  # (bonds, 2), ring closures and links included
    links: NDArray[np.intp]  # (links, 2) disulfides and bonds to ions
    template: Points  # (atoms, 3) one conformation, angstrom, with omega and proline's phi at rest
    torsion_names: NDArray[np.str_]  # (torsions,) "omega", "phi", "psi", "chi1", ... or "rotor"
    torsion_atoms: NDArray[np.intp]  # (torsions, 4) as IUPAC defines them; the middle two are the axis
    anchors: NDArray[np.intp]  # (bodies - 1, 2) an atom of each later body, and one of a body before it

    @cached_property
    def bodies(self) -> NDArray[np.intp]:
        """(atoms,) each atom's body."""
        return np.cumsum(self.parents < 0, dtype=np.intp) - 1

    @cached_property
    def torsion_residues(self) -> NDArray[np.intp]:
        return self.residue_index[self.torsion_atoms[:, 2]]

    @cached_property
    def atom_names(self) -> tuple[tuple[str, ...], ...]:
        """Those of each residue."""
        names: list[list[str]] = [[] for _ in self.residues]
        for index, name in self._atoms:
            names[index].append(name)
        return tuple(map(tuple, names))

    @cached_property
    def _atoms(self) -> dict[AtomKey, int]:
        keys = zip(self.residue_index.tolist(), self.names.tolist(), strict=True)
        return {key: atom for atom, key in enumerate(keys)}

    @cached_property
    def _several_chains(self) -> bool:
        return _has_several_chains(self.residues)

    def atom(self, residue_index: int, name: str) -> int:
        """The index of an atom. Raises KeyError if there is none."""
        return self._atoms[residue_index, name]

    def residue_label(self, index: int) -> str:
        """Such as "ILE 3" or, where there are several chains, "B ILE 3"."""
        return _label(self.residues[index], self._several_chains)

    def label(self, atom: int) -> str:
        return f"{self.residue_label(self.residue_index[atom])} {self.names[atom]}"

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """Plain arrays, so that stored torsions give the same coordinates whatever geometry later releases use."""
        columns = dict(zip(Residue._fields, zip(*self.residues, strict=True), strict=True))
        arrays = {f.name: getattr(self, f.name) for f in fields(self) if f.name != "residues"}
        return arrays | {f"residue_{name}": np.array(values) for name, values in columns.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        residues = tuple(map(Residue, *(arrays[f"residue_{name}"].tolist() for name in Residue._fields), strict=True))
        return cls(residues, *(arrays[f.name] for f in fields(cls)[1:]))

    def torsion_labels(self) -> list[str]:
        """Unique names such as "A 3 ILE chi1" and, for a methyl or hydroxyl group, "A 3 ILE CD1 rotor"."""
        labels = []
        for name, atom in zip(self.torsion_names, self.torsion_atoms[:, 2], strict=True):
            residue = self.residues[self.residue_index[atom]]
            centre = f"{self.names[atom]} " if name == "rotor" else ""
            labels.append(f"{residue.chain} {residue.code} {residue.name} {centre}{name}")
        return labels


def build_molecule(
    residues: Sequence[Residue], links: Iterable[tuple[AtomKey, AtomKey]] = (), flexible: bool = False
) -> Molecule:
    """Build chains and ions, with ideal geometry. Raises InputError for a residue or link that cannot be built.

    `links` are disulfides and bonds to ions, and cost each of their atoms a proton, unless it is Ser's or Thr's.
    `flexible` adds the torsion omega to each peptide bond, and phi to proline.

    >>> from remcmpi.molecule.sequence import from_letters
    >>> molecule = build_molecule(from_letters("GAV"))
    >>> len(molecule.names), len(molecule.torsion_names)
    (36, 10)
    """
    _check_residues(residues)
    distinct = list({frozenset(link): link for link in links}.values())
    linked: dict[int, set[str]] = defaultdict(set)
    for index, name in (end for link in distinct for end in link):
        linked[index].add(name)
    parts = _Parts()
    for body in _bodies(residues):
        for index in body:
            residue, first, last = residues[index], index == body[0], index == body[-1]
            form = Form(residue.name, residue.variant, frozenset(linked[index]), first, last, residue.cis, flexible)
            _append(parts, index, _fragment(form, residue, residues))
    return _with_links(_assemble(residues, parts), distinct)


def _has_several_chains(residues: Sequence[Residue]) -> bool:
    return len({residue.chain for residue in residues}) > 1


def _label(residue: Residue, with_chain: bool) -> str:
    return f"{residue.chain} {residue}".strip() if with_chain else str(residue)


def _refusal(residue: Residue, residues: Sequence[Residue], cause: str) -> InputError:
    return InputError(f"cannot build {_label(residue, _has_several_chains(residues))}: {cause}")


def _check_residues(residues: Sequence[Residue]) -> None:
    places = Counter((residue.chain, residue.code) for residue in residues if residue.name not in IONS)
    for residue in residues:
        if residue.name not in AMINO_ACIDS and residue.name not in CAPS and residue.name not in IONS:
            raise _refusal(residue, residues, "it is no standard amino acid, MSE, terminal cap or metal ion")
        if residue.name not in IONS and places[residue.chain, residue.code] > 1:
            raise _refusal(residue, residues, "its chain has two residues of that number")
    if not places:
        raise InputError("the sequence holds no amino acids")


def _bodies(residues: Sequence[Residue]) -> list[list[int]]:
    """The residue indices of each chain, then of each ion."""
    polymer = (index for index, residue in enumerate(residues) if residue.name not in IONS)
    chains = [list(members) for _, members in groupby(polymer, key=lambda index: residues[index].chain)]
    return chains + [[index] for index, residue in enumerate(residues) if residue.name in IONS]


def _fragment(form: Form, residue: Residue, residues: Sequence[Residue]) -> Fragment:
    if form.name in CAPS and (form.first, form.last) != (form.name == "ACE", form.name != "ACE"):
        raise _refusal(residue, residues, f"this cap must {'begin' if form.name == 'ACE' else 'end'} a chain")
    try:
        return build_fragment(form)
    except ImpossibleVariant as error:
        cause = f"the variant {error} is impossible there; only its protons on N, O or S can come and go"
        raise _refusal(residue, residues, cause) from None


@dataclass
class _Parts:
    keys: list[AtomKey] = field(default_factory=list)
    elements: list[str] = field(default_factory=list)
    points: list[Points] = field(default_factory=list)
    parents: list[int] = field(default_factory=list)
    closures: list[tuple[int, int]] = field(default_factory=list)
    torsions: list[tuple[str, list[int]]] = field(default_factory=list)
    bodies: int = 0


def _append(parts: _Parts, index: int, fragment: Fragment) -> None:
    start = len(parts.keys)
    if fragment.parents[0] == -1:
        alpha = carbon = -1
        points = fragment.points + np.array([0.0, 0.0, _BODY_SPACING * parts.bodies])
        parts.bodies += 1
    else:
        carbon, oxygen = start - 2, start - 1  # the last two atoms of the residue before
        alpha = parts.parents[carbon]
        points = parts.points[carbon] + fragment.points @ axes(*(parts.points[k] for k in (alpha, carbon, oxygen)))
    atoms = [*range(start, start + len(points) + 1), alpha, carbon, -1]
    parts.keys += [(index, name) for name in fragment.names]
    parts.elements += fragment.elements
    parts.points += list(points)
    parts.parents += [atoms[parent] for parent in fragment.parents]
    parts.closures += [(atoms[a], atoms[b]) for a, b in fragment.closures]
    parts.torsions += [(name, [atoms[k] for k in members]) for name, members in fragment.torsions]


def _assemble(residues: Sequence[Residue], parts: _Parts) -> Molecule:
    tree = [(atom, parent) for atom, parent in enumerate(parts.parents) if parent >= 0]
    roots = [atom for atom, parent in enumerate(parts.parents) if parent < 0]
    return Molecule(
        residues=tuple(residues),
        names=np.array([name for _, name in parts.keys]),
        elements=np.array(parts.elements),
        residue_index=np.array([index for index, _ in parts.keys], np.intp),
        parents=np.array(parts.parents, np.intp),
        bonds=_pairs(tree + parts.closures),
        links=_pairs([]),
        template=np.array(parts.points),
        torsion_names=np.array([name for name, _ in parts.torsions]),
        torsion_atoms=np.array([atoms for _, atoms in parts.torsions], np.intp),
        anchors=_pairs([(root, 0) for root in roots[1:]]),
    )


def _pairs(pairs: Sequence[tuple[int, int]]) -> NDArray[np.intp]:
    return np.array(pairs, np.intp).reshape(-1, 2)


def _with_links(molecule: Molecule, links: Sequence[tuple[AtomKey, AtomKey]]) -> Molecule:
    pairs = [(_linked_atom(molecule, first), _linked_atom(molecule, second)) for first, second in links]
    bridged = Counter(atom for pair in pairs if _is_disulfide(molecule, pair) for atom in pair)
    for pair in pairs:
        if _is_disulfide(molecule, pair):
            cause = "a cysteine has one disulfide, to another" if max(bridged[atom] for atom in pair) > 1 else ""
        else:
            cause = "" if _binds_ion(molecule, pair) else "a link is a disulfide, or joins an ion to N, O, S or Se"
        if cause:
            raise InputError(f"cannot link {molecule.label(pair[0])} to {molecule.label(pair[1])}: {cause}")
    return replace(molecule, bonds=np.concatenate([molecule.bonds, _pairs(pairs)]), links=_pairs(pairs))


def _linked_atom(molecule: Molecule, key: AtomKey) -> int:
    try:
        return molecule.atom(*key)
    except KeyError:
        raise InputError(f"cannot link {molecule.residue_label(key[0])}: it has no atom {key[1]}") from None


def _is_disulfide(molecule: Molecule, pair: tuple[int, int]) -> bool:
    return all(molecule.names[atom] == "SG" for atom in pair)


def _binds_ion(molecule: Molecule, pair: tuple[int, int]) -> bool:
    has_ion = any(molecule.residues[molecule.residue_index[atom]].name in IONS for atom in pair)
    return has_ion and pair[0] != pair[1] and not any(molecule.elements[atom] in ("C", "H") for atom in pair)
