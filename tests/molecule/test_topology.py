import numpy as np
import pytest
from reference import Reference, dihedral

from remcmpi.formats.coordinates import read_coordinates, read_sequence
from remcmpi.formats.records import read_text
from remcmpi.molecule.kinematics import coordinates
from remcmpi.molecule.sequence import THREE_LETTERS, from_letters
from remcmpi.molecule.topology import Molecule, build_molecule

ALL = "".join(THREE_LETTERS)


def lengths(molecule, x):
    return np.linalg.norm(x[molecule.bonds[:, 0]] - x[molecule.bonds[:, 1]], axis=1)


def handedness(molecule, x):
    """Of every atom with four bonds, which fixes the names of methylene protons and branched side chains too."""
    signs = {}
    for atom in np.flatnonzero(np.bincount(molecule.bonds.ravel()) == 4):
        bonded = np.setdiff1d(molecule.bonds[(molecule.bonds == atom).any(1)], atom)
        signs[molecule.label(atom)] = np.sign(np.linalg.det(x[bonded[:3]] - x[atom]))
    return signs


@pytest.mark.parametrize("file", ["1d3z/1D3Z.pdb", "2kcu/2kcu.pdb.gz"])
def test_geometry_and_names_match_a_deposited_structure(nmr, file):
    molecule = build_molecule(read_sequence(read_text(nmr / file)))
    deposited = read_coordinates(nmr / file, molecule)[0]
    assert np.isnan(deposited).any(1).mean() < 0.01
    heavy = (molecule.elements[molecule.bonds] != "H").all(1)
    assert np.nanmax(np.abs(lengths(molecule, deposited) - lengths(molecule, molecule.template))[heavy]) < 0.05
    with np.errstate(invalid="ignore"):
        theirs = {label: sign for label, sign in handedness(molecule, deposited).items() if sign == sign}
    assert len(theirs) > 200
    assert theirs.items() <= handedness(molecule, molecule.template).items()


def test_every_residue_has_its_formula_and_closed_rings():
    hydrogens = dict(
        zip("GASCVTILDNEQMKRPHFYW", [3, 5, 5, 5, 9, 7, 11, 11, 4, 6, 6, 8, 9, 13, 13, 7, 8, 9, 9, 10], strict=True)
    )
    molecule = build_molecule(from_letters(f"G{ALL}G"))
    counts = np.bincount(molecule.residue_index, molecule.elements == "H")[1:-1]
    assert dict(zip(ALL, counts, strict=True)) == hydrogens
    heavy = (molecule.elements[molecule.bonds] != "H").all(1) & (molecule.elements[molecule.bonds] != "S").all(1)
    assert (
        1.22
        < lengths(molecule, molecule.template)[heavy].min()
        < lengths(molecule, molecule.template)[heavy].max()
        < 1.55
    )


@pytest.mark.parametrize("seed", range(8))
def test_coordinates_have_the_torsions_asked_for(seed):
    rng = np.random.default_rng(seed)
    molecule = build_molecule(from_letters("".join(rng.choice(list(ALL), 1 + 4 * seed))))
    torsions = rng.uniform(-10, 10, len(molecule.torsion_names))
    x = coordinates(molecule, torsions)
    assert x == pytest.approx(Reference(molecule).coordinates(torsions), abs=1e-3)
    found = [dihedral(*x[atoms]) for atoms in molecule.torsion_atoms]
    assert np.exp(1j * np.array(found)) == pytest.approx(np.exp(1j * torsions), abs=1e-4)
    assert len(set(molecule.torsion_labels())) == len(torsions)


def test_chains_cis_peptides_and_disulfides():
    molecule = build_molecule(from_letters("CAPA") + from_letters("PC", "B", 7), cis=[2], disulfides=[(0, 5)])
    x = coordinates(molecule, np.ones(len(molecule.torsion_names)))

    def omega(i):
        return dihedral(*x[[molecule.atom(*key) for key in ((i - 1, "CA"), (i - 1, "C"), (i, "N"), (i, "CA"))]])

    assert np.cos([omega(1), omega(2), omega(3)]) == pytest.approx([-1, 1, -1], abs=1e-4)
    assert (molecule.parents < 0).sum() == (molecule.names == "OXT").sum() == 2
    assert "HG" not in molecule.names
    assert [molecule.atom(0, "SG"), molecule.atom(5, "SG")] in molecule.bonds.tolist()
    again = Molecule.from_arrays(molecule.to_arrays())
    assert again.residues == molecule.residues
    assert np.array_equal(coordinates(again, np.ones(len(molecule.torsion_names))), x)
