"""The figures of a cryo-EM training, as plain data, and whether its conformers can be told apart."""

from pathlib import Path

from remcmpi.cryoem.result import Assessment, read_assessment
from remcmpi.errors import InputError
from remcmpi_analysis.cryo_accuracy import Figures, accuracy, resolved_groups
from remcmpi_analysis.cryo_tables import snr_range
from remcmpi_analysis.progress import status
from remcmpi_analysis.training import coverage_warnings

_TWO_GROUPS = 1.5  # rounds to 2
_NO_BETTER = 0.95  # of the error of guessing
_FEW_DECOYS = 0.5
_UNEVEN = 2.0  # the worst view's error over the best's


def summary(folder: Path) -> Figures:
    """The status and the `verdict`, with `settings` and `accuracy`, which are None until the training is complete."""
    if not (figures := status(folder))["complete"]:
        verdict = "NOT FINISHED: there is no estimator yet."
        return figures | {"verdict": verdict, "warnings": [], "notes": [], "settings": None, "accuracy": None}
    return figures | judge(read_assessment(folder))


def export(folder: Path, file: Path) -> list[str]:
    raise InputError("a training has nothing to export; `remcmpi cryo infer` applies it to particles", folder)


def judge(assessment: Assessment, ctf_known: bool = True) -> Figures:
    scores, count = accuracy(assessment), len(assessment.settings["names"])
    key = "error" if ctf_known else "blind_error"
    least = min(each[key] for each in scores["by_snr"])
    separable = resolved_groups(count, least) >= _TWO_GROUPS
    warnings = coverage_warnings(scores["coverage"])
    if separable:
        verdict = _groups_verdict(scores, count, key)
    elif least < _NO_BETTER * scores["guessing"]:
        verdict = "One image hardly tells these conformers apart, though a large stack may still give populations."
    else:
        verdict = "These conformers CANNOT BE TOLD APART: the estimator does about as well as guessing."
    if scores["decoys_flagged"] < _FEW_DECOYS:
        warnings.append(f"Only {scores['decoys_flagged']:.0%} of decoys are flagged, so junk can pass for a conformer.")
    figures = {"verdict": verdict, "separable": separable, "warnings": warnings, "notes": _notes(scores)}
    return figures | {"settings": assessment.settings, "accuracy": scores}


def _groups_verdict(scores: Figures, count: int, key: str) -> str:
    """At the typical SNR, or else the lowest, and at the highest."""
    bins, typical = scores["by_snr"], scores["typical"]
    cases = [(snr_range(bins[-1]["snr"]), bins[-1][key])]
    if typical and typical["snr"] < bins[-1]["snr"][0]:
        cases.insert(0, (f"{typical['snr']:g}", typical[key]))
    elif bins[1:]:
        cases.insert(0, (snr_range(bins[0]["snr"]), bins[0][key]))
    told = [f"{_in_words(round(resolved_groups(count, error)), count)} at SNR {snr}" for snr, error in cases]
    return f"Of these {count} conformers, one image tells apart {', and '.join(told)}."


def _in_words(groups: int, count: int) -> str:
    if groups == count:
        return "both" if count == 2 else "all"
    return f"about {groups} groups" if groups > 1 else "hardly any"


def _notes(scores: Figures) -> list[str]:
    if not (views := scores["views"]):
        return []
    best, worst = views["best"]["error"], views["worst"]["error"]
    # Below half a conformer, even the worst view names the right one.
    uneven = worst > max(_UNEVEN * best, 0.5)
    return ["The error depends much on the view, so a preferred orientation will change it."] * uneven
