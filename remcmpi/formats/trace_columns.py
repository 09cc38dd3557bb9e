"""The columns of numbers in a text, NumPy or HDF5 file, before one of them is chosen as the trace."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from remcmpi.errors import InputError
from remcmpi.formats.records import read_text
from remcmpi.formats.rows import shown

MAX_COLUMNS = 1_000
MAX_TITLE_LINES = 2_000
MAX_FOOTER_LINES = 10
HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf")

_MISSING = re.compile(r"n/?a|null|none|-|#(n/a|name\?|[a-z/0]{3,6}!)", re.IGNORECASE)
_COMMENT = re.compile(r"\s*(?!#N/A|#NAME\?|#[A-Z/0]{3,6}!)(#+|%+|//|!)")
_BLANK = re.compile(r'[\s,;"]*')
_QUANTITY = re.compile(r"(?!.*\d[-/:]\d)[-+\u2212]?[.,]?\d")  # starts as a number does, and is no date or time of day
_UNIT_CELL = re.compile(r"[(\[].*[)\]]|[numµμp]?[msnv]|sec|[aå]|angstroms?|microns?|seconds|-|", re.IGNORECASE)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,'\s])\d{3}(?!\1)[.,]\d+")  # the decimal mark leaves no doubt
_COMMA_NUMBER = re.compile(r"[-+]?\d+(,\d+)?([eE][-+]?\d+)?")
_TIME_OF_DAY = re.compile(r"(?<![\d:])(?:(\d+):|(?=\d+:\d\d[.,]))(\d+):(\d\d(?:[.,]\d+)?)")  # h:mm:ss or m:ss.s


class Column(NamedTuple):
    number: int  # from 1
    name: str  # "" if it has none
    frames: int
    read: Callable[[slice], np.ndarray]  # lazy, as an instrument's file holds many long channels
    table: str = ""  # columns of one table share their times
    unit: str = ""  # as an attribute states it
    rate: float | None = None  # likewise


class Table(NamedTuple):
    columns: list[Column]
    lines: Sequence[int] = ()  # of each frame, in a text file
    cell: Callable[[int, int], str] | None = None  # as written, by frame and column number
    blank: int | None = None  # the first blank line amid the data
    clocks: Sequence[Column] = ()  # times written as 10:42:07.5, which read as seconds


@contextmanager
def opened_table(path: Path) -> Iterator[Table]:
    """The file's columns, which can be read while it is open. Cells that are not numbers read as NaN."""
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods", ".npz", ".mat", ".tdms", ".ibw", ".pxp"):
        raise InputError(f"{suffix} files are not read; save the trace as text, CSV, .npy or HDF5", path)
    if suffix not in (".npy", *HDF5_SUFFIXES):
        yield _text_table(path)
        return
    try:
        path.open("rb").close()
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror or error}", path) from None
    try:
        if suffix == ".npy":
            yield _numbered(list(_array_columns(np.lib.format.open_memmap(path, "r"), "", path)))
        else:
            import h5py

            with h5py.File(path, "r") as file:
                yield _numbered(_hdf5_columns(file, path))
    except InputError:
        raise
    except Exception as error:  # for a damaged file, these libraries raise errors of a dozen kinds
        kind = "a .npy array of numbers" if suffix == ".npy" else "HDF5"
        raise InputError(f"cannot be read as {kind}: {' '.join(str(error).split())[:200]}", path) from None


def _numbered(columns: list[Column]) -> Table:
    return Table([column._replace(number=number) for number, column in enumerate(columns, 1)])


def _array_columns(array: Any, name: str, path: Path) -> Iterator[Column]:
    """Those of a NumPy array or an HDF5 data set. Frames lie along the longer axis."""

    def field(key: str, frames: slice) -> np.ndarray:
        return array[frames][key]

    def lane(index: int, frames: slice) -> np.ndarray:
        return array[frames, index] if array.shape[0] >= array.shape[1] else array[index, frames]

    if array.ndim == 1 and array.dtype.names:
        for key in array.dtype.names:
            if array.dtype[key].kind in "iuf":
                yield Column(0, f"{name}/{key}" if name else key, len(array), partial(field, key), name)
    elif array.ndim == 1:
        yield Column(0, name, len(array), array.__getitem__, name.rpartition("/")[0])
    elif array.ndim == 2 and min(array.shape) <= MAX_COLUMNS:
        for index in range(min(array.shape)):
            yield Column(0, name and f"{name}/{index + 1}", max(array.shape), partial(lane, index), name)
    elif not name:  # HDF5 files hold images and settings beside their traces
        raise InputError(f"holds an array of shape {array.shape}, not a trace or a few columns", path)


