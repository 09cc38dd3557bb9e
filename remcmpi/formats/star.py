"""STAR, the syntax of NEF and NMR-STAR: save frames, their loops as rows, and the line that each row is on."""

import logging
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple

from remcmpi.errors import InputError
from remcmpi.formats.records import Text

MAX_TAGS = 100_000  # pynmrstar's time grows with the square of a frame's tags
MAX_NUMBER = 1e30

_OPENING = re.compile(r"(?:\s|#.*)*+(?:data|save)_", re.IGNORECASE)
_LANDMARK = re.compile(r"\n;(?s:.*?)(?=\n;)\n;|\n[ \t]*+(save_|_nef_)", re.IGNORECASE)
_TAG = re.compile(r"\s_")
_WORD = re.compile(r"""#.*|'.*?(?:'(?!\S)|$)|".*?(?:"(?!\S)|$)|\S+""")
_NUMBER = re.compile(r"[+-]?(?:\d++\.?\d*+|\.\d++)(?:[eE][+-]?\d++)?", re.ASCII)
_NULLS = frozenset([".", "?", ""])


class Row(NamedTuple):
    """A row of a loop, or a frame's own tags. Tags are in lower case, without their category."""

    path: Path
    line: int
    columns: Mapping[str, int]
    values: Sequence[str]

    def get(self, *tags: str) -> str:
        """The first of these tags that has a value, or ""."""
        for tag in tags:
            if (column := self.columns.get(tag)) is not None and (value := self.values[column].strip()) not in _NULLS:
                return value
        return ""

    def number(self, *tags: str) -> float | None:
        """The first of these tags that has a value, which must be a number."""
        if not (value := self.get(*tags)):
            return None
        if _NUMBER.fullmatch(value) and abs(number := float(value)) < MAX_NUMBER:
            return number
        raise self.error(f"{next(filter(self.get, tags))} is {value[:40]!r}, which is not a usable number")

    def require(self, *tags: str) -> None:
        for tag in tags:
            if tag not in self.columns:
                raise self.error(f"this loop has no column {tag}")

    def error(self, cause: str) -> InputError:
        return InputError(cause, self.path, self.line)

    def fields(self, suffix: str = "") -> dict[str, str]:
        """The values by tag, with `suffix` added to each tag."""
        return {tag + suffix: self.values[column] for tag, column in self.columns.items()}

    def with_fields(self, fields: Mapping[str, str]) -> Row:
        """Other values, on the same line."""
        return Row(self.path, self.line, {tag: column for column, tag in enumerate(fields)}, list(fields.values()))


class Frame(NamedTuple):
    """A save frame. Categories are in lower case, without the leading underscore."""

    name: str
    category: str
    tags: Row
    loops: Mapping[str, Sequence[Row]]

    def rows(self, category: str) -> Sequence[Row]:
        return self.loops.get(category, ())


class Block(NamedTuple):
    """A file's first data block."""

    frames: tuple[Frame, ...]
    others: int  # data blocks after it, which NEF's specification tells a program to leave alone

    def rows(self, category: str) -> list[Row]:
        return [row for frame in self.frames for row in frame.rows(category)]


class _Layout(NamedTuple):
    """Where the words are, counted from 0. pynmrstar keeps no line numbers."""

    totals: list[int]  # words up to the end of each line
    loops: list[int]  # each "loop_"
    blocks: list[int]  # each "data_" that follows a frame

    def line(self, word: int) -> int:
        return bisect_right(self.totals, word) + 1


def dialect(text: Text) -> Literal["nef", "nmrstar", ""]:
    """Which of the two a file is, whatever it quotes in text fields. mmCIF has no save frames, so is neither."""
    if not _OPENING.match(text.content):
        return ""
    framed = False
    for found in _LANDMARK.finditer(text.content):
        if (word := (found[1] or "").lower()) == "_nef_":
            return "nef"
        framed |= word == "save_"
    return "nmrstar" if framed else ""


def parse(text: Text) -> Block:
    if excess := next(islice(_TAG.finditer(text.content), MAX_TAGS, None), None):
        raise text.error(f"has more tags than the limit of {MAX_TAGS:,}", excess.end())
    lines = text.content.split("\n")
    layout = _layout(lines)
    first_block = lines[: layout.line(layout.blocks[0]) - 1] if layout.blocks else lines
    entry = _entry("\n".join([*first_block, ""]), text.path)
    starts = iter(layout.loops)
    return Block(tuple(_frame(frame, starts, layout, text.path) for frame in entry.frame_list), len(layout.blocks))


def _entry(content: str, path: Path) -> Any:
    import pynmrstar

    # It warns of harmless things, such as an empty loop.
    logger = logging.getLogger("pynmrstar")
    disabled, logger.disabled = logger.disabled, True
    try:
        return pynmrstar.Entry.from_string(content)
    except ValueError as error:
        cause = " ".join(str(getattr(error, "message", error)).split())
        raise InputError(f"is not valid STAR: {cause[:300]}", path, getattr(error, "line_number", None)) from None
    finally:
        logger.disabled = disabled


def _frame(frame: Any, starts: Iterator[int], layout: _Layout, path: Path) -> Frame:
    loops = {}
    for loop in frame.loops:
        columns, width = _columns(loop.tags), len(loop.tags)
        first = next(starts) + 1 + width
        if loop.data:
            rows = [Row(path, layout.line(first + i * width), columns, row) for i, row in enumerate(loop.data)]
            loops[loop.category[1:].lower()] = rows
    line = min((rows[0].line for rows in loops.values()), default=1)
    tags = Row(path, line, _columns(tag for tag, _ in frame.tags), [value for _, value in frame.tags])
    return Frame(frame.name, frame.tag_prefix[1:].lower(), tags, loops)


def _columns(tags: Iterable[str]) -> dict[str, int]:
    return {tag.lower(): column for column, tag in enumerate(tags)}


def _layout(lines: Iterable[str]) -> _Layout:
    layout = _Layout([], [], [])
    total, last = 0, ""
    for words in _words(lines):
        if "loop_" in words:
            layout.loops.extend(total + i for i, word in enumerate(words) if word == "loop_")
        if words and last == "save_" and words[0].startswith("data_"):
            layout.blocks.append(total)
        total, last = total + len(words), words[-1] if words else last
        layout.totals.append(total)
    return layout


def _words(lines: Iterable[str]) -> Iterator[list[str]]:
    """Each line's words in lower case. A text field, between two lines that start with ";", is one word."""
    quoting = False
    for line in map(str.lower, lines):
        if line.startswith(";"):
            quoting = not quoting
            yield [";"] if quoting else _split(line[1:])
        else:
            yield [] if quoting else _split(line)


def _split(line: str) -> list[str]:
    if "#" in line or "'" in line or '"' in line:
        return [word for word in _WORD.findall(line) if word[0] != "#"]
    return line.split()
