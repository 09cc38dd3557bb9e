"""Resolve a file's distance restraints to atoms, sort them by kind, and merge duplicates."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from remcmpi.errors import InputError
from remcmpi.formats.records import Restraint, RestraintFile
from remcmpi.molecule.selection import NoSuchAtom, Selector, patterns
from remcmpi.molecule.topology import Molecule

SUPPORTED_KINDS = ("noe", "hbond")
DISTANCE_LIMITS = (1.0, 100.0)  # angstrom
MAX_PAIRS = 10_000  # of atoms, in one restraint

_Pairs = frozenset[tuple[int, int]]


class _Distance(NamedTuple):
    pairs: _Pairs
    measured: float
    line: int


@dataclass
class DistanceList:
    """The distances of one kind in one file, on their way to a data set."""

    path: Path
    kind: str
    kept: list[_Distance]
    dropped: Counter[str]


def distance_lists(
    file: RestraintFile, molecule: Molecule, kinds: Collection[str], unambiguous: bool
) -> list[DistanceList]:
    restraints = [restraint for restraint in file.restraints if restraint.kind == "distance"]
    selector = Selector(molecule, (each for r in restraints for pair in r.alternatives for each in pair))
    donors, acceptors = _hydrogen_bonders(molecule)
    residue = molecule.residue_index.tolist()
    lists = {kind: DistanceList(file.path, kind, [], Counter()) for kind in SUPPORTED_KINDS}
    for restraint in restraints:
        try:
            pairs = _atom_pairs(restraint, selector, file.path)
        except NoSuchAtom as error:
            kind = _kind_by_names(restraint)
            if kind in kinds:
                raise InputError(str(error), file.path, restraint.line) from None
        else:
            bonds = (residue[a] != residue[b] and _can_bond(a, b, donors, acceptors) for a, b in pairs)
            kind = "hbond" if all(bonds) else "noe"

        if kind not in kinds:
            lists[kind].dropped["left out by --use"] += 1
        elif restraint.fields.get("weig") == 0:
            lists[kind].dropped["the file gives it a weight of zero"] += 1
        else:
            distance = _checked_distance(restraint, pairs, molecule, file.path)
            if unambiguous and len({(residue[a], residue[b]) for a, b in pairs}) > 1:
                lists[kind].dropped["a selection spans several residues"] += 1
            else:
                lists[kind].kept.append(distance)
    return list(lists.values())


def _atom_pairs(restraint: Restraint, selector: Selector, path: Path) -> _Pairs:
    sides = [(selector.atoms(first), selector.atoms(second)) for first, second in restraint.alternatives]
    if (size := sum(len(first) * len(second) for first, second in sides)) > MAX_PAIRS:
        cause = f"the selections make {size:,} pairs of atoms, more than the limit of {MAX_PAIRS:,}"
        raise InputError(cause, path, restraint.line)
    return frozenset((a, b) if a < b else (b, a) for side in sides for a, b in product(*side))


def _checked_distance(restraint: Restraint, pairs: _Pairs, molecule: Molecule, path: Path) -> _Distance:
    measured, (shortest, longest) = restraint.numbers[0], DISTANCE_LIMITS
    if measured <= 0:
        cause = f"the distance, which is the first number, must be positive, not {measured:g}"
    elif not shortest <= measured <= longest:
        cause = f"a distance of {measured:g} is not plausible; expected {shortest:g} to {longest:g} angstrom"
    elif distinct := frozenset((a, b) for a, b in pairs if a != b):
        return _Distance(distinct, measured, restraint.line)
    else:
        cause = f"{molecule.label(min(pairs)[0])} is restrained to itself"
    raise InputError(cause, path, restraint.line)


def _hydrogen_bonders(molecule: Molecule) -> tuple[set[int], set[int]]:
    """Donors (a hydrogen on N or O, and that N or O) and acceptors (any O, and histidine's ring N)."""
    elements = molecule.elements
    hydrogens = np.flatnonzero((elements == "H") & np.isin(elements[molecule.parents], ["N", "O"]))
    histidine = np.array([residue.name == "HIS" for residue in molecule.residues])[molecule.residue_index]
    acceptors = np.flatnonzero((elements == "O") | (histidine & np.isin(molecule.names, ["ND1", "NE2"])))
    return {*hydrogens.tolist(), *molecule.parents[hydrogens].tolist()}, set(acceptors.tolist())


def _can_bond(a: int, b: int, donors: Collection[int], acceptors: Collection[int]) -> bool:
    return (a in donors and b in acceptors) or (b in donors and a in acceptors)


def _kind_by_names(restraint: Restraint) -> str:
    """The likely kind of a distance whose atoms cannot be found: an NOE joins hydrogens."""
    names = (name for selection in restraint.alternatives[0] for name in patterns(selection, "name"))
    return "hbond" if any(name.startswith(("O", "N")) for name in names) else "noe"


def merge_duplicates(lists: Sequence[DistanceList]) -> None:
    """Keep the shortest distance between the same atoms, in any file: a repeat is no new evidence."""
    shortest: dict[_Pairs, tuple[_Distance, DistanceList]] = {}
    for each in lists:
        for distance in each.kept:
            if distance.pairs not in shortest or distance.measured < shortest[distance.pairs][0].measured:
                shortest[distance.pairs] = distance, each
    for each in lists:
        candidates, each.kept = each.kept, []
        for distance in candidates:
            best, owner = shortest[distance.pairs]
            if best is distance:
                each.kept.append(distance)
            else:
                place = "" if owner is each else f" in {owner.path.name}"
                each.dropped[f"duplicate of another restraint{place}"] += 1
