"""Fit the linker model to traces. Under mpiexec every rank calls these."""

import time as clock
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from remcmpi import sbi
from remcmpi.errors import InputError
from remcmpi.runs.jobs import as_job, chosen_seed
from remcmpi.runs.opening import Provenance
from remcmpi.sampler.ranks import world
from remcmpi.sbi.extra import require_extra
from remcmpi.sbi.folder import Standing
from remcmpi.sbi.plan import Plan
from remcmpi.smfs.design import Design, Frame, derived
from remcmpi.smfs.measuring import Source, measure
from remcmpi.smfs.result import RESULT, TRACES, Measurement, packed_fit, packed_measurement, read_measurement, write_fit
from remcmpi.store.description import read_description
from remcmpi.store.folder import RunWriter, check_new, holds_run

Report = Callable[[Standing], None]

_PLAN: dict[str, Any] = {"simulations": 120_000, "time": 600.0, "rounds": 3}
# A larger network would learn the noise of the summaries by heart.
_NETWORK = {"density": "student", "width": 64, "weight_decay": 0.5, "epochs": 50}
_CHECKS, _CHECKED_FRAMES = (256, 2048), 700_000  # in a round; and their frames, for each second of the time
_JUDGING = 0.03  # of the time


def fit_traces(
    traces: Source | Sequence[Source],
    out: str | Path,
    rate: float | None = None,
    *,
    resume: bool = False,
    progress: Report | None = None,
    announce: Callable[[Measurement, dict[str, Any]], None] | None = None,
    **options: Any,
) -> Path:
    """Train an estimator for these files or arrays, pooled, and leave it in `out` together with their posterior.

    The options are `column`, `unit`, `temperature` (K) and `force` (pN); `knots`; and the `simulations`, `rounds`,
    `time` and `seed` of the training. Rank 0 hands the traces and their prior to `announce` before it begins.
    """
    began, ranks, out = clock.monotonic(), world(), Path(out)
    with as_job():
        measurement, design, choices = ranks.on_root(lambda: checked_fit(traces, out, rate, resume, options))
        if announce and ranks.root:
            announce(measurement, design.printed(Frame.of(measurement.traces), measurement.rate))
        return _finish(out, measurement, design, choices, resume, progress, began)


def resume_fit(folder: str | Path, progress: Report | None = None) -> Path:
    """Finish a fit, on any number of ranks."""
    began, ranks, folder = clock.monotonic(), world(), Path(folder)
    with as_job():
        ranks.on_root(require_extra)
        description, measurement = ranks.on_root(lambda: (_described(folder), read_measurement(folder)))
        return _finish(folder, measurement, Design(**description["design"]), description["plan"], True, progress, began)


def infer_traces(
    estimator: str | Path,
    traces: Source | Sequence[Source],
    out: str | Path,
    rate: float | None = None,
    seed: int | None = None,
    **options: Any,
) -> Path:
    """Apply the estimator in a fit's folder to further traces, pooled. By default they have that fit's rate.

    The options are `column`, `unit`, `temperature` and `force`.
    """
    require_extra()
    from remcmpi.smfs.judging import judge

    folder, seed = Path(estimator), chosen_seed(seed)
    design = Design(**_described(folder)["design"])
    check_new(out, "zarr", (TRACES, RESULT))
    measurement = measure(traces, rate, usual_rate=read_measurement(folder).rate, **options)
    counted = Frame.of(measurement.traces).tally(measurement.traces)
    if cause := design.unsuited_to(counted, [len(trace) for trace in measurement.traces]):
        raise InputError(f"{cause}; give them a `smfs fit` of their own", measurement.names[0])
    fit = judge(sbi.load(folder), measurement, seed)
    description = {"method": "smfs-infer", "estimator": folder.absolute(), "seed": seed}
    RunWriter.create(
        out, "zarr", description, {TRACES: packed_measurement(measurement), RESULT: packed_fit(fit)}
    ).close()
    return Path(out)


def checked_fit(
    traces: Source | Sequence[Source], out: Path, rate: float | None, resume: bool, options: dict[str, Any]
) -> tuple[Measurement, Design, dict[str, Any]]:
    """Raise any InputError that can be foreseen, and write nothing. The last result is for `Plan`."""
    require_extra()
    options = {key: value for key, value in options.items() if value is not None}
    choices = {key: options.pop(key) for key in (*_PLAN, "seed") if key in options}
    if not (isinstance(knots := options.pop("knots", 15), Integral) and 5 <= int(knots) <= 40):
        raise InputError(f"knots must be a whole number from 5 to 40, not {knots}")
    Plan(**_PLAN | choices)
    measurement = measure(traces, rate, **options)
    if resume and holds_run(out):
        design = Design(**_described(out)["design"])
        if packed_measurement(read_measurement(out)) != packed_measurement(measurement) or design.knots != knots:
            raise InputError("the traces or their options have changed since this run began, so it cannot go on", out)
        return measurement, design, choices
    check_new(out, "zarr", (TRACES, RESULT, "estimator.npz"))
    counted = Frame.of(measurement.traces).tally(measurement.traces)
    design = Design.suited_to(counted, [len(trace) for trace in measurement.traces], int(knots))
    checks = int(np.clip(_CHECKED_FRAMES * (_PLAN | choices)["time"] / sum(design.lengths), *_CHECKS))
    return measurement, design, _PLAN | _NETWORK | {"block": 512, "checks": checks} | choices


def _finish(
    out: Path,
    measurement: Measurement,
    design: Design,
    choices: dict[str, Any],
    resume: bool,
    progress: Report | None,
    began: float,
) -> Path:
    from remcmpi.smfs.judging import judge

    ranks = world()
    stored = ranks.on_root(lambda: read_description(out) if resume and holds_run(out) else {})
    estimator = sbi.train(
        design.simulator,
        design.prior(),
        out,
        observation=np.array(
            stored.get("observation") or design.summaries(Frame.of(measurement.traces).tally(measurement.traces))
        ),
        quantities=partial(derived, design),
        resume=resume,
        progress=progress,
        provenance=Provenance({"method": "smfs", "design": asdict(design)}, {TRACES: packed_measurement(measurement)}),
        began=began - _JUDGING * (choices.get("time") or 0) * (not stored),
        **stored.get("plan", {}) | choices,
    )
    seed = ranks.on_root(lambda: read_description(out)["plan"]["seed"])
    ranks.on_root(lambda: write_fit(out, judge(estimator, measurement, seed)))
    return out


def _described(folder: Path) -> dict[str, Any]:
    if (description := read_description(folder)).get("method") != "smfs":
        raise InputError("this is not a folder of `smfs fit`", folder)
    return description
