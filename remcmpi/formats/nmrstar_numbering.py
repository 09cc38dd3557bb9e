"""Choose among the numberings that an NMR-STAR file gives its residues."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from remcmpi.formats.star import Block, Row
from remcmpi.formats.star_chains import Listed, Place, place_of

Label = tuple[str, str]  # the file's own address of a residue: Entity_assembly_ID and Comp_index_ID

# Chain, number, insertion code, residue and atom: as in the PDB entry, and as the authors wrote them.
PDB_TAGS = ("pdb_strand_id", "pdb_residue_no", "pdb_ins_code", "pdb_residue_name", "pdb_atom_name")
AUTHOR_TAGS = ("auth_asym_id", "auth_seq_id", "", "auth_comp_id", "auth_atom_id")
_AGREEMENT = 0.9  # of the rows that number a residue, for their numbering to count as consistent


class Labels(NamedTuple):
    """Finds the residue that a row means."""

    places: Mapping[Label, Place]
    sole: Mapping[str, str]  # Entity_ID -> Entity_assembly_ID where there is one copy, also for ""

    def label(self, row: Row, suffix: str) -> Label:
        copy = row.get(f"entity_assembly_id{suffix}") or self.sole.get(row.get(f"entity_id{suffix}"), "")
        return copy, row.get(f"comp_index_id{suffix}", f"seq_id{suffix}")


def number_residues(
    block: Block, restraints: Sequence[Row], sequence: Mapping[Label, Listed], labels: Labels
) -> dict[Label, Place]:
    """The first that is consistent of the PDB's numbers, the authors' and the file's own."""
    in_sequence = (
        (label, entry.row.get("auth_asym_id"), entry.row.get("auth_seq_id")) for label, entry in sequence.items()
    )
    for claims in (
        _schemes(block, labels),
        _claims(restraints, labels, PDB_TAGS),
        in_sequence,
        _claims(restraints, labels, AUTHOR_TAGS),
    ):
        if places := _agreed(claims, sequence):
            return places
    return {label: entry.residue.place for label, entry in sequence.items()}


def _schemes(block: Block, labels: Labels) -> Iterator[tuple[Label, str, str]]:
    for row in block.rows("pdbx_poly_seq_scheme") + block.rows("pdbx_nonpoly_scheme"):
        code = row.get("pdb_seq_num") + row.get("pdb_ins_code")
        yield labels.label(row, ""), row.get("pdb_chain_id", "pdb_strand_id"), code


def _claims(restraints: Sequence[Row], labels: Labels, tags: Sequence[str]) -> Iterator[tuple[Label, str, str]]:
    """The other chain and number that restraints give a residue."""
    for row in restraints:
        for suffix in ("", "_1", "_2", "_3", "_4"):
            if not row.get(tags[1] + suffix):
                continue
            chain, number, insertion, residue, atom = (row.get(tag + suffix) for tag in tags)
            # The archive sorts a pair in one set of columns and not in the others, so check that they match.
            same_atom = tags is AUTHOR_TAGS or atom in ("", row.get(f"atom_id{suffix}"))
            if same_atom and residue[:3].upper() in ("", row.get(f"comp_id{suffix}").upper()):
                yield labels.label(row, suffix), chain, number + insertion


def _agreed(claims: Iterable[tuple[Label, str, str]], sequence: Mapping[Label, Listed]) -> dict[Label, Place]:
    """A place for every residue, or nothing if the claims contradict each other."""
    votes: dict[Label, Counter[Place]] = defaultdict(Counter)
    for (label, chain, code), count in Counter(claims).items():
        if label in sequence and (place := place_of(chain or sequence[label].residue.chain, code)):
            votes[label][place] += count
    winners = {label: counts.most_common(1)[0] for label, counts in votes.items()}
    if not votes or sum(count for _, count in winners.values()) < _AGREEMENT * sum(map(Counter.total, votes.values())):
        return {}
    places = _extended({label: place for label, (place, _) in winners.items()}, sequence)
    return places if len(set(places.values())) == len(places) else {}


def _extended(known: Mapping[Label, Place], sequence: Mapping[Label, Listed]) -> dict[Label, Place]:
    """Number the other residues on from the last known one of their molecule, or back from its first."""
    shifts = {
        label: (known[label][0], known[label][1] - sequence[label].residue.number)
        for label in sequence
        if label in known
    }
    current = {copy: shift for (copy, _), shift in reversed(shifts.items())}
    places = {}
    for label, (_, residue, _) in sequence.items():
        chain, shift = current[label[0]] = shifts.get(label) or current.get(label[0], (residue.chain, 0))
        places[label] = known.get(label, (chain, residue.number + shift, residue.insertion))
    return places
