"""The summaries of cryo-EM folders as text, for the terminal and the report alike. Row 0 of a table is its head."""

from collections.abc import Sequence
from typing import Any

Figures = dict[str, Any]
Rows = list[list[str]]

GROUPINGS = {
    "peaks": "split at the minima between clear peaks",
    "halves": "in halves, for want of separate peaks",
    "quarters": "in quarters, for want of separate peaks",
}
_PRIORS = {
    "snr": "SNR, log-uniform",
    "defocus": "defocus ({um})",
    "astigmatism": "astigmatism ({um})",
    "width": "width of a bead ({A})",
    "b_factor": "B-factor ({A2})",
    "voltage": "voltage (kV)",
    "aberration": "spherical aberration (mm)",
    "amplitude_contrast": "amplitude contrast",
    "phase_shift": "phase shift (degrees)",
}
ASCII, TYPESET = {"A": "A", "A2": "A^2", "um": "um"}, {"A": "Å", "A2": "Å²", "um": "µm"}


def snr_range(ends: Sequence[float]) -> str:
    """
    >>> snr_range([0.0605, 0.122]), snr_range([0.1, 0.1])
    ('0.06 to 0.12', '0.1')
    """
    return _range(ends, 2)


def percent(share: Figures) -> str:
    """
    >>> percent({"mean": 0.7, "low": 0.68, "high": 0.7249})
    '70.0% (68.0 to 72.5)'
    """
    places = 1 if share["high"] >= 0.01 or share["high"] < 5e-5 else 2
    return "{:.{p}f}% ({:.{p}f} to {:.{p}f})".format(*(100 * share[key] for key in ("mean", "low", "high")), p=places)


def span(group: Figures) -> str:
    return _range([group["first"], group["last"]], 6)


def imaging(settings: Figures, units: Figures = ASCII) -> Rows:
    names = settings["names"]
    rows = [
        ["setting", "value"],
        ["conformers", f"{len(names)}, of {settings['beads']:,} beads"],
        ["conformer 0", names[0]],
        [f"conformer {len(names) - 1}", names[-1]],
        ["RMSD between neighbours ({A})", f"{settings['neighbours']:.3g}"],
        ["RMSD between the ends ({A})", f"{settings['ends']:.3g}"],
        ["box (pixels)", str(settings["pixels"])],
        ["pixel size ({A})", f"{settings['pixel_size']:g}"],
        ["radius that the network sees ({A})", f"{settings['radius']:.3g}"],
        ["its finest resolution ({A})", f"{settings['resolution']:.3g}"],
    ]
    return [[label.format(**units), value] for label, value in rows]


def priors(settings: Figures, units: Figures = ASCII) -> Rows:
    ranges = settings["ranges"]
    rows = [[label.format(**units), _range(ranges[key], 3)] for key, label in _PRIORS.items()]
    return [["quantity", "prior"], *rows, [f"shift either way ({units['A']})", f"{ranges['shift']:g}"]]


def errors(scores: Figures) -> Rows:
    def row(snr: str, own: Figures) -> list[str]:
        interval = [f"{own['width']:.1f}", f"{own['covered']:.0%}"] if "width" in own else ["", ""]
        return [snr, f"{own['error']:.2f}", f"{own['blind_error']:.2f}", f"{own['resolved']:.1f}", *interval]

    rows = [row(snr_range(each["snr"]), each) for each in scores["by_snr"]]
    rows += [row("all", scores)] * (len(rows) > 1)
    if (typical := scores["typical"]) and rows[0][0] != f"{typical['snr']:g}":
        rows.append(row(f"at {typical['snr']:g}", typical))
    return [["SNR", "error", "CTF unknown", "groups told apart", "90% interval's width", "covered"], *rows]


def views(scores: Figures) -> list[str]:
    def where(view: Figures) -> str:
        return (f"{view['angle']} degrees from" if view["angle"] else "along") + f" the {view['axis']} axis"

    found = scores["views"] or {}
    return [f"The {name} view, {where(view)}, has an error of {view['error']:.2f}." for name, view in found.items()]


def calibration(scores: Figures) -> str:
    return f"The 90% intervals hold the truth for {scores['covered']:.0%} of {scores['images']:,} fresh simulations."


def flagging(scores: Figures) -> str:
    return (
        f"In simulations, the outlier test flags {scores['decoys_flagged']:.0%} of decoys, which are images of other"
        f" things, and {scores['simulated_flagged']:.1%} of the conformers' own images."
    )


def stack(summary: Figures) -> list[str]:
    """What was read, and how odd it is."""
    outliers, particles = summary["outliers"], summary["particles"]
    return [
        f"{particles:,} particle{'s' * (particles != 1)} from {summary['table']}, with {summary['contrast']} protein"
        f" and {'a known' if summary['ctf_known'] else 'an unknown'} CTF.",
        f"Outliers: {outliers:,}, or {outliers / particles:.1%}, where simulations have"
        f" {summary['accuracy']['simulated_flagged']:.1%}. The stack's p-value is {summary['p_value']:.2g}.",
    ]


def sampling(summary: Figures) -> str:
    own = summary["sampling"]
    state = "converged" if own["converged"] else "has not converged"
    return f"The sampling of the populations {state}, with R-hat {own['rhat']:.3f} and ESS {own['ess']:,.0f}."


def groups(summary: Figures) -> Rows:
    return [["conformers", "population"], *([span(group), percent(group)] for group in summary["groups"])]


def populations(summary: Figures, chosen: Sequence[int]) -> Rows:
    def row(k: int) -> list[str]:
        own, cumulative = summary["populations"][k], {key: ends[k] for key, ends in summary["cumulative"].items()}
        return [str(k), own["name"], percent(own), percent(cumulative)]

    return [["conformer", "name", "population", "cumulative"], *map(row, chosen)]


def _range(ends: Sequence[float], digits: int) -> str:
    return " to ".join(dict.fromkeys(format(float(f"{end:.{digits}g}"), "g") for end in ends))
