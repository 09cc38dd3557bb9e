"""Train an estimator that tells conformers apart in single images. Under mpiexec every rank calls these."""

import math
import time as clock
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from remcmpi import sbi
from remcmpi.cryoem.conformers import read_conformers
from remcmpi.cryoem.design import Design, needed_radius
from remcmpi.cryoem.imaging import Ranges
from remcmpi.cryoem.optics import Floats
from remcmpi.cryoem.particles import Particles, read_particles
from remcmpi.cryoem.projection import check_box
from remcmpi.cryoem.result import ASSESSMENT, CONFORMERS, VERSION, packed
from remcmpi.cryoem.simulating import chosen_ranges
from remcmpi.errors import InputError
from remcmpi.runs.jobs import as_job
from remcmpi.runs.opening import Provenance
from remcmpi.sampler.ranks import world
from remcmpi.sbi.extra import require_extra
from remcmpi.sbi.folder import ESTIMATOR, Standing
from remcmpi.sbi.plan import Plan
from remcmpi.store.archives import packed_archive, read_archive
from remcmpi.store.atomic import write_files
from remcmpi.store.description import read_description
from remcmpi.store.folder import check_new, holds_run
from remcmpi.structure.agreement import rmsd, superpose

Report = Callable[[Standing], None]

_PLAN = {"stream": True, "density": "histogram", "batch": 128, "block": 128, "checks": 2048}
_NETWORK = {"width": 160, "depth": 3}
_TIME, _ASSESSING = 600.0, 6.0  # seconds
_FEWEST_PIXELS, _MOST_PIXELS = 16, 512


class Recipe(NamedTuple):
    design: Design
    names: list[str]  # of the conformers
    network: dict[str, int]

    def description(self) -> dict[str, Any]:
        return {"method": "cryo", "design": self.design.settings(), "network": self.network}

    def packed_conformers(self) -> bytes:
        return packed_archive(VERSION, {"names": self.names}, {"coordinates": self.design.conformers})


def train_estimator(
    inputs: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    resume: bool = False,
    progress: Report | None = None,
    announce: Callable[[list[str]], None] | None = None,
    **options: Any,
) -> Path:
    """Train on simulated images of the conformers in `inputs`, and leave the estimator and its assessment in `out`.

    The options are `particles`, a table whose optics to take; `pixels` and `pixel_size`; the fields of `Ranges`;
    `topology` and `models`; and the `time`, `images` and `seed` of the training.
    """
    began, ranks, out = clock.monotonic(), world(), Path(out)
    with as_job():
        recipe, choices, notes = ranks.on_root(lambda: checked_training(inputs, out, resume, options))
        if announce and ranks.root:
            announce(notes)
        return _finish(out, recipe, choices, resume, progress, began)


def resume_training(folder: str | Path, progress: Report | None = None) -> Path:
    """Finish a training, on any number of ranks."""
    began, ranks, folder = clock.monotonic(), world(), Path(folder)
    with as_job():
        ranks.on_root(require_extra)
        return _finish(folder, ranks.on_root(lambda: read_recipe(folder)), {}, True, progress, began)


def read_recipe(folder: Path) -> Recipe:
    if (description := read_description(folder)).get("method") != "cryo":
        raise InputError("this is not a folder of `cryo train`", folder)
    record, arrays = read_archive(folder / CONFORMERS, VERSION)
    return Recipe(
        Design.from_settings(arrays["coordinates"], description["design"]), record["names"], description["network"]
    )


def checked_training(
    inputs: str | Path | Sequence[str | Path], out: Path, resume: bool, options: dict[str, Any]
) -> tuple[Recipe, dict[str, Any], list[str]]:
    """Raise any InputError that can be foreseen, and write nothing. Also gives choices for `Plan`, and sentences."""
    require_extra()
    options = {key: value for key, value in options.items() if value is not None}
    given = {"simulations": options.pop("images", None)} | {key: options.pop(key, None) for key in ("time", "seed")}
    choices = {key: value for key, value in given.items() if value is not None}
    if not (isinstance(count := choices.get("simulations", 1000), Integral) and int(count) >= 1000):
        raise InputError(f"images must be a whole number of at least 1,000, not {count}")
    Plan(**choices)
    recipe, notes = _recipe(inputs, **options)
    if resume and holds_run(out):
        stored = read_recipe(out)
        old, new = stored.design, recipe.design
        same = old.conformers.shape == new.conformers.shape and np.allclose(old.conformers, new.conformers, atol=0.01)
        if not (same and (old.pixels, old.pixel_size, old.ranges) == (new.pixels, new.pixel_size, new.ranges)):
            raise InputError(
                "the conformers or their options have changed since this run began, so it cannot go on", out
            )
        return stored, choices, notes
    check_new(out, "zarr", (CONFORMERS, ESTIMATOR, ASSESSMENT))
    budget = {} if "simulations" in choices else {"simulations": 10**12, "time": _TIME}
    return recipe, _PLAN | {"edges": recipe.design.edges()} | budget | choices, notes


