"""How a neural estimator learnt, and whether its intervals hold."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from remcmpi.store.folder import RunReader
from remcmpi_analysis import training
from remcmpi_analysis.report_parts import plots, provenance
from remcmpi_analysis.report_parts.page import Figures, Page, Plot, Section, Table, Verdict, counted

History = Sequence[Sequence[float]]

_MOST_POINTS = 500


def page(folder: Path) -> Page:
    figures, run = training.summary(folder), RunReader(folder)
    rows = [[name, training.distribution(*settings)] for name, settings in figures["prior"].items()]
    sections = [
        section(run.progress.get("history", []), figures["coverage"]),
        Section("Prior", [Table(["parameter", "distribution"], rows, words=2)], sampled=False),
        provenance.settings(run.description, figures),
    ]
    subject = f"A posterior of {counted(len(rows), 'parameter')}, from {counted(figures['simulations'], 'simulation')}"
    return Page(subject, _verdict(figures), sections)


def section(history: History, coverage: Mapping[str, Any] | None) -> Section:
    """The learning curve and the coverage, of which either may be missing."""
    texts, shown, table = [], [], Table([], [])
    if coverage:
        texts.append(
            f"The estimator was tried on {counted(coverage['simulations'], 'fresh simulation')}. Exact intervals follow"
            " the diagonal, within the grey band, and a curve below it is overconfident."
        )
        shown.append(coverage_plot(coverage))
        rows = [[name, f"{share:.0%}"] for name, share in training.covered(coverage).items()]
        table = Table(["quantity", "held by its 90% interval"], rows, folded="The coverage in numbers")
    if history:
        texts.append("Information is what the estimator tells of held-out simulations, beyond the prior of its round.")
        shown.append(learning_curve(history))
    return Section("The estimator", [" ".join(texts) or "Nothing has been learnt yet.", shown, table], sampled=False)


def learning_curve(history: History) -> Plot:
    """Of `Standing.history`, with a curve for each round."""
    axes, rows = plots.panel("Learning curve", "step", "information (nats)", height=3.0), np.array(history)
    rounds = np.unique(rows[:, 0]).astype(int)
    for number in rounds:
        own = rows[rows[:, 0] == number]
        own = own[:: -1 - len(own) // _MOST_POINTS]
        marker = "o" if len(own) < 10 else ""
        axes.plot(own[:, 1], own[:, 2], marker=marker, ms=3, color=plots.colour(number), label=f"round {number + 1}")
    # An untrained network can score far below zero.
    best = rows[:, 2].max()
    floor = max(rows[:, 2].min(), min(best, 0) - 1)
    margin = 0.05 * (best - floor) or 0.5
    axes.set_ylim(floor - margin, best + margin)
    if 1 < len(rounds) <= len(plots.PALETTE):
        axes.legend(loc="lower right")
    return plots.finish(axes)


def coverage_plot(coverage: Mapping[str, Any]) -> Plot:
    """Of what `remcmpi.sbi.checks.coverage` returns."""
    axes, levels = plots.panel("Coverage", "level of the interval", "share covered", height=3.0), np.linspace(0, 1, 51)
    error = training.chance(levels, coverage["simulations"])
    axes.fill_between(levels, levels - error, levels + error, color=plots.GREY, alpha=0.25, linewidth=0)
    lines = [
        axes.plot(coverage["levels"], shares, color=plots.colour(k))[0]
        for k, shares in enumerate(coverage["shares"].values())
    ]
    if len(lines) <= len(plots.PALETTE):
        names = [plots.label(name) for name in coverage["shares"]]
        axes.legend(lines, names, loc="upper left", fontsize=7, handlelength=1, labelspacing=0.2, borderaxespad=0.2)
    axes.set(xlim=(0, 1), ylim=(0, 1))
    return plots.finish(axes)


def _verdict(figures: Figures) -> Verdict:
    if figures["complete"]:
        advice = ("Draw from the posterior in Python:", 'remcmpi.sbi.load("DIR").sample(observation)')
        return Verdict("doubt" if figures["warnings"] else "good", figures["verdict"], figures["warnings"], [advice])
    waiting = ("Wait, and then write this report again:", "remcmpi report DIR")
    advice = waiting if figures["running"] else ("Go on, from the script:", "train(..., resume=True)")
    stage = f"It has come to {figures['stage']}, in round {figures['round'] + 1} of {figures['rounds']}."
    return Verdict("bad", "There is no estimator yet.", [stage], [advice])
