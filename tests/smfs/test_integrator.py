"""The linker model's integrator, against exact answers and the published simulator.

Copies of a model start in equilibrium and are independent, so their scatter gives the statistical error.
"""

from itertools import product

import numpy as np
import pytest
from linkers import (
    CASES,
    REFERENCES,
    beside_reference,
    copies,
    displacements,
    exact_shares,
    harmonic_displacements,
    reference,
    shares,
)
from scipy.special import ndtr, softmax
from scipy.stats import kstest

from remcmpi.compiled.vectors import LANES
from remcmpi.smfs import integrator, simulate_trace
from remcmpi.smfs.design import LINKER, Design, Frame
from remcmpi.smfs.integrator import ABREAST, simulate, steps_per_frame
from remcmpi.smfs.model import Models

KNOTS = np.linspace(-2.5, 2.5, 15)
DOUBLE_WELL = KNOTS, 3 * ((KNOTS / 1.5) ** 2 - 1) ** 2 + 0.3 * KNOTS
BIAS = 0.02  # that a step may cause in a variance, which is far below any posterior's width
needs_references = pytest.mark.skipif(not REFERENCES.is_dir(), reason="the real data sets are not in ../shared/data")


def excess(found, exact):
    """How far the mean of (copies, ...) lies from the exact answer, beyond four standard errors."""
    return abs(found.mean(axis=0) - exact) - 4 * found.std(axis=0, ddof=1) / np.sqrt(len(found))


def heat(model, traces):
    """(copies,) 2 <p (2 F'^2 - F'')> / <p F''>, where p(q) = exp(-F) is exact: the relative error in temperature.

    Unlike a histogram it needs no transitions, and the weight p mutes the rare wells in which no copy starts.
    """
    x, k = model.grid(32), model.stiffness[0]
    q = np.linspace(traces.min(), traces.max(), 1000)
    energy = model.profile(x) + k * (q[:, None] - x) ** 2 / 2
    p, given_q = softmax(-energy).sum(axis=1), softmax(-energy, axis=1)
    slope, curvature = k * (q - given_q @ x), k - k * k * (given_q @ x**2 - (given_q @ x) ** 2)
    imbalance, scale = (np.interp(traces, q, p * each) for each in (2 * slope**2 - curvature, curvature))
    return 2 * imbalance.mean(axis=1) / scale.mean()


@pytest.mark.parametrize(("linker", "interval"), [((3, 1, 1), 0.05), ((3, 1, 100), 0.015), ((50, 1, 0.5), 0.3)])
def test_a_double_well_has_its_equilibrium_density(linker, interval):
    models, edges = copies(*DOUBLE_WELL, *linker), np.linspace(-2.2, 2.2, 23)
    found = shares(simulate(models, 100_000, interval, np.random.default_rng(1)), edges)
    ratios = found / exact_shares(models.take(slice(1)), edges)
    assert excess(ratios, 1).max() < BIAS / 2
    assert abs(ratios.mean(axis=0) - 1).max() < 0.05  # 0.05 kT, at the barrier too


def test_the_walls_hold_a_profile_that_falls_outward():
    models, edges = copies(KNOTS, -0.4 * KNOTS**2, 100, 1, 1), np.linspace(-3, 3, 25)
    found = shares(simulate(models, 50_000, 0.05, np.random.default_rng(1)), edges)
    assert excess(found / exact_shares(models.take(slice(1)), edges), 1).max() < BIAS / 2


def test_a_hot_trace_is_measured_as_hot():
    """Or the test of the whole prior would prove nothing."""
    models = copies(*DOUBLE_WELL, 3, 1, 1)
    hot = models._replace(heights=models.heights / 1.05, stiffness=models.stiffness / 1.05)
    traces = simulate(hot, 8000, 0.5, np.random.default_rng(1))
    assert excess(heat(models.take([0]), traces), 0) > BIAS


def test_traces_start_in_equilibrium():
    models, edges = copies(*DOUBLE_WELL, 3, 1, 1, count=4000), np.linspace(-3, 3, 13)
    found = shares(simulate(models, 1, 1e-6, np.random.default_rng(1)).T, edges)[0]
    exact = exact_shares(models.take(slice(1)), edges)[0]
    assert (abs(found - exact) < 4 * np.sqrt(exact / 4000)).all()


