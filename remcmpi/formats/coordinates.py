"""Read the sequence or the coordinates of a PDB or mmCIF file, through gemmi."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from pathlib import Path

import gemmi
import numpy as np
from numpy.typing import NDArray

from remcmpi.errors import InputError
from remcmpi.formats.records import Text, read_text
from remcmpi.molecule.names import Convention, digit_last, guess_convention, spellings
from remcmpi.molecule.sequence import THREE_LETTERS, Residue
from remcmpi.molecule.topology import Molecule

_STANDARD = frozenset(THREE_LETTERS.values())
_MMCIF = re.compile(r"^[ \t]*_(atom_site|entity_poly_seq)\.", re.MULTILINE | re.IGNORECASE)
_PDB = re.compile(r"^(ATOM|HETATM|SEQRES) *\d", re.MULTILINE)
_LONGEST_PEPTIDE_BOND = 2.0  # angstrom

_Chains = dict[str, list[gemmi.Residue]]


def holds_structure(text: Text) -> bool:
    """Whether the text is a PDB or mmCIF file."""
    return bool(_PDB.search(text.content) or _MMCIF.search(text.content))


def read_sequence(text: Text) -> tuple[Residue, ...]:
    """The whole chain, residues without coordinates included, in the author's numbering."""
    structure = _parse(text)
    chains = _chains(structure[0]) if len(structure) else {}
    declared = [entity.full_sequence for entity in structure.entities if entity.full_sequence]
    names = [gemmi.Entity.first_mon(name) for sequence in declared for name in sequence]
    _refuse_unknown([*names, *(residue.name for chain in chains.values() for residue in chain)], text)
    if len(chains) > 1 or len(declared) > 1:
        raise _several_chains(structure, chains, text)
    if not chains and not names:
        raise InputError("holds no amino acids", text.path)

    label, observed = next(iter(chains.items()), ("A", []))
    _refuse_disorder(observed, text)
    if names:
        numbers = _number_declared(names, observed, text)
    else:
        _refuse_gaps(observed, text)
        names, numbers = [residue.name for residue in observed], [_number(residue) for residue in observed]
    return tuple(Residue(label.split("/")[0] or "A", *residue) for residue in zip(numbers, names, strict=True))


def read_coordinates(path: Path, molecule: Molecule) -> NDArray[np.float64]:
    """Every model's positions, (models, atoms, 3) in angstrom, with NaN for the atoms that it lacks.

    Residues are matched by number. Atom names may be IUPAC, XPLOR or old PDB.
    """
    text = read_text(path)
    structure = _parse(text)
    coordinates = np.full((len(structure), len(molecule.names), 3), np.nan)
    names = [molecule.names[molecule.residue_index == i].tolist() for i in range(len(molecule.residues))]
    for points, model in zip(coordinates, structure, strict=True):
        residues = dict(_matching_residues(model, molecule, text))
        convention = _convention(list(residues.values()))
        for index, residue in residues.items():
            written = {digit_last(atom.name.upper()): atom.pos for atom in residue.first_conformer()}
            # The file's own convention comes last, and so wins over an odd name for the same atom.
            for table in reversed(spellings(molecule.residues[index].name, names[index], convention)):
                for name in filter(written.__contains__, table):
                    points[molecule.atom(index, table[name][0])] = written[name].tolist()
    if np.isnan(coordinates).all():
        first, last = molecule.residues[0], molecule.residues[-1]
        raise InputError(f"has no atoms of the residues {first} to {last}", path)
    return coordinates


def _parse(text: Text) -> gemmi.Structure:
    if not holds_structure(text):
        raise InputError("is not a PDB or mmCIF file", text.path)
    try:
        if _MMCIF.search(text.content):
            return gemmi.make_structure_from_block(gemmi.cif.read_string(text.content)[0])
        # Old files keep line numbers where the element and charge now stand.
        return gemmi.read_pdb_string(text.content.expandtabs(), max_line_length=76, split_chain_on_ter=True)
    except (RuntimeError, ValueError, IndexError) as error:
        cause, line = " ".join(str(error).split()), None
        if place := re.match(r"string:(\d+)\S* ", cause):
            cause, line = cause[place.end() :], int(place[1])
        raise InputError(f"cannot be read: {cause}", text.path, line) from None


def _chains(model: gemmi.Model) -> _Chains:
    """Residues by "chain/segid", without water and the axes of XPLOR's alignment tensors."""
    chains: _Chains = {}
    for chain in model:
        for residue in chain.first_conformer():
            if not residue.is_water() and residue.name not in ("ANI", "TIP", "TIP3", "SOL"):
                chains.setdefault(f"{chain.name}/{residue.segment}".rstrip("/"), []).append(residue)
    return chains


def _number(residue: gemmi.Residue) -> int:
    return residue.seqid.num or 0


def _label(residue: gemmi.Residue) -> str:
    return f"{residue.name} {residue.seqid}"


def _error_at(text: Text, cause: str, record: str) -> InputError:
    """An error at the first line that matches `record`, since gemmi keeps no line numbers."""
    match = re.search(rf"^(?:ATOM|HETATM|SEQRES){record}", text.content, re.MULTILINE)
    return text.error(cause, match.start()) if match else InputError(cause, text.path)


def _residue_error(text: Text, cause: str, residue: gemmi.Residue) -> InputError:
    return _error_at(text, cause, rf".*{re.escape(residue.name)} .*(?<![\d.]){_number(residue)}[A-Z ]")


