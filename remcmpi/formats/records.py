"""What goes into a reader, a file's text, and the plain records that come out of it."""

import gzip
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from remcmpi.errors import InputError
from remcmpi.molecule.selection import Selection

MAX_CHARACTERS = 100_000_000

Kind = Literal["distance", "dihedral", "jcoupling", "rdc", "other"]


class Restraint(NamedTuple):
    """One restraint as its file gives it, not yet checked against a molecule."""

    kind: Kind
    line: int
    alternatives: tuple[tuple[Selection, ...], ...]  # possible assignments; a distance has two selections each
    numbers: tuple[float, ...]  # in the file's order and units
    fields: Mapping[str, float]  # named extras, by their first four letters: "weig", "volu", "ppm1"


class RestraintFile(NamedTuple):
    path: Path
    restraints: tuple[Restraint, ...]
    skipped: dict[tuple[str, str], int]  # (what, why) -> count, for all that is not a restraint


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
            content = file.read(MAX_CHARACTERS + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot be read: {getattr(error, 'strerror', None) or error}", path) from None
    if len(content) > MAX_CHARACTERS:
        raise InputError(f"is longer than the limit of {MAX_CHARACTERS:,} characters", path)
    if "\0" in content:
        raise InputError("is binary or UTF-16; save it as plain text in UTF-8", path)
    return Text(path, content)
