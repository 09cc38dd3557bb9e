"""The figures of a cryo-EM estimator, or of a stack that it was applied to, as lines for people to read."""

from remcmpi_analysis import cryo_tables as tables
from remcmpi_launch.text import Figures, table
from remcmpi_launch.training_text import status_lines

_MOST_LISTED = 30  # conformers


def summary_lines(summary: Figures) -> list[str]:
    body = _estimator_lines if summary["method"] == "cryo" else _stack_lines
    remarks = [f"  {sentence}" for key in ("warnings", "notes") for sentence in summary[key]]
    return [summary["verdict"], *remarks, *body(summary)]


def _estimator_lines(summary: Figures) -> list[str]:
    if not (scores := summary["accuracy"]):
        return status_lines(summary)
    return [
        *status_lines(summary),
        "",
        *table(tables.imaging(summary["settings"])),
        "",
        *table(tables.priors(summary["settings"])),
        "",
        *_accuracy_lines(scores),
        *tables.views(scores),
        tables.flagging(scores),
    ]


def _accuracy_lines(scores: Figures) -> list[str]:
    return [
        f"RMS error of one image, in conformers. Guessing gives {scores['guessing']:.2f}.",
        *table(tables.errors(scores)),
        "",
        tables.calibration(scores),
    ]


def _stack_lines(summary: Figures) -> list[str]:
    means = [each["mean"] for each in summary["populations"]]
    listed = sorted(sorted(range(len(means)), key=lambda k: -means[k])[:_MOST_LISTED])
    cut = f"The {len(listed)} most populated of {len(means)} conformers; --json and `remcmpi export` give them all."
    return [
        "",
        *tables.stack(summary),
        f"None of these conformers: {tables.percent(summary['other'])} of the particles.",
        "Populations are shares of the rest. Brackets hold the central 90% interval.",
        "",
        f"Neighbours trade weight, so groups are surer. These are {tables.GROUPINGS[summary['grouping']]}.",
        *table(tables.groups(summary)),
        "",
        *[cut] * (len(listed) < len(means)),
        *table(tables.populations(summary, listed)),
        tables.sampling(summary),
        "",
        summary["estimator_verdict"],
        *_accuracy_lines(summary["accuracy"]),
    ]
