"""The routes that minimise instead of sampling: a conventional bundle, cross-validation, and a scan over weights.

Under mpiexec every rank calls these. SIGTERM, SIGUSR1 and Ctrl-C keep what is finished, and raise `Interrupted`.
Their further keywords are the fields of `DataOptions`, `notes`, `resume` to go on with the same run in `out`,
and `progress`, a function of the number of tasks that are stored and of their total.
"""

import io
from collections.abc import Callable, Sequence
from functools import partial
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from remcmpi.errors import InputError
from remcmpi.formats.coordinates import read_coordinates
from remcmpi.runs.jobs import as_job, chosen_seed
from remcmpi.runs.task_reading import open_tasks
from remcmpi.runs.tasks import Report, create_tasks, finish_tasks, is_new
from remcmpi.sampler.ranks import world
from remcmpi.sampler.settings import Settings
from remcmpi.structure.archive import KEY, stored_problem
from remcmpi.structure.conformers import DIMENSIONS, annealed, pilot_weights, scanned, validated
from remcmpi.structure.determination import Paths, prepare
from remcmpi.structure.holdout import deal_folds, varied_sets
from remcmpi.structure.problem import Problem

METHODS = {"anneal": annealed, "crossvalidate": validated, "scan": scanned}
_REFERENCE = "reference.npy"
_MOST_TASKS, _WEIGHTS = 9999, (1e-6, 1e6)
_PILOTS = 4
_OCTAVES = range(-5, 4)  # of the default grid, about the inferred weight


def anneal_structure(
    inputs: Paths,
    out: str | Path,
    models: int = 20,
    seed: int | None = None,
    weights: str | float = "joint",
    **keywords: Any,
) -> Path:
    """Anneal and minimise `models` conformers into the folder `out`. They are a bundle, and not a posterior.

    The energy is the "joint" or the "marginal" one, or has one fixed weight for every data set.
    """
    return _begin("anneal", inputs, out, checked_request(models=models, weights=weights), seed, keywords)


def cross_validate(
    inputs: Paths,
    out: str | Path,
    folds: int = 10,
    seed: int | None = None,
    grid: Sequence[float] | None = None,
    **keywords: Any,
) -> Path:
    """Hold out each fold of the distances in turn, and predict it from a structure at each weight of the `grid`."""
    return _begin("crossvalidate", inputs, out, checked_request(folds=folds, grid=grid), seed, keywords)


def scan_weights(
    inputs: Paths,
    out: str | Path,
    models: int = 10,
    seed: int | None = None,
    grid: Sequence[float] | None = None,
    reference: str | Path | None = None,
    **keywords: Any,
) -> Path:
    """Make `models` conformers at each weight of the `grid`. A `reference` structure is only compared with."""
    request = checked_request(models=models, grid=grid) | {"reference": reference and _REFERENCE}
    return _begin("scan", inputs, out, request, seed, keywords, reference)


def resume_bundles(folder: str | Path, progress: Report | None = None) -> Path:
    """Finish a run of any of the three routes, on any number of ranks."""
    with as_job() as signalled:
        description = world().on_root(lambda: open_tasks(folder, *METHODS).description)
        problem = world().on_root(lambda: stored_problem(Path(folder), description[KEY]))
        task = partial(METHODS[description["method"]], problem, description["plan"])
        finish_tasks(Path(folder), task, len(description["plan"].get("grid") or [0]), DIMENSIONS, signalled, progress)
    return Path(folder)


def checked_request(**choices: Any) -> dict[str, Any]:
    """Any of `models`, `folds`, `weights` and `grid`, as they are stored. Raises InputError for a bad one."""
    checks: dict[str, Callable[[Any], Any]] = {
        "models": partial(_count, "models"),
        "folds": partial(_count, "folds", least=2),
        "weights": lambda w: w if w in ("joint", "marginal") else _weight(w, "weights must be joint, marginal or"),
        "grid": _grid,
    }
    return {name: checks[name](value) for name, value in choices.items()}


def _begin(
    method: str,
    inputs: Paths,
    out: str | Path,
    request: dict[str, Any],
    seed: int | None,
    keywords: dict[str, Any],
    reference: str | Path | None = None,
) -> Path:
    ranks, request = world(), request | {"seed": Settings(seed).seed}
    resume, progress, notes = keywords.pop("resume", False), keywords.pop("progress", None), keywords.pop("notes", ())
    with as_job():
        problem, provenance = prepare(inputs, None, notes, keywords)
        if keywords:
            raise TypeError(f"{method} has no option {min(keywords)}")
        if reference is not None:
            packed = ranks.on_root(lambda: _pack_reference(Path(reference), problem))
            provenance = provenance._replace(files={**provenance.files, _REFERENCE: packed})
        if ranks.on_root(lambda: is_new(Path(out), method, request, provenance, resume)):
            plan = _plan(problem, request)
            count = plan.get("folds") or plan["models"]
            ranks.on_root(lambda: create_tasks(Path(out), method, count, plan, provenance))
        return resume_bundles(out, progress)


def _plan(problem: Problem, request: dict[str, Any]) -> dict[str, Any]:
    """The request, with all that it left open."""
    seed = world().on_root(lambda: chosen_seed(request["seed"]))
    if "grid" not in request:
        return request | {"seed": seed}
    varied = world().agree(lambda: varied_sets(problem))
    if "folds" in request:
        world().agree(lambda: deal_folds(problem, varied, request["folds"], seed))
    weight, sd = _infer_weight(problem, varied, seed)
    # Powers of two, so that next to nothing of the test sets gets into the grid.
    grid = request["grid"] or [2.0 ** (round(np.log2(weight)) + octave) for octave in _OCTAVES]
    names = [problem.datasets[k].name for k in varied]
    return request | {"seed": seed, "grid": grid, "varied": names, "inferred_weight": weight, "inferred_weight_sd": sd}


def _infer_weight(problem: Problem, varied: Sequence[int], seed: int) -> tuple[float, float]:
    """The weight of these sets, pooled, and the width of its gamma conditional. The median ignores a failed fold."""
    ranks, sizes = world(), np.array([problem.datasets[k].used for k in varied])
    own = [pilot_weights(problem, seed, number)[varied] for number in range(ranks.rank, _PILOTS, ranks.size)]
    pooled = [sizes.sum() / (sizes / weights).sum() for part in ranks.collect(own) for weights in part]
    weight = ranks.on_root(lambda: float(np.nanmedian(pooled)))
    return weight, weight * float(np.sqrt(2 / sizes.sum()))


def _pack_reference(path: Path, problem: Problem) -> bytes:
    packed = io.BytesIO()
    np.save(packed, read_coordinates(path, problem.molecule)[0], allow_pickle=False)
    return packed.getvalue()


def _count(name: str, value: Any, least: int = 1) -> int:
    if not (isinstance(value, Integral) and least <= int(value) <= _MOST_TASKS):
        raise InputError(f"{name} must be a whole number from {least} to {_MOST_TASKS}, not {value}")
    return int(value)


def _weight(value: Any, demand: str) -> float:
    if not (isinstance(value, Real) and _WEIGHTS[0] <= float(value) <= _WEIGHTS[1]):
        raise InputError(f"{demand} a number from {_WEIGHTS[0]:g} to {_WEIGHTS[1]:g}, not {value}")
    return float(value)


def _grid(grid: Sequence[float] | None) -> list[float] | None:
    if grid is not None and not (np.ndim(grid) == 1 and len(grid)):
        raise InputError("the grid must be a list of at least one weight")
    return None if grid is None else sorted({_weight(weight, "each weight of the grid must be") for weight in grid})
