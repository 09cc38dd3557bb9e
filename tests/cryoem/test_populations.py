"""The populations' posterior, against exact answers."""

import signal
import sys

import numpy as np
import pytest
from jobs import finished
from scipy import stats

from remcmpi import Interrupted
from remcmpi.cryoem import populations
from remcmpi.cryoem.populations import sample_populations
from remcmpi.errors import InputError
from remcmpi.runs.jobs import as_job

LEVELS = np.array([0.05, 0.25, 0.5, 0.75, 0.95])


def one_hot(counts):
    return np.eye(len(counts), dtype=np.float32).repeat(counts, axis=0)


def blurred(truth, conformers, sd):
    """The likelihoods of positions measured with a normal error, and a flat one of "none of these"."""
    seen = np.random.default_rng(0).normal(truth, sd)
    rows = np.column_stack([stats.norm.pdf(seen[:, None], np.arange(conformers), sd), np.full(len(seen), 1e-3)])
    return (rows / rows.sum(1, keepdims=True)).astype(np.float32)


def converged_draws(likelihoods):
    draws, checks = sample_populations(likelihoods, seed=1)
    assert checks["converged"] is True
    assert checks["rhat"] <= 1.05
    assert checks["ess"] >= 400
    assert draws.shape[1:] == likelihoods.shape[1:]
    np.testing.assert_allclose(draws.sum(1), 1)
    return draws


def assert_uniform(ranks):
    """Of (draws, k), to four standard errors at an ESS of 400."""
    errors = (ranks[..., None] < LEVELS).mean(0) - LEVELS
    assert np.abs(errors / np.sqrt(LEVELS * (1 - LEVELS) / 400)).max() < 4


def assert_dirichlet(draws, shapes):
    assert_uniform(stats.beta.cdf(draws, shapes, np.sum(shapes) - shapes))


@pytest.mark.parametrize("counts", [[0, 1, 0], [400, 0, 30, 3, 1], [700_000, 299_990, 10, 0]])
def test_certain_particles_give_a_dirichlet(counts):
    assert_dirichlet(converged_draws(one_hot(counts)), np.array(counts) + 0.5)


def test_flat_rows_give_the_prior():
    assert_dirichlet(converged_draws(np.full((1000, 21), 1 / 21, np.float32)), np.full(21, 0.5))


def test_many_conformers_share_the_prior_of_twenty_groups():
    counts = np.zeros(101, int)
    counts[[10, 11, 80]] = 50, 20, 30
    draws = converged_draws(one_hot(counts))
    groups = np.add.reduceat(draws, np.arange(0, 101, 5), axis=1)
    assert_dirichlet(groups, np.add.reduceat(counts, np.arange(0, 101, 5)) + 0.5)
    assert_dirichlet(draws[:, 10:15] / groups[:, [2]], counts[10:15] + 0.5)


@pytest.mark.parametrize("count", [1, 40, 3000])
def test_overlapping_classes_against_quadrature(count, monkeypatch):
    monkeypatch.setattr(populations, "ESS", 3000)  # the spread of an empty class has a long tail
    likelihoods = blurred(np.arange(count) % 3 == 0, 2, 1.0)
    # In these coordinates Jeffreys' prior is flat. Many particles leave "none of these" little room.
    middles = (np.arange(150) + 0.5) / 150
    height, angle = (grid.ravel() for grid in np.meshgrid(middles * min(1, 10 / count**0.5), middles * np.pi / 2))
    grid = np.array([(1 - height**2) * np.cos(angle) ** 2, (1 - height**2) * np.sin(angle) ** 2, height**2]).T
    log_mass = np.array([np.log(likelihoods @ w).sum() for w in grid])
    mass = np.exp(log_mass - log_mass.max())
    exact = np.random.default_rng(0).choice(grid, 100_000, p=mass / mass.sum())
    assert_same(converged_draws(likelihoods), exact)


def assert_same(draws, exact):
    """Means within four standard errors at an ESS of 400."""
    assert np.abs((draws.mean(0) - exact.mean(0)) / exact.std(0)).max() < 0.2
    np.testing.assert_allclose(draws.std(0), exact.std(0), rtol=0.25)


def test_compressed_rows_against_gibbs_sampling_of_every_label():
    rng = np.random.default_rng(2)
    likelihoods = blurred(rng.choice(6, 1000, p=[0.4, 0.2, 0.02, 0.08, 0.2, 0.1]), 6, 0.6)
    chain = [np.full(7, 1 / 7)]
    for _ in range(10_000):
        sums = np.cumsum(likelihoods * chain[-1], axis=1)
        labels = (sums < rng.random((1000, 1)) * sums[:, -1:]).sum(1)
        chain.append(rng.dirichlet(np.bincount(labels, minlength=7) + 0.5))
    assert_same(converged_draws(likelihoods), np.array(chain[200:]))


def test_a_mixture_is_recovered_where_the_histogram_of_means_fails():
    likelihoods = blurred(np.repeat([3, 16], [7000, 3000]), 20, 2.5)
    found = converged_draws(likelihoods).mean(0)
    means = likelihoods[:, :20] @ np.arange(20) / likelihoods[:, :20].sum(1)
    histogram = np.bincount(np.rint(means).astype(int), minlength=20) / len(means)
    for where in ([slice(0, 10), slice(10, 20)], [slice(2, 5), slice(15, 18)]):
        np.testing.assert_allclose([found[part].sum() for part in where], [0.7, 0.3], atol=0.03)
    assert histogram[2:5].sum() < 0.5
    assert histogram[15:18].sum() < 0.2


def test_out_of_time_it_returns_what_it_has(monkeypatch):
    monkeypatch.setattr(populations, "SECONDS", 1e-9)
    monkeypatch.setattr(populations, "SECONDS_PER_PARTICLE", 0)
    draws, checks = sample_populations(one_hot([700, 300, 0]), seed=1)
    assert checks["converged"] is False
    assert 0 < checks["ess"] < 400
    np.testing.assert_allclose(draws.mean(0), [0.7, 0.3, 0], atol=0.02)


def test_a_signal_interrupts_it_within_a_job():
    with as_job(), pytest.raises(Interrupted):
        signal.raise_signal(signal.SIGTERM)
        sample_populations(one_hot([7, 3, 0]), seed=1)


@pytest.mark.parametrize("rows", [[], [[0, 0, 0]], [[np.nan, 1, 0]], [[2, -1, 0]]])
def test_impossible_rows_are_refused(rows):
    with pytest.raises(InputError, match="likelihoods"):
        sample_populations(np.array(rows, np.float32).reshape(-1, 3), seed=1)


SCRIPT = """
import sys
import numpy as np
from remcmpi import world
from remcmpi.cryoem.populations import sample_populations
from remcmpi.runs.jobs import as_job

with as_job():
    draws, checks = sample_populations(np.load(f"{sys.argv[1]}/rows.npy"), seed=1)
np.savez(f"{sys.argv[1]}/{world().rank}.npz", draws=draws, **checks)
"""


def test_each_of_two_ranks_gets_the_draws_of_one(tmp_path):
    likelihoods = blurred(np.arange(500) % 4, 4, 0.5)
    np.save(tmp_path / "rows.npy", likelihoods)
    draws, checks = sample_populations(likelihoods, seed=1)
    finished(sys.executable, "-c", SCRIPT, tmp_path, ranks=2)
    for rank in range(2):
        with np.load(tmp_path / f"{rank}.npz") as found:
            np.testing.assert_array_equal(found["draws"], draws)
            assert {name: found[name] for name in checks} == checks