def _refuse_unknown(names: Sequence[str], text: Text) -> None:
    if unknown := list(dict.fromkeys(name for name in names if name not in _STANDARD)):
        cause = f"cannot build {', '.join(unknown)}: only the 20 standard amino acids are supported so far"
        # Columns 18-20 of a PDB atom hold the residue's name, and an ion's may be an atom's too: CA.
        name = re.escape(unknown[0])
        places = (rf"(?:(?<=ATOM).{{13}}|.{{11}}) *{name} ", rf"(?:(?<=HETATM)|(?<=SEQRES)).* {name}\b")
        raise _error_at(text, cause, f"(?:{'|'.join(places)})")


def _several_chains(structure: gemmi.Structure, chains: _Chains, text: Text) -> InputError:
    labels = list(chains) if len(chains) > 1 else [each.name for each in structure.entities if each.full_sequence]
    listed = ", ".join(label.strip("/") for label in labels)
    cause = f"holds the chains {listed}; several chains are not supported yet"
    if len(chains) == 1:
        return _error_at(text, cause, rf".{{5}}{re.escape(labels[1])} ")
    chain, _, segid = labels[1].partition("/")
    return _error_at(text, cause, rf".*\s{re.escape(segid)}\b" if segid else rf".*[A-Z]{{3}} {re.escape(chain)}[ \d-]")


def _refuse_disorder(observed: Sequence[gemmi.Residue], text: Text) -> None:
    for before, residue in pairwise(observed):
        if _number(residue) <= _number(before):
            cause = f"{_label(residue)} follows {_label(before)}, but numbers must rise"
            raise _residue_error(text, f"{cause}, without insertion codes", residue)


def _refuse_gaps(observed: Sequence[gemmi.Residue], text: Text) -> None:
    for before, residue in pairwise(observed):
        carbon, nitrogen = before.find_atom("C", "*"), residue.find_atom("N", "*")
        bonded = carbon and nitrogen and carbon.pos.dist(nitrogen.pos) < _LONGEST_PEPTIDE_BOND
        if _number(residue) > _number(before) + 1 and not bonded:
            cause = f"residues are missing between {_label(before)} and {_label(residue)}"
            raise _residue_error(text, f"{cause}, and no SEQRES or entity record names them", residue)


def _number_declared(names: Sequence[str], observed: Sequence[gemmi.Residue], text: Text) -> list[int]:
    """Number the declared sequence so that each observed residue keeps its own number."""
    if not observed:
        return list(range(1, len(names) + 1))
    # Nearly always the numbers are consecutive, and one offset fits.
    start = _number(observed[0])
    for skipped in range(len(names) - (_number(observed[-1]) - start)):
        if all(names[skipped + _number(residue) - start] == residue.name for residue in observed):
            return list(range(start - skipped, start - skipped + len(names)))

    known = dict(zip(_positions(names, observed, text), observed, strict=True))
    numbers = [start - min(known) - 1]
    for position in range(len(names)):
        numbers.append(_number(known[position]) if position in known else numbers[-1] + 1)
        if numbers[-1] <= numbers[-2]:
            cause = f"the numbering leaves no room for the residues missing before {known[position].seqid}"
            raise _residue_error(text, cause, known[position])
    return numbers[1:]


def _positions(names: Sequence[str], observed: Sequence[gemmi.Residue], text: Text) -> Iterator[int]:
    """Where each observed residue stands in the declared sequence."""
    # A gap is free at either end and where the numbers jump. A mismatch costs more than any gap.
    gaps = [0, *(0 if _number(b) > _number(a) + 1 else -200 for a, b in pairwise(observed)), 0]
    seen = [residue.name for residue in observed]
    alignment = gemmi.align_string_sequences(names, seen, gaps, gemmi.AlignmentScoring("p"))
    steps = "".join(step * int(count) for count, step in re.findall(r"(\d+)(\D)", alignment.cigar_str()))
    residues = iter(observed)
    for position, step in enumerate(steps):
        if step != "I":  # I is a declared residue without atoms
            residue = next(residues)
            if step == "D" or names[position] != residue.name:
                cause = f"{_label(residue)} does not fit the sequence that the file declares"
                raise _residue_error(text, cause, residue)
            yield position


def _matching_residues(model: gemmi.Model, molecule: Molecule, text: Text) -> Iterator[tuple[int, gemmi.Residue]]:
    """The model's residues with their index in the molecule. One chain matches whatever it is called."""
    chains = {label: chain for label, chain in _chains(model).items() if any(r.name in _STANDARD for r in chain)}
    single = len({residue.chain for residue in molecule.residues}) == 1
    for name, members in groupby(enumerate(molecule.residues), key=lambda member: member[1].chain):
        labels = [label for label in chains if name in label.split("/")] or (list(chains) if single else [])
        numbered = {_number(residue): residue for residue in reversed(chains[labels[0]])} if labels else {}
        for index, expected in members:
            if (residue := numbered.get(expected.number)) is None:
                continue
            # Other names are variants, such as MSE or CYX, whose common atoms still serve.
            if residue.name != expected.name and residue.name in _STANDARD:
                cause = f"residue {expected.number} is {residue.name} here, but {expected.name} in the sequence"
                raise _residue_error(text, cause, residue)
            yield index, residue


def _convention(residues: Sequence[gemmi.Residue]) -> Convention:
    atoms = [(residue.name, atom.name.upper()) for residue in residues for atom in residue]
    convention = guess_convention((residue, digit_last(name)) for residue, name in atoms)
    old = convention is Convention.XPLOR and any(name in ("1HB", "1HA") for _, name in atoms)
    return Convention.OLD_PDB if old else convention
