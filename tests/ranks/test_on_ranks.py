"""These run on every rank at once: mpiexec -n 3 pytest --only-mpi tests/ranks. test_jobs.py starts them so."""

import numpy as np
import pytest
from models import Mixture, Regression, same_samples, z_score

import remcmpi
from remcmpi.runs import sampling
from remcmpi.sampler.ranks import Ranks

pytestmark = pytest.mark.mpi(min_size=2)


def alone(model, **settings):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sampling, "world", Ranks)
        return remcmpi.sample(model, **settings)


def test_states_cross_between_ranks_and_the_answer_is_exact():
    problem = Regression()
    settings = {"seed": 1, "replicas": 20, "hottest": 0.02, "warmup": 200, "sweeps": 2000, "keep_hot": True}
    result = remcmpi.sample(problem.model, **settings)
    assert np.any(remcmpi.world().shares(20) % 5), "no ladder is split between ranks"
    assert result.summary()["round_trips"] > 100
    assert abs(z_score(result.weight("fine"), problem.exact()["weight fine"])) < 4
    assert same_samples(result, alone(problem.model, **settings))


def test_ladders_grow_as_they_do_in_one_process():
    model = Mixture(16).model
    result = remcmpi.sample(model, seed=2)
    assert result.status.growths
    assert same_samples(result, alone(model, seed=2))


def test_bad_input_on_one_rank_is_raised_on_all():
    wrong = remcmpi.world().rank == 1
    model = remcmpi.Model([remcmpi.Parameter("x")], log_prior=lambda x: (-0.5 * x @ x, x if wrong else -x))
    with pytest.raises(remcmpi.InputError, match="derivative"):
        remcmpi.sample(model)
