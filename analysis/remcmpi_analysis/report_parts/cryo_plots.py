"""The plots of a cryo-EM estimator's accuracy, and of a stack's populations and oddness."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator, PercentFormatter

from remcmpi.cryoem.optics import Values
from remcmpi.cryoem.result import Assessment, Findings
from remcmpi_analysis import cryo_tables as tables
from remcmpi_analysis.cryo_accuracy import Views
from remcmpi_analysis.report_parts import plots
from remcmpi_analysis.report_parts.page import Figures, Plot

REAL, SIMULATED, DECOY = "#1d2730", "#e08a00", plots.GREY

_HEIGHT = 3.2
_MOST_CELLS = 40  # along a side of true against inferred
_MOST_POINTS = 2000
_MOST_BARS = 60  # beyond which intervals merge into a band


def error_by_snr(scores: Figures) -> Plot:
    axes = plots.panel("Error against SNR", "SNR", "RMS error (conformers)", height=_HEIGHT)
    bins, guessing = scores["by_snr"], scores["guessing"]
    snr = [np.sqrt(np.prod(each["snr"])) for each in bins]
    axes.axhline(guessing, color=plots.GREY, linestyle=":", label="guessing")
    axes.plot(snr, [each["blind_error"] for each in bins], "s--", ms=3.5, color=SIMULATED, label="CTF unknown")
    axes.plot(snr, [each["error"] for each in bins], "o-", ms=4, color=plots.BLUE, label="CTF known")
    top = max(guessing, *(each[key] for each in bins for key in ("error", "blind_error")))
    low, high = min(bins[0]["snr"][0], snr[0] / 1.5), max(bins[-1]["snr"][1], snr[-1] * 1.5)
    axes.set(xscale="log", xlim=(low, high), ylim=(0, 1.35 * top))
    axes.set_xticks(snr, [format(float(f"{each:.2g}"), "g") for each in snr])
    axes.minorticks_off()
    axes.legend(loc="upper right", ncols=2, columnspacing=0.8, handlelength=1.6, borderaxespad=0)
    return plots.finish(axes)


def error_by_view(grid: Views) -> Plot:
    """In Lambert's projection, so that equal areas hold equal numbers of images."""
    axes = plots.panel("Error against the view", "", "", height=_HEIGHT, left=0.15)
    x, y = np.moveaxis(grid.directions[..., :2] / np.sqrt(1 + grid.directions[..., 2:]), -1, 0)
    low, high = np.nanmin(grid.errors), np.nanmax(grid.errors)
    levels = np.asarray(MaxNLocator(10).tick_values(low, max(high, 1.1 * low, 0.01)))
    shading = axes.contourf(x, y, np.clip(grid.errors, levels[0], levels[-1]), levels, cmap="YlOrRd")
    axes.plot(x[-1], y[-1], color=plots.GREY, linewidth=0.8)
    axes.plot([0, 1, -1, 0, 0], [0, 0, 0, 1, -1], "+", color=REAL)
    for name, place, side in (
        ("short", (0, 0.06), "center"),
        ("middle", (0, 1.06), "center"),
        ("long", (1.07, 0), "left"),
    ):
        axes.annotate(name, place, size=8, ha=side, va="center" if side == "left" else "bottom")
    axes.set(xlim=(-1.35, 1.35), ylim=(-1.05, 1.2), aspect="equal")
    axes.set_axis_off()
    scale = axes.figure.add_axes((0.15, 0.135, 0.7, 0.025))
    axes.figure.colorbar(shading, scale, orientation="horizontal", ticks=levels[::2], label="RMS error (conformers)")
    return plots.finish(axes)._replace(description="RMS error over the directions of the beam")


def true_against_inferred(assessment: Assessment) -> Plot:
    axes = plots.panel("Inferred against true", "true conformer", "posterior mean", height=_HEIGHT)
    count = len(assessment.settings["names"])
    ends, step = (-0.5, count - 0.5), 1 + (count - 1) // _MOST_CELLS
    across, up = np.r_[0:count:step, count] - 0.5, np.linspace(*ends, _MOST_CELLS + 1)
    images = np.histogram2d(assessment.truth, np.clip(assessment.mean, *ends), [across, up])[0]
    shares = images / np.maximum(images.sum(axis=1, keepdims=True), 1)
    axes.pcolormesh(across, up, np.sqrt(shares.T), cmap="Blues", vmin=0, rasterized=True)
    axes.plot(ends, ends, color=REAL, linewidth=0.7, linestyle=":")
    whole_numbers(axes.xaxis, 5)
    whole_numbers(axes.yaxis, 5)
    return plots.finish(axes)


