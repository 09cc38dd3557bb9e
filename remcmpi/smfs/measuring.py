"""From a user's files and options to a checked measurement."""

import math
from collections.abc import Sequence
from itertools import chain
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from remcmpi.errors import InputError
from remcmpi.formats.traces import Trace, checked_trace, read_trace
from remcmpi.smfs.cleaning import cleaned
from remcmpi.smfs.result import Measurement

Source = str | Path | np.ndarray
UNITS = ("nm", "um", "m", "A")
_MOST_TRACES = 1000


def measure(
    traces: Source | Sequence[Source],
    rate: float | None = None,
    column: str | None = None,
    unit: str | None = None,
    temperature: float | None = None,
    force: float | None = None,
    usual_rate: float | None = None,
) -> Measurement:
    """Without `rate`, it is that of the files' time columns, or else the `usual_rate`."""
    sources = [traces] if isinstance(traces, str | Path | np.ndarray) else list(traces)
    if not 0 < len(sources) <= _MOST_TRACES:
        raise InputError(f"give from 1 to {_MOST_TRACES:,} traces, not {len(sources):,}")
    _check_conditions(rate, unit, temperature, force)
    read = [_read(source, k, column) for k, source in enumerate(sources)]
    for k, trace in enumerate(read):
        if twin := next((other for other in read[:k] if np.array_equal(other.values, trace.values)), None):
            raise InputError(f"holds the same trace as {twin.name}, which would then count twice", trace.name)
    rate = _agreed("rate", rate, read) or usual_rate
    if rate is None:
        raise InputError("give --rate, in frames a second: the trace has no time column with a unit")
    low, high = np.quantile(np.concatenate([trace.values for trace in read]), [0.01, 0.99])
    if low == high:
        raise InputError("the trace is constant but for a few frames", read[0].name)
    values, notes = zip(*(cleaned(trace.values, trace.name) for trace in read), strict=True)
    names, unit = [trace.name for trace in read], _agreed("unit", unit, read)
    return Measurement(list(values), names, float(rate), unit, temperature, force, [*chain(*notes)])


def _check_conditions(rate: Any, unit: Any, temperature: Any, force: Any) -> None:
    for name, value, low, high, words in (
        ("rate", rate, 1e-12, 1e18, "a positive number of frames a second"),
        ("temperature", temperature, 200, 500, "in kelvin, from 200 to 500"),
        ("force", force, 0, 1e4, "in pN, from 0 to 10,000"),
    ):
        if value is not None and not (isinstance(value, Real) and low <= float(value) <= high):
            raise InputError(f"{name} must be {words}, not {value}")
    if force is not None and temperature is None:
        raise InputError("--force needs --temperature, to turn pN nm into kT")
    if unit not in (None, *UNITS):
        raise InputError(f"unit must be one of {', '.join(UNITS)}, not {unit!r}")


def _read(source: Source, number: int, column: str | None) -> Trace:
    if isinstance(source, str | Path):
        return read_trace(Path(source), column)
    return Trace(checked_trace(source, name := f"trace {number + 1}"), name, None, None)


def _agreed(field: str, given: Any, traces: Sequence[Trace]) -> Any:
    """The one value that the option and the files state."""
    chosen, origin = given, f"--{field}"
    for trace in traces:
        if (value := getattr(trace, field)) is None:
            continue
        if chosen is None:
            chosen, origin = value, trace.name
        elif value != chosen and not (field == "rate" and math.isclose(value, chosen, rel_tol=0.01)):
            raise InputError(f"its {field} is {value}, but {origin} says {chosen}", trace.name)
    return chosen
