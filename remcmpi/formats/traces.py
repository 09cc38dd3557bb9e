"""Force-spectroscopy traces: one extension in each frame, at a steady rate and with no gaps."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from remcmpi.errors import InputError
from remcmpi.formats.records import MAX_CHARACTERS
from remcmpi.formats.replacing import replacing
from remcmpi.formats.rows import shown
from remcmpi.formats.trace_columns import HDF5_SUFFIXES, Column, Table, opened_table

MIN_FRAMES = 2_000
MAX_FRAMES = 50_000_000
MIN_DISTINCT = 10
MIN_DROPOUT = 10  # frames
_RECURRING = 10  # an odd step in time that comes this often may be rounding
_GAP = "a trace must have no gaps"

_LENGTHS = {
    spelling: unit
    for unit, spellings in {
        "nm": "nm nanometer nanometre",
        "um": "um µm μm micron micrometer micrometre",
        "m": "m meter metre",
        "A": "a å angstrom ångström",
    }.items()
    for spelling in spellings.split()
}
_FORCES = ("pn", "nn", "n")
_SECONDS = {
    "s": 1.0,
    "sec": 1.0,
    "second": 1.0,
    "ms": 1e-3,
    "msec": 1e-3,
    "us": 1e-6,
    "µs": 1e-6,
    "μs": 1e-6,
    "ns": 1e-9,
}
# Bare letters after a name, as in "Bead A" or "x_m", are too often something else to pass for a length.
_UNIT = re.compile(
    r"(.*?)(?:\s*[(\[]\s*([^()\[\]]*?)\s*[)\]]|(?<![\d\s])\s*[\s_/,](?:in )?([numµμ][ms]|s|sec|å|microns?))"
)
_CLOCK = re.compile(r"(elapsed.?)?(t|time|time.?stamp)s?|index|frames?|samples?|points?|row")
_EXTENSION = re.compile(
    r"(?<![a-z])(ext|dist|pos)(?![a-z])|extension|distance|position|displacement|separation|^[xyz]$"
)


class Trace(NamedTuple):
    values: np.ndarray  # (frames,) float64, in the file's unit
    name: str  # the file's, with the column where there was a choice
    unit: str | None  # "nm", "um", "m" or "A", where the file states it
    rate: float | None  # frames a second, where the file states it


def read_trace(path: Path, column: str | None = None) -> Trace:
    """Read text, CSV, .npy or HDF5. `column` is a header's name, a number from 1, or an HDF5 path or field."""
    with opened_table(path) as table:
        chosen = _choose(table.columns, column, path)
        if column is None and _is_force(chosen):
            cause = f"column {_listed([chosen])} is a force, not an extension; to fit it all the same, give --column"
            raise InputError(cause, path)
        _check_length(chosen.frames, "the trace", path)
        values = _finite(chosen, table, path)
        checked_trace(values, "the trace", path)
        beside = (c for c in table.columns if c is not chosen and (c.table, c.frames) == (chosen.table, chosen.frames))
        rates = [_steady_rate(clock, table, path) for clock in (*filter(_is_clock, beside), *table.clocks)]
        if table.blank and not rates:  # times would show whether frames are missing there
            raise InputError(f"a blank line amid the data; {_GAP}", path, table.blank)
        _check_dropouts(values, table, path)
        _check_ends(values, table, path)
    name = path.name if len(table.columns) == 1 else f"{path.name}: {chosen.name or f'column {chosen.number}'}"
    return Trace(values, name, _LENGTHS.get(_name_and_unit(chosen)[1]), next(filter(None, rates), chosen.rate))


def checked_trace(values: ArrayLike, name: str, path: Path | None = None) -> np.ndarray:
    """The values as float64 of shape (frames,), if they can be a trace.

    >>> checked_trace([1.0, 2.0], "run 4")
    Traceback (most recent call last):
    remcmpi.errors.InputError: run 4 is too short: it has 2 frames, and at least 2,000 are needed
    """
    try:
        array = np.asarray(values)
    except TypeError, ValueError:
        raise InputError(f"{name} is not an array of numbers", path) from None
    if array.dtype.kind not in "iuf":
        raise InputError(f"{name} must hold real numbers, not {array.dtype.name}", path)
    if array.ndim != 1:
        raise InputError(f"{name} must be one-dimensional, but has shape {array.shape}", path)
    _check_length(len(array), name, path)
    array = np.ascontiguousarray(array, dtype=np.float64)
    if np.ma.is_masked(values):
        raise InputError(f"{name} has masked frames; {_GAP}", path)
    if (bad := np.flatnonzero(~np.isfinite(array))).size:
        raise InputError(f"{name} is {array[bad[0]]} at frame {bad[0] + 1:,}; {_GAP}", path)
    # The start nearly always settles it, and spares sorting the whole.
    if len(np.unique(array[:MIN_FRAMES])) < MIN_DISTINCT and (distinct := len(np.unique(array))) < MIN_DISTINCT:
        cause = f"is constant at {array[0]:g}" if distinct == 1 else f"takes only {distinct} distinct values"
        raise InputError(f"{name} {cause}, so it shows no fluctuations to fit", path)
    return array


