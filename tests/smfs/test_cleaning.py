from dataclasses import replace

import numpy as np
import pytest

from remcmpi.smfs import simulate_trace
from remcmpi.smfs.cleaning import cleaned
from remcmpi.smfs.design import Design, Frame


@pytest.fixture(scope="module")
def trace():
    return simulate_trace(seed=1).values


def counted(*traces):
    return Frame.of(traces).tally(traces), [len(each) for each in traces]


@pytest.mark.parametrize("options", [{}, {"probe_diffusion": 10}, {"barrier": 5, "tilt": 7, "stiffness": 5}])
def test_a_clean_trace_is_left_alone(options):
    values = simulate_trace(seed=2, frames=100_000, **options).values
    result, notes = cleaned(values, "a")
    assert np.array_equal(result, values)
    assert not notes


def test_spikes_are_replaced_and_named(trace):
    spiky = trace.copy()
    spiky[[1000, 7000, 7001, 7002, 7003, 7004]] = 200, *[-1000] * 5
    result, (note,) = cleaned(spiky, "a.txt")
    assert (result != trace).sum() == 6
    assert np.abs(result).max() <= np.abs(trace).max()
    assert note.startswith("a.txt: spikes in 6 of its frames, the first in frame 1,001")


def test_rounding_does_not_beat_against_the_bins(trace):
    traces = trace, (coarse := np.round(trace / 0.4) * 0.4), cleaned(coarse, "a")[0]
    exact, rounded, dithered = (Frame(0, 12).tally([each]).histograms[0, 0] for each in traces)
    assert np.abs(dithered - exact).sum() < 0.1 * np.abs(rounded - exact).sum()


def test_the_knots_take_in_a_rare_state():
    values = simulate_trace(seed=3, barrier=5, tilt=6).values
    assert 0 < (values > 3).mean() < 0.003
    assert Design.suited_to(*counted(values), 15).printed(Frame.of([values]), 1)["extension"][1] > 4.6  # its well


def test_the_prior_allows_a_high_barrier_between_close_states(tmp_path):
    x = np.linspace(-6, 6, 49)
    np.savetxt(tmp_path / "profile.txt", np.column_stack([x, x * x / 6 + 6 * np.exp(-2 * x * x)]))
    values = simulate_trace(seed=1, profile=tmp_path / "profile.txt", stiffness=2).values
    design = Design.suited_to(*counted(values), 15)
    theta, (centre, half_range) = design.prior().sample(np.random.default_rng(0), 20_000), Frame.of([values])

    def share_as_high(design):
        left, top, right = design.models(theta).profile((np.array([-1.5, 0, 1.5]) - centre) / half_range).T
        return np.mean(top - (left + right) / 2 > 5.5)

    assert share_as_high(design) > 0.01 > share_as_high(replace(design, smoothness=0.4))


def test_an_estimator_serves_only_for_like_traces(trace):
    design = Design.suited_to(*counted(trace), 15)
    assert design.unsuited_to(*counted(3 * simulate_trace(seed=2, frames=50_000).values + 100)) is None
    assert "another rate" in design.unsuited_to(*counted(trace[::5]))
    assert "too short" in design.unsuited_to(*counted(*np.split(trace, 100)))
