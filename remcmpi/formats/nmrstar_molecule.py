"""The molecule of an NMR-STAR file: its sequence, its covalent links, and the atoms that a row means."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from remcmpi.formats.nmrstar_numbering import AUTHOR_TAGS, PDB_TAGS, Label, Labels, number_residues
from remcmpi.formats.records import Skipped
from remcmpi.formats.star import Block, Frame, Row
from remcmpi.formats.star_chains import Listed, Pieces, Place, atom_name, cut_chains, listed, place_of
from remcmpi.molecule.sequence import THREE_LETTERS, Link, Site

MAX_RESIDUES = 100_000  # a few lines can ask for many copies of a long entity


class Assembly(NamedTuple):
    """The molecule, and how rows address its residues."""

    labels: Labels
    pieces: Pieces

    def sites(self, row: Row, count: int, labelled: bool) -> tuple[Site, ...]:
        """All of a row's atoms, or none if one is not in the molecule."""
        sites = [self._labelled(row, f"_{n}") if labelled else self._written(row, f"_{n}") for n in range(1, count + 1)]
        return tuple(site for site in sites if site) if all(sites) else ()

    def _labelled(self, row: Row, suffix: str) -> Site | None:
        copy, index = label = self.labels.label(row, suffix)
        if not index:
            return None
        if not self.labels.places:
            place = place_of(_letter(copy), index)
        elif (place := self.labels.places.get(label)) is None:
            raise row.error(f"residue {index} of entity assembly {copy or '(not given)'} is not in the sequence")
        return self.pieces.site(place, row.get(f"comp_id{suffix}"), _atom(row, suffix))

    def _written(self, row: Row, suffix: str) -> Site | None:
        tags = PDB_TAGS if row.get(f"pdb_residue_no{suffix}") else AUTHOR_TAGS
        chain, number, insertion, residue, atom = (row.get(tag + suffix) for tag in tags)
        chain = chain or row.get(f"auth_entity_assembly_id{suffix}")
        return self.pieces.site(place_of(_letter(chain), number + insertion), residue, atom)


def is_labelled(rows: Sequence[Row]) -> bool:
    """Lists that were only parsed, and never matched to the sequence, have just the authors' columns."""
    return any(row.get("comp_index_id_1", "seq_id_1") and row.get("atom_id_1") for row in rows)


def read_assembly(block: Block, restraints: Sequence[Row], skipped: Skipped) -> Assembly:
    """The rows of `restraints` may say how the residues are numbered."""
    copies = _copies(block)
    entities = Counter(row.get("entity_id") for row in copies.values())
    sole = {row.get("entity_id"): copy for copy, row in copies.items() if entities[row.get("entity_id")] == 1}
    sequence = _sequence(block, copies)
    if len(present := {copy for copy, _ in sequence}) == 1:
        sole = dict.fromkeys(["", "1", *entities], present.pop())
    places = number_residues(block, restraints, sequence, Labels({}, sole))
    deleted: dict[Label, list[str]] = defaultdict(list)
    for row in block.rows("entity_deleted_atom"):
        if (atom := row.get("atom_id").upper()).startswith("H"):
            deleted[Labels({}, sole).label(row, "")].append(f"-{atom}")
    numbered = [_renumbered(entry, places[label], deleted[label]) for label, entry in sequence.items()]
    return Assembly(Labels(places, sole), cut_chains(numbered, skipped))


def _renumbered(entry: Listed, place: Place, deleted: Sequence[str]) -> Listed:
    variant = entry.residue.variant or ",".join(deleted)
    residue = entry.residue._replace(chain=place[0], number=place[1], insertion=place[2], variant=variant)
    return entry._replace(residue=residue)


def _copies(block: Block) -> dict[str, Row]:
    """The molecules of the first assembly by Entity_assembly_ID. Without one, each entity is there once."""
    rows = next((frame.rows("entity_assembly") for frame in block.frames if frame.category == "assembly"), ())
    rows = rows or [frame.tags.with_fields({"id": key, "entity_id": key}) for key, frame in _entities(block).items()]
    return {row.get("id"): row for row in rows}


def _entities(block: Block) -> dict[str, Frame]:
    return {frame.tags.get("id") or "1": frame for frame in block.frames if frame.category == "entity"}