def oddness(assessment: Assessment, findings: Findings | None = None) -> Plot:
    """Likelihood ratios have long tails, which are gathered in the end bins. Real images do not set the scale."""
    groups = {"simulated": (assessment.oddness, SIMULATED), "decoys": (assessment.decoy_oddness, DECOY)}
    groups |= {"real": (findings.oddness, REAL)} if findings else {}
    axes = plots.panel("Oddness", "log likelihood ratio of “none of these”", "share of the images", height=_HEIGHT)
    ends = np.quantile(assessment.oddness, 0.005), np.quantile(assessment.decoy_oddness, 0.98)
    edges = np.histogram_bin_edges([-1, 1, *ends], 50)
    for name, (values, colour) in groups.items():
        shares, real = np.histogram(np.clip(values, edges[0], edges[-1]), edges)[0] / len(values), name == "real"
        axes.stairs(shares, edges, fill=not real, color=colour, alpha=1 if real else 0.55, label=name, lw=1.2 * real)
    axes.set_ylim(0, 1.15 * axes.get_ylim()[1])
    axes.legend(loc="upper right", ncols=3, columnspacing=0.8, handlelength=1, handletextpad=0.4, borderaxespad=0)
    return plots.finish(axes)


def embeddings(assessment: Assessment, findings: Findings) -> list[Plot]:
    """Two plots with the same limits, since either cloud would hide the other."""
    simulated, real = assessment.points[:_MOST_POINTS], findings.points[:_MOST_POINTS]
    odd, both = findings.outlier[:_MOST_POINTS], np.concatenate([simulated, real])
    clouds = {
        "Simulated embeddings": {"": (simulated, SIMULATED)},
        "Real embeddings": {"": (simulated, "#f6dcb0"), "real": (real[~odd], REAL), "outliers": (real[odd], plots.RED)},
    }
    return [_clouds(title, own, both) for title, own in clouds.items()]


def _clouds(title: str, clouds: Mapping[str, tuple[Values, str]], extent: Values) -> Plot:
    axes = plots.panel(title, "first principal axis", "second principal axis", height=_HEIGHT)
    axes.update_datalim(extent[np.isfinite(extent).all(axis=1)])
    for name, (points, colour) in clouds.items():
        size, alpha = (2, 0.6) if len(points) > 100 else (4, 1.0)
        axes.plot(*points.T, "o", ms=size, mew=0, alpha=alpha, color=colour, label=name, rasterized=True)
    axes.margins(y=0.14)  # room for the legend
    if len(clouds) > 1:
        axes.legend(loc="upper right", ncols=2, handletextpad=0, borderaxespad=0, markerscale=1.5)
    return plots.finish(axes)


def populations(figures: Figures) -> Plot:
    mean, low, high = (np.array([each[key] for each in figures["populations"]]) for key in ("mean", "low", "high"))
    axes, edges = _along_conformers("Populations", "population", len(mean), 3.6)
    if len(mean) <= _MOST_BARS:
        axes.bar(edges[1:] - 0.5, mean, 0.8, color=plots.PALE, label="population")
        axes.vlines(edges[1:] - 0.5, low, high, color=plots.BLUE, linewidth=1.6, label="90% interval")
    else:
        axes.stairs(mean, edges, baseline=None, color=plots.BLUE, label="population", zorder=3)
        axes.stairs(high, edges, baseline=low, fill=True, color=plots.PALE, label="90% interval")
    label = "histogram of posterior means, which leans toward the prior"
    axes.stairs(figures["histogram"], edges, baseline=None, color=SIMULATED, linestyle="--", label=label, zorder=2)
    axes.set_ylim(0, 1.15 * max(*high, *mean, *figures["histogram"]))
    for group in _divided(axes, figures):
        if group["last"] + 1 - group["first"] >= len(mean) / 12:  # the table has those that leave no room
            middle, text = (group["first"] + group["last"]) / 2, tables.percent(group).partition(" ")[0]
            axes.text(middle, 0.95, text, transform=axes.get_xaxis_transform(), ha="center", va="top", weight="bold")
    axes.legend(loc="lower right", bbox_to_anchor=(1, 0.99), ncols=3, borderaxespad=0)
    return plots.finish(axes)


def cumulative(figures: Figures) -> Plot:
    band = figures["cumulative"]
    axes, edges = _along_conformers("Cumulative population", "up to this conformer", len(band["mean"]), 2.8)
    axes.stairs(band["mean"], edges, baseline=None, color=plots.BLUE, linewidth=1.5, label="mean", zorder=3)
    axes.stairs(band["high"], edges, baseline=band["low"], fill=True, color=plots.PALE, label="90% band")
    _divided(axes, figures)
    axes.set_ylim(0, 1.03)
    axes.legend(loc="lower right", bbox_to_anchor=(1, 0.99), ncols=2, borderaxespad=0)
    return plots.finish(axes)


def whole_numbers(axis: Axis, most: int) -> None:
    axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 5, 10], integer=True))


def _along_conformers(title: str, up: str, count: int, height: float) -> tuple[Axes, Values]:
    axes = plots.panel(title, "conformer", up, wide=True, height=height, left=0.8)
    axes.set_xlim(-0.5, count - 0.5)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    whole_numbers(axes.xaxis, 20)
    return axes, np.linspace(-0.5, count - 0.5, count + 1)


def _divided(axes: Axes, figures: Figures) -> list[Figures]:
    """Draw a line between the groups, and return them."""
    for group in figures["groups"][1:]:
        axes.axvline(group["first"] - 0.5, color=plots.GREY, linestyle=":", linewidth=1)
    return figures["groups"]
