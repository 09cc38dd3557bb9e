"""Brownian dynamics of the linker model, for many trajectories side by side.

A step solves the linker and the noise exactly, and then lets x slide down G by a linearly implicit step.
That is Strang's splitting: of second order in q, and stable however stiff the linker or a well may be.
A probe that relaxes within a step would have followed part of the slide, so the q that is seen includes that part.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from remcmpi.compiled.cache import entry, helper
from remcmpi.compiled.vectors import (
    LANES,
    aligned,
    fill16,
    fill64,
    fma,
    generators,
    load16,
    load64,
    maximum,
    minimum,
    normals16,
    store,
)
from remcmpi.smfs.model import WALL, Models, Values

Traces = NDArray[np.float32]

ABREAST = 64  # fewer would wait on their own last step
_X, _Q, _SEEN, _FOLLOWING, _MOBILITY, _RELAXATION = range(0, 384, ABREAST)
_STRETCH_NOISE, _CENTRE_NOISE, _SHARE, _SLOPE, _KINKS = range(384, 704, ABREAST)
_RECENT = 64  # frames that are written together, because a write to 64 far-apart rows in each frame is slow
_WELL_STEP, _LINKER_STEP = 0.3, 0.6  # the most that x may relax in a step, in a well and toward q


def simulate(
    models: Models, frames: int, interval: float, rng: np.random.Generator, out: Traces | None = None
) -> Traces:
    """(n, frames) the measured extension of each model, every `interval` of time, starting in equilibrium.

    A flat buffer `out` saves the cost of fresh memory, which can be that of the steps.

    >>> knots = np.linspace(-3, 3, 7)
    >>> well = Models(knots, 0.5 * knots[None] ** 2, *np.ones((3, 1)))
    >>> round(float(simulate(well, 100_000, 0.5, np.random.default_rng(1)).var()))  # the well's 1, and the linker's
    2
    """
    models_in_knots = models.rescaled(-models.knots[0] / models.spacing, 1 / models.spacing, 1 / interval)
    size = len(models.heights) * frames
    traces = (np.empty(size, np.float32) if out is None else out[:size]).reshape(-1, frames)
    for first in range(0, len(traces), ABREAST):
        group = models_in_knots.take(slice(first, first + ABREAST))
        steps = int(steps_per_frame(group, 1.0).max())
        table = _table(group, 1 / steps, rng)
        rows, recent = traces[first : first + ABREAST], aligned(np.zeros((_RECENT, ABREAST)))
        _integrate(table, generators(rng), steps, models.knots[0], models.spacing, recent, rows)
    return traces


def steps_per_frame(models: Models, interval: float) -> NDArray[np.int64]:
    """(n,) what each model needs. `simulate` is quickest on models that are sorted by it."""
    x = models.grid(4)
    profile = models.profile(x)
    curvature = np.abs(np.diff(profile, 2)) / (x[1] - x[0]) ** 2
    visited = profile[:, 1:-1] < profile.min(axis=1, keepdims=True) + 7
    stiffest = np.maximum((curvature * visited).max(axis=1) / _WELL_STEP, models.stiffness / _LINKER_STEP)
    return np.ceil(models.molecule_diffusion * interval * stiffest).astype(np.int64)


def _table(models: Models, step: float, rng: np.random.Generator) -> Traces:
    """(rows, ABREAST) the states and constants of models whose knots are 0, 1, 2..."""
    k, molecule, probe = models.stiffness, models.molecule_diffusion, models.probe_diffusion
    both, cubic = molecule + probe, models.spline().c
    x, relaxed = _equilibrium(models, rng), k * both * step
    rows = [
        x,
        x + rng.normal(size=len(x)) / np.sqrt(k),
        np.zeros(len(x)),
        probe / both * (0.5 / np.tanh(relaxed / 2) - 1 / relaxed),
        molecule * step,
        np.expm1(-relaxed),
        np.sqrt(-np.expm1(-2 * relaxed) / k),
        np.sqrt(2 * molecule * probe / both * step),
        molecule / both,
        cubic[2, 0],
        *(3 * np.diff(cubic[0], axis=0, prepend=0, append=0)),
    ]
    return aligned(np.pad(rows, ((0, 0), (0, ABREAST - len(x)))))


def _equilibrium(models: Models, rng: np.random.Generator) -> Values:
    x = models.grid()
    profile = models.profile(x)
    cells = np.argmin(profile - rng.gumbel(size=profile.shape), axis=1)
    return x[cells] + (x[1] - x[0]) * rng.uniform(-0.5, 0.5, len(cells))


@entry
def _integrate(
    table: Traces, state: np.ndarray, steps: int, origin: float, spacing: float, recent: Traces, traces: Traces
) -> None:
    for first in range(0, traces.shape[1], _RECENT):
        frames = min(_RECENT, traces.shape[1] - first)
        for frame in range(frames):
            for _ in range(steps):
                if len(traces) > LANES:
                    for lane in range(0, ABREAST, LANES):
                        _jostle(table, lane, state)
                    _slide(table, load64, fill64)
                else:
                    _step_few(table, state)
            store(recent, frame * ABREAST, fma(load64(table, _SEEN), spacing, origin))
        for k in range(np.uint64(len(traces))):
            for t in range(np.uint64(frames)):
                traces[k, np.uint64(first) + t] = recent[t, k]


@helper
def _step_few(table: Traces, state: np.ndarray) -> None:
    """Of the first sixteen alone. The others' numbers are still drawn, so that both ways give the same bits."""
    _jostle(table, 0, state)
    for _ in range(LANES, ABREAST, LANES):
        normals16(state)
    _slide(table, load16, fill16)


@helper
def _jostle(table: Traces, lane: int, state: np.ndarray) -> None:
    """The stretch q - x relaxes, and the centre of friction diffuses freely."""
    x, q = load16(table, _X + lane), load16(table, _Q + lane)
    first, second = normals16(state)
    stretch = fma(load16(table, _RELAXATION + lane), q - x, load16(table, _STRETCH_NOISE + lane) * first)
    moved = load16(table, _CENTRE_NOISE + lane) * second - load16(table, _SHARE + lane) * stretch
    store(table, _X + lane, x + moved)
    store(table, _Q + lane, q + (moved + stretch))


@helper
def _slide(table: Traces, load: Any, fill: Any) -> None:
    """G' is a sum of truncated squares, one for each knot, because a lookup would be a slow gather."""
    x = beyond = load(table, _X)
    slope, half_curvature = fma(minimum(x, 0.0), WALL, load(table, _SLOPE)), fill(0.0)
    for row in range(_KINKS, table.size, ABREAST):
        reach = maximum(beyond, 0.0)
        term = load(table, row) * reach
        slope, half_curvature, beyond = fma(term, reach, slope), half_curvature + term, beyond - 1.0
    slope = fma(maximum(beyond + 1.0, 0.0), WALL, slope)
    mobility = load(table, _MOBILITY)
    fall = mobility * slope / maximum(fma(mobility, half_curvature, 1.0), 0.5)
    store(table, _X, x - fall)
    store(table, _SEEN, load(table, _Q) - load(table, _FOLLOWING) * fall)