def _sequence(block: Block, copies: Mapping[str, Row]) -> dict[Label, Listed]:
    """Every residue, with the file's own numbers."""
    spelled: dict[str, list[Row]] = defaultdict(list)
    for row in next((frame.rows("chem_comp_assembly") for frame in block.frames if frame.category == "assembly"), ()):
        spelled[row.get("entity_assembly_id") or "1"].append(row)
    entities = {key: _monomers(frame) for key, frame in _entities(block).items()}
    chains = {
        copy: copies[copy].get("pdb_chain_id", "asym_id") if copy in copies else "" for copy in [*copies, *spelled]
    }
    if len({*chains.values()} - {""}) < len(chains):
        chains = {copy: _letter(str(count)) for count, copy in enumerate(chains, 1)}
    sequence: dict[Label, Listed] = {}
    for copy, chain in chains.items():
        rows = spelled.get(copy) or entities.get(copies[copy].get("entity_id"), ())
        if not rows and (spelled or entities):
            raise copies[copy].error(f"entity assembly {copy} has no sequence in this file")
        for count, row in enumerate(rows):
            index = row.get("comp_index_id", "seq_id", "num", "id")
            if (copy, index) in sequence:
                raise row.error(f"residue {index} of entity assembly {copy} is in the sequence twice")
            sequence[copy, index] = _listed(row, place_of(chain, index), first=count == 0)
        if len(sequence) > MAX_RESIDUES:
            raise rows[0].error(f"the assembly has more residues than the limit of {MAX_RESIDUES:,}")
    return sequence


def _monomers(entity: Frame) -> Sequence[Row]:
    if rows := entity.rows("entity_comp_index") or entity.rows("entity_poly_seq"):
        return rows
    if (name := entity.tags.get("nonpolymer_comp_id")) or entity.tags.get("type").lower() == "water":
        return [entity.tags.with_fields({"id": "1", "comp_id": name or "HOH"})]
    if not entity.tags.get("polymer_type").lower().startswith("polypeptide(l"):
        return ()
    letters = re.findall(r"\((\w+)\)|(\S)", entity.tags.get("polymer_seq_one_letter_code").upper()[:MAX_RESIDUES])
    names = [name or THREE_LETTERS.get(letter, "UNK") for name, letter in letters]
    return [entity.tags.with_fields({"id": str(index), "comp_id": name}) for index, name in enumerate(names, 1)]


def _listed(row: Row, place: Place | None, first: bool) -> Listed:
    # Two molecules may share a PDB chain, but no peptide bond.
    linking = row.get("sequence_linking") or ("start" if first else "")
    variant = row.get("auth_variant_id")
    variant = variant if variant.startswith(("+", "-")) else ""
    return listed(row, place, row.get("comp_id", "mon_id"), linking, variant, row.get("cis_residue"))


def read_links(block: Block, assembly: Assembly, skipped: Skipped) -> Iterator[Link]:
    bonds = block.rows("bond")
    entities = _entities(block)
    for copy, row in _copies(block).items():
        inner = entities[key].rows("entity_bond") if (key := row.get("entity_id")) in entities else ()
        within = {"entity_assembly_id_1": copy, "entity_assembly_id_2": copy}
        bonds += [bond.with_fields(bond.fields() | within) for bond in inner]
    for row in bonds:
        if row.get("type").lower() == "hydrogen":
            skipped["hydrogen bonds of the assembly", "not restraints"] += 1
        elif sites := assembly.sites(row, 2, is_labelled([row])):
            yield sites[0], sites[1]
        else:
            skipped["covalent links", "an atom is not in the molecule"] += 1


def _letter(chain: str) -> str:
    """The usual name of a numbered chain: A for 1."""
    return chr(ord("A") + int(chain) - 1) if re.fullmatch(r"[1-9]|1[0-9]|2[0-6]", chain) else chain


def _atom(row: Row, suffix: str) -> str:
    """Conversion from NEF turns HBx into HB2, which would claim a stereospecific assignment. Undo that."""
    atom, original = row.get(f"atom_id{suffix}"), row.get(f"auth_atom_name{suffix}", f"auth_atom_id{suffix}")
    if original[:2].upper() == atom[:2].upper() and original != atom:
        original = atom_name(original, row.get(f"comp_id{suffix}"))
        return atom if original.isupper() else original
    return atom
