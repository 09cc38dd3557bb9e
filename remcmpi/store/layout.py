"""The columns of a sample store, and how many rows make a chunk."""

import json
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from remcmpi.store.atomic import write_files
from remcmpi.store.damage import reading
from remcmpi.store.description import to_json

LAYOUT = "layout.json"
DRAW = "draw"
CHUNK_BYTES = 3 * 2**20


class Column(NamedTuple):
    """One row of a column. The stored array has the further, leading dimension ``draw``."""

    dims: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: str


class Layout(NamedTuple):
    """The columns by name, and for some of their dimensions a label per position."""

    columns: dict[str, Column]
    labels: dict[str, list[str]]


def checked_layout(layout: Layout) -> Layout:
    """`layout` in plain Python types, so that equal layouts compare equal; `ValueError` if inconsistent."""
    columns = {
        name: Column(tuple(dims), tuple(map(int, shape)), np.dtype(dtype).name)
        for name, (dims, shape, dtype) in layout.columns.items()
    }
    layout = Layout(columns, {dim: list(map(str, labels)) for dim, labels in layout.labels.items()})
    names = [DRAW, *columns, *dimension_sizes(layout)]
    for name in names:
        # Names become file names and HDF5 paths.
        if names.count(name) > 1 or not re.fullmatch(r"\w[\w .-]*", name):
            raise ValueError(f"{name!r} cannot name a column or dimension: it is taken, or not a plain word")
    for name, column in columns.items():
        if np.dtype(column.dtype).kind not in "biuf":
            raise ValueError(f"column {name} must hold booleans, integers or floats, not {column.dtype}")
    return layout


def dimension_sizes(layout: Layout) -> dict[str, int]:
    """The size of every dimension but ``draw``."""
    sizes = {dim: len(labels) for dim, labels in layout.labels.items()}
    for column in layout.columns.values():
        for dim, size in zip(column.dims, column.shape, strict=True):
            if sizes.setdefault(dim, size) != size:
                raise ValueError(f"dimension {dim} has two sizes, {sizes[dim]} and {size}")
    return sizes


def portable_labels(layout: Layout) -> dict[str, list[str]]:
    """The labels, with escapes for what UTF-8 or C strings cannot hold: lone surrogates and NUL."""
    return {
        dim: [label.replace("\0", r"\x00").encode(errors="backslashreplace").decode() for label in labels]
        for dim, labels in layout.labels.items()
    }


def rows_per_chunk(layout: Layout) -> int:
    row_bytes = sum(math.prod(shape) * np.dtype(dtype).itemsize for _, shape, dtype in layout.columns.values())
    return max(1, CHUNK_BYTES // max(1, row_bytes))


def checked_rows(layout: Layout, rows: Mapping[str, np.ndarray]) -> tuple[int, dict[str, np.ndarray]]:
    """The number of rows, and the rows in the columns' types; `ValueError` if they do not fit `layout`."""
    if rows.keys() != layout.columns.keys():
        raise ValueError(f"the rows have columns {sorted(rows)}, and the store {sorted(layout.columns)}")
    count = max(map(len, rows.values()), default=0)
    typed = {}
    for name, (_, shape, dtype) in layout.columns.items():
        values = np.asarray(rows[name])
        if values.shape != (count, *shape):
            raise ValueError(f"column {name} has shape {values.shape}, not {(count, *shape)}")
        if not np.can_cast(values.dtype, dtype, "same_kind"):
            raise ValueError(f"column {name} holds {dtype}, not {values.dtype}")
        typed[name] = values.astype(dtype, copy=False)
    return count, typed


def write_layout(folder: Path, layout: Layout, chunk_rows: int) -> None:
    columns = {name: column._asdict() for name, column in layout.columns.items()}
    record = {"chunk_rows": chunk_rows, "columns": columns, "labels": layout.labels}
    write_files(folder, {LAYOUT: to_json(record)})


def find_layout(folder: Path, length: int) -> tuple[Layout, int] | None:
    """The layout and the rows per chunk of a run with `length` rows, or None if it has no store yet."""
    with reading(folder / LAYOUT):
        if length == 0 and not (folder / LAYOUT).exists():
            return None
        record: dict[str, Any] = json.loads((folder / LAYOUT).read_bytes())
        columns = {name: Column(**column) for name, column in record["columns"].items()}
        if record["chunk_rows"] < 1:
            raise ValueError("a chunk has no rows")
        return checked_layout(Layout(columns, record["labels"])), int(record["chunk_rows"])