def _hdf5_columns(file: Any, path: Path) -> list[Column]:
    import h5py

    columns: list[Column] = []

    def visit(name: str, item: Any) -> None:
        if not isinstance(item, h5py.Dataset) or item.external or item.is_virtual:  # both lead to other files
            return
        if item.dtype.names or item.dtype.kind in "iuf":
            unit, rate = _attribute(item, "unit", "units"), _number(_attribute(item, "sample rate (hz)"))
            for column in _array_columns(item, name, path):
                columns.append(column._replace(unit=unit, rate=rate if rate and 0 < rate < np.inf else None))

    file.visititems(visit)  # which follows no soft or external link
    if not columns:
        raise InputError("holds no data set with a column of numbers; links to other files are not followed", path)
    return columns


def _attribute(item: Any, *names: str) -> str:
    for name in item.attrs:
        if name.lower() in names and np.size(item.attrs[name]) == 1:
            value = np.asarray(item.attrs[name]).item()
            return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return ""


class _Layout(NamedTuple):
    separator: str | None  # None is any white space
    width: int
    numeric: list[int]  # the columns with numbers in them
    full: list[int]  # those that have one in most rows


def _text_table(path: Path) -> Table:
    lines = read_text(path).content.split("\n")
    while lines and _BLANK.fullmatch(lines[-1]):
        lines.pop()
    if lines and lines[0].strip() == "IGOR" and sum(line.strip() == "BEGIN" for line in lines) > 1:
        raise InputError("holds several BEGIN blocks; save one wave, or waves of one length", path)
    layout = _layout(lines, path)
    start, stop = _extent(lines, layout, path)
    numbers: Sequence[int] = range(start + 1, stop + 1)
    if not any(lines[start + 1 : stop : 2]):  # line ends that were converted twice
        numbers = numbers[::2]
    blank = None
    values = _parse_quickly(lines[start : stop : 1 if len(numbers) == stop - start else 2], layout)
    if values is None:
        values, numbers, blank = _parse_by_row(lines, numbers, layout, path)
    names = _header(lines[:start], layout)
    columns = [Column(i + 1, names[i], len(numbers), values[i].__getitem__) for i in layout.numeric]

    def cell(frame: int, number: int) -> str:
        return "".join(_cells(lines[numbers[frame] - 1], layout.separator)[number - 1 : number])

    def seconds(number: int, frames: slice) -> np.ndarray:
        return _seconds([cell(frame, number) for frame in range(len(numbers))[frames]])

    others = (i for i in range(min(layout.width, MAX_COLUMNS)) if i not in layout.numeric)
    clocks = [Column(i + 1, names[i], len(numbers), partial(seconds, i + 1), unit="s") for i in others]
    # Times that tick more slowly than this could show no gap.
    ticking = [c for c in clocks if _TIME_OF_DAY.search(cell(0, c.number)) and len(np.unique(c.read(slice(200)))) > 2]
    return Table(columns, numbers, cell, blank, ticking)


def _seconds(cells: list[str]) -> np.ndarray:
    """Times of day, which count on past midnight, or past the hour where none is written."""
    parts = [match.groups("0") if (match := _TIME_OF_DAY.search(cell)) else ("nan",) * 3 for cell in cells]
    times = np.array([3600 * float(h) + 60 * float(m) + float(s.replace(",", ".")) for h, m, s in parts])
    return np.unwrap(times, period=86_400 if times[0] >= 3600 else 3600)


def _cells(line: str, separator: str | None) -> list[str]:
    line = line.partition(" # ")[0]
    if '"' in line:
        with suppress(csv.Error):
            line = line if separator else " ".join(line.split())
            return [
                cell.strip() for cell in next(csv.reader([line], delimiter=separator or " ", skipinitialspace=True))
            ]
    return [cell.strip() for cell in line.split(separator)]


def _number(cell: str) -> float | None:
    try:
        return float(cell.replace(",", ".").replace("\u2212", "-"))
    except ValueError:
        grouped = _GROUPED.fullmatch(cell)
        return _number(cell.replace(grouped[1], "")) if grouped else None


def _is_row(line: str) -> bool:
    return not (_BLANK.fullmatch(line) or _COMMENT.match(line))


