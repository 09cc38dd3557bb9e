"""Write a RELION 3.1 STAR file, or a copy of one with more columns."""

import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from remcmpi.errors import InputError
from remcmpi.formats.relion_lines import find_loop, numbered_lines, split_row
from remcmpi.formats.replacing import replacing

Columns = Mapping[str, NDArray[Any] | list[str]]  # by label, without its underscore

_NEEDS_QUOTES = re.compile(r"\s|#|^$|^_|^data_|^loop_")
_PIECE = 10_000  # rows, whose text is held at once


def write_star(path: Path, optics_table: Columns, particles_table: Columns) -> None:
    with replacing(path) as partial, partial.open("w", encoding="utf-8", errors="replace") as file:
        for name, table in (("optics", optics_table), ("particles", particles_table)):
            file.write(f"\n# version 30001\n\ndata_{name}\n\nloop_\n{_header(list(table))}")
            file.writelines(f"{row}\n" for row in _rows(table))


def add_columns(path: Path, source: Path, columns: Columns, without: Collection[str] = ()) -> None:
    """Copy `source`, with these columns last in its table of particles. Every other value keeps its text."""
    loop = find_loop(source)
    if any(len(column) != len(loop.row_lines) for column in columns.values()):
        raise InputError("has changed since it was read", source)
    kept = [k for k, label in enumerate(loop.labels) if label not in columns and label not in without]
    added, rows, labels = _rows(columns), set(loop.row_lines), set(loop.label_lines)
    with replacing(path) as partial, partial.open("w", encoding="utf-8") as file:
        for number, line in numbered_lines(source):
            if number in rows:
                if len(kept) < len(loop.labels) or "#" in line:
                    values = split_row(line)
                    line = " ".join(values[k] for k in kept)
                file.write(f"{line.rstrip()} {next(added, '')}\n")
            elif number not in labels:
                file.write(line)
            elif number == loop.label_lines[0]:
                file.write(_header([*(loop.labels[k] for k in kept), *columns]))


def _header(labels: list[str]) -> str:
    return "".join(f"_{label} #{number}\n" for number, label in enumerate(labels, 1))


def _rows(table: Columns) -> Iterator[str]:
    for start in range(0, max(map(len, table.values()), default=0), _PIECE):
        texts = (_texts(np.asarray(column[start : start + _PIECE])) for column in table.values())
        yield from map(" ".join, zip(*texts, strict=True))


def _texts(values: NDArray[Any]) -> list[str]:
    if values.dtype.kind == "f":
        return [f"{value:.8g}" for value in values.tolist()]
    if values.dtype.kind in "biu":
        return [f"{value:d}" for value in values.tolist()]
    return [f'"{value}"' if _NEEDS_QUOTES.search(value) else value for value in map(str, values.tolist())]
