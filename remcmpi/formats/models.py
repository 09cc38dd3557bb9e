"""Write models as a PDB or mmCIF file, through gemmi."""

import gzip
import re
import textwrap
import uuid
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import gemmi
import numpy as np
from numpy.typing import NDArray

from remcmpi.errors import InputError
from remcmpi.molecule.topology import Molecule

_REMARK_WIDTH = 69  # what "REMARK  99 " leaves of 80 columns


def write_coordinates(
    path: Path, molecule: Molecule, coordinates: NDArray[np.floating], remarks: Sequence[str] = ()
) -> None:
    """Write models, (models, atoms, 3) in angstrom, as .pdb or .cif (or either with .gz). NaN is left out."""
    name = path.name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix not in (".pdb", ".ent", ".cif", ".mmcif"):
        raise InputError("the format follows the suffix, which must be .pdb or .cif", path)
    structure = _build(molecule, coordinates)
    lines = [line for remark in remarks for line in _remark_lines(remark)]
    content = (_as_mmcif if suffix.endswith("cif") else _as_pdb)(structure, lines).encode()
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        try:
            partial.write_bytes(gzip.compress(content, mtime=0) if name.endswith(".gz") else content)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot be written: {error.strerror}", path) from None


def _build(molecule: Molecule, coordinates: NDArray[np.floating]) -> gemmi.Structure:
    if coordinates.shape[1:] != (len(molecule.names), 3):
        raise ValueError(f"expected the shape (models, {len(molecule.names)}, 3), not {coordinates.shape}")
    structure = gemmi.Structure()
    structure.name = "remcmpi"
    for number, points in enumerate(coordinates.astype(float).round(3), 1):
        structure.add_model(_build_model(molecule, points, number))
    for number, (chain, residues) in enumerate(groupby(molecule.residues, key=lambda each: each.chain), 1):
        entity = gemmi.Entity(str(number))
        entity.entity_type, entity.polymer_type = gemmi.EntityType.Polymer, gemmi.PolymerType.PeptideL
        entity.subchains, entity.full_sequence = [chain], [residue.name for residue in residues]
        structure.entities.append(entity)
    return structure


def _build_model(molecule: Molecule, points: NDArray[np.floating], number: int) -> gemmi.Model:
    model = gemmi.Model(number)
    present = np.isfinite(points).all(axis=1)
    for name, members in groupby(enumerate(molecule.residues), key=lambda member: member[1].chain):
        chain = model.add_chain(gemmi.Chain(name))
        for position, (index, source) in enumerate(members, 1):
            residue = gemmi.Residue()
            residue.name, residue.seqid, residue.label_seq = (source.name, gemmi.SeqId(source.number, " "), position)
            residue.subchain, residue.entity_type, residue.het_flag = name, gemmi.EntityType.Polymer, "A"
            atoms = np.flatnonzero(present & (molecule.residue_index == index)).tolist()
            for atom in sorted(atoms, key=lambda atom: _pdb_order(str(molecule.names[atom]))):
                residue.add_atom(_build_atom(molecule.names[atom], molecule.elements[atom], points[atom]))
            chain.add_residue(residue)
    return model


def _pdb_order(name: str) -> tuple[bool, int, str]:
    """The backbone, the side chain outward, then the hydrogens likewise."""
    backbone = ("N", "CA", "C", "O")
    return (name[0] == "H", backbone.index(name) - 4 if name in backbone else "123ABGDEZHX".find(name[1:2]), name[2:])


def _build_atom(name: str, element: str, point: NDArray[np.floating]) -> gemmi.Atom:
    atom = gemmi.Atom()
    atom.name, atom.element = str(name), gemmi.Element(str(element))
    atom.pos, atom.occ, atom.b_iso = gemmi.Position(*point.tolist()), 1.0, 0.0
    return atom


def _remark_lines(remark: str) -> list[str]:
    """Printable ASCII in lines that fit a record, so that no text can start a record of its own."""
    printable = re.sub(r"[^ -~]", "?", " ".join(remark.split()))
    return textwrap.wrap(printable, _REMARK_WIDTH, break_on_hyphens=False) or [""]


def _as_pdb(structure: gemmi.Structure, remarks: Sequence[str]) -> str:
    structure.raw_remarks = [f"REMARK  99 {line}" for line in remarks]
    return structure.make_pdb_string(gemmi.PdbWriteOptions(cryst1_record=False))


def _as_mmcif(structure: gemmi.Structure, remarks: Sequence[str]) -> str:
    document = structure.make_mmcif_document(gemmi.MmcifOutputGroups(True, cell=False, symmetry=False))
    if remarks:
        rows = {"id": list(range(1, len(remarks) + 1)), "text": list(remarks)}
        document[0].set_mmcif_category("_database_PDB_remark", rows)
    return document.as_string()
