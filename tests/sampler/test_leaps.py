"""Leaps, plain and concerted, between modes that nothing else connects, against exact answers."""

import numpy as np
import pytest
from models import ess, z_score
from numba import njit
from scipy.special import i0

from remcmpi import Model, Parameter, Strategy, sample
from remcmpi.molecule import kinematics
from remcmpi.molecule.sequence import from_letters
from remcmpi.molecule.topology import build_molecule
from remcmpi.sampler.hinges import COLUMNS, build_closing, close, screws

MOLECULE = build_molecule(from_letters("GGGGGGGGG"))
TREE = kinematics.build_tree(MOLECULE)
JOINTS = np.arange(2, 14)  # phi and psi in turn
FRAMES = TREE.joint.reshape(-1, 4, 4)[JOINTS, :, :3].reshape(-1, 12)
LOOP, PSI = np.radians([-90, 140, -70, -30, -60, -40, -85, -10, 70, 30, -100, 150]), 5
mend = njit(lambda *arguments: close(*arguments))


def flip(indices):
    """The rows of a leap that turns one peptide over."""
    shifts, reach = np.zeros(12), np.full(12, 0.5)
    shifts[[PSI, PSI + 1]], reach[PSI] = (-3.0, 2.9), 0.2
    directions = np.linalg.qr((screws(FRAMES, LOOP) + screws(FRAMES, LOOP + shifts)).T)[0]
    return np.column_stack([indices, LOOP, shifts, reach, directions, FRAMES])


def flipped(rows, before, sense=1.0):
    after = before.copy()
    after[rows[:, 0].astype(int)] += sense * rows[:, 2]
    return after, mend(build_closing(len(before)), rows, sense, before, after)


@pytest.mark.parametrize("seed", range(4))
def test_a_concerted_leap_keeps_the_rest_in_place_and_knows_its_jacobian(seed):
    rows, own = flip(TREE.torsion[JOINTS]), TREE.torsion[JOINTS]
    before = np.random.default_rng(seed).normal(0, 0.1, len(MOLECULE.torsion_names))
    before[own] += LOOP
    after, growth = flipped(rows, before)
    moved = np.linalg.norm(np.subtract(*kinematics.coordinates(MOLECULE, np.array([before, after]))), axis=1)
    assert rows.shape[1] == COLUMNS
    assert moved.max() > 2
    assert moved[MOLECULE.residue_index == 8].max() < 1e-3
    back, shrinkage = flipped(rows, after, -1.0)
    np.testing.assert_allclose([*back, shrinkage], [*before, -growth], atol=1e-6)
    steps = 1e-4 * np.eye(len(before))[own]
    jacobian = [(flipped(rows, before + step)[0] - flipped(rows, before - step)[0])[own] / 2e-4 for step in steps]
    assert growth == pytest.approx(np.linalg.slogdet(jacobian)[1], abs=1e-3)


@pytest.mark.parametrize("hinged", [False, True])
def test_leaps_give_each_mode_its_share(hinged):
    """Two products of von Mises distributions, with shares of 0.7 and 0.3, and of different widths."""
    rows = flip(range(12))
    centres = np.array([LOOP, flipped(rows, LOOP)[0] if hinged else LOOP + rows[:, 2]])
    sharpness = np.array([[40.0], [30.0]])
    offsets = np.log([0.7, 0.3]) - 12 * np.log(i0(sharpness[:, 0]))

    @njit
    def two_modes(x):
        logs = offsets + (sharpness * np.cos(x - centres)).sum(1)
        k = logs.argmax()  # the other is negligible wherever a state can be
        return logs[k], -sharpness[k, 0] * np.sin(x - centres[k])

    strategy = Strategy(ladders=4, leaps=2, find_leaps=lambda _: [(1, rows[:, : COLUMNS if hinged else 4].tolist())])
    parameters, start = [Parameter("x", 12, -np.pi, np.pi, periodic=True)], np.angle(np.exp(1j * (LOOP - 0.01)))
    model = Model(parameters, log_prior=two_modes, start=lambda _: start, strategy=strategy)
    x = sample(model, seed=1, replicas=4, warmup=200, sweeps=15_000)["x"]
    first = np.cos(x[..., PSI] - LOOP[PSI]) > 0
    assert ess(first)[0] > 3000
    assert abs(z_score(first, 0.7)) < 4
    for k in range(12):
        assert abs(z_score(np.sin(x[..., k] - centres[1 - first, k]), 0.0)) < 4
