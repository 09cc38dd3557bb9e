"""NMR-STAR 3, the format of the BMRB and the wwPDB: a molecule, its restraints and plain measurements."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

from remcmpi.formats import star
from remcmpi.formats.alignment_media import atoms_of, medium_of, separate_media
from remcmpi.formats.nmrstar_molecule import Assembly, is_labelled, read_assembly, read_links
from remcmpi.formats.records import Contents, Kind, RestraintList, Skipped, Text
from remcmpi.formats.star import Block, Frame, Row
from remcmpi.formats.star_restraints import Member, combine, origin_of, restraint_of, scaled, widened
from remcmpi.molecule.sequence import Site

MAX_PAIRS = 400  # in one node of a constraint tree


class _Table(NamedTuple):
    """A category of loop, and the tags that hold its numbers."""

    kind: Kind
    atoms: int
    value: tuple[str, ...]
    lower: str = ""
    upper: str = ""


_DISTANCES = _Table(
    "distance", 2, ("target_val", "distance_val"), "distance_lower_bound_val", "distance_upper_bound_val"
)
_INTENSITIES = _Table("volume", 2, ("intensity_val",))
_TREE_NUMBERS = ("intensity_val", "distance_val", _DISTANCES.lower, _DISTANCES.upper)
_RESTRAINTS = {
    "gen_dist_constraint": _DISTANCES,
    "dist_constraint": _DISTANCES,
    "torsion_angle_constraint": _Table(
        "dihedral", 4, ("angle_target_val",), "angle_lower_bound_val", "angle_upper_bound_val"
    ),
    "rdc_constraint": _Table("rdc", 2, ("target_value", "rdc_val"), "rdc_lower_bound", "rdc_upper_bound"),
    "j_three_bond_constraint": _Table(
        "jcoupling", 4, ("coupling_constant_val",), "coupling_constant_lower_bound", "coupling_constant_upper_bound"
    ),
}
_MEASUREMENTS = {
    "rdc": _Table("rdc", 2, ("val",), "val_min", "val_max"),
    "coupling_constant": _Table("jcoupling", 2, ("val",), "val_min", "val_max"),
    "homonucl_noe": _Table("volume", 2, ("val",), "val_min", "val_max"),
}
_UNREAD = {
    "atom_chem_shift": ("chemical shifts", "not restraints"),
    "ca_cb_constraint": ("chemical-shift restraints", "not supported"),
    "h_chem_shift_constraint": ("chemical-shift restraints", "not supported"),
    "saxs_constraint": ("SAXS points", "not supported"),
    "dipolar_coupling": ("solid-state dipolar couplings", "not supported"),
    **{
        f"{prefix}_constraint_conv_err": ("deposited restraints", "the archive could not convert them")
        for prefix in ("gen_dist", "dist", "ta", "rdc")
    },
}


def holds_nmrstar(text: Text) -> bool:
    return star.dialect(text) == "nmrstar"


def read_nmrstar(text: Text) -> Contents:
    block = star.parse(text)
    skipped = _unread(block)
    rows = [row for category in _RESTRAINTS for row in block.rows(category)]
    assembly = read_assembly(block, rows, skipped)
    restraints = [found for frame in block.frames for found in _lists(frame, _RESTRAINTS, assembly, skipped)]
    measured = [found for frame in block.frames for found in _lists(frame, _MEASUREMENTS, assembly, skipped)]
    lists = restraints + list(_unrepeated(measured, restraints, skipped))
    # Lists with a Block_ID were cut from a free-text deposit by a program, which can miss the end of a table.
    by_bond = any(frame.tags.get("block_id") for frame in block.frames)
    links = list(read_links(block, assembly, skipped))
    return assembly.pieces.contents(text, separate_media(lists, by_bond), links, skipped)


def _unread(block: Block) -> Skipped:
    skipped = Counter({("data blocks", "only the first is read"): block.others})
    for category, reason in _UNREAD.items():
        skipped[reason] += len(block.rows(category))
    for frame in block.frames:
        peaks = frame.rows("peak_row_format") or frame.rows("peak")
        skipped["peaks", "not restraints"] += len({row.get("id") for row in peaks})
        if frame.category.endswith("constraint_list") and _RESTRAINTS.keys().isdisjoint(frame.loops):
            skipped["restraint lists", "only quoted as text, in another format"] += bool(frame.tags.get("text_data"))
    converted = {frame.tags.get("block_id") for frame in block.frames if frame.category.endswith("constraint_list")}
    for row in block.rows("constraint_file"):
        kind = row.get("constraint_type").lower()
        unconverted = row.get("block_id") and row.get("block_id") not in converted
        if unconverted and kind in ("distance", "dihedral angle", "dipolar coupling", "coupling constant"):
            skipped[f"{kind} lists", "they are only in the deposited .mr file"] += 1
    return skipped


def _lists(frame: Frame, tables: Mapping[str, _Table], assembly: Assembly, skipped: Skipped) -> Iterator[RestraintList]:
    tags = frame.tags
    name = re.sub(r"^nef_[a-z]+_restraint_list_?", "", frame.name, flags=re.IGNORECASE)
    for category in filter(tables.__contains__, frame.loops):
        rows = list(_flattened(frame)) if category == "dist_constraint" else frame.rows(category)
        for (table, code), part in _parts(rows, tables[category], tags, skipped).items():
            labelled = is_labelled(part)
            members = [_member(row, table, assembly.sites(row, table.atoms, labelled)) for row in part]
            yield RestraintList(
                table.kind,
                f"{name} {code}".strip(),
                combine(members, table.kind, skipped),
                origin_of(tags.get("constraint_type", "nef_constraint_origin")) if table is _DISTANCES else "",
                _medium(frame) if table.kind == "rdc" else "",
            )


def _parts(rows: Sequence[Row], table: _Table, tags: Row, skipped: Skipped) -> dict[tuple[_Table, str], list[Row]]:
    """Set apart intensities that have no distance, and each type of J coupling, which has its own Karplus curve."""
    if re.search("count|distance", unit := tags.get("homonuclear_noe_val_type").lower()):
        skipped["NOE measurements", f"given as {unit}, not as volumes"] += len(rows)
        return {}
    with_distance = {row.get("id") for row in rows if row.get(*_DISTANCES.value, _DISTANCES.lower, _DISTANCES.upper)}
    parts = defaultdict(list)
    for row in rows:
        code = row.get("code").upper()
        if code and not code.startswith(("3J", "J3")):
            skipped[f"{code} couplings", "not over three bonds"] += 1
        elif table is _DISTANCES and row.get("id") not in with_distance and row.get("intensity_val"):
            parts[_INTENSITIES, ""].append(row)
        else:
            parts[table, code].append(row)
    return parts


def _member(row: Row, table: _Table, sites: tuple[Site, ...]) -> Member:
    restraint = restraint_of(row, sites, table.value, table.lower, table.upper)
    if table.kind == "dihedral":
        restraint = widened(restraint, row.number("angle_target_val_err"))
    if table.kind == "rdc":
        restraint = scaled(restraint, row, "rdc_val_scale_factor")
    if (logic := row.get("member_logic_code").upper()) not in ("", "OR", "AND"):
        raise row.error(f"the logic code is {logic!r}, not OR or AND")
    return Member(row.get("id"), row.get("combination_id"), logic, restraint)


def _flattened(frame: Frame) -> Iterator[Row]:
    """The older distance lists, which keep logic, atoms and numbers in three loops, as rows of the newer kind."""
    values = {(row.get("constraint_id"), row.get("tree_node_id")): row for row in frame.rows("dist_constraint_value")}
    shared = {constraint: row for (constraint, _), row in reversed(values.items())}
    logics: dict[str, set[str]] = defaultdict(set)
    for row in frame.rows("dist_constraint_tree"):
        logics[row.get("constraint_id")] |= {row.get("logic_operation").upper()} - {""}
    for (constraint, node), sides in _nodes(frame).items():
        value = values.get((constraint, node)) or shared.get(constraint)
        # Checked here, so that an error names the line that the number is on.
        fields = {tag: value.get(tag) for tag in _TREE_NUMBERS if value and value.number(tag) is not None}
        # A tree that mixes AND with OR is weakened to OR, which it implies.
        fields["id"] = f"{constraint} {node}" if logics[constraint] == {"AND"} else constraint
        for first, second in product(*sides):
            yield first.with_fields(fields | first.fields("_1") | second.fields("_2"))


def _nodes(frame: Frame) -> dict[tuple[str, str], tuple[list[Row], list[Row]]]:
    """The atoms on either side, by constraint and node."""
    nodes: dict[tuple[str, str], tuple[list[Row], list[Row]]] = defaultdict(lambda: ([], []))
    for row in frame.rows("dist_constraint"):
        row.require("tree_node_member_constraint_id")
        if (side := row.get("constraint_tree_node_member_id")) not in ("1", "2"):
            raise row.error(f"Constraint_tree_node_member_ID is {side!r}, not 1 or 2")
        nodes[row.get("tree_node_member_constraint_id"), row.get("tree_node_member_node_id")][int(side) - 1].append(row)
    for first, second in nodes.values():
        if not 0 < len(first) * len(second) <= MAX_PAIRS:
            raise (first + second)[0].error(f"a distance needs atoms on both sides, and at most {MAX_PAIRS} pairs")
    return nodes


def _medium(frame: Frame) -> str:
    """The tensor of restraints, or the samples and conditions of measurements."""
    tags = frame.tags
    if samples := sorted({row.get("sample_label", "sample_id") for row in frame.rows("rdc_experiment")} - {""}):
        conditions = tags.get("sample_condition_list_label", "sample_condition_list_id")
        return " ".join([*samples, conditions]).replace("$", "").strip()
    chain = tags.get("tensor_auth_asym_id", "tensor_entity_assembly_id")
    return medium_of(tags, chain, tags.get("tensor_auth_seq_id", "tensor_comp_index_id", "tensor_seq_id"))


def _unrepeated(
    measured: Iterable[RestraintList], restraints: Sequence[RestraintList], skipped: Skipped
) -> Iterator[RestraintList]:
    """Leave out the measurements that the restraints were made from. Their values may have been rescaled."""
    coupled = {atoms_of(rdc) for found in restraints if found.kind == "rdc" for rdc in found.restraints}
    kinds = {found.kind for found in restraints if found.restraints and found.origin in ("", "noe")}
    for found in measured:
        if found.kind == "rdc":
            repeated = 2 * sum(atoms_of(rdc) in coupled for rdc in found.restraints) > len(found.restraints)
        else:
            repeated = found.kind in kinds or (found.kind == "volume" and "distance" in kinds)
        if repeated:
            skipped[f"{found.kind} measurements", "the file also has them as restraints"] += len(found.restraints)
        else:
            yield found
