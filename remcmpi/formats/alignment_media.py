"""Tell which RDCs of a NEF or NMR-STAR file share an alignment medium, and so a tensor."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from remcmpi.formats.records import Restraint, RestraintList
from remcmpi.formats.star import Row
from remcmpi.molecule.sequence import Site

#: Fewer RDCs than this say little beyond the five elements of their tensor.
FEWEST_RDCS = 10


def medium_of(tags: Row, chain: str, number: str) -> str:
    """A list's tensor, by its dummy residue or else by its magnitude and rhombicity."""
    if number:
        return f"tensor {chain} {number}" if chain else f"tensor {number}"
    magnitude, rhombicity = tags.number("tensor_magnitude"), tags.number("tensor_rhombicity")
    return f"Da {magnitude:g}, R {rhombicity:g}" if magnitude and rhombicity is not None else ""


def separate_media(lists: Sequence[RestraintList], by_bond: bool = False) -> list[RestraintList]:
    """Undo what converters do to RDCs: one medium's name on several, and several tables in one list.

    A wrongly shared tensor bends the structure, while a needless one only costs five parameters. Empty lists go.
    """
    named: dict[str, list[Restraint]] = defaultdict(list)
    for found in lists:
        named[found.medium] += found.restraints if found.medium else ()
    trusted = {medium for medium, rdcs in named.items() if medium and _remeasured(rdcs, {}) < FEWEST_RDCS}
    separated = []
    for found in lists:
        if found.kind != "rdc" or found.medium in trusted:
            separated.append(found)
            continue
        tables = _tables(found.restraints, by_bond)
        for count, table in enumerate(tables, 1):
            name = f"{found.name} part {count}".strip() if len(tables) > 1 else found.name
            separated.append(found._replace(name=name, restraints=tuple(table), medium=""))
    return [found for found in separated if found.restraints]


def atoms_of(restraint: Restraint) -> frozenset[Site]:
    return frozenset(site for sites in restraint.alternatives for site in sites if isinstance(site, Site))


def _tables(rdcs: Sequence[Restraint], by_bond: bool) -> list[list[Restraint]]:
    """Cut where the residues start over with new values for the same atoms or, if `by_bond`, with other bonds."""
    tables: list[list[Restraint]] = [[]]
    values: dict[frozenset[Site], float | None] = {}
    bonds: set[frozenset[str]] = set()
    for run in _runs(rdcs):
        names = {frozenset(site.atom for site in atoms_of(rdc)) for rdc in run}
        other = _remeasured(run, values) >= FEWEST_RDCS or (by_bond and bonds.isdisjoint(names))
        if other and min(len(run), len(tables[-1])) >= FEWEST_RDCS:
            tables.append([])
            values, bonds = {atoms_of(rdc): rdc.value for rdc in run}, set()
        tables[-1] += run
        bonds |= names
    return tables


def _runs(rdcs: Sequence[Restraint]) -> list[list[Restraint]]:
    """Stretches that go forward along the sequence."""
    runs: list[list[Restraint]] = []
    previous = ("", 0)
    for rdc in rdcs:
        position = min((site.chain, site.number) for site in atoms_of(rdc))
        if not runs or position < previous:
            runs.append([])
        runs[-1].append(rdc)
        previous = position
    return runs


def _remeasured(rdcs: Iterable[Restraint], values: dict[frozenset[Site], float | None]) -> int:
    """How many differ from an earlier value for the same atoms. Adds the new ones to `values`."""
    return sum(values.setdefault(atoms_of(rdc), rdc.value) != rdc.value for rdc in rdcs)
