"""Atom selections, as XPLOR's trees or a table's sites, and the atoms of a molecule that they pick."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from remcmpi.molecule.groups import atoms_called, fits, is_wild
from remcmpi.molecule.names import Convention, guess_convention, same_residue, spellings
from remcmpi.molecule.segids import assign_segids
from remcmpi.molecule.sequence import IONS, Residue, Site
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
    terms: tuple[Selection, ...]


@dataclass(frozen=True, slots=True)
class Or:
    terms: tuple[Selection, ...]


@dataclass(frozen=True, slots=True)
class Not:
    term: Selection


Selection = Match | Range | And | Or | Not | Site

_Atoms = dict[int, frozenset[str] | None]  # residue index -> IUPAC names, or None for all its atoms


class NoSuchAtom(LookupError):
    """A selection names something that the molecule lacks. The message says what."""


def patterns(selection: Selection, field: str) -> list[str]:
    """The patterns that a selection asks of one field, leaving out those that it excludes."""
    found = []
    for leaf in _leaves(selection):
        if isinstance(leaf, Match) and leaf.field == field:
            found.append(leaf.pattern)
        elif isinstance(leaf, Site):
            written = {"segid": leaf.chain, "resname": leaf.residue, "name": leaf.atom}.get(field)
            found += [written.upper()] if written else []
    return found


def _leaves(selection: Selection) -> Iterator[Match | Range | Site]:
    if isinstance(selection, And | Or):
        for term in selection.terms:
            yield from _leaves(term)
    elif not isinstance(selection, Not):
        yield selection


def mentions(selection: Selection, segid: str = "") -> Iterator[Site]:
    """Each place where a selection speaks of one residue number, as a Site. What it does not say is "".

    >>> list(mentions(And((Match("segid", "B"), Range(2, 2), Match("name", "HA")))))
    [Site(chain='B', number=2, residue='', atom='HA', insertion='')]
    """
    if isinstance(selection, Site):
        yield selection
        return
    leaves = list(_leaves(selection))
    places = {leaf for leaf in leaves if not isinstance(leaf, Match)}
    if len(places) == 1 and isinstance(place := places.pop(), Range) and place.first == place.last:
        names = _matched(leaves, "name")
        certain = [name for name in names if len(names) == 1 or not is_wild(name)]
        residue = _only(_matched(leaves, "resname"))
        for chain in _matched(leaves, "segid") or [segid]:
            yield from (Site(chain, place.first, residue, name) for name in certain or [""])
    elif isinstance(selection, And | Or):
        shared = _only(_matched(selection.terms, "segid")) if isinstance(selection, And) else ""
        for term in selection.terms:
            yield from mentions(term, shared or segid)


def _matched(terms: Iterable[Selection], field: str) -> list[str]:
    return [term.pattern for term in terms if isinstance(term, Match) and term.field == field]


def _only(written: list[str]) -> str:
    return written[0] if len(written) == 1 and not is_wild(written[0]) else ""


class Selector:
    """Resolves the selections of one file, which together show its atom names and its chain labels.

    >>> from remcmpi.molecule.sequence import from_letters
    >>> from remcmpi.molecule.topology import build_molecule
    >>> molecule = build_molecule(from_letters("AG"))
    >>> selection = And((Range(2, 2), Match("name", "HA1")))
    >>> [molecule.label(atom) for atom in Selector(molecule, [selection]).atoms(selection)]
    ['GLY 2 HA3']
    """

    def __init__(self, molecule: Molecule, selections: Iterable[Selection]) -> None:
        distinct = set(selections)
        self._molecule, self._names = molecule, molecule.atom_names
        self._known: dict[Selection, tuple[int, ...]] = {}
        self._numbered: dict[int, list[int]] = defaultdict(list)
        for index, residue in enumerate(molecule.residues):
            self._numbered[residue.number].append(index)
        sites = [site for selection in distinct for site in mentions(selection)]
        self._everything: _Atoms = dict.fromkeys(_residues_meant(molecule.residues, sites))
        self._segids = assign_segids(molecule.residues, _numbers_by_label(distinct, sites))
        self._members: dict[str, _Atoms] = {}
        default = Convention.IUPAC if all(isinstance(each, Site) for each in distinct) else Convention.XPLOR
        self.convention = guess_convention(self._named_atoms(sites), default)

    def atoms(self, selection: Selection) -> tuple[int, ...]:
        """Sorted atom indices. Raises NoSuchAtom if the selection, or a branch of it, picks nothing."""
        if (atoms := self._known.get(selection)) is None:
            picked = self._narrow(selection, self._everything, required=True)
            found = (self._molecule.atom(i, name) for i in picked for name in self._within(picked, i))
            atoms = self._known[selection] = tuple(sorted(found))
        return atoms

    def residues(self, site: Site) -> list[int]:
        """The indices of the residues that a site means, whatever its atom. Raises NoSuchAtom if there are none."""
        residues = self._molecule.residues
        chain = self._chain(site.chain.strip()) if site.chain.strip() else self._everything
        if not chain:
            raise NoSuchAtom(self._no_chain("chain", site.chain))
        code = f"{site.number}{site.insertion}"
        found = [i for i in self._numbered.get(site.number, ()) if i in chain]
        if not (found := [i for i in found if residues[i].insertion.upper() == site.insertion.upper()]):
            raise NoSuchAtom(self._no_residue(code, chain))
        if agreeing := [i for i in found if not site.residue or same_residue(site.residue, residues[i].name)]:
            return agreeing
        raise NoSuchAtom(f"residue {code} is {site.residue} here, but {residues[found[0]].name} in the sequence")

    def _named_atoms(self, sites: Iterable[Site]) -> Iterator[tuple[str, str]]:
        """(residue name, written atom name)"""
        for site in sites:
            chain = self._chain(site.chain.strip()) if site.chain.strip() else self._everything
            indices = (index for index in self._numbered.get(site.number, ()) if index in chain)
            yield from ((self._molecule.residues[index].name, site.atom.upper()) for index in indices)

    def _chain(self, label: str) -> _Atoms:
        """The residues that a chain label or a segid pattern covers."""
        if label not in self._members:
            labels = [label] if label in self._segids else [each for each in self._segids if fits(label, each.upper())]
            self._members[label] = dict.fromkeys(sorted(index for each in labels for index in self._segids[each]))
        return self._members[label]

    def _at_site(self, site: Site) -> _Atoms:
        indices = self.residues(site)
        called = {index: names for index in indices if (names := self._called(site.atom.upper(), index, True))}
        if not called:
            raise NoSuchAtom(self._no_atom(indices[0], site.atom))
        # CA is an alpha carbon, unless nothing but a calcium ion has that number.
        protein = [index for index in called if self._molecule.residues[index].name not in IONS]
        return {index: called[index] for index in protein or called}

    def _narrow(self, selection: Selection, among: _Atoms, required: bool) -> _Atoms:
        """The part of `among` that a selection picks. Work grows with `among`, not with the molecule."""
        picked: _Atoms = {}
        match selection:
            case Site():
                picked = self._among_sites(selection, among, required)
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
                picked = {index: among[index] for index in self._between(first, last, among)}
            case Match(field, pattern):
                picked = self._matching(field, pattern, among)
        if required and not picked:
            raise NoSuchAtom(self._explain(selection, among))
        return picked

    def _among_sites(self, site: Site, among: _Atoms, required: bool) -> _Atoms:
        try:
            found = self._at_site(site)
        except NoSuchAtom:
            if required:
                raise
            return {}
        return found if among is self._everything else self._without(found, self._without(found, among))

    def _between(self, first: int, last: int, among: _Atoms) -> list[int]:
        residues = self._molecule.residues
        if first == last:  # 52 is not 52A
            return [i for i in self._numbered.get(first, ()) if i in among and not residues[i].insertion]
        return [i for i in among if first <= residues[i].number <= last]

    def _matching(self, field: str, pattern: str, among: _Atoms) -> _Atoms:
        residues = self._molecule.residues
        if field == "name":
            named = ((i, self._called(pattern, i).intersection(self._within(among, i))) for i in among)
            return {index: names for index, names in named if names}
        if field == "segid":
            chain = self._chain(pattern)
            return chain if among is self._everything else {i: among[i] for i in among if i in chain}
        if field == "resid":
            return {i: among[i] for i in among if fits(pattern, residues[i].code.upper())}
        return {
            i: among[i] for i in among if fits(pattern, residues[i].name) or same_residue(pattern, residues[i].name)
        }

    def _within(self, atoms: _Atoms, index: int) -> Iterable[str]:
        return atoms[index] or self._names[index]

    def _without(self, among: _Atoms, excluded: _Atoms) -> _Atoms:
        kept = dict(among)
        for index in excluded.keys() & among.keys():
            kept[index] = frozenset(self._within(among, index)).difference(self._within(excluded, index))
            if not kept[index]:
                del kept[index]
        return kept

    def _called(self, pattern: str, index: int, tabular: bool = False) -> frozenset[str]:
        return atoms_called(pattern, self._molecule.residues[index].name, self._names[index], self.convention, tabular)

    def _explain(self, selection: Selection, among: _Atoms) -> str:
        first = next(iter(among))
        place = self._molecule.residue_label(first) if len(among) == 1 else "the selected residues"
        match selection:
            case Range(low, high) if not self._between(low, high, self._everything):
                return self._no_residue(str(low) if low == high else f"from {low} to {high}", self._everything)
            case Match("name", pattern) if len(among) == 1 and not self._called(pattern, first):
                return self._no_atom(first, pattern)
            case Match("segid", pattern) if not self._chain(pattern):
                return self._no_chain("segid", pattern)
            case Match(field, pattern):
                return f"'{field} {pattern}' matches nothing in {place}"
        return "a selection holds no atoms"

    def _no_chain(self, word: str, label: str) -> str:
        chains = ", ".join(dict.fromkeys(residue.chain for residue in self._molecule.residues))
        return f"{word} {label!r} is not a chain of the sequence, which has {chains}"

    def _no_residue(self, code: str, among: _Atoms) -> str:
        indices = [i for i in among if self._molecule.residues[i].name not in IONS] or list(among)
        first, last = map(self._molecule.residue_label, (indices[0], indices[-1]))
        return f"there is no residue {code}: the sequence runs from {first} to {last}"

    def _no_atom(self, index: int, written: str) -> str:
        atoms = spellings(self._molecule.residues[index].name, self._names[index], self.convention).own
        return f"{self._molecule.residue_label(index)} has no atom {written}; its atoms are {' '.join(atoms)}"


def _residues_meant(residues: Sequence[Residue], sites: Sequence[Site]) -> Iterable[int]:
    """Where chains share numbers, a file that names no chain means those that have all its residues, if any do."""
    chains: dict[str, dict[int, set[str]]] = defaultdict(lambda: defaultdict(set))
    for residue in (residue for residue in residues if residue.name not in IONS):
        chains[residue.chain][residue.number].add(residue.name)
    numbers = set().union(*chains.values())
    if len(numbers) == sum(map(len, chains.values())) or any(site.chain.strip() for site in sites):
        return range(len(residues))
    claims = {(site.number, site.residue) for site in sites if site.number in numbers}
    fitting = {
        chain
        for chain, names in chains.items()
        if all(any(not written or same_residue(written, name) for name in names[n]) for n, written in claims)
    }
    return (k for k, residue in enumerate(residues) if residue.chain in (fitting or chains) or residue.name in IONS)


def _numbers_by_label(selections: Iterable[Selection], sites: Iterable[Site]) -> dict[str, set[int]]:
    """A file's chain labels, and the residue numbers that it uses with each."""
    trees = (selection for selection in selections if not isinstance(selection, Site))
    written = {segid for tree in trees for segid in _matched(_leaves(tree), "segid")}
    numbers: dict[str, set[int]] = {segid: set() for segid in written}
    for site in sites:
        if label := site.chain.strip():
            numbers.setdefault(label, set()).add(site.number)
    return {label: used for label, used in numbers.items() if not is_wild(label)}


def _narrowest_first(term: Selection) -> int:
    """Residue numbers, then other properties of a residue, then atom names, then exclusions."""
    if isinstance(term, Range | Site):
        return 0
    if isinstance(term, Not):
        return 3
    return 2 if patterns(term, "name") else 1


def _optional(branch: Selection) -> bool:
    """Branches that people write without expecting each to match: `(name HG* or name HD*)`, `resname`."""
    if not isinstance(branch, Match):
        return False
    return branch.field == "resname" or (branch.field == "name" and is_wild(branch.pattern))
