from pathlib import Path

import gemmi
import numpy as np
import pytest

from remcmpi.errors import InputError
from remcmpi.formats.coordinates import read_coordinates, read_sequence
from remcmpi.formats.models import write_coordinates
from remcmpi.formats.records import Text, read_text
from remcmpi.molecule.sequence import THREE_LETTERS, from_letters
from remcmpi.molecule.topology import build_molecule

SEQRES = "SEQRES   1 A    6  MET GLY GLY SER LYS ALA\n"


def record(name, number, atom="CA", x=0.0, chain="A", segid="", kind="ATOM", alternative=" "):
    place = f"{x:8.3f}{0:8.3f}{0:8.3f}"
    identity = f"{atom:^4}{alternative}{name:>3} {chain}{number:4}"
    return f"{kind:6}{1:5} {identity}    {place}  1.00  0.00      {segid}\n"


def chain(*residues, **options):
    return "".join(record(name, number, **options) for name, number in residues)


def sequence(content):
    return read_sequence(Text(Path("s.pdb"), content))


@pytest.mark.parametrize("name", ["m.pdb", "m.cif", "m.PDB.gz", "m.cif.gz"])
def test_written_models_read_back(tmp_path, name):
    molecule = build_molecule(from_letters("".join(THREE_LETTERS), first=-2))
    models = np.random.default_rng(0).uniform(-50, 50, (3, len(molecule.names), 3))
    models[:, np.isin(molecule.residue_index, [0, 7])] = np.nan
    write_coordinates(tmp_path / name, molecule, models, [])
    assert read_sequence(read_text(tmp_path / name)) == molecule.residues
    np.testing.assert_allclose(read_coordinates(tmp_path / name, molecule), models, atol=6e-4)
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("name", ["m.pdb", "m.cif"])
def test_remarks_stay_text(tmp_path, name):
    molecule = build_molecule(from_letters("GA"))
    remarks = ["NOT CONVERGED", f"x\n{record('TRP', 9)}END\r;\nloop_ 'a' \"b\" é", "y" * 200]
    write_coordinates(tmp_path / name, molecule, molecule.template[None], remarks)
    content = (tmp_path / name).read_text(encoding="ascii")
    assert "NOT CONVERGED" in content
    assert content.count("y" * 50) == 3
    assert gemmi.read_structure(str(tmp_path / name))[0].count_atom_sites() == len(molecule.names)


@pytest.mark.parametrize("name", ["m.xyz", "absent/m.pdb", "folder.pdb"])
def test_a_failed_write_leaves_nothing(tmp_path, name):
    (tmp_path / "folder.pdb").mkdir()
    molecule = build_molecule(from_letters("GA"))
    with pytest.raises(InputError, match=name):
        write_coordinates(tmp_path / name, molecule, molecule.template[None], [])
    assert [path.name for path in tmp_path.rglob("*")] == ["folder.pdb"]


@pytest.mark.parametrize(
    ("atoms", "numbers"),
    [
        ("", [1, 2, 3, 4, 5, 6]),
        (chain(("GLY", 12), ("LYS", 14)), [10, 11, 12, 13, 14, 15]),
        (chain(("GLY", 11), ("LYS", 14)), [10, 11, 12, 13, 14, 15]),
        (chain(("GLY", -2), ("GLY", -1), ("SER", 1), ("LYS", 2)), [-3, -2, -1, 1, 2, 3]),
        (chain(("MET", 1), ("GLY", 2), ("LYS", 50), ("ALA", 51)), [1, 2, 3, 4, 50, 51]),
    ],
)
def test_residues_without_atoms_are_numbered(atoms, numbers):
    residues = sequence(SEQRES + atoms + record("HOH", 100, "O", kind="HETATM"))
    assert [residue.name for residue in residues] == SEQRES.split()[4:]
    assert [residue.number for residue in residues] == numbers


def test_a_jump_in_numbers_across_a_peptide_bond_is_no_gap():
    residues = sequence(record("GLY", -1, "C") + record("SER", 1, "N", x=1.3))
    assert [residue.number for residue in residues] == [-1, 1]


