"""The figures of a stack of cryo-EM particles, as plain data, and whether they can be trusted."""

from pathlib import Path

from remcmpi.cryoem.result import Assessment, Findings, read_assessment, read_findings
from remcmpi.errors import InputError
from remcmpi.formats.csv_writing import write_csv
from remcmpi_analysis.cryo_estimator import judge
from remcmpi_analysis.cryo_populations import Figures, populations
from remcmpi_analysis.cryo_tables import percent
from remcmpi_analysis.ownership import require_replaceable
from remcmpi_analysis.progress import status

_FEW_PARTICLES = 100
_COLUMNS = ("conformer", "name", "population", "low", "high", "cumulative", "cumulative_low", "cumulative_high")


def summary(folder: Path) -> Figures:
    """Conformers count from 0. Populations are shares of the particles that are conformers, and `other` is of all."""
    return summarise(folder, read_findings(folder), read_assessment(folder))


def summarise(folder: Path, findings: Findings, assessment: Assessment) -> Figures:
    checks = findings.checks
    estimator = judge(assessment, checks["ctf_known"])
    figures = status(folder) | {key: value for key, value in checks.items() if key != "names"}
    figures |= populations(findings.populations, assessment.settings["names"])
    return figures | {
        "verdict": _verdict(checks),
        "warnings": _warnings(checks, estimator),
        "histogram": findings.histogram.tolist(),
        "estimator_verdict": estimator["verdict"],
        **{key: estimator[key] for key in ("separable", "settings", "accuracy")},
    }


def export(folder: Path, file: Path) -> list[str]:
    """The populations as CSV. The rows of the particles are already in the file that the inference wrote."""
    if file.suffix.lower() != ".csv":
        raise InputError("cryo-EM results export their populations, so the suffix must be .csv", file)
    if not _is_export(file):
        require_replaceable(file)
    figures = summary(folder)
    rows = zip(figures["populations"], *figures["cumulative"].values(), strict=True)
    write_csv(file, _COLUMNS, ([k, *own.values(), *cumulative] for k, (own, *cumulative) in enumerate(rows)))
    other = percent(figures["other"])
    written = f"each conformer's population and 90% interval, leaving aside the {other} that are none of these."
    return [figures["verdict"], written, *figures["warnings"]]


def _is_export(file: Path) -> bool:
    try:
        with file.open(encoding="utf-8", errors="replace") as lines:
            return lines.readline(200).strip() == ",".join(_COLUMNS)
    except OSError:
        return False


def _verdict(checks: Figures) -> str:
    if checks["fits_data"]:
        return "The stack passes for images of these conformers."
    return "The stack DOES NOT FIT these conformers, so the populations cannot be trusted."


def _warnings(checks: Figures, estimator: Figures) -> list[str]:
    warnings = [estimator["verdict"]] * (not estimator["separable"]) + estimator["warnings"]
    if not checks["sampling"]["converged"]:
        warnings.insert(0, "The sampling of the populations has NOT CONVERGED, so their intervals may be wrong.")
    if checks["particles"] < _FEW_PARTICLES:
        warnings.append("With so few particles, the populations mostly repeat their prior, and a misfit can be missed.")
    return warnings