@pytest.mark.parametrize(
    "linker",
    [
        {},
        {"stiffness": 5, "molecule_diffusion": 2e3, "probe_diffusion": 4e3},
        {"stiffness": 0.03, "molecule_diffusion": 1e4, "probe_diffusion": 1e6},
        {"molecule_diffusion": 100, "probe_diffusion": 100},
    ],
    ids=["default", "stiff", "soft and nimble", "oversampled"],
)
def test_steps_are_stable_and_accurate_over_a_whole_prior(linker):
    traces, rng = [simulate_trace(frames=50_000, seed=1, **linker).values], np.random.default_rng(1)
    design = Design.suited_to(Frame.of(traces).tally(traces), [50_000], 15)
    theta = design.prior().sample(rng, 1024)
    theta[:8, :3] = list(product(*(getattr(design, name) for name in LINKER)))
    theta[8:16, 3:] *= 2.5  # profiles rougher than any that a training meets
    models = design.models(theta)
    traces, x = simulate(models, 1000, 1.0, rng), models.grid()
    assert abs(traces).max() < 1.5 + 6 / np.sqrt(design.stiffness[0])
    below = ndtr((traces[:, -1:] - x) * np.sqrt(models.stiffness[:, None]))
    assert kstest((softmax(-models.profile(x), axis=1) * below).sum(axis=1), "uniform").pvalue > 1e-3

    for row in *range(20), *np.argsort(steps_per_frame(models, 1.0))[-2:]:
        model = models.take([row])  # among others it would get the smallest step of them all
        traces = simulate(model.take(np.zeros(ABREAST, int)), 8000, 1.0, rng)[:, ::8]
        assert excess(heat(model, traces), 0) < BIAS, model


@pytest.mark.parametrize(
    ("linker", "interval"),
    [
        ((3, 1, 1), 0.05),
        ((1, 1, 1), 0.29),  # the longest step in a well
        ((20, 1, 1), 0.0299),  # and against the linker
        ((0.2, 1, 500), 0.2),  # probes that relax within a step
        ((2, 1, 5), 0.29),
        ((2, 1, 500), 0.29),
        ((300, 1, 0.01), 0.1),
        ((3, 0.001, 1), 0.1),
        ((3, 1, 1), 4.0),
    ],
)
def test_displacements_in_a_harmonic_well_are_exact(linker, interval):
    knots, lags = np.linspace(-9, 9, 25), np.array([1, 2, 4, 16, 64, 256])
    traces = simulate(copies(knots, knots**2 / 2, *linker), 30_000, interval, np.random.default_rng(1))
    ratios = displacements(traces, lags) / harmonic_displacements(1, *linker, lags * interval)
    assert excess(ratios, 1).max() < BIAS


def test_each_trace_follows_its_own_model_with_its_own_noise():
    knots, stiffness = np.linspace(-9, 9, 25), np.geomspace(0.1, 10, ABREAST + 7)  # the last group is not full
    curvature = np.resize([1.0, 2.0, 4.0], len(stiffness))
    models = Models(knots, curvature[:, None] * knots**2 / 2, stiffness, np.ones(len(stiffness)), 1 / stiffness)
    traces = simulate(models, 40_000, 0.5, np.random.default_rng(1))
    np.testing.assert_allclose(traces.var(axis=1), 1 / curvature + 1 / stiffness, rtol=0.08)
    assert abs(np.corrcoef(np.diff(traces)) - np.eye(len(traces))).max() < 5.5 / np.sqrt(40_000)


def test_units_change_nothing():
    models, (origin, length, time) = copies(*DOUBLE_WELL, 3, 1, 0.5, count=3), (660.0, 8.0, 1e-4)
    scaled, x = models.rescaled(origin, length, time), models.grid()
    np.testing.assert_allclose(scaled.profile(origin + length * x), models.profile(x), atol=1e-9)
    for back, field in zip(scaled.rescaled(-origin / length, 1 / length, 1 / time), models, strict=True):
        np.testing.assert_allclose(back, field, atol=1e-12)
    traces = simulate(models, 300, 0.05, np.random.default_rng(1))
    in_units = simulate(scaled, 300, 0.05 * time, np.random.default_rng(1))
    np.testing.assert_allclose((in_units - origin) / length, traces, atol=1e-3)


@needs_references
@pytest.mark.parametrize("case", CASES)
def test_the_published_simulators_trace_passes_for_one_of_ours(case):
    stored = np.load(REFERENCES / f"{case}.npz")
    np.testing.assert_allclose(reference(case)[0].profile(stored["spline_x"])[0], stored["spline_G"], atol=1e-9)
    for name, (ours, theirs) in beside_reference(case).items():
        filled = ours.mean(axis=0) > 1e-4  # emptier bins do not scatter normally
        assert (abs(theirs - ours.mean(axis=0)) < 4 * ours.std(axis=0, ddof=1))[filled].all(), name


def test_a_few_traces_take_the_same_steps_as_many(monkeypatch):
    models = copies(*DOUBLE_WELL, 3, 1, 1)
    table = integrator._table(models.take(slice(ABREAST)), 0.01, np.random.default_rng(0))
    monkeypatch.setattr(integrator, "_table", lambda *_: table.copy())
    few, many = (simulate(models.take(slice(n)), 500, 0.05, np.random.default_rng(1)) for n in (LANES, LANES + 1))
    assert np.array_equal(few, many[:LANES]) and np.ptp(few) > 1
