"""From the user's files to a molecule and its data sets, with an account of all that is not used."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from remcmpi.errors import InputError
from remcmpi.formats.records import RestraintFile, read_text
from remcmpi.molecule.topology import Molecule, build_molecule
from remcmpi.structure.distance_lists import SUPPORTED_KINDS, DistanceList, distance_lists, merge_duplicates
from remcmpi.structure.sources import Unused, common_sequence, read_inputs

FUTURE_KINDS = ("dihedral", "rdc", "jcoupling", "fret")

_PLURALS = {
    "noe": "NOEs",
    "hbond": "hydrogen bonds",
    "dihedral": "dihedrals",
    "rdc": "RDCs",
    "jcoupling": "J couplings",
    "other": "restraints of other kinds",
}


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
    pairs: tuple[NDArray[np.intp], ...]  # per restraint, (k, 2) atom indices: each pair once, lower first
    measured: NDArray[np.float64]  # (used,) angstrom
    lines: NDArray[np.intp]  # (used,) where each stands in the file
    source: str  # the file's name
    dropped: dict[str, int]  # reason -> count

    @property
    def used(self) -> int:
        return len(self.pairs)


@dataclass(frozen=True, eq=False)
class Problem:
    molecule: Molecule
    datasets: tuple[Distances, ...]
    unused: tuple[Unused, ...]


def read_problem(inputs: Sequence[Path], options: DataOptions) -> Problem:
    """Read restraint files and a sequence. Raises InputError, naming file, line and cause, for bad input."""
    kinds = _kinds_in_use(options.use)
    sequences, files, unused = read_inputs(inputs)
    if options.sequence is not None:
        given = read_text(options.sequence)
        others = [text for text in sequences if text.content != given.content]
        unused += [Unused(text.path.name, "sequence", 1, "--sequence is used instead") for text in others]
        sequences = [given]
    molecule = build_molecule(common_sequence(sequences))

    lists = [each for file in files for each in distance_lists(file, molecule, kinds, options.unambiguous)]
    merge_duplicates(lists)
    datasets: list[Distances] = []
    used = [each for each in lists if each.kept]
    for each in used:
        alone = sum(other.kind == each.kind for other in used) == 1
        datasets.append(_dataset(each, each.kind if alone else _name(each, {made.name for made in datasets})))
    unused += _leftovers(files, lists)
    if not datasets:
        found = "; ".join(f"{each.count:,} {each.what} ({each.why})" for each in unused) or "none was given"
        raise InputError(f"no usable restraints: {found}", ", ".join(str(file.path) for file in files) or None)
    return Problem(molecule, tuple(datasets), tuple(unused))


def _kinds_in_use(use: Sequence[str] | None) -> Sequence[str]:
    for kind in use or ():
        if kind not in SUPPORTED_KINDS:
            state = "is not supported yet" if kind in FUTURE_KINDS else "is not a kind of data"
            raise InputError(f"--use: {kind!r} {state}; choose from {', '.join(SUPPORTED_KINDS)}")
    return SUPPORTED_KINDS if use is None else use


def _name(each: DistanceList, taken: Collection[str]) -> str:
    stem = re.sub(r"[^a-z0-9]+", "_", Path(each.path.name.lower().removesuffix(".gz")).stem).strip("_")
    name = stem if each.kind in stem else f"{each.kind}_{stem}".rstrip("_")
    return next(free for free in chain([name], (f"{name}_{n}" for n in count(2))) if free not in taken)


def _dataset(each: DistanceList, name: str) -> Distances:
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


def _leftovers(files: Sequence[RestraintFile], lists: Sequence[DistanceList]) -> Iterator[Unused]:
    for each in lists:
        if not each.kept:
            yield from (Unused(each.path.name, _PLURALS[each.kind], n, why) for why, n in each.dropped.items())
    for file in files:
        others = Counter(restraint.kind for restraint in file.restraints if restraint.kind != "distance")
        yield from (Unused(file.path.name, _PLURALS[kind], n, "not supported yet") for kind, n in others.items())
        yield from (Unused(file.path.name, what, n, why) for (what, why), n in file.skipped.items())
