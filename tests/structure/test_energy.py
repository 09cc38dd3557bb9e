"""The float32 kernels against a float64 reference."""

import numpy as np
import pytest
from models import z_score
from numba import njit
from reference import Reference, chi2, distance_log_likelihood
from scipy.spatial import KDTree

from remcmpi import sample
from remcmpi.molecule import kinematics, repulsion
from remcmpi.molecule.neighbours import build_search, find_overlaps
from remcmpi.molecule.pairs import as_pairs
from remcmpi.molecule.sequence import THREE_LETTERS, from_letters
from remcmpi.molecule.topology import build_molecule
from remcmpi.restraints.data import Data
from remcmpi.sampler.posterior import Posterior
from remcmpi.sampler.target import evaluate_at
from remcmpi.sampler.tempering import LINEAR, ROW
from remcmpi.structure.problem import Problem
from remcmpi.structure.protein import protein_model

WHOLE = np.tile(0.5 * np.eye(ROW)[LINEAR], 2)  # the tempering of the repulsion and its core


def distances(kind, pairs, measured):
    return Data(kind, kind, "lognormal", tuple(pairs), np.array(measured), np.array(measured), np.arange(len(pairs)))


def random_problem(rng, length, cis=(), disulfides=()):
    letters = "C" + "".join(rng.permutation(list(THREE_LETTERS) * 3)[: length - 2]) + "C"
    residues = [residue._replace(cis=k in cis) for k, residue in enumerate(from_letters(letters))]
    molecule = build_molecule(residues, [((i, "SG"), (j, "SG")) for i, j in disulfides])
    datasets = []
    for kind, count, most in ("noe", rng.integers(1, 70), 12), ("hbond", 16, 1):
        pairs = [np.sort(rng.choice(len(molecule.names), (rng.integers(1, most + 1), 2), False)) for _ in range(count)]
        datasets.append(distances(kind, pairs, rng.uniform(2, 6, count)))
    return Problem(molecule, tuple(datasets))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    ("beta", "weights"), [(1.0, (30.0, 4.0)), (0.9, (0.0, 0.0))], ids=["given", "marginal and soft"]
)
def test_energy_and_gradient(seed, beta, weights):
    rng = np.random.default_rng(seed)
    links = {"cis": [2], "disulfides": [(0, 5)]} if seed == 1 else {}
    problem = random_problem(rng, 3 + 3 * seed, **links)
    posterior, reference = Posterior(protein_model(problem)), Reference(problem.molecule)
    softness = beta ** posterior.strategy.softened["core"]

    def parts(x):
        points = reference.coordinates(x[:-1])
        whole, core = reference.repulsion(points)
        noe, hbond = problem.datasets
        data = chi2(points, noe, x[-1]), chi2(points, hbond)
        return np.array([*data, 2 * (whole - core), 2 * core, *([bridge(points)] if links else []), (x[-1] / 0.2) ** 2])

    def bridge(points):
        ends = [("SG", "SG", 2.04, 0.025), ("SG", "CB", 3.04, 0.08), ("CB", "SG", 3.04, 0.08), ("CB", "CB", 3.8, 0.25)]
        atom = problem.molecule.atom
        apart = [np.linalg.norm(points[atom(0, a)] - points[atom(5, b)]) for a, b, *_ in ends]
        return sum((np.log(r / rest) * rest / width) ** 2 for r, (*_, rest, width) in zip(apart, ends, strict=True))

    def energy(x):
        misfits = parts(x)
        total = (misfits[2] + softness * misfits[3] + misfits[4:].sum()) / 2
        for data, weight, misfit, error in zip(problem.datasets, weights, misfits, (0.1, 0.05), strict=False):
            total += (
                beta * weight * misfit / 2
                if weight
                else (1 + beta * data.used / 2) * np.log(error**2 + beta * misfit / 2)
            )
        return total

    x = rng.uniform(-np.pi, np.pi, len(posterior.labels))
    x[-1] = 0.1
    found = evaluate_at(posterior.target, x, beta, [*weights, 1, 1, 1, 1])
    assert found.misfits == pytest.approx(parts(x), rel=2e-4)
    assert found.energy == pytest.approx(energy(x), rel=2e-4)
    differences = np.array([(energy(x + step) - energy(x - step)) / 2e-6 for step in 1e-6 * np.eye(len(x))])
    assert found.gradient == pytest.approx(differences, rel=2e-3, abs=3e-5 * np.abs(differences).max())


