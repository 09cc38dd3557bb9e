import numpy as np
from numba import njit

from remcmpi import Model, Parameter, Strategy, sample
from remcmpi.sampler.model import Start


@njit
def wells(x):
    """A well at 0, and one at 100 that is 30 kT worse and cannot be left."""
    centre, depth = (0.0, 0.0) if x[0] < 50 else (100.0, 30.0)
    return -0.5 * (x[0] - centre) ** 2 - depth, centre - x


def test_a_trapped_ladder_gets_fresh_starts_until_one_is_good():
    wanted, made = iter([0, 100, 0, 0, 100, 0]), []

    def anneal(target, rng):
        made.append(rng.random())
        return Start(np.array([next(wanted, 0) + made[-1]]), 0.0, 1000)

    model = Model([Parameter("x")], log_prior=lambda x: wells(x)[0], strategy=Strategy(ladders=4, anneal=anneal))
    result = sample(model, seed=1, warmup=100)
    assert result.status.attempts == [0, 2, 0, 0]
    assert len(set(made)) == len(made) == 6
    assert result.converged
    assert result["x"].max() < 10


def test_the_best_of_a_ladders_own_tries_is_taken():
    def anneal(target, rng):
        good = rng.random() < 0.5
        return Start(np.array([0.0 if good else 100.0]), 0.0 if good else 30.0, 1000)

    model = Model([Parameter("x")], log_prior=wells, strategy=Strategy(ladders=4, anneal=anneal, tries=20))
    result = sample(model, seed=1, warmup=0, sweeps=5)
    assert result["x"].max() < 10
    assert 80_000 < result.summary()["gradients"] < 81_000
