"""The public interface for any model."""

import json
import math
import re
import sys

import arviz
import numpy as np
import pytest
import xarray
from jobs import TESTS, finished
from models import Regression, unit_normal, z_score
from numba import njit

import remcmpi_analysis
from remcmpi import DataSet, InputError, Model, Parameter, sample

X = [Parameter("x")]


def test_the_result_converts_to_xarray_and_arviz(tmp_path):
    model = Regression(python=True).model
    result = sample(model, tmp_path, seed=1, replicas=8, warmup=50, sweeps=40, keep_hot=True)
    posterior = result.to_xarray()
    assert posterior["slope"].dims == ("chain", "draw")
    assert np.array_equal(posterior["slope"], result["slope"])
    assert np.array_equal(posterior["weight"].sel(dataset="coarse"), result.weight("coarse"))
    assert list(arviz.summary(result.to_datatree()).index) == ["weight[fine]", "weight[coarse]", "offset", "slope"]
    stored = xarray.open_zarr(tmp_path / "samples.zarr")
    assert np.array_equal(stored["position"].sel(parameter="slope").T, result["slope"])
    assert stored["hot_position"].shape == (40, 4, 1, 2)
    summary = json.loads(json.dumps(remcmpi_analysis.summary(tmp_path), allow_nan=False))
    assert summary["parameters"][1]["mean"] == pytest.approx(result["slope"].mean())


def test_hot_rungs_keep_no_positions_unless_asked():
    result = sample(Model([Parameter("x", 3)], log_prior=unit_normal.py_func), replicas=8, warmup=5, sweeps=5)
    assert set(result.store.layout.columns) == {"position", "weight", "misfit", "log_density", "walker"}
    assert result.to_xarray()["x"].shape == result["x"].shape == (4, 5, 3)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("derivative", ["none", "jacobian", "product"])
def test_every_form_of_a_function_gives_the_same_posterior(compiled, derivative):
    y = np.array([0.3, 1.1, 0.9, 1.7])
    residuals = {
        "none": lambda x: y - x[0],
        "jacobian": lambda x: (y - x[0], -np.ones((4, 1))),
        "product": lambda x: (y - x[0], np.array([-np.sum(y - x[0])])),
    }[derivative]
    model = Model(X, [DataSet("y", njit(residuals) if compiled else residuals, 0.1, weight=4.0)])
    draws = sample(model, seed=1, replicas=4, warmup=100, sweeps=600)["x"]
    assert abs(z_score(draws, 1.0)) < 4
    assert abs(z_score((draws - 1) ** 2, 1 / 16)) < 4


def test_a_function_is_never_called_on_or_beyond_a_bound():
    model = Model([Parameter("p", low=0, high=1)], log_likelihood=lambda x: 7 * math.log(x[0]) + 3 * math.log(1 - x[0]))
    assert abs(z_score(sample(model, seed=1, warmup=100, sweeps=300)["p"], 8 / 12)) < 4


@pytest.mark.parametrize("derivative", [False, True])
def test_a_narrow_parameter_with_a_large_offset(derivative):
    def log_likelihood(x):
        z = (x[0] - 2459000.3) / 0.01
        return (-50 * np.log1p(z * z), np.array([-1e4 * z / (1 + z * z)]))[slice(None) if derivative else 0]

    result = sample(
        Model([Parameter("day", low=2459000, high=2459001)], log_likelihood=log_likelihood), seed=1, warmup=200
    )
    assert result.converged
    assert result["day"].std() == pytest.approx(0.01 / np.sqrt(97), rel=0.15)


def test_minus_infinity_needs_no_gradient():
    model = Model(X, log_prior=lambda x: (-0.5 * x[0] ** 2, -x) if x[0] < 0 else -np.inf)
    assert abs(z_score(sample(model, seed=1, replicas=4, warmup=100, sweeps=500)["x"], -np.sqrt(2 / np.pi))) < 4


def test_a_weight_that_its_prior_sets_is_flagged():
    datasets = [
        DataSet(name, lambda x: np.linspace(-1, 1, 40) - x[0], error) for name, error in (("a", 0.01), ("b", 5.0))
    ]
    summary = sample(Model(X, datasets), seed=1, replicas=4, warmup=30, sweeps=30).summary()
    assert [data["weight"]["set_by_prior"] for data in summary["datasets"]] == [False, True]


@pytest.mark.parametrize("compiled", [False, True])
def test_an_exception_in_a_model_reaches_the_caller(compiled):
    def log_prior(x):
        if abs(x[0]) > 2.5:
            raise KeyError("too far")
        return -0.5 * x[0] ** 2, -x

    with pytest.raises(KeyError, match="too far"):
        sample(Model(X, log_prior=njit(log_prior) if compiled else log_prior), seed=1)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: sample(Model(X, log_prior=lambda x: (-0.5 * x @ x, x))), "derivative of log_prior is wrong"),
        (lambda: sample(Model(X, [DataSet("d", lambda x: (x - 1, 2 * np.eye(1)), 0.1)])), "derivative of d is wrong"),
        (lambda: sample(Model(X, log_prior=lambda x: (0.0, np.zeros(2)))), "derivative of shape"),
        (lambda: sample(Model(X, log_prior=lambda x: -np.inf)), "not finite at any of"),
        (lambda: sample(Model(X, [DataSet("d", lambda x: 1.0, 0.1)])), "one-dimensional array"),
        (lambda: sample(Model([Parameter("x", low=0)], log_prior=sum, start=lambda rng: [-1])), "beyond its bounds"),
        (lambda: sample(Model(X, log_likelihood=lambda x: -x @ x), hottest=0), "prior"),
        (lambda: sample(Model(X, log_prior=lambda x: -x @ x), replicas=3), "independent ladders"),
        (lambda: sample(Model(X, log_prior=lambda x: -x @ x), weights=-1), "positive number"),
        (lambda: sample(Model(X, log_prior=lambda x: -x @ x), warmup=5, sweeps=20).log_evidence, "hottest"),
        (lambda: Model(X + X, log_prior=sum), "used twice"),
        (lambda: DataSet("d", sum, 0.1, args=np.ones(3)), "must be a tuple"),
        (lambda: Model([Parameter("weight")], [DataSet("d", sum, 0.1)]), "taken by the results"),
        (lambda: Model(X), "needs a data set"),
        (lambda: Parameter("x", periodic=True), "needs both"),
    ],
)
def test_mistakes_are_named(make, cause):
    with pytest.raises(InputError, match=cause):
        make()


@pytest.mark.parametrize("ranks", [None, 2])
def test_the_documented_example_runs_alone_and_under_mpiexec(tmp_path, ranks):
    script = re.search(r"```python\n(.*?)```", (TESTS.parent / "docs" / "models.md").read_text(), re.DOTALL)[1]
    out = finished(sys.executable, "-c", script, ranks=ranks, cwd=tmp_path).stdout
    converged, slope, precise, rough = out.split()
    assert converged == "True"
    assert [float(slope), float(precise), float(rough)] == pytest.approx([2.0, 0.1, 1.0], rel=0.25)