def write_trace(path: Path, values: ArrayLike, rate: float, unit: str | None = None) -> None:
    """Write values of shape (frames,), `rate` to a second, so that `read_trace` gives them back exactly."""
    suffix = path.suffix.lower()
    if suffix not in (".txt", ".csv", ".npy", *HDF5_SUFFIXES):
        raise InputError("the name of a trace must end in .txt, .csv, .npy, .h5 or .hdf5", path)
    if not 0 < rate < np.inf:
        raise InputError(f"the rate must be positive, not {rate}", path)
    if unit is not None and unit not in _LENGTHS.values():
        raise InputError(f"the unit must be nm, um, m or A, not {unit}", path)
    array = checked_trace(values, "the trace", path)
    with replacing(path) as partial:
        if suffix == ".npy":
            with partial.open("wb") as file:
                np.save(file, array)
        elif suffix in HDF5_SUFFIXES:
            import h5py

            with h5py.File(partial, "w") as store:
                attributes = {"Sample rate (Hz)": float(rate)} | ({"unit": unit} if unit else {})
                store.create_dataset("extension", data=array).attrs.update(attributes)
        else:
            with partial.open("w", encoding="utf-8", newline="\n") as text:
                size = text.write(f"{'Time (s),' * (suffix == '.csv')}Extension{f' ({unit})' if unit else ''}\n")
                for frame, value in enumerate(map(float, array)):
                    size += text.write(f"{frame / rate:.12g},{value}\n" if suffix == ".csv" else f"{value}\n")
                    if size > MAX_CHARACTERS:
                        raise InputError(f"{len(array):,} frames are too many for text; write .npy or .h5", path)


def _check_length(frames: int, name: str, path: Path | None) -> None:
    if frames < MIN_FRAMES:
        count = f"{frames:,} frame{'s' * (frames != 1)}"
        raise InputError(f"{name} is too short: it has {count}, and at least {MIN_FRAMES:,} are needed", path)
    if frames > MAX_FRAMES:
        raise InputError(f"{name} is too long: it has {frames:,} frames, and the limit is {MAX_FRAMES:,}", path)


def _name_and_unit(column: Column) -> tuple[str, str]:
    """In lower case: "Extension (nm)" gives "extension" and "nm"."""
    name = " ".join(column.name[:200].lower().split())
    name, unit = (match[1], match[2] or match[3] or "") if (match := _UNIT.fullmatch(name)) else (name, "")
    unit = column.unit.strip().lower() or unit
    return name, unit.removesuffix("s") if len(unit) > 3 else unit


def _choose(columns: list[Column], wanted: str | None, path: Path) -> Column:
    if not columns:
        raise InputError("holds no column of numbers", path)
    if wanted is not None:
        matches = _matching(columns, wanted.strip())
        if not matches:
            raise InputError(f"has no column {shown(wanted)} of numbers; --column takes {_listed(columns)}", path)
        if len(matches) > 1 and len({column.name for column in matches}) == 1:
            raise InputError(f"several columns have that name; give --column a number: {_listed(matches)}", path)
        columns = matches
    columns = [column for column in columns if column.frames >= MIN_FRAMES] or columns
    if len(columns) == 1:
        return columns[0]
    _check_length(min(max(column.frames for column in columns), MAX_FRAMES), "the trace", path)
    left = [column for column in columns if not _is_clock(column)]
    named = [column for column in left if _is_extension(column)]
    if len(candidates := named or [column for column in left if not _rises(column)]) == 1:
        return candidates[0]
    raise InputError(f"it is not clear which column is the trace; choose with --column: {_listed(columns)}", path)


def _matching(columns: list[Column], wanted: str) -> list[Column]:
    """The columns that fit in the strictest way that any does."""
    loose = wanted.lower().strip("/")
    ways = (
        lambda column: str(column.number) == wanted,
        lambda column: column.name == wanted.strip("/"),
        lambda column: loose in (column.name.lower(), _name_and_unit(column)[0]),
        lambda column: f"/{loose}/" in f"/{column.name.lower()}/",
    )
    return next((found for fits in ways if loose and (found := list(filter(fits, columns)))), [])


def _listed(columns: list[Column]) -> str:
    items = [f"{column.number} {column.name[:60]!r}" if column.name else str(column.number) for column in columns]
    return ", ".join(items[:30]) + (f" and {len(items) - 30:,} more" if len(items) > 30 else "")


def _is_extension(column: Column) -> bool:
    name, unit = _name_and_unit(column)
    return bool(_EXTENSION.search(name)) and "force" not in name.rpartition("/")[2] and unit not in _FORCES


