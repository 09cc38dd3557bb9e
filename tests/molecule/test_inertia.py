import numba
import numpy as np
import pytest

from remcmpi.molecule import kinematics
from remcmpi.molecule.inertia import FREEDOMS, RIDGE, SPIN, build_inertia, factor, turn, whiten
from remcmpi.molecule.sequence import from_letters
from remcmpi.molecule.topology import build_molecule


@numba.njit
def solve(inertia, gradient):
    whitened, turned = np.zeros(len(inertia.parent)), np.zeros(len(gradient))
    factor(inertia)
    whiten(inertia, gradient, whitened)
    turn(inertia, whitened, turned)
    return whitened, turned


def dense_mass(tree):
    """Over the three shifts and three turns of the whole, and then the joints."""
    frames, count = tree.frames.reshape(-1, 4, 4)[:, :, :3].astype(float), len(tree.parent)
    places, masses = frames[:, 3] - frames[len(frames) // 2, 3], np.bincount(tree.group, minlength=count + 1)
    mass = RIDGE * np.eye(FREEDOMS + count)
    for link in range(1, count + 1):
        moves, turns, frame = np.zeros((FREEDOMS + count, 3)), np.zeros((FREEDOMS + count, 3)), link
        moves[:3], moves[3:6], turns[3:6] = np.eye(3), np.cross(np.eye(3), places[link]), np.eye(3)
        while frame:
            k, axis = FREEDOMS + frame - 1, frames[frame, 2]
            moves[k], turns[k], frame = np.cross(axis, places[link] - places[frame]), axis, tree.parent[frame - 1]
        mass += masses[link] * (moves @ moves.T + SPIN * turns @ turns.T)
    return mass


@pytest.mark.parametrize(("letters", "seed"), [("GA", 0), ("MKWPLYRGDE", 1), ("ACDEFGHIKLMNPQRSTVWY" * 2, 2)])
def test_the_recursion_inverts_the_mass_matrix(letters, seed):
    tree, rng = kinematics.build_tree(build_molecule(from_letters(letters))), np.random.default_rng(seed)
    x, gradient = rng.uniform(-np.pi, np.pi, (2, len(tree.parent)))
    kinematics.kernels(tree)[0](x, 0 * x, x)
    whitened, turned = solve(build_inertia(tree), gradient)
    exact = np.linalg.solve(dense_mass(tree), np.r_[np.zeros(FREEDOMS), gradient[tree.torsion]])[FREEDOMS:]
    np.testing.assert_allclose(turned[tree.torsion], exact, atol=2e-3 * np.abs(exact).max())
    assert whitened @ whitened == pytest.approx(gradient @ turned, rel=1e-3)
