"""What goes into a reader, a file's text, and the plain records that come out of it."""

import gzip
import zlib
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple

from remcmpi.errors import InputError
from remcmpi.molecule.selection import Selection
from remcmpi.molecule.sequence import Chemistry, Link, Site

MAX_CHARACTERS = 100_000_000
_PIECE = 2**20  # characters; a read sets aside as much memory as it asks for

Kind = Literal["distance", "volume", "dihedral", "jcoupling", "rdc", "fret"]
Skipped = Counter[tuple[str, str]]  # how many were left out, by what and why


class Restraint(NamedTuple):
    """One restraint as its file gives it, not yet checked against a molecule. None is what the file leaves out.

    | Kind      | An alternative                                      | Unit                                  |
    | distance  | two selections                                      | angstrom                              |
    | volume    | two selections                                      | any                                   |
    | dihedral  | four, or one Site whose atom is an angle such as PHI | degrees, from `lower` up to `upper`  |
    | jcoupling | four, or the two coupled nuclei                     | hertz                                 |
    | rdc       | two selections                                      | hertz                                 |
    | fret      | two selections                                      | efficiency                            |
    """

    line: int
    alternatives: tuple[tuple[Selection, ...], ...]  # possible assignments
    value: float | None = None
    lower: float | None = None
    upper: float | None = None
    weight: float = 1.0  # zero switches it off

    @property
    def selections(self) -> list[Selection]:
        return [selection for alternative in self.alternatives for selection in alternative]


class Karplus(NamedTuple):
    """J = a cos^2(angle + phase) + b cos(angle + phase) + c, in hertz and degrees."""

    a: float
    b: float
    c: float
    phase: float = 0.0


class RestraintList(NamedTuple):
    kind: Kind
    name: str  # as the file calls it, or ""
    restraints: tuple[Restraint, ...]
    origin: str = ""  # of distances, where the file says: "noe", "hbond", "disulfide", "crosslink", ...
    medium: str = ""  # of RDCs. Lists that name the same one share a tensor; "" is a medium of its own
    karplus: Karplus | None = None
    forster_radius: float | None = None  # angstrom
    linker: float | None = None  # angstrom, from an atom to its dye


class Contents(NamedTuple):
    """What every reader returns."""

    path: Path
    lists: tuple[RestraintList, ...] = ()
    chemistry: Chemistry | None = None  # where the file has the whole sequence
    links: tuple[Link, ...] = ()  # declared in a file that has no sequence
    skipped: Mapping[tuple[str, str], int] = {}  # (what, why) -> count, for all that is in no list
    cis: tuple[Site, ...] = ()  # the carbonyl carbons of cis peptides, declared in a file that has no sequence
    stereo: tuple[Site, ...] = ()  # atoms that are declared to be assigned stereospecifically
    format: str = ""

    def with_sites(self, change: Callable[[Site], Site], *kinds: Kind) -> Contents:
        """With every site changed, in the lists of these kinds."""

        def changed(restraint: Restraint) -> Restraint:
            options = (tuple(change(s) if isinstance(s, Site) else s for s in each) for each in restraint.alternatives)
            return restraint._replace(alternatives=tuple(options))

        lists = (
            each._replace(restraints=tuple(map(changed, each.restraints))) if each.kind in kinds else each
            for each in self.lists
        )
        return self._replace(lists=tuple(lists))


class Text(NamedTuple):
    """A file's content, with "\\n" ending every line."""

    path: Path
    content: str

    def error(self, cause: str, position: int) -> InputError:
        """An error at a character of the content."""
        return InputError(cause, self.path, self.content.count("\n", 0, position) + 1)


def read_text(path: Path) -> Text:
    """Read a text file, gzipped if its name ends in .gz."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
            content = "".join(islice(iter(partial(file.read, _PIECE), ""), MAX_CHARACTERS // _PIECE + 1))
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot be read: {getattr(error, 'strerror', None) or error}", path) from None
    if len(content) > MAX_CHARACTERS:
        raise InputError(f"is longer than the limit of {MAX_CHARACTERS:,} characters", path)
    if "\0" in content:
        raise InputError("is binary or UTF-16; save it as plain text in UTF-8", path)
    return Text(path, content)
