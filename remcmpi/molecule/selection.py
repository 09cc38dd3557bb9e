"""Atom selections as trees, and the atoms of a molecule that they pick."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Literal

from remcmpi.molecule.names import Spellings, guess_convention, spellings
from remcmpi.molecule.topology import Molecule


@dataclass(frozen=True, slots=True)
class Match:
    """Atoms whose `field` fits an upper-case pattern, with XPLOR's wildcards."""

    field: Literal["segid", "resid", "resname", "name"]
    pattern: str


@dataclass(frozen=True, slots=True)
class Range:
    """Residues by number, both ends included."""

    first: int
    last: int


@dataclass(frozen=True, slots=True)
class And:
    terms: tuple["Selection", ...]


@dataclass(frozen=True, slots=True)
class Or:
    terms: tuple["Selection", ...]


@dataclass(frozen=True, slots=True)
class Not:
    term: "Selection"


Selection = Match | Range | And | Or | Not

_WILDCARDS = {"*": ".*", "%": ".", "#": r"\d*", "+": r"\d"}
_Atoms = dict[int, frozenset[str] | None]  # residue index -> IUPAC names, or None for all its atoms


class NoSuchAtom(LookupError):
    """A selection names something that the molecule lacks. The message says what."""


def patterns(selection: Selection, field: str) -> list[str]:
    """The patterns that a selection asks of one field, leaving out those that it excludes."""
    return [leaf.pattern for leaf in _leaves(selection) if isinstance(leaf, Match) and leaf.field == field]


def _leaves(selection: Selection) -> Iterator[Match | Range]:
    if isinstance(selection, And | Or):
        for term in selection.terms:
            yield from _leaves(term)
    elif not isinstance(selection, Not):
        yield selection


