"""Simulate one trace, of a two-state molecule, of a given profile or of a draw from a fit. This needs no torch."""

import os
from numbers import Integral, Real
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from remcmpi.errors import InputError
from remcmpi.formats.trace_columns import opened_table
from remcmpi.formats.traces import MAX_FRAMES, MIN_FRAMES, write_trace
from remcmpi.runs.jobs import chosen_seed
from remcmpi.smfs.integrator import simulate, steps_per_frame
from remcmpi.smfs.model import Models, Values
from remcmpi.smfs.result import read_fit, read_measurement
from remcmpi.store.description import read_description

_RATE = 10_000.0
_STIFFNESS = 32.0  # kT per squared distance between the wells: the linker blurs them, but leaves them apart
_RELAXATION = {"molecule_diffusion": 0.4, "probe_diffusion": 0.2}  # stiffness times diffusion, in a frame
_TWO_STATE_KNOTS, _MOST_KNOTS = 25, 57
_MOST_STEPS = 500_000_000  # a minute or two
_POSITIVE = 1e-30, 1e30, "a positive number"
_LIMITS = {"barrier": (0.01, 100, "from 0.01 to 100 kT"), "tilt": (-100, 100, "from -100 to 100 kT")}


class Simulated(NamedTuple):
    values: Values  # (frames,)
    model: Models  # the one that made them, with energies in kT and times in seconds
    rate: float
    unit: str | None
    seed: int


def simulate_trace(
    out: str | Path | None = None,
    frames: int = 200_000,
    rate: float | None = None,
    seed: int | None = None,
    *,
    barrier: float | None = None,
    distance: float | None = None,
    tilt: float | None = None,
    profile: str | Path | None = None,
    fit: str | Path | None = None,
    stiffness: float | None = None,
    molecule_diffusion: float | None = None,
    probe_diffusion: float | None = None,
) -> Simulated:
    """Simulate a trace, and write it if `out` names a new file. The `rate` is 10,000 Hz, or that of the fit.

    The molecule has wells `distance` (10) nm apart and a `barrier` of 4 kT between them, and `tilt` raises the longer
    state. Or `profile` is a file of x and G in kT, or `fit` a folder whose posterior gives a model. The `stiffness`, in
    kT per unit squared, and the diffusion coefficients, in units squared a second, by default suit profile and rate.

    >>> trace = simulate_trace(frames=20_000, seed=1, distance=20)
    >>> trace.values.shape, trace.model.stiffness
    ((20000,), array([0.08]))
    """
    shape = _given(barrier=barrier, distance=distance, tilt=tilt)
    linker = _given(stiffness=stiffness, molecule_diffusion=molecule_diffusion, probe_diffusion=probe_diffusion)
    rate = _given(rate=rate).get("rate")
    if len(sources := [*list(shape)[:1], *["profile"] * bool(profile), *["fit"] * bool(fit)]) > 1:
        raise InputError(f"--{sources[0]} and --{sources[1]} both set the profile; leave one out")
    if not (isinstance(frames, Integral) and MIN_FRAMES <= frames <= MAX_FRAMES):
        raise InputError(f"frames must be a whole number from {MIN_FRAMES:,} to {MAX_FRAMES:,}, not {frames}")
    if out is not None and os.path.lexists(out):
        raise InputError("already exists; remove it, or choose another --out", out)
    rng = np.random.default_rng(seed := chosen_seed(seed))
    if fit:
        model, rate, unit = _drawn(Path(fit), rate, linker, rng)
    else:
        rate, unit = rate or _RATE, None if profile else "nm"
        model = _linked(*(_read_profile(Path(profile)) if profile else _two_states(**shape)), rate, linker)
    _check_cost(model, frames, rate)
    values = simulate(model, frames, 1 / rate, rng)[0].astype(np.float64)
    if out is not None:
        write_trace(Path(out), values, rate, unit)
    return Simulated(values, model, rate, unit, seed)


