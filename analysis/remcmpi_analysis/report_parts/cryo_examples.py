"""Cryo-EM images, each beside its posterior over the conformers."""

import numpy as np
from matplotlib.axes import Axes

from remcmpi.cryoem.optics import Floats, Values
from remcmpi.cryoem.result import Assessment, Findings
from remcmpi_analysis.report_parts import plots
from remcmpi_analysis.report_parts.cryo_plots import REAL, SIMULATED, whole_numbers
from remcmpi_analysis.report_parts.page import Plot, figure

_HEIGHT, _TITLE, _FOOT, _GAP = 1.5, 0.25, 0.25, 0.04  # inches


def simulated(assessment: Assessment) -> list[Plot]:
    """From the noisiest to the clearest."""
    shown = []
    for k in np.argsort(assessment.snr[: len(assessment.examples)], kind="stable"):
        title = f"Conformer {assessment.truth[k]}, at SNR {figure(assessment.snr[k], 2)}"
        axes = _beside(title, [assessment.examples[k], assessment.clean[k]], assessment.posteriors[k])
        axes.axvline(assessment.truth[k], color=SIMULATED, linewidth=1.2)
        shown.append(plots.finish(axes)._replace(description=f"{title}: the image, without noise, and its posterior"))
    return shown


def real(findings: Findings) -> list[Plot]:
    shown = []
    for k in np.argsort(findings.example_outlier, kind="stable"):
        odd = bool(findings.example_outlier[k])
        title = plots.label(str(findings.checks["names"][k]))
        axes = _beside(title, [findings.examples[k]], findings.posteriors[k], odd)
        description = f"{title}: the image{' of an outlier' * odd}, and its posterior"
        shown.append(plots.finish(axes)._replace(description=description))
    return shown


def _beside(title: str, images: list[Floats], posterior: Values, odd: bool = False) -> Axes:
    """Returns the axes of the posterior."""
    side = _HEIGHT - _TITLE - _FOOT
    axes = plots.panel("", "", "", height=_HEIGHT)
    width, left = axes.figure.bbox.width / axes.figure.dpi, len(images) * (side + _GAP) + 0.08
    axes.set_position((left / width, _FOOT / _HEIGHT, 1 - (left + 0.15) / width, side / _HEIGHT))
    for k, image in enumerate(images):
        frame = axes.figure.add_axes((k * (side + _GAP) / width, _FOOT / _HEIGHT, side / width, side / _HEIGHT))
        low, high = np.quantile(image, [0.002, 0.998])
        frame.imshow(image, cmap="gray", vmin=low, vmax=high, interpolation="none")
        frame.set_axis_off()
    axes.figure.text(0, 1 - 0.8 * _TITLE / _HEIGHT, title, size=8.5, color=plots.RED if odd else REAL)
    axes.stairs(posterior, np.arange(len(posterior) + 1) - 0.5, fill=True, color="#e8b4ad" if odd else plots.BLUE)
    if odd:
        axes.text(1, 1, "outlier", transform=axes.transAxes, ha="right", va="top", color=plots.RED, weight="bold")
    axes.set(xlim=(-0.5, len(posterior) - 0.5), yticks=[])
    axes.spines["left"].set_visible(False)
    axes.tick_params(labelsize=8)
    whole_numbers(axes.xaxis, 4)
    return axes