TWO = (("GLY", 1), ("SER", 2))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (chain(("GLY", 1), ("SER", 3)), ":2: residues are missing between GLY 1 and SER 3"),
        (SEQRES + chain(("MET", 1), ("LYS", 2), ("ALA", 3)), ":3: .*no room"),
        (SEQRES + chain(("MET", 1), ("TRP", 2)), ":3: TRP 2 does not fit"),
        (SEQRES.replace("MET", "MSE"), ":1: cannot build MSE"),
        (chain(*TWO) + record("CA", 9, kind="HETATM"), ":3: cannot build CA"),
        (chain(*TWO) + chain(*TWO, chain="B"), ":3: holds the chains A, B"),
        (chain(*TWO, chain=" ", segid="P") + chain(*TWO, chain=" ", segid="Q"), ":3: holds the chains P, Q"),
        (chain(*TWO, chain=" ") + "TER\n" + chain(*TWO, chain=" "), "numbers must rise|chains"),
        ("data_x\nloop_\n_atom_site.id\n_atom_site.x\n1", ":2: cannot be read"),
    ],
    ids=range(9),
)
def test_sequences_that_cannot_be_built(content, message):
    with pytest.raises(InputError, match=message):
        sequence(content)


@pytest.mark.parametrize("names", [("HB2", "HB3"), ("HB2", "HB1"), ("1HB", "2HB"), ("2HB", "3HB")])
def test_methylene_names_in_every_convention(tmp_path, names):
    molecule = build_molecule(from_letters("SA"))
    (tmp_path / "m.pdb").write_text(record("SER", 1, names[0], x=2) + record("SER", 1, names[1], x=3))
    (model,) = read_coordinates(tmp_path / "m.pdb", molecule)
    assert [model[molecule.atom(0, name), 0] for name in ("HB2", "HB3")] == [2, 3]
    assert np.isfinite(model[:, 0]).sum() == 2


def test_the_first_alternative_location_is_read(tmp_path):
    molecule = build_molecule(from_letters("SA"))
    (tmp_path / "m.pdb").write_text(record("SER", 1, x=1, alternative="A") + record("SER", 1, x=2, alternative="B"))
    assert read_coordinates(tmp_path / "m.pdb", molecule)[0, molecule.atom(0, "CA"), 0] == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [(record("TRP", 2), ":1: residue 2 is TRP here, but ALA"), (record("SER", 9), "no atoms"), ("text", "not a PDB")],
    ids=range(3),
)
def test_coordinates_of_another_protein(tmp_path, content, message):
    (tmp_path / "m.pdb").write_text(content)
    with pytest.raises(InputError, match=message):
        read_coordinates(tmp_path / "m.pdb", build_molecule(from_letters("SA")))


@pytest.mark.parametrize(
    ("name", "residues", "first"),
    [("gb1/gb1.pdb", 56, 1), ("1d3z/1UBQ.pdb", 76, 1), ("2kzn/2kzn.pdb.gz", 151, 1), ("1brv/1brv_1model.pdb", 19, 171)],
)
def test_real_sequences(nmr, name, residues, first):
    numbers = [residue.number for residue in read_sequence(read_text(nmr / name))]
    assert numbers == list(range(first, first + residues))


@pytest.mark.parametrize("name", ["gb1/gb1.pdb", "2loj/2loj.cif.gz", "copz/CopZ-in.pdb"])
def test_real_atoms_land_on_their_bonds_with_the_right_hand(nmr, name):
    molecule = build_molecule(read_sequence(read_text(nmr / name)))
    model = read_coordinates(nmr / name, molecule)[0]
    lengths = np.linalg.norm(model[molecule.bonds[:, 0]] - model[molecule.bonds[:, 1]], axis=1)
    assert np.isfinite(lengths).mean() > 0.98
    assert np.nanmax(lengths) < 1.9
    for index, residue in enumerate(molecule.residues):
        if residue.name in ("SER", "ASP", "LEU", "LYS"):
            atoms = [molecule.atom(index, atom) for atom in ("CA", "HB2", "HB3", "CB")]
            hands = [np.linalg.det(points[atoms[:3]] - points[atoms[3]]) for points in (model, molecule.template)]
            assert hands[0] * hands[1] > 0