class Selector:
    """Resolves the selections of one file, which together show its atom names and its segid.

    >>> from remcmpi.molecule.sequence import from_letters
    >>> from remcmpi.molecule.topology import build_molecule
    >>> molecule = build_molecule(from_letters("AG"))
    >>> selection = And((Range(2, 2), Match("name", "HA1")))
    >>> [molecule.label(atom) for atom in Selector(molecule, [selection]).atoms(selection)]
    ['GLY 2 HA3']
    """

    def __init__(self, molecule: Molecule, selections: Iterable[Selection]) -> None:
        distinct = set(selections)
        self._molecule = molecule
        self._known: dict[Selection, tuple[int, ...]] = {}
        self._numbered: dict[int, list[int]] = defaultdict(list)
        self._names: list[list[str]] = [[] for _ in molecule.residues]
        for index, residue in enumerate(molecule.residues):
            self._numbered[residue.number].append(index)
        for index, name in zip(molecule.residue_index.tolist(), molecule.names.tolist(), strict=True):
            self._names[index].append(name)
        self._everything: _Atoms = dict.fromkeys(range(len(molecule.residues)))
        self._segids = _segids(molecule, distinct)
        self.convention = guess_convention(atom for tree in distinct for atom in self._named_atoms(tree))

    def atoms(self, selection: Selection) -> tuple[int, ...]:
        """Sorted atom indices. Raises NoSuchAtom if the selection, or a branch of it, picks nothing."""
        if (atoms := self._known.get(selection)) is None:
            picked = self._narrow(selection, self._everything, required=True)
            found = (self._molecule.atom(i, name) for i in picked for name in self._within(picked, i))
            atoms = self._known[selection] = tuple(sorted(found))
        return atoms

    def _named_atoms(self, selection: Selection) -> Iterator[tuple[str, str]]:
        """(residue name, written atom name), wherever a selection spells out both."""
        numbers = {leaf.first for leaf in _leaves(selection) if isinstance(leaf, Range)}
        if len(numbers) == 1:
            for index in self._numbered.get(numbers.pop(), ()):
                residue = self._molecule.residues[index].name
                yield from ((residue, name) for name in patterns(selection, "name"))
        elif isinstance(selection, And | Or):
            for term in selection.terms:
                yield from self._named_atoms(term)

    def _narrow(self, selection: Selection, among: _Atoms, required: bool) -> _Atoms:
        """The part of `among` that a selection picks. Work grows with `among`, not with the molecule."""
        picked: _Atoms = {}
        match selection:
            case And(terms):
                picked = among
                for term in sorted(terms, key=_narrowest_first):
                    picked = self._narrow(term, picked, required)
            case Or(terms):
                for term in terms:
                    for index, names in self._narrow(term, among, required and not _optional(term)).items():
                        before = picked.get(index, frozenset())
                        picked[index] = None if before is None or names is None else before | names
            case Not(term):
                excluded = self._narrow(term, among, required=False)
                picked = self._without(among, excluded)
            case Range(first, last):
                indices = self._numbered.get(first, ()) if first == last else among
                residues = self._molecule.residues
                picked = {i: among[i] for i in indices if i in among and first <= residues[i].number <= last}
            case Match("name", pattern):
                named = ((i, self._called(pattern, i).intersection(self._within(among, i))) for i in among)
                picked = {index: names for index, names in named if names}
            case Match(field, pattern):
                picked = {i: among[i] for i in among if _fits(pattern, self._value(field, i))}
        if required and not picked:
            raise NoSuchAtom(self._explain(selection, among))
        return picked

    def _within(self, atoms: _Atoms, index: int) -> Iterable[str]:
        return atoms[index] or self._names[index]

    def _without(self, among: _Atoms, excluded: _Atoms) -> _Atoms:
        kept = dict(among)
        for index in excluded:
            kept[index] = frozenset(self._within(among, index)).difference(self._within(excluded, index))
            if not kept[index]:
                del kept[index]
        return kept

    def _value(self, field: str, index: int) -> str:
        residue = self._molecule.residues[index]
        return {"segid": self._segids[index], "resid": str(residue.number), "resname": residue.name}[field]

    def _spellings(self, index: int) -> Spellings:
        return _spellings(self._molecule.residues[index].name, tuple(self._names[index]), self.convention)

    def _called(self, pattern: str, index: int) -> frozenset[str]:
        for table in self._spellings(index):
            if found := frozenset(atom for name in table if _fits(pattern, name) for atom in table[name]):
                break
        return found

    def _explain(self, selection: Selection, among: _Atoms) -> str:
        residues = self._molecule.residues
        first = next(iter(among))
        place = str(residues[first]) if len(among) == 1 else "the selected residues"
        match selection:
            case Range(low, high) if not any(low <= residue.number <= high for residue in residues):
                numbers = low if low == high else f"from {low} to {high}"
                return f"there is no residue {numbers}: the sequence runs from {residues[0]} to {residues[-1]}"
            case Match("name", pattern) if len(among) == 1 and not self._called(pattern, first):
                return f"{place} has no atom {pattern}; its atoms are {' '.join(self._spellings(first).own)}"
            case Match("segid", pattern):
                chains = ", ".join(dict.fromkeys(residue.chain for residue in residues))
                return f"segid {pattern!r} is not a chain of the sequence, which has {chains}"
            case Match(field, pattern):
                return f"'{field} {pattern}' matches nothing in {place}"
        return "a selection holds no atoms"


def _segids(molecule: Molecule, selections: Iterable[Selection]) -> Sequence[str]:
    """Each residue's segid: its chain, unless there is one chain and the file has one name for it."""
    written = {segid for selection in selections for segid in patterns(selection, "segid")}
    named = [segid for segid in written if not _is_wild(segid)]
    chains = [residue.chain.upper() for residue in molecule.residues]
    return named * len(chains) if len(named) == 1 == len(set(chains)) else chains


def _narrowest_first(term: Selection) -> int:
    """Residue numbers, then other properties of a residue, then atom names, then exclusions."""
    if isinstance(term, Range):
        return 0
    if isinstance(term, Not):
        return 3
    return 2 if patterns(term, "name") else 1


def _optional(branch: Selection) -> bool:
    """Branches that people write without expecting each to match: `(name HG* or name HD*)`, `resname`."""
    if not isinstance(branch, Match):
        return False
    return branch.field == "resname" or (branch.field == "name" and _is_wild(branch.pattern))


def _is_wild(pattern: str) -> bool:
    return any(character in _WILDCARDS for character in pattern)


@lru_cache(maxsize=2**16)
def _fits(pattern: str, text: str) -> bool:
    expression = "".join(_WILDCARDS.get(character) or re.escape(character) for character in pattern)
    return re.fullmatch(expression, text) is not None


_spellings = cache(spellings)