def _is_force(column: Column) -> bool:
    name, unit = _name_and_unit(column)
    named = re.search(r"force|^f$|(?<![a-z])pn$", name.removesuffix("/value").rpartition("/")[2])
    return unit in _FORCES or bool(named and unit not in _LENGTHS and not _EXTENSION.search(name))


def _first_steps(column: Column) -> np.ndarray:
    start = np.asarray(column.read(slice(MIN_FRAMES)), dtype=np.float64)
    return np.diff(start[np.isfinite(start)])


def _rises(column: Column) -> bool:
    steps = _first_steps(column)
    return bool((steps > 0).sum() > 50 * (steps < 0).sum() + 1)


def _is_clock(column: Column) -> bool:
    """Whether it counts time or frames, unlike a force that is ramped or a count of events, which also rise."""
    name, unit = _name_and_unit(column)
    if _CLOCK.fullmatch(name.rpartition("/")[2]):
        return bool(_first_steps(column).any()) if "time" in name else _rises(column)
    if _is_extension(column) or not _rises(column):
        return False
    steps = _first_steps(column)
    even = np.isclose(steps, np.median(steps), rtol=0.4, atol=0) & (steps > 0)
    return unit in _SECONDS or "time" in name or (column.number == 1 and not name) or bool(even.mean() > 0.95)


def _error(cause: str, frame: int, table: Table, path: Path) -> InputError:
    if table.lines:
        return InputError(cause, path, table.lines[frame])
    return InputError(f"frame {frame + 1:,}: {cause}", path)


def _finite(column: Column, table: Table, path: Path) -> np.ndarray:
    values = column.read(slice(None))
    if values.dtype.kind not in "iuf":
        raise InputError(f"must hold real numbers, not {values.dtype.name}", path)
    values = np.array(values, dtype=np.float64)  # a copy, which outlives the file
    if (bad := np.flatnonzero(~np.isfinite(values))).size:
        cell = table.cell(bad[0], column.number) if table.cell else str(values[bad[0]])
        where = f" in column {_listed([column])}" if len(table.columns) > 1 else ""
        cause = f"{shown(cell)}{where} is not a finite number" if cell else f"an empty cell{where}"
        raise _error(cause if re.search(r"[1-9]", cell) else f"{cause}; {_GAP}", bad[0], table, path)
    return values


def _steady_rate(clock: Column, table: Table, path: Path) -> float | None:
    """Frames a second, if the unit is stated. Refuses times that rounding cannot have made so uneven."""
    times = _finite(clock, table, path)
    steps = np.diff(times)
    low, high = np.partition(steps, [_RECURRING, -_RECURRING])[[_RECURRING, -_RECURRING]]
    # Rounding gives steps of two sizes, one last digit apart. It also keeps the times near a straight line.
    odd = (steps < 0) | (steps < 0.4 * low) | (steps > 1.45 * (min(high, 2 * low) if low > 0 else max(high, 0)))
    if not odd.any() and high > 1.45 * low and np.ptp(times - np.linspace(times[0], times[-1], len(times))) > 2 * high:
        usual = np.median(steps[:100]) or steps.mean()
        odd = abs(steps - usual) > 0.9 * abs(steps - usual).max()
    if odd.any():
        frame = int(odd.argmax()) + 1
        jump = f"goes from {times[frame - 1]:.12g} to {times[frame]:.12g}"
        raise _error(f"column {_listed([clock])} {jump}; frames must rise evenly, with no gaps", frame, table, path)
    seconds = _SECONDS.get(_name_and_unit(clock)[1])
    return float(len(steps) / (times[-1] - times[0]) / seconds) if seconds else None


def _check_dropouts(values: np.ndarray, table: Table, path: Path) -> None:
    """Instruments that lose the signal hold its last value, or write zeros."""
    repeats = values[1:] == values[:-1]
    starts, stops = np.flatnonzero(np.diff(repeats, prepend=False, append=False)).reshape(-1, 2).T
    runs = stops - starts + 1
    held = (runs[runs >= MIN_DROPOUT] - 1).sum()
    chance = (repeats.sum() - held + 1) / (len(values) - held)  # of a repeat elsewhere, as in a coarsely rounded trace
    if chance < 0.25 and (long := np.flatnonzero(runs >= max(MIN_DROPOUT, -60 / np.log(chance)))).size:
        frame, run = starts[long[0]], runs[long[0]]
        raise _error(f"{values[frame]:g} repeats for {run:,} frames, as in a dropout; {_GAP}", frame, table, path)


def _check_ends(values: np.ndarray, table: Table, path: Path) -> None:
    """In text, a count above the data, a total below them or a line that was cut short would pass for a frame."""
    low, high = float(values[1:-1].min()), float(values[1:-1].max())
    for frame, guess in ((0, "a heading"), (-1, "a total, or a line that was cut short")):
        if table.lines and not 2 * low - high <= values[frame] <= 2 * high - low:
            cause = f"{values[frame]:g} is far from all other values, {low:g} to {high:g}; remove it if it is {guess}"
            raise _error(cause, frame, table, path)
