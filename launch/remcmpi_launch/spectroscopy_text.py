"""The figures of a fit of force-spectroscopy traces, as lines for people to read."""

from remcmpi_analysis import spectroscopy_tables as tables
from remcmpi_launch.text import Figures, significant, table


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