def _layout(lines: list[str], path: Path) -> _Layout:
    """The form of a row, judged from lines all over the file, so that neither titles nor bad rows decide it."""
    spread = range(len(lines) // 10, len(lines), len(lines) // 200 * 2 + 1)
    sample = {i + 1: lines[i] for i in spread if _is_row(lines[i]) and re.search(r"\d", lines[i])}
    if not sample:
        raise InputError("holds no column of numbers" if lines else "is empty", path)
    separator = _separator(lines, list(sample.values()), path)
    rows = [_cells(line, separator) for line in sample.values()]
    width = Counter(map(len, rows)).most_common(1)[0][0]
    if width > MAX_COLUMNS and max(len(row) - row.count("") for row in rows) > MAX_COLUMNS:
        raise InputError(f"has {width:,} values in a row; save the trace with one frame in each row", path)
    columns = [[row[i] for row in rows if i < len(row)] for i in range(min(width, MAX_COLUMNS))]
    full = [i for i, cells in enumerate(columns) if 2 * sum(_number(cell) is not None for cell in cells) > len(cells)]
    if not full:
        line = list(sample)[len(sample) // 2]
        raise InputError(f"holds no column of numbers; this row is {shown(sample[line])}", path, line)
    commas = {cell: line for line, row in zip(sample, rows, strict=True) for cell in row if "," in cell}
    if separator != ";" and len(commas) > 1 and all(re.fullmatch(r"[-+]?[1-9],\d{3}", cell) for cell in commas):
        cell, line = next(iter(commas.items()))
        cause = f"the comma in {cell} may mark decimals or thousands; save with decimal points and no grouping"
        raise InputError(cause, path, line)
    numeric = [i for i, cells in enumerate(columns) if i in full or any(map(_QUANTITY.match, cells))]
    return _Layout(separator, width, numeric, full)


def _separator(lines: list[str], sample: list[str], path: Path) -> str | None:
    def most(holds: Callable[[str], object]) -> bool:
        return 2 * sum(bool(holds(line)) for line in sample) > len(sample)

    if lines[0].strip() == "IGOR":
        return None
    for separator in ";\t|":
        if any(separator in line for line in sample) and most(partial(lambda s, line: _cells(line, s)[1:], separator)):
            return separator
    if most(lambda line: len(_cells(line, ",")) > 1):
        if not most(lambda line: all(map(_COMMA_NUMBER.fullmatch, line.split()))):
            return ","
        if not most(lambda line: line.split()[1:]) and _comma_separates(lines, sample, path):
            return ","
    return None if most(lambda line: _cells(line, None)[1:]) else "\t"  # the header of one column may have spaces


def _comma_separates(lines: list[str], sample: list[str], path: Path) -> bool:
    """Whether rows such as 668,92 are two whole numbers rather than one with a decimal comma."""
    pairs = [line.strip().split(",") for line in sample if "," in line and _COMMA_NUMBER.fullmatch(line.strip())]
    if any(re.match(r"0\d", right) for _, right in pairs):
        return False
    if (np.diff([float(left) for left, _ in pairs]) > 0).all():  # an index
        return True
    first = next((i for i, line in enumerate(lines) if _COMMA_NUMBER.fullmatch(line.strip())), 0)
    if titles := [line for line in lines[:first] if _is_row(line)]:
        names = _cells(titles[-1], ",")
        return len(names) == 2 and not _UNIT_CELL.fullmatch(names[1])
    cause = f"{shown(lines[first])} may be one number with a decimal comma, or two; add a header row that names them"
    raise InputError(cause, path, first + 1)


def _extent(lines: list[str], layout: _Layout, path: Path) -> tuple[int, int]:
    """Where the data start and stop, between the titles and any closing words."""

    def numbers(index: int) -> list[bool]:
        """Which cells hold a number, or stand in for one."""
        cells = _cells(lines[index], layout.separator)
        if len(cells) <= layout.full[-1] or _COMMENT.match(lines[index]):
            return [False]
        return [_number(cells[i]) is not None or bool(_MISSING.fullmatch(cells[i])) for i in layout.full]

    start = next(
        (i for i in range(min(len(lines), MAX_TITLE_LINES)) if re.search(r"\d", lines[i]) and all(numbers(i))), None
    )
    if start is None:
        raise InputError(f"has no whole row of numbers in its first {MAX_TITLE_LINES:,} lines", path)
    while start and numbers(start - 1)[0] and not _is_units(_cells(lines[start - 1], layout.separator)):
        start -= 1  # a row with a bad cell is not a title
    if start > 1 and _is_row(lines[start - 1]) and _is_row(lines[start - 2]):  # nor is one right under the header
        names, cells = (_cells(line, layout.separator) for line in lines[start - 2 : start])
        named = len(names) == len(cells) and all(name and _number(name) is None for name in names)
        if named and (names[1:] or names[0].endswith((")", "]"))) and re.search(r"\d[.,]\d", " ".join(cells)):
            start -= 1
    if layout.width == 1 and start and _is_lost_value(lines, start - 1):
        start -= 1
    stop, words = len(lines), 0
    while stop > start + 1 and words <= MAX_FOOTER_LINES:
        cells = [cell for cell in _cells(lines[stop - 1], layout.separator)[layout.numeric[0] :] if cell]
        if _is_row(lines[stop - 1]):
            if cells and (_number(cells[0]) is not None or _MISSING.fullmatch(cells[0]) or _QUANTITY.match(cells[0])):
                break
            words += 1
        stop -= 1
    return start, stop


def _is_lost_value(lines: list[str], index: int) -> bool:
    """Whether the line above a lone column of numbers is its first value, empty or garbled, and so no header."""
    line = lines[index].strip(' \t"')
    if line:
        return not line.strip("?") or bool(_QUANTITY.match(line) and not re.search(r"[^\W\d]{3}", line))
    doubled = not any(lines[index : index + 20 : 2])  # line ends that were converted twice
    return not doubled and not _COMMENT.match(next(filter(str.strip, reversed(lines[:index])), ""))


def _is_units(cells: list[str]) -> bool:
    return any(cells) and all(map(_UNIT_CELL.fullmatch, cells))


def _header(titles: list[str], layout: _Layout) -> list[str]:
    """A name for each column, with its unit from any row of units."""
    rows = []
    for line in sorted(titles[-20:], key=_is_row):  # a comment serves only where no plain row does
        if not re.search(r"\w", line) or line.strip() in ("IGOR", "BEGIN"):
            continue
        line = line[mark.end() :].lstrip(" ") if (mark := _COMMENT.match(line)) else line
        if waves := re.match(r"WAVES\S*\s(.*)", line):
            cells = [name.strip("'") for name in re.findall(r"'[^']*'|[^\s,]+", waves[1])]
        elif layout.separator is None:
            attempts = [line, re.sub(r"(?<=\S)\s(?=[(\[])", "", line)]  # a unit stays with its name
            splits = [*(_cells(attempt, None) for attempt in attempts), re.split(r"\s{2,}|\t", line.strip())]
            cells = next((split for split in splits if len(split) == layout.width), [])
        else:
            cells = _cells(line, layout.separator)
        if len(cells) > layout.full[-1] and not any(cells[layout.width :]):
            rows.append(cells + [""] * (layout.width - len(cells)))
    if not rows or not _is_units(rows[-1]):
        return rows[-1] if rows else [""] * layout.width
    if len(rows) == 1 and all(cell in ("", *"ANSMV") for cell in rows[0]):  # letters name columns too
        return rows[0]
    names = rows[-2] if len(rows) > 1 else [""] * len(rows[-1])
    units = [unit.strip("()[]-") for unit in rows[-1]]
    return [
        f"{name} ({unit})".strip() if unit and not name.endswith((")", "]")) else name
        for name, unit in zip(names, units, strict=False)
    ]


def _parse_quickly(rows: list[str], layout: _Layout) -> dict[int, np.ndarray] | None:
    """The numeric columns, or None if any row is irregular."""
    converters: dict[int | str, Callable[[str], float]] | None = None
    if layout.separator != ",":
        rows = [row.replace(",", ".") for row in rows] if any("," in row for row in rows[:100]) else rows
    elif any("," in cell for row in rows[:100] for cell in _cells(row, ",")):
        converters = dict.fromkeys(layout.numeric, lambda cell: float(cell.replace(",", ".")))
    fields = np.dtype([(str(i), "f8" if i in layout.numeric else "U1") for i in range(layout.width)])
    try:
        table = np.loadtxt(rows, fields, None, layout.separator, converters, ndmin=1, quotechar='"')
    except ValueError:
        return None
    return {i: table[str(i)] for i in layout.numeric} if len(table) == len(rows) else None


def _parse_by_row(
    lines: list[str], numbers: Sequence[int], layout: _Layout, path: Path
) -> tuple[dict[int, np.ndarray], list[int], int | None]:
    """The numeric columns, the line of each frame, and the first blank line."""
    values: list[float | None] = []
    kept, blank = [], None
    for number in numbers:
        line = lines[number - 1]
        if not line[:1].isdigit() and not _is_row(line):
            blank = blank or (None if _COMMENT.match(line) else number)
            continue
        cells = _cells(line, layout.separator)
        if len(cells) <= layout.numeric[-1] or any(cells[layout.width :]):
            cause = (
                f"the row {shown(line)} does not have the {layout.width} cell{'s' * (layout.width > 1)} of the others"
            )
            raise InputError(cause, path, number)
        values += [_number(cells[i]) for i in layout.numeric]
        kept.append(number)
    table = np.array(values, dtype=np.float64).reshape(len(kept), len(layout.numeric))
    return dict(zip(layout.numeric, table.T, strict=True)), kept, blank
