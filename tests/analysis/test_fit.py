from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

from remcmpi.molecule.geometry import dihedral
from remcmpi.molecule.kinematics import coordinates
from remcmpi.restraints.data import Data
from remcmpi.sampler.posterior import Posterior
from remcmpi.sampler.space import free_coordinates
from remcmpi.sampler.tempering import ROW
from remcmpi.structure.protein import model_and_terms
from remcmpi_analysis import Ensemble, predictive
from remcmpi_analysis.fit import Fit, fits
from remcmpi_analysis.violations import predictions, restraint_rows


@pytest.fixture(scope="module")
def ensemble(small_run):
    return Ensemble(small_run)


def test_pointwise_likelihoods_sum_to_the_stored_misfit(ensemble):
    ((_, pointwise),) = ensemble.log_likelihoods(40)
    assert -2 * pointwise.sum(1) == pytest.approx(ensemble.spaced_draws(40, "misfit")[:, 0, 0], abs=0.01)
    (score,) = ensemble.leave_one_out()
    assert sum(score["pareto_k"].values()) == score["used"]
    assert 0 < score["effective_parameters"] < score["used"]


def test_the_table_predicts_the_scaled_distances(ensemble):
    draws, (data,) = ensemble.spaced_draws(200), ensemble.problem.datasets
    points, scale = coordinates(ensemble.molecule, draws), np.exp(draws[:, ensemble.columns["log_scale_noe"]])
    for row, pairs, line in zip(ensemble.restraint_table(), data.atoms, data.lines, strict=True):
        sums = (np.linalg.norm(points[:, pairs[:, 0]] - points[:, pairs[:, 1]], axis=-1) ** -6).sum(1)
        expected = scale * sums ** (-1 / 6)
        assert (row["line"], row["predicted"]) == (line, pytest.approx(expected.mean(), rel=1e-4))
        assert row["violation"] == pytest.approx(abs(expected - row["upper"]).mean(), abs=1e-3)


def test_ranges_of_angles(ensemble):
    molecule = ensemble.molecule
    atoms = molecule.torsion_atoms[molecule.torsion_names == "phi"][1:4]
    lower = np.radians([-80.0, 170, 20])
    data = Data("angles", "dihedral", "bounds", tuple(atoms[:, None]), lower, lower + np.radians(40), np.arange(3))
    problem = replace(ensemble.problem, datasets=(data,))
    torsions = ensemble.spaced_draws(8)[:, : len(molecule.torsion_names)]
    draws, weights = np.c_[torsions, np.full(8, np.log(5.0))], np.full(8, 5.0)
    (fit,), (predicted,) = fits(problem, draws), predictions(problem, draws)
    angles = dihedral(*np.moveaxis(coordinates(molecule, draws)[:, atoms], 2, 0))
    assert np.exp(1j * predicted) == pytest.approx(np.exp(1j * angles), abs=2e-3)
    beyond = np.maximum(abs(np.angle(np.exp(1j * (angles - lower - np.radians(20))), deg=True)) - 20, 0)
    rows = list(restraint_rows(molecule, fit, predicted, weights))
    assert [row["violation"] for row in rows] == pytest.approx(beyond.mean(0), abs=0.1)
    assert [row["violated"] for row in rows] == (beyond > 5).mean(0).tolist()

    model, (term,) = model_and_terms(problem)
    posterior = Posterior(model)
    posterior.evaluate(free_coordinates(posterior.space, draws[0]))
    misfit = term.kernel(draws[0].copy(), np.zeros(draws.shape[1]), np.zeros(ROW))
    assert -2 * predictive.log_likelihoods(fit, weights, np.zeros(8))[0].sum() == pytest.approx(misfit, rel=1e-4)


def test_leave_one_out_of_a_normal_mean_is_the_analytic_one():
    rng = np.random.default_rng(2)
    y = rng.normal(size=12)
    data = Data("j", "jcoupling", "gaussian", (np.zeros((1, 4), int),) * 12, y, y, np.arange(12))
    fit = Fit(data, rng.normal(y.mean(), 12**-0.5, (4000, 1)) - y, np.zeros(12), np.zeros(12), 0.0)
    score = predictive.score(fit, predictive.log_likelihoods(fit, np.ones(4000), np.zeros(4000)))
    assert score["elpd"] == pytest.approx(norm.logpdf(y, (y.sum() - y) / 11, np.sqrt(1 + 1 / 11)).sum(), abs=0.1)
    assert score["pareto_k"]["good"] == 12


def test_rdcs_are_predicted_by_their_best_tensor_and_marked_approximate(ensemble):
    molecule = ensemble.molecule
    bonds = [("CA", "C"), ("N", "CA")]
    pairs = np.sort([[molecule.atom(k, name) for name in bond] for k in range(1, 7) for bond in bonds])
    torsions = ensemble.spaced_draws(1)[:, : len(molecule.torsion_names)]
    vectors = np.diff(coordinates(molecule, torsions)[0, pairs], axis=1)[:, 0].astype(float)
    values = 9 * (vectors**2 @ [-0.3, -0.7, 1.0]) / np.linalg.norm(vectors, axis=1) ** 5
    data = Data("rdc", "rdc", "gaussian", tuple(pairs[:, None]), values, values, np.arange(12), constants={"medium": 1})
    problem, draws = replace(ensemble.problem, datasets=(data,)), np.c_[torsions, [np.log(30.0)]]
    assert predictions(problem, draws)[0][0] == pytest.approx(values, abs=0.02)
    (fit,) = fits(problem, draws.repeat(100, 0))
    score = predictive.score(fit, predictive.log_likelihoods(fit, np.full(100, 30.0), np.zeros(100)))
    assert score["approximate"]
    assert score["elpd"] == pytest.approx(6 * np.log(30 / (2 * np.pi)), abs=0.05)
