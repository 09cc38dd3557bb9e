"""Atom names as other programs write them, and the IUPAC atoms that they mean."""

from collections import Counter
from collections.abc import Collection, Iterable
from enum import Enum
from typing import NamedTuple


class Convention(Enum):
    """The value says how a convention numbers the methylene protons that IUPAC calls 2 and 3."""

    IUPAC = "23"
    XPLOR = "21"
    OLD_PDB = "12"  # written digit first, 1HB; see `digit_last`


class Spellings(NamedTuple):
    """Written name -> IUPAC names, for one residue."""

    own: dict[str, tuple[str, ...]]  # in the file's convention, each atom once
    other: dict[str, tuple[str, ...]]  # from elsewhere, but with only one possible meaning


_METHYLENES = {
    **dict.fromkeys(("ASN", "ASP", "CYS", "HIS", "LEU", "PHE", "SER", "TRP", "TYR"), ("HB",)),
    **dict.fromkeys(("GLN", "GLU", "MET"), ("HB", "HG")),
    **dict.fromkeys(("ARG", "PRO"), ("HB", "HG", "HD")),
    "GLY": ("HA",),
    "ILE": ("HG1",),
    "LYS": ("HB", "HG", "HD", "HE"),
}
_XPLOR = {
    "H": "HN", "H1": "HT1", "H2": "HT2", "H3": "HT3", "OXT": "OT2",
    "HH11": "HH21", "HH12": "HH22", "HH21": "HH11", "HH22": "HH12", "NH1": "NH2", "NH2": "NH1",
}  # fmt: skip
_CHARMM = {
    "ILE": {"CD": "CD1", "HD1": "HD11", "HD2": "HD12", "HD3": "HD13"},
    "SER": {"HG1": "HG"},
    "CYS": {"HG1": "HG"},
}
_C_TERMINUS = {"OT1": "O", "O1": "O", "OC1": "O", "O2": "OXT", "OC2": "OXT"}


def guess_convention(atoms: Iterable[tuple[str, str]]) -> Convention:
    """Decide between XPLOR and IUPAC from a file's (residue name, atom name) pairs.

    Methylene protons decide. HN against H only breaks a tie, since many files have HN beside HB3.

    >>> guess_convention([("SER", "HN"), ("SER", "HB3"), ("ALA", "HB1")]).name
    'IUPAC'
    """
    votes = Counter(name[-1] if name[:-1] in _METHYLENES.get(residue, ()) else name for residue, name in atoms)
    return Convention.IUPAC if (votes["3"], votes["H"]) > (votes["1"], votes["HN"]) else Convention.XPLOR


def digit_last(name: str) -> str:
    """Move the leading digit of an old PDB name to the end.

    >>> digit_last("2HG1")
    'HG12'
    """
    return name[1:] + name[0] if name[:1].isdigit() else name


def spellings(residue: str, atoms: Collection[str], convention: Convention) -> Spellings:
    """Every name that a file in `convention` may use for the `atoms` (IUPAC names) of one residue.

    >>> spellings("GLY", ["N", "H", "HA2", "HA3"], Convention.XPLOR).own
    {'N': ('N',), 'HN': ('H',), 'HA2': ('HA2',), 'HA1': ('HA3',)}
    """
    own = _written(residue, atoms, convention)
    other = _written(residue, atoms, Convention.XPLOR) | _written(residue, atoms, Convention.IUPAC)
    variants = _CHARMM.get(residue, {}) | (_C_TERMINUS if "OXT" in atoms else {})
    other |= {name: (atom,) for name, atom in variants.items() if atom in atoms}
    # The protons of a free amino group give one signal, which people name as they would an amide's.
    if amino := tuple(atom for atom in atoms if atom in ("H1", "H2", "H3")):
        other |= {"H": amino, "HN": amino}
    return Spellings(own, {name: meant for name, meant in other.items() if name not in own})


def _written(residue: str, atoms: Collection[str], convention: Convention) -> dict[str, tuple[str, ...]]:
    renamed = {
        stem + iupac: stem + digit
        for stem in _METHYLENES.get(residue, ())
        for iupac, digit in zip("23", convention.value, strict=True)
    }
    if convention is Convention.XPLOR:
        renamed |= _XPLOR
        if "OXT" in atoms:
            renamed["O"] = "OT1"
        if "H1" not in atoms:  # an N-terminal proline has two protons
            renamed |= {"H2": "HT2", "H3": "HT1"}
    return {renamed.get(atom, atom): (atom,) for atom in atoms}