def _recipe(
    inputs: str | Path | Sequence[str | Path],
    particles: str | Path | None = None,
    pixels: int = 64,
    pixel_size: float | None = None,
    topology: str | Path | None = None,
    models: int | None = None,
    **options: Any,
) -> tuple[Recipe, list[str]]:
    table = read_particles(particles) if particles else None
    ranges = chosen_ranges(options, _ranges_of(table) if table else Ranges())
    if options:
        raise InputError(f"a training has no option {min(options)!r}")
    if not (isinstance(pixels, Integral) and _FEWEST_PIXELS <= pixels <= _MOST_PIXELS):
        raise InputError(f"pixels must be a whole number from {_FEWEST_PIXELS} to {_MOST_PIXELS}, not {pixels}")
    points, names, notes = read_conformers(inputs, topology, models)
    if pixel_size is None:
        coarsest = float(np.nan_to_num(table.pixel_sizes).max()) if table else 0
        pixel_size = max(3.0, math.ceil(10 * max(2.6 * needed_radius(points, ranges) / pixels, coarsest)) / 10)
    check_box(pixels, pixel_size)
    points = superpose(points, points[0]).astype(np.float32)  # so that a viewing direction means the same for all
    design = Design.suited_to(points, int(pixels), float(pixel_size), ranges)
    if table:
        for box, size in np.unique(np.column_stack([table.boxes, table.pixel_sizes])[table.pixel_sizes > 0], axis=0):
            design.disc.check(int(box) or math.ceil(pixels * pixel_size / size), size, table.path)
    notes += [
        f"{len(points)} conformers of {points.shape[1]:,} beads, in {pixels} pixels of {pixel_size:g} A.",
        "SNR {:g} to {:g}, defocus {:.2f} to {:.2f} um,".format(*ranges.snr, *ranges.defocus)
        + f" shifts up to {ranges.shift:g} A{f', with the optics of {particles}' if table else ''}.",
    ]
    return Recipe(design, names, _NETWORK), notes


def _ranges_of(table: Particles) -> Ranges:
    """Those of all but a few stray particles."""
    if (optics := table.optics) is None:
        raise InputError("gives no defoci, so no optics can be taken from it", table.path)
    u, v = optics.defocus_u / 1e4, optics.defocus_v / 1e4
    values = {"defocus": np.maximum(u + v, 0) / 2, "astigmatism": abs(u - v)}
    values |= {name: getattr(optics, name) for name in ("voltage", "aberration", "amplitude_contrast", "phase_shift")}
    limits = {name: np.quantile(each, [0.002, 0.998], method="nearest").tolist() for name, each in values.items()}
    try:
        return replace(Ranges(), **limits)
    except InputError as error:
        raise InputError(f"its {error}", table.path) from None


def _finish(
    out: Path, recipe: Recipe, choices: dict[str, Any], resume: bool, progress: Report | None, began: float
) -> Path:
    from remcmpi.cryoem.classifier import Classifier
    from remcmpi.cryoem.embedding import new_embedding

    ranks, design = world(), recipe.design
    stored: dict[str, Any] = ranks.on_root(lambda: read_description(out)["plan"] if resume and holds_run(out) else {})
    estimator = sbi.train(
        design.simulator,
        design.prior(),
        out,
        embedding=new_embedding(design.disc, recipe.network),
        resume=resume,
        progress=progress,
        provenance=Provenance(recipe.description(), {CONFORMERS: recipe.packed_conformers()}),
        began=began - min(_ASSESSING, 0.1 * choices.get("time", 0)) * (not stored),
        **stored | choices,
    )

    def assess() -> None:
        settings = (
            design.settings()
            | _spacing(design.conformers)
            | {"names": recipe.names, "beads": design.conformers.shape[1]}
        )
        assessment = Classifier(design, estimator).assess(settings, read_description(out)["plan"]["seed"])
        write_files(out, {ASSESSMENT: packed(assessment)})

    ranks.on_root(assess)
    return out


def _spacing(conformers: Floats) -> dict[str, float]:
    neighbours = np.mean([rmsd(*pair) for pair in pairwise(conformers)])
    return {"neighbours": float(neighbours), "ends": float(rmsd(conformers[0], conformers[-1]))}
