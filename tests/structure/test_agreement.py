"""The tests for a protein's convergence, on made-up draws."""

import numpy as np
import pytest

from remcmpi.molecule.sequence import from_letters
from remcmpi.molecule.topology import build_molecule
from remcmpi.sampler.convergence import Draws, Limits
from remcmpi.structure.agreement import judge_structure, ordered_residues

MOLECULE = build_molecule(from_letters("A" * 30))
LABELS = MOLECULE.torsion_labels()


@pytest.fixture
def torsions():
    """An extended chain, whose angles straddle the cut at 180 degrees."""
    return np.pi + np.random.default_rng(0).normal(0, 0.05, (200, 4, len(LABELS)))


def passed(torsions):
    wrapped = np.angle(np.exp(1j * torsions))
    shape = torsions.shape[:2]
    draws = Draws(wrapped, np.ones((*shape, 0)), np.ones(shape), [], np.full(len(LABELS), 2 * np.pi), None)
    return [check.passed for check in judge_structure(MOLECULE, draws, Limits(1.05, 200))]


def test_ladders_that_agree(torsions):
    assert passed(torsions) == [True, True]


def test_hundreds_of_ladders_that_agree():
    assert passed(np.pi + np.random.default_rng(0).normal(0, 0.05, (100, 256, len(LABELS)))) == [True, True]


def test_one_hinge_is_within_the_share_of_torsions_but_shows_in_space(torsions):
    torsions[:, 0, LABELS.index("A 15 ALA psi")] += 1.0
    assert passed(torsions) == [True, False]


def test_disagreement_does_not_pass_as_disorder(torsions):
    backbone = [LABELS.index(f"A {number} ALA {name}") for number in (27, 28, 29) for name in ("phi", "psi")]
    torsions[..., backbone] += np.arange(4)[:, None] * np.pi / 2
    assert ordered_residues(MOLECULE, torsions).all()
    assert not passed(torsions)[0]


def test_a_disordered_tail_is_left_out(torsions):
    tail = MOLECULE.torsion_residues >= 25
    torsions[..., tail] = np.cumsum(np.random.default_rng(1).normal(0, 0.5, (200, 4, tail.sum())), axis=0)
    assert ordered_residues(MOLECULE, torsions).tolist() == [True] * 25 + [False] * 5
    assert passed(torsions) == [True, True]


def test_slow_mixing_fails(torsions):
    assert not passed(np.repeat(torsions[:10], 20, axis=0))[0]
