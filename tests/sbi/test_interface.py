"""Saved estimators, and errors."""

import json
import sys

import numpy as np
import pytest
from jobs import finished
from scipy import stats
from simulators import NORMAL, OBSERVED, QUICK, linear
from torch import nn

from remcmpi.errors import InputError
from remcmpi.sbi import Prior, load, train
from remcmpi.sbi.folder import VERSION
from remcmpi.store.archives import write_archive

SMALL = QUICK | {"simulations": 200, "epochs": 1}


@pytest.mark.parametrize("density", ["flow", "mixture"])
def test_a_saved_estimator_is_plain_and_gives_the_same_answers(request, tmp_path, density):
    estimator, file = request.getfixturevalue(density), tmp_path / "saved.npz"
    estimator.save(file)
    assert list(tmp_path.iterdir()) == [file]
    with np.load(file, allow_pickle=False) as archive:
        record = json.loads(archive["record.json"])
        assert sorted(archive) == sorted([*record["arrays"], "record.json"])
        assert {archive[name].dtype.kind for name in record["arrays"]} <= {"f", "b"}
    again = load(file, device="cpu")
    np.testing.assert_array_equal(again.sample(OBSERVED, 50, seed=1), estimator.sample(OBSERVED, 50, seed=1))
    assert (again.names, again.coverage) == (["a", "b"], estimator.coverage)
    assert again.p_value(OBSERVED) == estimator.p_value(OBSERVED)
    assert load(file, device="meta").rounds[0].network.centre.is_meta


def test_an_estimator_with_rounds_and_an_embedding_needs_one_of_the_same_make(tmp_path):
    estimator = train(linear, NORMAL, tmp_path, embedding=nn.Linear(3, 4), observation=OBSERVED, rounds=2, **SMALL)
    again = load(tmp_path, nn.Linear(3, 4))
    assert again.round_for(OBSERVED) is again.rounds[1]
    np.testing.assert_array_equal(again.sample(OBSERVED, 50, seed=1), estimator.sample(OBSERVED, 50, seed=1))
    with pytest.raises(InputError, match="trained with an embedding"):
        load(tmp_path)
    with pytest.raises(InputError, match="does not suit this embedding"):
        load(tmp_path, nn.Linear(3, 5))


def test_files_that_cannot_serve_are_refused(mixture, tmp_path):
    write_archive(tmp_path / "later.npz", VERSION + 1, *mixture.plain())
    write_archive(tmp_path / "other.npz", VERSION, {}, {})
    (tmp_path / "cut.npz").write_bytes((tmp_path / "later.npz").read_bytes()[:-100])
    causes = {"later": "upgrade remcmpi", "other": "holds no estimator", "cut": "damaged", "absent": "no such"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            load(tmp_path / f"{name}.npz")
    with pytest.raises(InputError, match="cannot be written"):
        mixture.save(tmp_path / "absent" / "saved.npz")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"simulations": 99}, "simulations must be a whole number of at least 100"),
        ({"batch": 2.5}, "batch must be a whole number"),
        ({"seed": "one"}, "seed must be a whole number"),
        ({"time": "10m"}, "time must be a positive number"),
        ({"density": "maf"}, "flow, mixture, student or histogram"),
        ({"density": "histogram", "edges": [0, 0.7, 0.5, 1]}, "edges that rise"),
        ({"density": "histogram", "edges": [0, 0.5, 1]}, "for one parameter"),
        ({"rounds": 2}, "need the observation"),
        ({"rounds": 2, "observation": [1, 2]}, r"has shape \(2,\), but a simulation has \(3,\)"),
        ({"prior": {"a": stats.norm()}}, "must be a Prior"),
        ({"prior": Prior(NORMAL.parameters, lambda rng, n: np.zeros(n))}, "gave shape"),
        ({"simulator": lambda theta, rng: theta[:1]}, "a row each"),
        ({"simulator": lambda theta, rng: None}, "a row each"),
        ({"simulator": lambda theta, rng: [[1, 2], [3]]}, "must be an array of numbers"),
        ({"embedding": np.mean}, "must be a torch.nn.Module"),
        ({"embedding": nn.Linear(5, 2)}, r"cannot take simulations of shape \(3,\)"),
        ({"embedding": nn.Flatten(0)}, r"not \(2, features\)"),
        ({"quantities": lambda theta: {"sum": theta.sum(axis=0)}}, "quantity sum must keep"),
    ],
)
def test_bad_input_is_refused_before_a_folder_is_made(tmp_path, changes, cause):
    with pytest.raises(InputError, match=cause):
        train(**{"simulator": linear, "prior": NORMAL, "out": tmp_path / "run"} | SMALL | changes)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"simulator": lambda theta, rng: theta * np.nan}, "only 0 of [24]00 simulations are free of NaN"),
        ({"simulator": lambda theta, rng: np.ones((len(theta), len(theta)))}, "always give one shape"),
        ({"embedding": nn.Threshold(0, np.nan)}, "the network gives NaN"),
    ],
)
def test_what_goes_wrong_later_is_explained(changes, cause, stream):
    with pytest.raises(InputError, match=cause):
        train(**{"simulator": linear, "prior": NORMAL, "stream": stream} | SMALL | changes)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda _: Prior({}), "at least one parameter"),
        (lambda _: Prior([stats.norm()]), "needs a dict"),
        (lambda _: Prior({"n": stats.poisson(3)}), "parameter n: give a continuous"),
        (lambda _: Prior({"a": stats.norm(0, -1)}), "valid arguments"),
        (lambda _: Prior({"a": stats.norm([0, 1])}), "of one number"),
        (lambda estimator: estimator.sample([1, 2, np.nan]), "holds NaN"),
        (lambda estimator: estimator.sample("abc"), "must be an array of numbers"),
        (lambda estimator: estimator.sample(OBSERVED, -1), "count must be"),
        (lambda estimator: estimator.log_prob([0.0, 0.0, 0.0], OBSERVED), r"not \(count, 2\)"),
    ],
)
def test_bad_priors_and_questions_are_refused(mixture, call, cause):
    with pytest.raises(InputError, match=cause):
        call(mixture)


def test_an_observation_may_be_any_view_of_an_array(mixture):
    backwards = np.float32(OBSERVED[::-1])
    assert mixture.p_value(backwards[::-1]) == mixture.p_value(OBSERVED)


def test_without_torch_the_rest_imports_and_the_error_says_how_to_install():
    script = """
import sys
sys.modules["torch"] = sys.modules["zuko"] = None
import remcmpi.cryoem, remcmpi.sbi.folder, remcmpi.smfs, remcmpi_analysis
from remcmpi import sample
from remcmpi.sbi import train
"""
    last = finished(sys.executable, "-c", script, status=1).stderr.splitlines()[-1]
    assert last.endswith('needs torch and zuko: in remcmpi\'s source folder, run pip install ".[sbi]"')
