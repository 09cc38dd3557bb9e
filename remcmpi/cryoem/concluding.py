"""What a stack's particles say together: the verdict, with its likely causes, and examples for the report."""

from typing import Any

import numpy as np
from scipy import stats

from remcmpi.cryoem.batching import Batches
from remcmpi.cryoem.design import Design
from remcmpi.cryoem.result import OUTLIER_LEVEL, Assessment, Findings, flagged
from remcmpi.cryoem.verdicts import Verdicts

_TOLERATED, _LEVEL = 0.1, 0.01  # a stack fails if this share of outliers is ruled out at this level
_PLOTTED, _EXAMPLES = 4000, 12


def findings_of(
    batches: Batches,
    found: Verdicts,
    assessment: Assessment,
    populations: np.ndarray,
    checks: dict[str, Any],
    rng: np.random.Generator,
) -> Findings:
    table, outlier = batches.particles, flagged(assessment.oddness, found.oddness)[1]
    plotted = rng.permutation(len(table))[:_PLOTTED]
    odd = plotted[outlier[plotted]][: _EXAMPLES // 4]
    shown = list(batches.split(np.r_[plotted[~np.isin(plotted, odd)][: _EXAMPLES - len(odd)], odd]))
    box = assessment.settings["pixels"], assessment.settings["pixel_size"]
    pictures = np.concatenate([batches.lens(rows).pictures(batches.spectra(rows), *box) for rows in shown])
    examples, p_value = np.concatenate(shown), float(stats.binom.sf(outlier.sum() - 1, len(table), _TOLERATED))
    checks = checks | {
        "table": table.path.absolute(),
        "particles": len(table),
        "outliers": int(outlier.sum()),
        "fits_data": bool(p_value > _LEVEL and not outlier.all()),
        "p_value": p_value,
        "ctf_known": table.optics is not None,
        "notes": checks["notes"] + _outlier_notes(outlier, assessment.settings["ranges"]),
        "names": [table.names[row] for row in examples],
    }
    histogram = np.bincount(np.rint(found.mean).astype(int), minlength=found.posterior.shape[1]) / len(table)
    return Findings(
        checks,
        populations,
        histogram,
        found.oddness[plotted],
        outlier[plotted],
        found.embedding[plotted].astype(float),
        -pictures if checks["contrast"] == "dark" else pictures,
        found.posterior[examples].astype(float),
        outlier[examples],
    )


def notes_on(batches: Batches, design: Design, contrast: str | None, seen: str) -> list[str]:
    table, notes = batches.particles, []
    if contrast not in (None, seen):
        notes.append(f"Protein looks {seen} in these images, but was taken as {contrast}, as asked.")
    elif seen == "dark":
        notes.append("Protein is dark in these images, so they were inverted.")
    if any(batches.whitening(rows) is None for rows in batches):
        notes.append("The images seem masked: with no noise around the particles, they could not be whitened.")
    if table.optics is None:
        return [*notes, "No CTF was given. A .star or .cs table with the defoci makes the posteriors narrower."]
    defocus, (low, high) = (table.optics.defocus_u + table.optics.defocus_v) / 2, design.disc.defocus
    if (beyond := np.mean((defocus < 0.8 * low) | (defocus > 1.2 * high))) > 0.02:
        notes.append(
            f"{beyond:.0%} of the defoci lie well outside the {low / 1e4:.2f} to {high / 1e4:.2f} um of the training;"
            " train with --particles to suit them."
        )
    for name, slack, unit in ("phase_shift", 20, "degrees"), ("voltage", 60, "kV"):
        (low, high), typical = getattr(design.ranges, name), np.median(getattr(table.optics, name))
        if not low - slack <= typical <= high + slack:
            what = f"The {name.replace('_', ' ')}, {typical:.0f} {unit},"
            notes.append(f"{what} is unlike the training's; train with --particles to suit it.")
    return notes


def _outlier_notes(outlier: np.ndarray, ranges: dict[str, Any]) -> list[str]:
    if stats.binom.sf(outlier.sum() - 1, len(outlier), 2 * OUTLIER_LEVEL) > _LEVEL:
        return []
    return [
        f"{outlier.mean():.0%} of the particles are outliers. If they are this molecule, the populations may be biased:"
        f" check the pixel size, and train with a lower --snr than {ranges['snr'][0]:g} or a larger --shift than"
        f" {ranges['shift']:g}."
    ]
