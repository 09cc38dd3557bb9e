"""Read beads of about equal mass from the models of a coordinate file or a NumPy array."""

import re
from collections.abc import Callable, Collection, Sequence
from functools import cache
from pathlib import Path
from tokenize import TokenError
from typing import NamedTuple

import gemmi
import numpy as np
from numpy.typing import NDArray

from remcmpi.errors import InputError
from remcmpi.formats.chains import holds_structure, parse_structure
from remcmpi.formats.records import Text, read_text
from remcmpi.molecule.sequence import AMINO_ACIDS, named_residue

_NUCLEOTIDE = re.compile(r"[DR]?[ACGTU][35N]?|ADE|CYT|GUA|THY|URA")  # as force fields name them
_PARTS = re.compile(r"^END[ \t]*$", re.MULTILINE)
_BAD_RECORD = re.compile(r"^(?:ATOM|HETA)(?!.{26}(?:[ \d+-]{4}\.[\d ]{3}|[ \d+-]{5}\.\d\d){3})", re.MULTILINE)


class Bead(NamedTuple):
    residue: str
    number: int | None
    atom: str
    chain: str

    def __str__(self) -> str:
        return f"{self.atom} of {self.residue} {self.number}" + (f" in chain {self.chain}" if self.chain else "")


class Frame(NamedTuple):
    points: NDArray[np.floating]  # (beads, 3) in angstrom
    beads: Sequence[Bead] | None  # an array does not name them


class Frames(NamedTuple):
    """A file's models, of which only those asked for are read."""

    path: Path
    total: int
    read: Callable[[Sequence[int]], list[Frame]]


def bead_atoms(residue: str, atoms: Collection[str]) -> list[str]:
    """Which of a residue's atoms carry beads.

    >>> bead_atoms("GLY", {"N", "CA"}), bead_atoms("CA", {"CA"}), bead_atoms("ADP", {"PA", "C4'", "N9"})
    (['CA'], [], [])
    >>> bead_atoms("DG", {"P", "C4'", "N1", "N9"})
    ['P', "C4'", 'N9']
    """
    sugar = "C4*" if "C4*" in atoms else "C4'"
    amino_acid, nucleotide = _kinds(residue)
    if "CA" in atoms and sugar not in atoms:
        trace = len(atoms) == 1 and not residue.upper().startswith("CA")
        return ["CA"] if amino_acid or trace or ("N" in atoms and "C" in atoms) else []
    if nucleotide or ("P" in atoms and sugar in atoms):
        return [name for name in ("P", sugar, "N9" if "N9" in atoms else "N1") if name in atoms]
    return []


@cache
def _kinds(residue: str) -> tuple[bool, bool]:
    known = gemmi.find_tabulated_residue(residue)
    amino_acid = _usual_name(residue) in AMINO_ACIDS or bool(known and known.is_amino_acid())
    return amino_acid, bool(_NUCLEOTIDE.fullmatch(residue) or (known and known.is_nucleic_acid()))


@cache
def _usual_name(residue: str) -> str:
    return residue if _NUCLEOTIDE.fullmatch(residue) else named_residue("", 0, residue).name


def named_bead(residue: str, number: int | None, atom: str, chain: str | None) -> Bead:
    return Bead(_usual_name(residue), number, atom.replace("*", "'"), (chain or "").strip())


def open_coordinates(path: Path) -> Frames:
    text = read_text(path)
    first = parse_structure(text)
    structures = [first]
    if first.input_format == gemmi.CoorFormat.Pdb:
        if bad := _BAD_RECORD.search(expanded := text.content.expandtabs()):  # gemmi would read zeros
            raise Text(path, expanded).error("columns 31 to 54 must hold three coordinates", bad.start())
        # gemmi stops at END, with which VMD and `cat` separate models.
        parts = (Text(path, part) for part in _PARTS.split(text.content)[1:])
        structures += [parse_structure(part) for part in parts if holds_structure(part)]
    models = [model for structure in structures for model in structure]
    return Frames(path, len(models), lambda chosen: [_frame(models[k]) for k in chosen])


def _frame(model: gemmi.Model) -> Frame:
    points, beads = [], []
    for chain in model:
        for residue in chain.first_conformer():
            atoms = {atom.name: atom.pos for atom in residue.first_conformer()}
            for name in bead_atoms(residue.name, atoms):
                points.append(atoms[name].tolist())
                beads.append(named_bead(residue.name, residue.seqid.num, name, chain.name))
    return Frame(np.reshape(points, (-1, 3)), beads)


def open_array(path: Path) -> Frames:
    try:
        stored = np.lib.format.open_memmap(path, "r")
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror or error}", path) from None
    except ValueError, TokenError:
        raise InputError("is truncated, or is not a NumPy array of numbers", path) from None
    if stored.ndim not in (2, 3) or 3 not in stored.shape[-2:] or stored.dtype.kind not in "iuf":
        cause = f"must hold numbers of shape (models, beads, 3) or (models, 3, beads), not {stored.dtype}"
        raise InputError(f"{cause} of shape {stored.shape}", path)
    array = stored[None] if stored.ndim == 2 else stored
    points = array if array.shape[2] == 3 else array.swapaxes(1, 2)
    return Frames(path, len(points), lambda chosen: [Frame(np.array(points[k], float), None) for k in chosen])
