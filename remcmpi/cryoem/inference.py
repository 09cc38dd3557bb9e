"""Give each particle of a stack a posterior over the conformers. Under mpiexec every rank calls this."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from remcmpi.cryoem.batching import Batches, spread
from remcmpi.cryoem.concluding import findings_of, notes_on
from remcmpi.cryoem.optics import Floats
from remcmpi.cryoem.particles import check_results_path, read_particles, write_results
from remcmpi.cryoem.populations import sample_populations
from remcmpi.cryoem.preparing import inverted
from remcmpi.cryoem.result import ASSESSMENT, FINDINGS, Assessment, flagged, packed, read_assessment
from remcmpi.cryoem.training import read_recipe
from remcmpi.cryoem.verdicts import Verdicts, joined, projected
from remcmpi.errors import InputError
from remcmpi.runs.jobs import as_job, chosen_seed, stop_together
from remcmpi.sampler.ranks import world
from remcmpi.sbi.extra import require_extra
from remcmpi.store.atomic import write_files
from remcmpi.store.description import read_description
from remcmpi.store.folder import RunWriter, check_new, holds_run

Judge = Callable[[Floats], Verdicts]

_SAMPLE = 200  # images that show the contrast


def infer_particles(
    estimator: str | Path,
    particles: str | Path,
    out: str | Path,
    *,
    pixel_size: float | None = None,
    stacks: str | Path | None = None,
    contrast: str | None = None,
    seed: int | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Path:
    """Apply a training's estimator to a .star, .cs, .mrcs or .mrc file, and write a row a particle to .csv or .star.

    Returns the folder beside `out` that holds the populations and the verdict on the whole stack. Protein is "bright"
    or "dark" by `contrast`, or else as the images show it. A signal raises `Interrupted`, and leaves nothing written.
    """
    ranks, estimator, out, folder = world(), Path(estimator), Path(out), Path(f"{out}.remcmpi")
    with as_job() as signalled:
        ranks.on_root(require_extra)
        from remcmpi.cryoem.classifier import Classifier

        recipe, assessment = ranks.on_root(lambda: (read_recipe(estimator), read_assessment(estimator)))
        seed = ranks.on_root(lambda: _checked(folder, contrast, seed))
        table = ranks.on_root(lambda: read_particles(particles, pixel_size, Path(stacks) if stacks else None))
        ranks.on_root(lambda: check_results_path(out, table))
        batches = ranks.agree(lambda: Batches(table, recipe.design.disc))
        judge = ranks.agree(lambda: Classifier.load(estimator, recipe.design, recipe.network))
        seen = ranks.on_root(lambda: _contrast(batches, judge))
        dark = (contrast or seen) == "dark"
        found = _judged(batches, lambda x: judge(inverted(x) if dark else x), assessment, signalled, progress)
        populations, sampling = sample_populations(found.likelihoods(), seed)

        def write() -> None:
            notes = notes_on(batches, recipe.design, contrast, seen)
            checks = {
                "results": out.name,
                "contrast": "dark" if dark else "bright",
                "sampling": sampling,
                "notes": notes,
            }
            findings = findings_of(batches, found, assessment, populations, checks, np.random.default_rng(seed))
            write_results(out, table, _columns(found, assessment))
            description = {"method": "cryo-infer", "estimator": estimator.absolute(), "seed": seed}
            _store(folder, description, {FINDINGS: packed(findings), ASSESSMENT: packed(assessment)})

        ranks.on_root(write)
    return folder


def _checked(folder: Path, contrast: str | None, seed: int | None) -> int:
    if contrast not in (None, "bright", "dark"):
        raise InputError(f"contrast must be bright or dark, not {contrast!r}")
    if not holds_run(folder):
        check_new(folder, "zarr", (FINDINGS, ASSESSMENT))
    elif read_description(folder).get("method") != "cryo-infer":
        raise InputError("holds another kind of run; choose another --out", folder)
    return chosen_seed(seed)


def _contrast(batches: Batches, judge: Judge) -> str:
    """That in which more images look like the conformers. If few do in either, that of the middle against the rest."""
    x = np.concatenate(
        [batches.features(rows) for rows in batches.split(spread(np.arange(len(batches.particles)), _SAMPLE))]
    )
    bright, dark = (np.mean(judge(each).oddness < 0) for each in (x, inverted(x)))
    if abs(dark - bright) > 0.3:
        return "dark" if dark > bright else "bright"
    middle = x[:, 0]  # the coefficient of the one function that has no node
    return "dark" if middle.mean() < -3 * middle.std() / np.sqrt(max(len(middle) - 1, 1)) else "bright"


def _judged(
    batches: Batches,
    judge: Judge,
    assessment: Assessment,
    signalled: Callable[[], bool],
    progress: Callable[[int, int], None] | None,
) -> Verdicts:
    """On every rank, in the table's order, with points in place of the embeddings."""
    ranks, every, done, mine = world(), list(batches), 0, []

    def work(turn: list[np.ndarray]) -> None:
        for rows in turn[ranks.rank :: ranks.size]:
            found = judge(batches.features(rows))
            mine.append((rows, found._replace(embedding=projected(found.embedding, assessment.projection))))

    for first in range(0, len(every), 8 * ranks.size):
        turn = every[first : first + 8 * ranks.size]
        ranks.agree(lambda: work(turn))  # noqa: B023
        stop_together(signalled())
        done += sum(map(len, turn))
        if progress and ranks.root:
            progress(done, len(batches.particles))
    parts = [part for each in ranks.collect(mine) for part in each]
    return ranks.on_root(
        lambda: joined([found for _, found in parts]).take(np.argsort(np.concatenate([rows for rows, _ in parts])))
    )


def _columns(found: Verdicts, assessment: Assessment) -> dict[str, np.ndarray]:
    p_values, outlier = flagged(assessment.oddness, found.oddness)
    figures = {"mean": found.mean, "sd": found.sd, "low": found.quantile(0.05), "high": found.quantile(0.95)}
    return (
        {name: values.round(3) for name, values in figures.items()}
        | {"best": found.posterior.argmax(axis=1), "outlier": outlier, "p_value": p_values.round(4)}
        | {f"p_{k}": column.astype(float).round(4) for k, column in enumerate(found.posterior.T)}
    )


def _store(folder: Path, description: dict[str, Any], files: dict[str, bytes]) -> None:
    if not holds_run(folder):
        RunWriter.create(folder, "zarr", description, files).close()
        return
    with RunWriter.reopen(folder) as writer:
        write_files(folder, files)
        writer.describe(description)