def _given(**values: float | None) -> dict[str, float]:
    for name, value in values.items():
        low, high, words = _LIMITS.get(name, _POSITIVE)
        if value is not None and not (isinstance(value, Real) and low <= value <= high):
            raise InputError(f"{name.replace('_', ' ')} must be {words}, not {value}")
    return {name: float(value) for name, value in values.items() if value is not None}


def _two_states(barrier: float = 4.0, distance: float = 10.0, tilt: float = 0.0) -> tuple[Values, Values, float]:
    """The knots and heights of a quartic, out to where no trace goes; and the distance between its wells."""
    reach = np.sqrt(1 + np.sqrt((12 + 2 * abs(tilt)) / barrier)) + (abs(tilt) / barrier) ** (1 / 3) / 2
    x = np.linspace(-reach, reach, _TWO_STATE_KNOTS)
    return x * distance / 2, barrier * (x * x - 1) ** 2 + tilt * x / 2, distance


def _read_profile(path: Path) -> tuple[Values, Values, float]:
    """As `_two_states`, with the distance of a two-state molecule that would roam as widely."""
    with opened_table(path) as table:
        if len(table.columns) < 2 or table.columns[0].frames != table.columns[1].frames or table.columns[0].frames < 4:
            raise InputError("a profile needs two columns, x and G in kT, and at least four rows", path)
        x, energy = (np.array(column.read(slice(None)), np.float64) for column in table.columns[:2])
    for cause, bad in (
        ("x and G must be finite numbers", ~(np.maximum(abs(x), abs(energy)) < _POSITIVE[1])),
        ("x must rise from row to row, or fall", np.r_[False, np.diff(x) * np.sign(x[-1] - x[0]) <= 0]),
    ):
        for row in np.flatnonzero(bad)[:1]:
            raise InputError(cause, path, table.lines[row] if table.lines else None)
    order = np.argsort(x)
    spline = CubicSpline(x[order], energy[order] - energy.min(), bc_type="natural")
    even = np.allclose(np.diff(x), x[1] - x[0], rtol=1e-3, atol=0)
    knots = np.linspace(x.min(), x.max(), min(len(x), _MOST_KNOTS) if even else _MOST_KNOTS)
    heights = spline(knots)
    visited = knots[heights < heights.min() + 4]
    return knots, heights, max(np.ptp(visited), knots[1] - knots[0]) / np.sqrt(2)


def _linked(knots: Values, heights: Values, distance: float, rate: float, linker: dict[str, float]) -> Models:
    stiffness = linker.get("stiffness", _STIFFNESS / distance**2)
    diffusions = (linker.get(name, share * rate / stiffness) for name, share in _RELAXATION.items())
    return Models(knots, heights[None], *np.array([stiffness, *diffusions])[:, None])


def _drawn(
    folder: Path, rate: float | None, linker: dict[str, float], rng: np.random.Generator
) -> tuple[Models, float, str | None]:
    if read_description(folder).get("method") not in ("smfs", "smfs-infer"):
        raise InputError("this is not a folder of `smfs fit` or `smfs infer`", folder)
    posterior, measurement = read_fit(folder).posterior, read_measurement(folder)
    model = posterior.take(rng.integers(len(posterior.heights), size=1))
    model = model._replace(**{name: np.array([value]) for name, value in linker.items()})
    return model, rate or measurement.rate, measurement.unit


def _check_cost(model: Models, frames: int, rate: float) -> None:
    with np.errstate(all="ignore"):  # a count that overflows is refused too
        steps = int(steps_per_frame(model, 1 / rate)[0])
    if not 0 < steps * frames <= _MOST_STEPS:
        raise InputError(
            f"the molecule relaxes so much faster than a frame that this would take over {_MOST_STEPS:,} steps;"
            " lower --molecule-diffusion or --frames, or raise --rate"
        )
