"""What may be believed of a fit of force-spectroscopy traces, in plain words."""

from typing import Any

from remcmpi.smfs.result import Fit
from remcmpi_analysis.landscape import PROMINENCE
from remcmpi_analysis.training import coverage_warnings

Figures = dict[str, Any]

FEW = 10  # transitions
QUANTITIES = {
    "barrier": "barrier",
    "profile": "profile",
    "stiffness": "linker's stiffness",
    "molecule_diffusion": "molecule's diffusion",
    "probe_diffusion": "probe's diffusion",
    "joint": "all together",
}
_LIKELY = 0.9
_FAILURES = {
    "histogram": "The extensions are not distributed as the model's are",
    "dynamics": "The traces do not move as the model's do, as happens with a filter, detector noise or a hidden state",
    "drift": "The traces drift, or change with time, more than the model's do",
}


def judge(fit: Fit, figures: Figures) -> Figures:
    checks, fits = fit.checks, bool(fit.checks["fits_data"])
    failed = {name: p for name, p in checks["aspects"].items() if p <= checks["level"] and not fits}
    coverage = fit.coverage | {"shares": {k: v for k, v in fit.coverage["shares"].items() if k in QUANTITIES}}
    warnings = [*_barrier_warnings(figures["barriers"]), *map(_at_edge, checks["at_edge"])]
    warnings += coverage_warnings(in_words(coverage))
    return {
        "fits_data": fits,
        "verdict": _verdict(fits, bool(warnings)),
        "failures": [
            f"{_FAILURES.get(name, f'The test of {name} fails')} (p = {p:.2g})." for name, p in failed.items()
        ],
        "warnings": warnings,
        "notes": [*checks["notes"], *_unit_notes(figures)],
        **{key: checks[key] for key in ("aspects", "level", "at_edge")},
        "coverage": coverage,
    }


def in_words(coverage: Figures) -> Figures:
    return coverage | {"shares": {QUANTITIES[name]: shares for name, shares in coverage["shares"].items()}}


def _verdict(fits: bool, doubts: bool) -> str:
    if not fits:
        return "THE MODEL DOES NOT FIT these traces, so the numbers cannot be trusted."
    return "The model fits the traces, but mind the warnings." if doubts else "The model fits the traces."


def _barrier_warnings(barriers: list[Figures]) -> list[str]:
    if not barriers:
        return [
            f"The profile has a single well, with no barrier of {PROMINENCE} kT or more. So the traces hold no"
            " transitions, and there is no barrier or rate to report."
        ]
    warnings = []
    for number, barrier in enumerate(barriers, 1):
        if (count := barrier["transitions"]) < FEW:
            warnings.append(
                f"Barrier {number} has too few transitions to be fixed: {count} can be told from noise, and about {FEW}"
                " are needed. Its height, rates and free-energy difference lean on the prior."
            )
        if barrier["probability"] < _LIKELY:
            warnings.append(f"Barrier {number} may not exist: its probability is {barrier['probability']:.0%}.")
    return warnings


def _at_edge(name: str) -> str:
    what = QUANTITIES.get(name, name.replace("_", " "))
    return (
        f"The {what} presses against the edge of its prior, so the truth may lie beyond its interval, and the other"
        " figures may be biased."
    )


def _unit_notes(figures: Figures) -> list[str]:
    if figures["physical"]:
        return ["The traces state no unit, so it is taken as nm."] * figures["physical"]["unit_assumed"]
    return ["The force is not used, because untilting needs the temperature too."] * (figures["force"] is not None)
