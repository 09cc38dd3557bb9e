"""Ladders whose rungs fade a part of a misfit, against exact answers."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from models import same_samples, z_score
from reference import STIFFNESS, Reference, distance_log_likelihood, distances

from remcmpi import DataSet, InputError, Model, Parameter, Strategy, sample
from remcmpi.compiled.kernels import Kernel
from remcmpi.molecule.kinematics import coordinates
from remcmpi.molecule.sequence import from_letters
from remcmpi.molecule.topology import build_molecule
from remcmpi.restraints.data import Data
from remcmpi.sampler.posterior import Posterior
from remcmpi.sampler.settings import Settings
from remcmpi.sampler.target import evaluate_at, unbounded
from remcmpi.sampler.tempering import FADED, slope
from remcmpi.structure.problem import Problem
from remcmpi.structure.protein import protein_model

MOLECULE = build_molecule(from_letters("AGAGGAGA"))
ALPHAS = np.flatnonzero(MOLECULE.names == "CA")


def chi2_of(x, faded):
    return 2.0 + (x - 1.0) ** 2 + (1.0 - faded) * 30.0 * x**2


def partly_faded(context, x, gradient, tempering):
    left = 1.0 - tempering[FADED]
    chi2 = 2.0 + (x[0] - 1.0) ** 2 + left * 30.0 * x[0] ** 2
    gradient[0] += slope(tempering, chi2) * (2 * (x[0] - 1.0) + left * 60.0 * x[0])
    return chi2


@pytest.mark.parametrize("weights", ["gibbs", "marginal"])
def test_every_rung_has_its_own_distribution(weights):
    unfolding = Strategy(ladders=4, rungs=5, hottest=0.003, softened={"d": 0.0}, warmup=200)
    data = DataSet("d", Kernel(partly_faded), 0.5, size=12)
    model = Model([Parameter("x")], [data], strategy=Strategy(unfolding=unfolding))
    result = sample(model, seed=1, unfold=True, weights=weights, keep_hot=True, sweeps=20_000)
    draws = np.concatenate([result.read("position")[:, :, None], result.read("hot_position")], 2)[..., 0].T
    drawn, grid = result.read("weight")[..., 0].T, np.linspace(-30, 30, 60_001)
    assert result.summary()["round_trips"] > 1000
    for rung, beta in enumerate(result.status.betas):
        rates = 0.25 + chi2_of(grid, 1 - beta) / 2
        assert abs(z_score(draws[rung], np.average(grid, weights=rates**-7))) < 4
        assert abs(z_score(draws[rung] ** 2, np.average(grid**2, weights=rates**-7))) < 4
        assert abs(z_score(drawn[rung], np.average(7 / rates, weights=rates**-7))) < 4
        misfits = result.read("misfit")[:, :, rung, 0].T
        assert misfits == pytest.approx(chi2_of(draws[rung], 1 - beta))


@pytest.mark.parametrize("beta", [1.0, 0.6, 0.01])
@pytest.mark.parametrize(("likelihood", "outliers"), [("lognormal", False), ("lognormal", True), ("bounds", False)])
def test_only_what_is_long_range_fades(likelihood, outliers, beta):
    rng, reference = np.random.default_rng(3), Reference(MOLECULE)
    # The last is ambiguous, and stays because one of its pairs is local.
    pairs = *(np.array([pair]) for pair in combinations(ALPHAS, 2)), ALPHAS[[[0, 7], [0, 2]]]
    fading = np.array([b - a >= 5 for a, b in combinations(range(8), 2)] + [False])
    lower = rng.uniform(3, 6, len(pairs))
    data = Data("d", "distance", likelihood, pairs, lower, lower + (likelihood == "bounds"), lower, outliers=outliers)
    posterior = Posterior(protein_model(Problem(MOLECULE, (data,))), Settings(unfold=True))
    torsions, left = len(MOLECULE.torsion_names), np.where(fading, beta, 1.0)
    far = np.abs(np.subtract.outer(MOLECULE.residue_index, MOLECULE.residue_index)) >= 5

    def energy(x):
        points = reference.coordinates(x[:torsions])
        whole = STIFFNESS * reference.overlaps(points) ** 4
        core = np.maximum(whole - 2, 0) ** 2 / (np.maximum(whole - 2, 0) + 1)
        repulsion = ((whole - core) * np.where(far, beta, 1.0) + beta**6 * core).sum()
        if len(x) == torsions:
            squares = np.log(distances(points, data) / data.upper) ** 2
            return repulsion + 30.0 * (left * squares + (1 - left) * 0.1**2).sum() / 2
        share = np.exp(x[-1]) if outliers else 0.0
        true, false = distance_log_likelihood(points, data, np.exp(x[torsions]), share, 8)
        return repulsion - np.logaddexp(left * (true - np.log1p(-share)) + np.log1p(-share), false).sum()

    tries = rng.uniform(-np.pi, np.pi, (40, torsions))
    clashes = [(reference.overlaps(reference.coordinates(x)) * far).sum() for x in tries]
    x = np.append(tries[np.argmax(clashes)], np.log([150.0, 0.05])[: len(posterior.labels) - torsions])
    assert max(clashes) > 1
    found = evaluate_at(unbounded(posterior.target), x, beta, [30.0] * len(posterior.term_names))
    assert found.energy == pytest.approx(energy(x), rel=2e-4)
    differences = np.array([(energy(x + step) - energy(x - step)) / 2e-6 for step in 1e-6 * np.eye(len(x))])
    assert found.gradient == pytest.approx(differences, rel=2e-3, abs=3e-5 * np.abs(differences).max())


def hairpin():
    pairs = tuple(ALPHAS[[pair]] for pair in ([0, 7], [1, 6], [0, 6], [1, 7], [2, 4], [3, 5]))
    measured = np.array([5.0, 5.0, 6.0, 6.0, 6.0, 6.0])
    return protein_model(Problem(MOLECULE, (Data("d", "distance", "lognormal", pairs, measured, measured, measured),)))


def end_to_end(positions):
    points = coordinates(MOLECULE, positions)
    return np.linalg.norm(points[..., ALPHAS[0], :] - points[..., ALPHAS[-1], :], axis=-1)


def test_a_hairpin_opens_and_its_posterior_stays_the_same():
    model = hairpin()
    unfolded = sample(model, seed=1, unfold=True, keep_hot=True, sweeps=500)
    usual = sample(model, seed=1, warmup=100, sweeps=1000)
    closed = end_to_end(usual.read("position"))
    assert end_to_end(unfolded.read("hot_position")[:, :, -1]).mean() > 2 * closed.mean()
    assert unfolded.summary()["round_trips"] >= 10
    assert abs(z_score(end_to_end(unfolded.read("position")).T, closed.mean())) < 4


def test_it_resumes_to_the_same_samples(tmp_path):
    model, settings = hairpin(), {"seed": 2, "unfold": True, "replicas": 16, "warmup": 60}
    sample(model, tmp_path, sweeps=70, **settings)
    whole = sample(model, sweeps=150, **settings)
    assert whole.status.leaps
    assert same_samples(sample(model, tmp_path, resume=True, sweeps=150), whole)


def test_it_does_not_stop_before_states_have_come_back():
    stuck = Strategy(ladders=4, rungs=2, hottest=1e-9, softened={"d": 1.0}, warmup=100)
    data = DataSet("d", lambda x: (x, np.eye(1)), 1.0, weight=1e6)
    model = Model([Parameter("x")], [data], lambda x: (-0.5 * x @ x, -x), strategy=Strategy(unfolding=stuck))
    assert sample(replace(model, strategy=stuck), seed=1, time=60).status.sweeps < 400
    result = sample(model, seed=1, unfold=True, time=60)
    assert result.status.sweeps > 400
    assert result.summary()["round_trips"] >= 4


def test_what_cannot_unfold_is_refused():
    with pytest.raises(InputError, match="only a protein's"):
        sample(Model([Parameter("x")], log_prior=lambda x: (-0.5 * x @ x, -x)), unfold=True)
    with pytest.raises(InputError, match="hottest cannot be 0"):
        sample(hairpin(), unfold=True, hottest=0)
