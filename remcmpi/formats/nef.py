"""NEF, the NMR Exchange Format: a sequence and its distance, dihedral and RDC restraints."""

import re
from collections import Counter
from collections.abc import Sequence

from remcmpi.formats import star
from remcmpi.formats.alignment_media import medium_of, separate_media
from remcmpi.formats.records import Contents, Kind, RestraintList, Skipped, Text
from remcmpi.formats.star import Block, Frame, Row
from remcmpi.formats.star_chains import Listed, Pieces, cut_chains, listed, place_of
from remcmpi.formats.star_restraints import Member, combine, origin_of, restraint_of, scaled, widened
from remcmpi.molecule.sequence import Site

_LISTS: dict[str, Kind] = {
    "nef_distance_restraint": "distance",
    "nef_dihedral_restraint": "dihedral",
    "nef_rdc_restraint": "rdc",
}


def holds_nef(text: Text) -> bool:
    return star.dialect(text) == "nef"


def read_nef(text: Text) -> Contents:
    block = star.parse(text)
    skipped = _unread(block)
    pieces = cut_chains([_listed(row) for row in block.rows("nef_sequence")], skipped)
    links = [_sites(row, 2, pieces) for row in block.rows("nef_covalent_links")]
    skipped["covalent links", "an atom is not in the molecule"] += links.count(())
    lists = [
        _list(frame, rows, _LISTS[category], pieces, skipped)
        for frame in block.frames
        for category, rows in frame.loops.items()
        if category in _LISTS
    ]
    return pieces.contents(text, separate_media(lists), [(link[0], link[1]) for link in links if link], skipped)


def _unread(block: Block) -> Skipped:
    skipped = Counter({("data blocks", "only the first is read"): block.others})
    skipped["chemical shifts", "not restraints"] = len(block.rows("nef_chemical_shift"))
    for frame in block.frames:
        skipped["peaks", "not restraints"] += len({row.get("peak_id") for row in frame.rows("nef_peak")})
        for category, rows in frame.loops.items():
            if category.endswith("_restraint") and category not in _LISTS:
                skipped[f"rows of _{category}", "not a list of NEF 1.1"] += len(rows)
    return skipped


def _listed(row: Row) -> Listed:
    code, name = row.get("sequence_code"), row.get("residue_name", "residue_type")
    place = place_of(row.get("chain_code") or "A", code)
    return listed(row, place, name, row.get("linking"), row.get("residue_variant"), row.get("cis_peptide"))


def _list(frame: Frame, rows: Sequence[Row], kind: Kind, pieces: Pieces, skipped: Skipped) -> RestraintList:
    members = [_member(row, kind, pieces) for row in rows]
    tags = frame.tags
    tensor = map(tags.get, ("tensor_chain_code", "tensor_sequence_code"))
    return RestraintList(
        kind,
        re.sub(r"^(nef_)?[a-z]+_restraint_list_?", "", frame.name, flags=re.IGNORECASE),
        combine(members, kind, skipped),
        origin=origin_of(tags.get("restraint_origin")) if kind == "distance" else "",
        medium=medium_of(tags, *tensor) if kind == "rdc" else "",
    )


def _member(row: Row, kind: Kind, pieces: Pieces) -> Member:
    sites = _sites(row, 4 if kind == "dihedral" else 2, pieces)
    restraint = restraint_of(row, sites, ["target_value"], "lower_limit", "upper_limit")
    if kind == "dihedral":
        restraint = widened(restraint, row.number("target_value_uncertainty"))
    if kind == "rdc":
        restraint = scaled(restraint, row, "scale")
    return Member(row.get("restraint_id"), row.get("restraint_combination_id"), "", restraint)


def _sites(row: Row, count: int, pieces: Pieces) -> tuple[Site, ...]:
    """All of a row's atoms, or none if one is not in the molecule."""
    sites = []
    for n in range(1, count + 1):
        row.require(code := f"sequence_code_{n}", atom := f"atom_name_{n}")
        chain = row.get(f"chain_code_{n}")
        # CcpNmr keeps unassigned resonances in chains such as @- and #2.
        place = None if chain.startswith(("@", "#")) else place_of(chain, row.get(code))
        if not (site := pieces.site(place, row.get(f"residue_name_{n}", f"residue_type_{n}"), row.get(atom))):
            return ()
        sites.append(site)
    return tuple(sites)
