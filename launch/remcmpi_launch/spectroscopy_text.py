"""The figures of a fit of force-spectroscopy traces, as lines for people to read."""

from remcmpi.smfs.model import Models
from remcmpi.smfs.result import Measurement
from remcmpi_analysis import spectroscopy_tables as tables
from remcmpi_launch.text import Figures, significant, table

_MOST_NAMED = 10


def opening_lines(measurement: Measurement, priors: Figures) -> list[str]:
    """The traces that were read, and the prior that suits them."""
    rate, unit, lengths = measurement.rate, measurement.unit or "unit", list(map(len, measurement.traces))
    traces = list(zip(measurement.names, lengths, strict=True))
    if len(traces) > _MOST_NAMED + 1:
        traces[_MOST_NAMED:] = [(f"{len(traces) - _MOST_NAMED} more traces", sum(lengths[_MOST_NAMED:]))]
    low, high = priors["extension"]
    digits = 3 + len(str(int(max(-low, high) / (high - low))))  # a range may be narrow and far from zero
    lines = [f"{name}: {frames:,} frames at {rate:g} Hz, or {significant(frames / rate)} s" for name, frames in traces]
    lines.append(
        f"prior of the profile: {priors['knots']} knots from {low:.{digits}g} to {high:.{digits}g}"
        f" {measurement.unit or 'units'}, with a standard deviation of {priors['height_sd']:g} kT"
    )
    for key, name, dimension in _linker(unit):
        lines.append(f"prior of {name}: {' to '.join(map(significant, priors[key]))} {dimension}, log-uniform")
    return lines


def linker_lines(model: Models, unit: str | None) -> list[str]:
    return [
        f"  {name}: {significant(getattr(model, key)[0], 4)} {dimension}"
        for key, name, dimension in _linker(unit or "unit")
    ]


def summary_lines(summary: Figures) -> list[str]:
    length, traces = tables.length_unit(summary), summary["traces"]
    frames = sum(trace["frames"] for trace in traces)
    return [
        summary["verdict"],
        *(f"  {sentence}" for key in ("failures", "warnings", "notes") for sentence in summary[key]),
        "",
        f"{len(traces)} trace{'s' * (len(traces) > 1)}: {frames:,} frames at {summary['rate']:g} Hz,"
        f" or {significant(summary['duration'])} s.",
        "Brackets hold the central 90% interval. Forward is toward larger extension.",
        *_tables(tables.wells(summary, length), tables.barriers(summary, length), tables.linker(summary)),
        *_physical_lines(summary),
    ]


def _linker(unit: str) -> list[tuple[str, str, str]]:
    return [
        ("stiffness", "the linker's stiffness", f"kT/{unit}^2"),
        ("molecule_diffusion", "the molecule's diffusion", f"{unit}^2/s"),
        ("probe_diffusion", "the probe's diffusion", f"{unit}^2/s"),
    ]


def _physical_lines(summary: Figures) -> list[str]:
    if not (physical := summary["physical"]):
        return []
    lines = ["", f"At {summary['temperature']:g} K, kT is {physical['kT']:.3f} pN nm."]
    lines += _tables(tables.barriers(physical, "nm", "pN nm"))
    if summary["zero_force"] and summary["barriers"]:
        rows = tables.barriers(summary["zero_force"], "") + tables.barriers(physical["zero_force"], "", "pN nm")[1:]
        lines += ["", f"Untilted from {summary['force']:g} pN to zero force, between the same positions:"]
        lines += _tables(rows)
    return lines


def _tables(*several: tables.Rows) -> list[str]:
    return [line for rows in several if rows for line in ("", *table(rows))]
