"""From the user's files to a molecule and its data sets, with an account of all that is not used."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from remcmpi.errors import InputError
from remcmpi.formats.coordinates import holds_structure, read_sequence
from remcmpi.formats.fasta import read_fasta
from remcmpi.formats.records import Restraint, RestraintFile, Text, read_text
from remcmpi.formats.xplor import holds_restraints, read_xplor
from remcmpi.molecule.selection import NoSuchAtom, Selector, patterns
from remcmpi.molecule.sequence import Residue
from remcmpi.molecule.topology import Molecule, build_molecule

SUPPORTED_KINDS = ("noe", "hbond")
FUTURE_KINDS = ("dihedral", "rdc", "jcoupling", "fret")
DISTANCE_LIMITS = (1.0, 100.0)  # angstrom
MAX_PAIRS = 10_000  # of atoms, in one restraint
MAX_RESIDUES = 5_000

_PLURALS = {
    "noe": "NOEs",
    "hbond": "hydrogen bonds",
    "dihedral": "dihedrals",
    "rdc": "RDCs",
    "jcoupling": "J couplings",
    "other": "restraints of other kinds",
}
_FOREIGN_FORMATS = {
    "NEF": r"_nef_\w+\.",
    "NMR-STAR": r"save_\S",
    "CYANA or DYANA": r"-?\d+[ \t]+[A-Z]{3}\S?[ \t]+[A-Z]\S*[ \t]+-?\d",
    "AMBER": r"&rst\b",
    "TALOS or NMRPipe": r"VARS[ \t]+RESID",
}
_SEQUENCE_SUFFIXES = {".fasta", ".fa", ".faa", ".fas", ".seq"}


@dataclass(frozen=True)
class DataOptions:
    """Which of the data to use."""

    sequence: Path | None = None  # FASTA, PDB or mmCIF; by default, such a file among the inputs
    use: tuple[str, ...] | None = None  # kinds of data; by default, all that are supported
    unambiguous: bool = False  # drop distances in which a selection spans several residues


@dataclass(frozen=True, eq=False)
class Distances:
    """One data set: the distances of one kind from one file. `read` is `used` plus all that is `dropped`."""

    name: str
    kind: str  # "noe" or "hbond"
    read: int  # as the file counts them, before merging
    pairs: tuple[
        NDArray[np.intp], ...
    ]  # per restraint, (k, 2) atom indices: each pair once, lower index first
    measured: NDArray[np.float64]  # (used,) angstrom
    lines: NDArray[np.intp]  # (used,) where each stands in the file
    source: str  # the file's name
    dropped: dict[str, int]  # reason -> count

    @property
    def used(self) -> int:
        return len(self.pairs)


@dataclass(frozen=True)
class Unused:
    """Something in the input that is in no data set."""

    source: str
    what: str
    count: int
    why: str

    def __str__(self) -> str:
        return f"{self.source}: {self.count:,} {self.what} ({self.why})"


@dataclass(frozen=True, eq=False)
class Problem:
    molecule: Molecule
    datasets: tuple[Distances, ...]
    unused: tuple[Unused, ...]


def read_problem(inputs: Sequence[Path], options: DataOptions) -> Problem:
    """Read restraint files and a sequence. Raises InputError, naming file, line and cause, for bad input."""
    kinds = _kinds_in_use(options.use)
    sequences, files, unused = _read_inputs(inputs)
    if options.sequence is not None:
        given = read_text(options.sequence)
        others = [text for text in sequences if text.content != given.content]
        unused += [Unused(text.path.name, "sequence", 1, "--sequence is used instead") for text in others]
        sequences = [given]
    molecule = build_molecule(_common_sequence(sequences))

    lists = [each for file in files for each in _distance_lists(file, molecule, kinds, options.unambiguous)]
    _merge_duplicates(lists)
    datasets: list[Distances] = []
    used = [each for each in lists if each.kept]
    for each in used:
        alone = sum(other.kind == each.kind for other in used) == 1
        datasets.append(_dataset(each, each.kind if alone else _name(each, {made.name for made in datasets})))
    unused += _leftovers(files, lists)
    if not datasets:
        found = "; ".join(f"{each.count:,} {each.what} ({each.why})" for each in unused) or "none was given"
        raise InputError(
            f"no usable restraints: {found}", ", ".join(str(file.path) for file in files) or None
        )
    return Problem(molecule, tuple(datasets), tuple(unused))


def _kinds_in_use(use: Sequence[str] | None) -> Sequence[str]:
    for kind in use or ():
        if kind not in SUPPORTED_KINDS:
            state = "is not supported yet" if kind in FUTURE_KINDS else "is not a kind of data"
            raise InputError(f"--use: {kind!r} {state}; choose from {', '.join(SUPPORTED_KINDS)}")
    return SUPPORTED_KINDS if use is None else use


def _read_inputs(inputs: Sequence[Path]) -> tuple[list[Text], list[RestraintFile], list[Unused]]:
    """Sort the inputs into sequences and restraint files, by what they hold."""
    sequences, files, unused = [], [], []
    seen: dict[str, Text] = {}
    for text in map(read_text, inputs):
        first = seen.setdefault(text.content, text)
        if first is not text:
            unused.append(Unused(text.path.name, "file", 1, f"the same as {first.path.name}"))
        elif _holds_sequence(text):
            sequences.append(text)
        else:
            files.append(_read_restraints(text))
    return sequences, files, unused


def _holds_sequence(text: Text) -> bool:
    named = _SEQUENCE_SUFFIXES.intersection(suffix.lower() for suffix in text.path.suffixes)
    return not holds_restraints(text) and bool(
        named or re.match(r"\s*>", text.content) or holds_structure(text)
    )


def _read_restraints(text: Text) -> RestraintFile:
    # A STAR file may quote the XPLOR table that it was made from.
    if not holds_restraints(text) or re.search(r"^data_\S+\s*$", text.content, re.MULTILINE):
        _refuse_foreign(text)
    file = read_xplor(text)
    if not file.restraints:
        raise InputError(
            "holds no restraints: there is no XPLOR/CNS assign statement outside comments", text.path
        )
    return file


def _refuse_foreign(text: Text) -> None:
    for name, line in _FOREIGN_FORMATS.items():
        if match := re.search(rf"^[ \t]*{line}", text.content, re.MULTILINE):
            raise text.error(f"this is in {name} format, which is not supported yet", match.start())


def _common_sequence(texts: Sequence[Text]) -> tuple[Residue, ...]:
    if not texts:
        raise InputError("no sequence: give a FASTA, PDB or mmCIF file with --sequence")
    first, *others = map(_read_residues, texts)
    for text, residues in zip(texts[1:], others, strict=True):
        if list(map(str, residues)) != list(map(str, first)):
            raise InputError(
                f"its sequence differs from {texts[0].path}; choose one with --sequence", text.path
            )
    return first


def _read_residues(text: Text) -> tuple[Residue, ...]:
    if holds_structure(text):
        residues = read_sequence(text)
    elif holds_restraints(text):
        raise InputError("holds restraints, not a sequence", text.path)
    else:
        _refuse_foreign(text)
        residues = read_fasta(text)
    if len(residues) > MAX_RESIDUES:
        raise InputError(
            f"has {len(residues):,} residues, more than the limit of {MAX_RESIDUES:,}", text.path
        )
    return residues


_Pairs = frozenset[tuple[int, int]]


class _Distance(NamedTuple):
    pairs: _Pairs
    measured: float
    line: int


@dataclass
class _List:
    """The distances of one kind in one file, on their way to a data set."""

    path: Path
    kind: str
    kept: list[_Distance]
    dropped: Counter[str]


def _distance_lists(
    file: RestraintFile, molecule: Molecule, kinds: Collection[str], unambiguous: bool
) -> list[_List]:
    restraints = [restraint for restraint in file.restraints if restraint.kind == "distance"]
    selector = Selector(molecule, (each for r in restraints for pair in r.alternatives for each in pair))
    donors, acceptors = _hydrogen_bonders(molecule)
    residue = molecule.residue_index.tolist()
    lists = {kind: _List(file.path, kind, [], Counter()) for kind in SUPPORTED_KINDS}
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


def _merge_duplicates(lists: Sequence[_List]) -> None:
    """Keep the shortest distance between the same atoms, in any file: a repeat is no new evidence."""
    shortest: dict[_Pairs, tuple[_Distance, _List]] = {}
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


def _name(each: _List, taken: Collection[str]) -> str:
    stem = re.sub(r"[^a-z0-9]+", "_", Path(each.path.name.lower().removesuffix(".gz")).stem).strip("_")
    name = stem if each.kind in stem else f"{each.kind}_{stem}".rstrip("_")
    return next(free for free in chain([name], (f"{name}_{n}" for n in count(2))) if free not in taken)


def _dataset(each: _List, name: str) -> Distances:
    return Distances(
        name=name,
        kind=each.kind,
        read=len(each.kept) + each.dropped.total(),
        pairs=tuple(np.array(sorted(distance.pairs), dtype=np.intp) for distance in each.kept),
        measured=np.array([distance.measured for distance in each.kept]),
        lines=np.array([distance.line for distance in each.kept], dtype=np.intp),
        source=each.path.name,
        dropped=dict(each.dropped),
    )


def _leftovers(files: Sequence[RestraintFile], lists: Sequence[_List]) -> Iterator[Unused]:
    for each in lists:
        if not each.kept:
            yield from (
                Unused(each.path.name, _PLURALS[each.kind], n, why) for why, n in each.dropped.items()
            )
    for file in files:
        others = Counter(restraint.kind for restraint in file.restraints if restraint.kind != "distance")
        yield from (
            Unused(file.path.name, _PLURALS[kind], n, "not supported yet") for kind, n in others.items()
        )
        yield from (Unused(file.path.name, what, n, why) for (what, why), n in file.skipped.items())
