"""The chains of a NEF or NMR-STAR sequence, cut where the file breaks them, and the atoms that rows name in them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from remcmpi.formats.records import Contents, RestraintList, Skipped, Text
from remcmpi.formats.star import Row
from remcmpi.molecule.sequence import AMINO_ACIDS, CAPS, Chemistry, Link, Residue, Site, named_residue

Place = tuple[str, int, str]  # chain, number and insertion code

_LINKINGS = ("start", "middle", "end", "single", "cyclic", "break", "dummy")
# Water, and the tensor axes and linkers of XPLOR and CYANA.
_LEFT_OUT = frozenset(["HOH", "DOD", "WAT", "TIP3", "TNSR", "ANI", "ORI", "PL", "LL", "LL2", "LL5", "LP", "NL", "LN"])
_CODE = re.compile(r"([+-]?\d{1,9})([A-Za-z]?)", re.ASCII)
_NONSTEREO = re.compile(r"([HCNO][ABGDEZH]\d?)([XY][%*\dXY]?)")


class Listed(NamedTuple):
    """A residue as a row of the sequence gives it."""

    row: Row
    residue: Residue
    linking: str


class Pieces(NamedTuple):
    """The molecule, with a chain of its own for each unbroken piece."""

    residues: tuple[Residue, ...]
    closures: tuple[Link, ...]  # of cyclic chains
    chains: Mapping[Place, str | None]  # where the file's residues went; None for water and dummies

    def site(self, place: Place | None, residue: str, atom: str) -> Site | None:
        """None for what is unassigned, or left out of the molecule."""
        if place is None or not atom or (chain := self.chains.get(place, place[0])) is None:
            return None
        return Site(chain, place[1], residue.upper(), atom_name(atom, residue), place[2])

    def contents(self, text: Text, lists: Sequence[RestraintList], links: Iterable[Link], skipped: Skipped) -> Contents:
        peptides = {_bond(_peptide(*pair)) for pair in pairwise(self.residues) if pair[0].chain == pair[1].chain}
        distinct = {_bond(link): link for link in (*self.closures, *links)}
        others = tuple(link for bond, link in distinct.items() if bond not in peptides)
        if not self.residues:
            return Contents(text.path, tuple(lists), None, others, dict(+skipped))
        return Contents(text.path, tuple(lists), Chemistry(self.residues, others), (), dict(+skipped))


def place_of(chain: str, code: str) -> Place | None:
    """
    >>> place_of("A", "24B"), place_of("A", "@5")
    (('A', 24, 'B'), None)
    """
    found = _CODE.fullmatch(code)
    return (chain, int(found[1]), found[2].upper()) if found else None


def atom_name(written: str, residue: str) -> str:
    """In upper case, but for the x or y of a pair that is not stereospecifically assigned.

    >>> atom_name("HDX%", "LEU"), atom_name("oxt", "gly"), atom_name("CAX", "LIG")
    ('HDx%', 'OXT', 'CAX')
    """
    found = _NONSTEREO.fullmatch(name := written.upper())
    if found and (not residue or named_residue("", 0, residue).name in AMINO_ACIDS):
        return found[1] + found[2].lower()
    return name


def listed(row: Row, place: Place | None, name: str, linking: str = "", variant: str = "", cis: str = "") -> Listed:
    if place is None or not name:
        raise row.error("a residue of the sequence needs a name, and a number such as 24 or 24B")
    if linking and linking.lower() not in _LINKINGS:
        raise row.error(f"the linking {linking!r} is none of {', '.join(_LINKINGS)}")
    if cis.lower() not in ("", "true", "false", "yes", "no"):
        raise row.error(f"the flag for a cis peptide is {cis!r}, not true or false")
    residue = named_residue(place[0], place[1], name, place[2])
    is_cis = residue.cis or cis.lower() in ("true", "yes")
    return Listed(row, residue._replace(variant=variant.upper() or residue.variant, cis=is_cis), linking.lower())


def cut_chains(sequence: Iterable[Listed], skipped: Skipped) -> Pieces:
    """Neighbours in a chain are bonded, so where the file says that they are not, chain A goes on as A2, A3, ..."""
    chains: dict[Place, str | None] = {}
    kept: dict[str, list[Listed]] = defaultdict(list)
    for entry in sequence:
        if (place := entry.residue.place) in chains:
            raise entry.row.error(f"residue {entry.residue.code} of chain {place[0]} is in the sequence twice")
        chains[place] = None
        if entry.linking == "dummy" or entry.residue.name in _LEFT_OUT:
            skipped["residues", "water, or a dummy such as a tensor's axes"] += 1
        else:
            kept[place[0]].append(entry)
    residues: list[Residue] = []
    closures: list[Link] = []
    taken = set(kept)
    for chain, entries in kept.items():
        pieces = list(_unbroken(entries))
        skipped[f"peptide bonds in chain {chain}", f"the file breaks it; it goes on as {chain}2"] += len(pieces) - 1
        for count, piece in enumerate(pieces, 1):
            name = chain if count == 1 else _free(f"{chain}{count}", taken)
            chains |= {entry.residue.place: name for entry in piece}
            residues += [entry.residue._replace(chain=name) for entry in piece]
            closures += _closures(piece, name)
    return Pieces(tuple(residues), tuple(closures), chains)


def _unbroken(chain: Sequence[Listed]) -> Iterator[list[Listed]]:
    """Ions and ligands bond to no neighbour anyway, so they stay with the piece before them."""
    piece: list[Listed] = []
    started = ended = in_ring = False
    for entry in chain:
        name, linking = entry.residue.name, entry.linking
        bondable = name in AMINO_ACIDS or name in CAPS
        free = linking == "single" and name in AMINO_ACIDS  # a cap is "single" too, yet bonded
        opens = free or linking == "start" or (linking == "cyclic" and not in_ring) or name == "ACE"
        capped = bool(piece) and piece[-1].residue.name == "ACE"
        if started and (bondable or linking == "cyclic") and (ended or opens) and not capped:
            yield piece
            piece, ended = [], False
        piece.append(entry)
        started |= bondable or linking == "cyclic"
        ended |= started and (free or linking in ("end", "break") or (linking == "cyclic" and in_ring))
        in_ring ^= linking == "cyclic"
    yield piece


def _closures(piece: Sequence[Listed], chain: str) -> list[Link]:
    ends = [entry for entry in piece if entry.linking == "cyclic"]
    if len(ends) not in (0, 2):
        raise ends[0].row.error("a cyclic chain needs the linking 'cyclic' at both ends, and 'middle' between them")
    return [_peptide(*(entry.residue._replace(chain=chain) for entry in reversed(ends)))] if ends else []


def _free(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    taken.add(name)
    return name


def _peptide(before: Residue, after: Residue) -> Link:
    return (
        Site(before.chain, before.number, before.name, "C", before.insertion),
        Site(after.chain, after.number, after.name, "N", after.insertion),
    )


def _bond(link: Link) -> frozenset[Site]:
    return frozenset(site._replace(residue="") for site in link)
