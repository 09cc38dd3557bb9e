"""Make restraints from the rows of a NEF or NMR-STAR list, joining those that share an id."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from remcmpi.formats import star
from remcmpi.formats.records import Kind, Restraint, Skipped
from remcmpi.formats.star import Row
from remcmpi.molecule.sequence import Site

_ORIGINS = {
    **dict.fromkeys(("hydrogen bond", "hydrogen bonds", "h bond", "hbonds"), "hbond"),
    **dict.fromkeys(("disulfide bond", "disulphide", "disulphide bond", "ssbond"), "disulfide"),
    **dict.fromkeys(("roe", "noe build up", "roe build up"), "noe"),
    **dict.fromkeys(("general distance", "undefined", "unknown"), ""),
    "cross link": "crosslink",
}


class Member(NamedTuple):
    """One row of a restraint, or several that have been joined."""

    id: str
    combination: str  # rows that share one must all hold
    logic: str  # NMR-STAR's "AND", "OR" or ""
    restraint: Restraint  # without alternatives if an atom is not in the molecule


def origin_of(written: str) -> str:
    words = " ".join(re.split(r"[\s_-]+", written.lower()))
    return _ORIGINS.get(words, words)


def restraint_of(row: Row, sites: tuple[Site, ...], value: Sequence[str], lower: str, upper: str) -> Restraint:
    """From the tags that hold a row's numbers."""
    weight = row.number("weight")
    if weight is not None and weight < 0:
        raise row.error(f"the weight is negative: {weight:g}")
    numbers = row.number(*value), row.number(lower), row.number(upper)
    return Restraint(row.line, (sites,) if sites else (), *numbers, 1.0 if weight is None else weight)


def widened(dihedral: Restraint, uncertainty: float | None) -> Restraint:
    """A dihedral without limits gets them from its uncertainty."""
    if not uncertainty or dihedral.value is None or (dihedral.lower, dihedral.upper) != (None, None):
        return dihedral
    return dihedral._replace(lower=dihedral.value - abs(uncertainty), upper=dihedral.value + abs(uncertainty))


def scaled(rdc: Restraint, row: Row, tag: str) -> Restraint:
    """The file has RDCs as measured, and a factor that makes those of a list comparable."""
    if (scale := row.number(tag)) is None:
        return rdc
    if scale == 0:
        raise row.error(f"{tag} is 0, which would erase the coupling; write 1 for no scaling")
    value, lower, upper = (None if number is None else number * scale for number in _numbers(rdc))
    return rdc._replace(value=value, lower=lower if scale > 0 else upper, upper=upper if scale > 0 else lower)


def combine(members: Iterable[Member], kind: Kind, skipped: Skipped) -> tuple[Restraint, ...]:
    """Join the rows of each restraint. Those that cannot be expressed are counted in `skipped`."""
    grouped: dict[str | int, list[Member]] = defaultdict(list)
    for index, member in enumerate(members):
        grouped[member.id or index].append(member)
    restraints: list[Restraint] = []
    for group in grouped.values():
        if isinstance(joined := _joined(group, kind), str):
            skipped[f"{kind} restraints", joined] += 1
        else:
            restraints += joined
    return tuple(restraints)


def _joined(group: Sequence[Member], kind: Kind) -> list[Restraint] | str:
    """The restraints that the rows of one id amount to, or why there are none.

    Rows that must all hold are separate restraints. (a AND b) OR (c AND d), which is how an ambiguous hydrogen bond
    is written, becomes what it implies: (a OR c) AND (b OR d).
    """
    group = [member for member in group if member.restraint.weight] or group
    # Dropping only the unknown alternative would claim that one of the others holds.
    if not all(member.restraint.alternatives for member in group):
        return "an atom is unassigned, or not in the molecule"
    if not any(_has_numbers(member.restraint) for member in group):
        return "no value or limit is given"
    if len(group) == 1:
        return [group[0].restraint]
    terms = _terms(group)
    if len({len(term) for term in terms}) != 1:
        return "their mixture of AND and OR is not supported"
    columns = list(zip(*terms, strict=True))
    if kind != "distance" and any(len({_numbers(r) for r in column if _has_numbers(r)}) > 1 for column in columns):
        return "their alternatives have different values or limits"
    return sorted(filter(_has_numbers, map(_either, columns)), key=lambda restraint: restraint.line)


def _terms(group: Sequence[Member]) -> list[list[Restraint]]:
    """Lists of restraints that hold together, of which one must hold. Each has its shortest distance first."""
    logics = {member.logic for member in group if not member.combination}
    if {"AND", "OR"} <= logics:
        return []
    terms: dict[object, dict[object, list[Restraint]]] = defaultdict(lambda: defaultdict(list))
    for index, member in enumerate(group):
        term = member.combination or ("AND" if "AND" in logics else index)
        # Inside a combination, NMR-STAR spells a wildcard out as rows marked OR.
        terms[term][_numbers(member.restraint) if member.logic == "OR" else index].append(member.restraint)
    return [sorted(map(_either, term.values()), key=_reach) for term in terms.values()]


def _either(options: Sequence[Restraint]) -> Restraint:
    """One of several holds. Where their limits differ, only the loosest are certain."""
    if len(options) == 1:
        return options[0]
    given = [option for option in options if _has_numbers(option)] or options
    lowers = [option.lower for option in given if option.lower is not None]
    return max(given, key=_reach)._replace(
        line=min(option.line for option in options),
        alternatives=tuple(dict.fromkeys(atoms for option in options for atoms in option.alternatives)),
        lower=min(lowers) if len(lowers) == len(given) else None,
        weight=max(option.weight for option in options),
    )


def _numbers(restraint: Restraint) -> tuple[float | None, float | None, float | None]:
    return restraint.value, restraint.lower, restraint.upper


def _has_numbers(restraint: Restraint) -> bool:
    return _numbers(restraint) != (None, None, None)


def _reach(restraint: Restraint) -> float:
    return next((number for number in (restraint.upper, restraint.value) if number is not None), star.MAX_NUMBER)
