"""The comparison of traces with their posterior's simulations. The true model stands in for a trained estimator."""

from dataclasses import asdict

import numpy as np
import pytest

pytest.importorskip("zuko")

from remcmpi.sbi.estimator import Estimator, Round
from remcmpi.smfs import simulate_trace
from remcmpi.smfs.design import Design, Frame
from remcmpi.smfs.judging import judge
from remcmpi.smfs.result import Measurement


class Oracle(Round):
    def free_draws(self, x, count, rng):
        return np.tile(self.reference, (count, 1, 1))


class Trusting(Estimator):
    def p_value(self, x):
        return 1.0


@pytest.fixture(scope="module")
def truth():
    return simulate_trace(frames=50_000, seed=1, barrier=3)


def judged(truth, values):
    frame = Frame.of([values])
    design = Design.suited_to(frame.tally([values]), [len(values)], 15)
    model = truth.model.rescaled(-frame.centre / frame.half_range, 1 / frame.half_range, truth.rate)
    # The heights are linear in the modes, up to a constant.
    basis = design.models(np.eye(1 + (size := len(design.prior().names)), size, -1))
    modes = np.r_[basis.heights[4:] - basis.heights[0], np.ones((1, 15))]
    weights = np.linalg.lstsq(modes.T, model.profile(basis.knots)[0] - basis.heights[0])[0][:-1]
    free = design.prior().free(np.concatenate([*model[2:], weights]))
    assert np.isfinite(free).all(), "the prior leaves out the truth"
    estimator = Trusting({}, [Oracle(design.prior(), None, free)], {"design": asdict(design)})
    return judge(estimator, Measurement([values], ["trace"], truth.rate), seed=1)


def test_a_clean_trace_fits_and_comes_back_in_its_own_units(truth):
    fit = judged(truth, truth.values)
    assert fit.checks["fits_data"], fit.checks
    np.testing.assert_allclose([each[0] for each in fit.posterior[2:]], np.ravel(truth.model[2:]), rtol=1e-6)
    assert fit.curves.lags[0] == 1 / truth.rate
    np.testing.assert_allclose(fit.curves.displacements[:, 0], np.mean(np.diff(truth.values) ** 2), rtol=0.04)
    np.testing.assert_allclose(fit.curves.histograms @ np.diff(fit.curves.edges), 1)
    np.testing.assert_allclose(fit.examples.std(axis=1), truth.values.std(), rtol=0.1)


@pytest.mark.parametrize(
    ("aspect", "spoilt"),
    [
        ("drift", lambda values: values + np.linspace(-5, 5, len(values))),
        ("dynamics", lambda values: (values[1:] + values[:-1]) / 2),
    ],
    ids=["drifting", "filtered"],
)
def test_a_spoilt_trace_is_flagged(truth, aspect, spoilt):
    checks = judged(truth, spoilt(truth.values)).checks
    assert not checks["fits_data"]
    assert checks["aspects"][aspect] <= checks["level"]
