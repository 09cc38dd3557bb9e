import numpy as np
import pytest

from remcmpi.molecule.kinematics import build_tree
from remcmpi.molecule.sequence import from_letters
from remcmpi.molecule.topology import build_molecule
from remcmpi.structure.modes import find_leaps

MOLECULE = build_molecule(from_letters("GGGGLGGGGG"))
CHI1, CHI2, PSI, PHI = (
    np.flatnonzero((MOLECULE.torsion_names == name) & (MOLECULE.torsion_residues == residue))[0]
    for name, residue in (("chi1", 4), ("chi2", 4), ("psi", 4), ("phi", 5))
)


def leaps_of(members, shifts, in_second):
    """From (100, 4) draws about a helix, some of them shifted."""
    rng, size = np.random.default_rng(0), len(MOLECULE.torsion_names)
    positions = rng.normal(-1.0, 0.1, (100, 4, size))
    positions[..., members] += in_second[..., None] * np.array(shifts)
    return find_leaps(MOLECULE, build_tree(MOLECULE), [[CHI1, CHI2]], positions)


def one_ladder():
    return np.tile([0, 0, 0, 1], (100, 1))


def test_a_rotamer_that_only_one_ladder_has_is_tried_most():
    ((stuck, rows),) = leaps_of([CHI1, CHI2], [2.0, -2.5], one_ladder())
    np.testing.assert_allclose(np.array(rows)[:, :3], [[CHI1, -1, 2], [CHI2, -1, -2.5]], atol=0.065)
    ((mixed, _),) = leaps_of([CHI1, CHI2], [2.0, -2.5], np.random.default_rng(1).random((100, 4)) < 0.25)
    assert stuck > 5 * mixed


def test_a_flipped_peptide_takes_its_neighbours_along():
    ((_, rows),) = leaps_of([PSI, PHI], [2.8, -2.8], one_ladder())
    shifts = {int(row[0]): row[2] for row in rows}
    assert len(shifts) == 10
    assert shifts == pytest.approx(dict.fromkeys(shifts, 0) | {PSI: 2.8, PHI: -2.8}, abs=0.065)  # four standard errors


def test_close_modes_get_boxes_that_do_not_overlap_and_only_if_they_mix_slowly():
    ((_, rows),) = leaps_of([CHI1], [1.2], one_ladder())
    assert 2 * np.pi * rows[0][3] < abs(rows[0][2]) / 2
    assert leaps_of([CHI1], [1.2], np.random.default_rng(1).random((100, 4)) < 0.25) == []
    assert leaps_of([CHI1, PSI], [0.0, 0.0], one_ladder()) == []
