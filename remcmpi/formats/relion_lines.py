"""Where the tables of a RELION STAR file lie among its lines: for messages, and for edits that keep its text."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from remcmpi.errors import InputError

IMAGE = "rlnImageName"
_VALUE = re.compile(r"""#.*|"[^"]*"|'[^']*'|\S+""")


class Loop(NamedTuple):
    """Lines count from 1."""

    labels: list[str]
    label_lines: list[int]
    row_lines: list[int]


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield from enumerate(file, 1)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror or error}", path) from None
    except UnicodeError:
        raise InputError("is not plain text in UTF-8", path) from None


def find_loops(path: Path) -> list[Loop]:
    loops, inside = [], False
    for number, line in numbered_lines(path):
        line = line.lstrip()
        if line.startswith(("data_", "loop_")):
            if inside := line.startswith("loop_"):
                loops.append(Loop([], [], []))
        elif inside and line.startswith("_") and not loops[-1].row_lines:
            loops[-1].labels.append(line.split()[0][1:])
            loops[-1].label_lines.append(number)
        elif inside and line and line[0] != "#":
            loops[-1].row_lines.append(number)
    return loops


def find_loop(path: Path, label: str = IMAGE) -> Loop:
    """The first that has this column, or else an empty one."""
    return next((loop for loop in find_loops(path) if label in loop.labels), Loop([], [], []))


def row_line(path: Path, row: int, label: str = IMAGE) -> int | None:
    lines = find_loop(path, label).row_lines
    return lines[row] if row < len(lines) else None


def split_row(line: str) -> list[str]:
    """The text of each value.

    >>> split_row("1.50 'a b' # c")
    ['1.50', "'a b'"]
    """
    return [value for value in _VALUE.findall(line) if value[0] != "#"]


def refuse_ragged_rows(path: Path) -> None:
    widths = {number: len(loop.labels) for loop in find_loops(path) for number in loop.row_lines}
    for number, line in numbered_lines(path):
        if number in widths and (count := len(split_row(line))) != widths[number]:
            raise InputError(f"this row has {count} values, but its table has {widths[number]} columns", path, number)
