"""The plots of a fit of force-spectroscopy traces."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator

from remcmpi.smfs.model import Values
from remcmpi.smfs.result import Curves
from remcmpi_analysis.landscape import Landscape
from remcmpi_analysis.report_parts import plots
from remcmpi_analysis.report_parts.page import Figures, Plot

MEASURED, SIMULATED = "#1d2730", "#e08a00"

_COLUMNS, _POINTS, _ZOOM = 600, 2400, 800  # of a whole trace's envelope and line; frames of a zoom
_DRAWS, _SIMULATIONS = 8, 30
_HEADROOM = 5.0  # kT shown above the highest barrier


def profile(figures: Figures, found: Landscape, curves: Curves, length: str) -> Plot:
    axes = _band("Free-energy profile", figures["profile"], length)
    x, mean = np.array(figures["profile"]["x"]), np.array(figures["profile"]["mean"])
    shown = (x[0] <= found.x) & (found.x <= x[-1])
    draws = found.profiles[:: 1 + len(found.profiles) // _DRAWS, shown]
    axes.plot(found.x[shown], draws.T, color=plots.BLUE, alpha=0.3, linewidth=0.5)
    seen = curves.histograms[0] > 0
    centres = (curves.edges[1:] + curves.edges[:-1]) / 2
    apparent = -np.log(curves.histograms[0, seen]) - found.zero
    axes.plot(centres[seen], apparent, "o", ms=2.5, color=MEASURED, label="apparent: -log(histogram)")
    for number, well in enumerate(figures["wells"], 1):
        _name(axes, f"well {number}", well["position"]["mean"], well["free_energy"]["low"], -13)
    for number, barrier in enumerate(figures["barriers"], 1):
        where = barrier["position"]["mean"]
        _name(axes, f"barrier {number}", where, np.interp(where, x, figures["profile"]["high"]), 6)
    top = min(found.barriers.energy.mean(axis=0).max(initial=3.0) + _HEADROOM, max(mean.max(), 3.0) + 2)
    axes.set_ylim(min(figures["profile"]["low"]) - 0.1 * top, top)
    axes.legend(loc="lower right", bbox_to_anchor=(1, 0.99), ncols=3, borderaxespad=0)
    return plots.finish(axes)


def untilted(figures: Figures, length: str) -> Plot:
    axes = _band("At zero force", figures["zero_force"]["profile"], length, height=3.0)
    for well in figures["wells"]:
        axes.axvline(well["position"]["mean"], color=plots.GREY, linestyle=":", linewidth=1)
    return plots.finish(axes)


def _band(title: str, band: Figures, length: str, height: float = 3.8) -> Axes:
    axes = plots.panel(title, f"extension ({length})", "free energy (kT)", wide=True, height=height)
    axes.plot(band["x"], band["mean"], color=plots.BLUE, linewidth=2, label="posterior mean")
    axes.fill_between(band["x"], band["low"], band["high"], color=plots.PALE, linewidth=0, label="90% band")
    axes.yaxis.set_major_locator(MaxNLocator(8, steps=[1, 2, 5, 10]))
    axes.set_xlim(band["x"][0], band["x"][-1])
    return axes


def _name(axes: Axes, text: str, x: float, y: float, lift: float) -> None:
    axes.annotate(text, (x, y), (0, lift), textcoords="offset points", ha="center", size=8, color=plots.BLUE)


def whole(title: str, trace: np.ndarray, colour: str, rate: float, limits: Values, length: str) -> Plot:
    """The envelope keeps every brief visit that the line skips. `limits` are the last time, the low and the high."""
    axes = plots.panel(title, "time (s)", f"extension ({length})", wide=True, height=2.0)
    starts = np.arange(0, len(trace), 1 + len(trace) // _COLUMNS)
    low, high = np.minimum.reduceat(trace, starts), np.maximum.reduceat(trace, starts)
    axes.fill_between(starts / rate, low, high, step="post", color=colour, alpha=0.2, linewidth=0)
    frames = np.arange(0, len(trace), 1 + len(trace) // _POINTS)
    axes.plot(frames / rate, trace[frames], color=colour, linewidth=0.4)
    axes.set(xlim=(0, limits[0]), ylim=limits[1:])
    return plots.finish(axes)


def zoom(measured: np.ndarray, simulated: np.ndarray, rate: float, length: str) -> Plot:
    axes = plots.panel("Frame by frame", "time (s)", f"extension ({length})", wide=True, height=2.6)
    for name, trace, colour in ("simulated", simulated, SIMULATED), ("measured", measured, MEASURED):
        size = min(_ZOOM, len(trace))
        pieces = trace[: len(trace) // size * size].reshape(-1, size)
        axes.plot(np.arange(size) / rate, pieces[pieces.std(axis=1).argmax()], color=colour, linewidth=0.6, label=name)
    axes.margins(x=0)
    axes.legend(loc="lower right", bbox_to_anchor=(1, 0.99), ncols=2, borderaxespad=0)
    return plots.finish(axes)


def statistics(curves: Curves, length: str) -> list[Plot]:
    centres = (curves.edges[1:] + curves.edges[:-1]) / 2
    histogram = _compared("Histogram", f"extension ({length})", "density", centres, curves.histograms)
    correlation = _compared("Autocorrelation", "lag (s)", "correlation", curves.lags, curves.autocorrelations)
    displacement = _compared("Mean squared displacement", "lag (s)", f"{length}²", curves.lags, curves.displacements)
    correlation.set_xscale("log")
    displacement.set(xscale="log", yscale="log")
    for axis in correlation.xaxis, displacement.xaxis, displacement.yaxis:
        axis.set_major_locator(LogLocator(numticks=5))
        plots.plain_logarithms(axis)
    displacement.legend(loc="lower right")
    return [plots.finish(axes) for axes in (histogram, correlation, displacement)]


def _compared(title: str, across: str, up: str, x: Values, rows: Values) -> Axes:
    axes = plots.panel(title, across, up, height=2.8)
    axes.plot(x, rows[1 : 1 + _SIMULATIONS].T, color=SIMULATED, alpha=0.5, linewidth=0.7)
    axes.plot([], [], color=SIMULATED, label="simulated")
    axes.plot(x, rows[0], color=MEASURED, label="measured")
    return axes


def within_priors(draws: Mapping[str, tuple[Values, Sequence[float], str]]) -> list[Plot]:
    """For each title: the posterior's draws, the prior's range, and the unit."""
    shown = []
    for title, (values, (low, high), unit) in draws.items():
        axes = plots.panel(title, unit, "share of the draws", height=2.2)
        counts, edges = np.histogram(values, np.geomspace(min(low, values.min()), max(high, values.max()), 61))
        axes.axvspan(low, high, color=plots.GREY, alpha=0.13, linewidth=0)
        axes.stairs(counts / len(values), edges, fill=True, color=plots.BLUE)
        axes.set_xscale("log")
        plots.plain_logarithms(axes.xaxis)
        shown.append(plots.finish(axes))
    return shown
