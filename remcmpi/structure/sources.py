"""Sort the user's files into sequences and restraints, by what they hold."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from remcmpi.errors import InputError
from remcmpi.formats.coordinates import holds_structure, read_sequence
from remcmpi.formats.fasta import read_fasta
from remcmpi.formats.records import RestraintFile, Text, read_text
from remcmpi.formats.xplor import holds_restraints, read_xplor
from remcmpi.molecule.sequence import Residue

MAX_RESIDUES = 5_000

_FOREIGN_FORMATS = {
    "NEF": r"_nef_\w+\.",
    "NMR-STAR": r"save_\S",
    "CYANA or DYANA": r"-?\d+[ \t]+[A-Z]{3}\S?[ \t]+[A-Z]\S*[ \t]+-?\d",
    "AMBER": r"&rst\b",
    "TALOS or NMRPipe": r"VARS[ \t]+RESID",
}
_SEQUENCE_SUFFIXES = {".fasta", ".fa", ".faa", ".fas", ".seq"}


@dataclass(frozen=True)
class Unused:
    """Something in the input that is in no data set."""

    source: str
    what: str
    count: int
    why: str

    def __str__(self) -> str:
        return f"{self.source}: {self.count:,} {self.what} ({self.why})"


def read_inputs(inputs: Sequence[Path]) -> tuple[list[Text], list[RestraintFile], list[Unused]]:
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
    return not holds_restraints(text) and bool(named or re.match(r"\s*>", text.content) or holds_structure(text))


def _read_restraints(text: Text) -> RestraintFile:
    # A STAR file may quote the XPLOR table that it was made from.
    if not holds_restraints(text) or re.search(r"^data_\S+\s*$", text.content, re.MULTILINE):
        _refuse_foreign(text)
    file = read_xplor(text)
    if not file.restraints:
        raise InputError("holds no restraints: there is no XPLOR/CNS assign statement outside comments", text.path)
    return file


def _refuse_foreign(text: Text) -> None:
    for name, line in _FOREIGN_FORMATS.items():
        if match := re.search(rf"^[ \t]*{line}", text.content, re.MULTILINE):
            raise text.error(f"this is in {name} format, which is not supported yet", match.start())


def common_sequence(texts: Sequence[Text]) -> tuple[Residue, ...]:
    if not texts:
        raise InputError("no sequence: give a FASTA, PDB or mmCIF file with --sequence")
    first, *others = map(_read_residues, texts)
    for text, residues in zip(texts[1:], others, strict=True):
        if list(map(str, residues)) != list(map(str, first)):
            raise InputError(f"its sequence differs from {texts[0].path}; choose one with --sequence", text.path)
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
        raise InputError(f"has {len(residues):,} residues, more than the limit of {MAX_RESIDUES:,}", text.path)
    return residues