@pytest.mark.parametrize("seed", range(12))
def test_the_search_finds_exactly_the_overlapping_pairs(seed):
    rng = np.random.default_rng(seed)
    molecule = random_problem(rng, 4 + 5 * seed, disulfides=[(0, 3 + 5 * seed)] * (seed % 2)).molecule
    reference = Reference(molecule)
    for squeeze in 1.0, 0.7:  # a chain, and one crushed into itself
        points = squeeze * reference.coordinates(rng.uniform(-np.pi, np.pi, len(molecule.torsion_names)))
        record = repulsion.build_repulsion(molecule, kinematics.atoms_at(points))
        record.contacts[record.fixed_pairs :] = 0
        repulsion.kernels(record)["repulsion"](np.zeros(1), np.zeros(1), WHOLE)
        listed = np.sort(np.stack(record.pairs, 1)[record.contacts > 0] // 4).tolist()
        assert len(set(map(tuple, listed))) == len(listed)
        overlaps = reference.overlaps(points)
        if squeeze == 1:  # the fixed list of 1-4 pairs assumes true bond lengths
            assert set(map(tuple, np.argwhere(overlaps > 1e-4).tolist())) <= set(map(tuple, listed))
        searched = np.array(listed[record.fixed_pairs :])
        wanted = overlaps > 1e-4
        wanted[tuple(np.array(sorted(repulsion.exclusions(molecule)[1])).T)] = False
        assert set(map(tuple, np.argwhere(wanted).tolist())) <= set(map(tuple, searched.tolist()))
        assert (overlaps[tuple(searched.T)] > 0).all()


@njit
def overlaps_of(search, positions, pairs):
    return find_overlaps(search, positions, pairs, 0)


@pytest.mark.parametrize("offset", [0.0, 2500.0])
def test_the_search_misses_no_grazing_pair_among_many_atoms(offset):
    """Each atom of a long random walk has a twin that it only just touches, or only just misses."""
    rng, count = np.random.default_rng(0), 3000
    walk, radii = rng.normal(0, 1.5, (count, 3)).cumsum(0) + offset, rng.choice([0.5, 1.0, 1.9], (2, count))
    directions = rng.normal(size=(count, 3))
    apart = radii.sum(0) + rng.choice([-5e-4, 5e-4], count)
    twins = walk + directions * (apart / np.linalg.norm(directions, axis=1))[:, None]
    atoms, radii = kinematics.atoms_at(np.concatenate([walk, twins])), radii.ravel()
    points, pairs = atoms.positions.reshape(-1, 4)[: 2 * count].astype(float), as_pairs(np.zeros((10**6, 2), int))
    found = overlaps_of(build_search(radii, len(atoms.positions) // 4, ()), atoms.positions, pairs)
    near = KDTree(points).query_pairs(4.0, output_type="ndarray")
    depths = radii[near].sum(1) - np.linalg.norm(np.subtract(*points[near.T]), axis=1)
    listed = set(map(tuple, np.stack(pairs, 1)[:found].tolist()))
    assert len(listed) == found > count
    assert set(map(tuple, near[depths > 1e-5].tolist())) <= listed <= set(map(tuple, near[depths > -1e-5].tolist()))


def test_a_collapsed_chain_has_infinite_energy():
    molecule = build_molecule(from_letters("W" * 30))
    points = np.random.default_rng(0).uniform(0, 1, molecule.template.shape)
    kernel = repulsion.kernels(repulsion.build_repulsion(molecule, kinematics.atoms_at(points)))["repulsion"]
    assert kernel(np.zeros(1), np.zeros(1), WHOLE) == np.inf


def test_torsions_that_are_not_finite_give_no_finite_energy():
    posterior = Posterior(protein_model(random_problem(np.random.default_rng(0), 12)))
    for bad in np.nan, np.inf:
        x = np.ones(len(posterior.labels))
        x[3] = bad
        assert not np.isfinite(posterior.evaluate(x).energy)


def glycine():
    """It has just phi and psi. Gives its molecule, six pairs of atoms, a grid of torsions, and their coordinates."""
    molecule = build_molecule(from_letters("G"))
    names = [("H1", "O"), ("H2", "OXT"), ("HA2", "O"), ("HA3", "H3"), ("N", "O"), ("H1", "HA2")]
    pairs = [np.array([[molecule.atom(0, a), molecule.atom(0, b)]]) for a, b in names]
    reference, axis = Reference(molecule), np.linspace(-np.pi, np.pi, 48, endpoint=False)
    grid = np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 2)
    shapes = [reference.coordinates(torsions) for torsions in grid]
    return molecule, pairs, grid, shapes, np.exp([-reference.repulsion(x)[0] for x in shapes])


def assert_torsions(result, grid, density):
    for k in 0, 1:
        for function in np.cos, np.sin:
            exact = np.average(function(grid[:, k]), weights=density)
            assert abs(z_score(function(result["torsion"][..., k]), exact)) < 4


def test_two_torsions_against_quadrature():
    """This runs the protein's whole strategy: annealing, jumps and the soft core."""
    molecule, pairs, grid, shapes, prior = glycine()
    data = distances("hbond", pairs, [2.4, 3.6, 2.8, 2.3, 3.3, 2.9])
    result = sample(protein_model(Problem(molecule, (data,))), seed=1, replicas=12, warmup=100, sweeps=3000)
    rates = 0.05**2 + np.array([chi2(x, data) for x in shapes]) / 2
    density = prior * rates**-4
    assert abs(z_score(result.weight("hbond"), np.average(4 / rates, weights=density))) < 4
    assert_torsions(result, grid, density)


def test_bounds_with_outliers_against_quadrature():
    """Neither the weight nor the share of false restraints is conjugate. The last restraint cannot be met."""
    molecule, pairs, grid, shapes, prior = glycine()
    lower, upper = np.array([[2.0, 2.6], [3.2, 3.7], [2.5, 2.7], [2.2, 2.4], [3.0, 3.6], [1.7, 1.95]]).T
    data = Data("d", "distance", "bounds", tuple(pairs), lower, upper, np.arange(6), outliers=True)
    result = sample(protein_model(Problem(molecule, (data,))), seed=1, replicas=12, warmup=100, sweeps=3000)

    middles = (np.arange(12) + 0.5) / 12
    weights, shares = 0.1**-2 * 25 ** middles[:, None, None], 1e-4 * 2500 ** middles[:, None]
    parts = (distance_log_likelihood(x, data, weights, shares, 1) for x in shapes)
    density = prior[:, None, None] * np.exp([np.logaddexp(*both).sum(-1) for both in parts])
    assert abs(z_score(result.weight("d"), np.average(weights.ravel(), weights=density.sum((0, 2))))) < 4
    assert (
        abs(z_score(result["log_false_share_d"], np.average(np.log(shares.ravel()), weights=density.sum((0, 1))))) < 4
    )
    assert_torsions(result, grid, density.sum((1, 2)))
    assert result.weight("d") == pytest.approx(np.exp(result["log_weight_d"]))
