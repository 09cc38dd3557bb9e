"""Restraints on their way from a file's lists to data sets."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from remcmpi.formats.records import RestraintList
from remcmpi.molecule.sequence import Site

AtomGroups = tuple[tuple[int, ...], ...]  # sorted pairs, or the four atoms of an angle

_MEMBER = re.compile(r"(\w+)[XYxy][%*#]?")


class Dropped(Exception):
    """A restraint cannot be used, and is counted under this reason."""


class Faulty(Exception):
    """A restraint is wrong, for this cause."""


def member_pair(site: Site) -> Site | None:
    """The pair of which a site names one member, with no stereospecific assignment, if it does.

    >>> member_pair(Site("A", 5, "LEU", "HDy%")).atom
    'HD'
    """
    found = _MEMBER.fullmatch(site.atom)
    return site._replace(atom=found[1]) if found else None


class Row(NamedTuple):
    """A restraint with its atoms found, and its numbers still as the file has them."""

    atoms: AtomGroups
    value: float | None
    lower: float | None
    upper: float | None
    line: int
    members: tuple[Site, ...] = ()  # as written, where it names one of a pair that is not assigned, such as HBx
    chainless: bool = False  # it names no chain, and so holds for each of several identical ones
    copy: bool = False  # made for an identical chain, and so not counted as read or dropped

    @property
    def reach(self) -> float:
        """The longest that a distance may be. A value that only repeats a lower limit sets none."""
        if self.upper is None and self.value == self.lower:
            return float("inf")
        return next((limit for limit in (self.upper, self.value) if limit is not None), float("inf"))

    @property
    def arc(self) -> tuple[float, float]:
        """Where a dihedral's range starts, and its width, in degrees."""
        if self.lower is None or self.upper is None:
            return self.value or 0.0, 0.0
        width = self.upper - self.lower
        return self.lower, width if width >= 0 else width % 360

    def as_measured(self) -> Row:
        """With its value, or else the middle of its limits, as both limits."""
        value = ((self.lower or 0.0) + (self.upper or 0.0)) / 2 if self.value is None else self.value
        return self._replace(value=value, lower=value, upper=value)


@dataclass(eq=False)
class Draft:
    """The restraints of one list that can share a weight."""

    path: Path
    listed: RestraintList
    kind: str
    label: str  # what sets it apart from the list's other drafts of this kind
    read: int = 0
    rows: list[Row] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)
    likelihood: str = "gaussian"
    constants: dict[str, Any] = field(default_factory=dict)

    @property
    def holds_distances(self) -> bool:
        return self.listed.kind in ("distance", "volume", "fret")

    def add(self, outcome: Row | str) -> None:
        """A row, or why a restraint has none."""
        self.read += 1
        if isinstance(outcome, Row):
            self.rows.append(outcome)
        else:
            self.dropped[outcome] += 1

    def drop(self, reason: str, unwanted: Callable[[Row], bool]) -> None:
        self.sift(lambda row: reason if unwanted(row) else row)

    def sift(self, outcome_of: Callable[[Row], Row | str]) -> None:
        """Replace each row by another, or drop it for a reason."""
        rows, self.rows = self.rows, []
        for row in rows:
            if isinstance(outcome := outcome_of(row), Row):
                self.rows.append(outcome)
            elif not row.copy:
                self.dropped[outcome] += 1


def merge_duplicates(
    drafts: Sequence[Draft], key: Callable[[Draft, Row], Hashable], rank: Callable[[Row], float] = lambda row: 0.0
) -> None:
    """Of the rows with one key, in any list or file, keep the first of the lowest rank: a repeat is no new evidence."""
    best: dict[Hashable, tuple[Row, Draft]] = {}
    for draft in drafts:
        for row in draft.rows:
            if rank(row) < rank(best.setdefault(same := key(draft, row), (row, draft))[0]):
                best[same] = row, draft

    def outcome_of(draft: Draft, row: Row) -> Row | str:
        kept, owner = best[key(draft, row)]
        place = "" if owner.path == draft.path else f" in {owner.path.name}"
        return row if kept is row else f"duplicate of another restraint{place}"

    for draft in drafts:
        draft.sift(partial(outcome_of, draft))
