from pathlib import Path

import gemmi
import mdtraj
import numpy as np
import pytest

from remcmpi import determine_structure
from remcmpi.cryoem.conformers import read_conformers
from remcmpi.errors import InputError
from remcmpi_analysis.ensemble import Ensemble

HSP90 = Path(__file__).resolve().parents[3] / "shared" / "data" / "cryoem" / "hsp90"
PEPTIDE = [("N", "ALA", 1, 0), ("CA", "ALA", 1, 1), ("CA", "GLY", 2, 4), ("CA", "HSD", 3, 7)]


def records(atoms, scale=1):
    """Atoms (name, residue, number, x, and perhaps an altloc) on the x axis."""
    return "".join(
        f"ATOM  {k:5d}  {name:<3}{''.join(altloc):1}{residue:>3} A{number:4d}    {x * scale:8.3f}   0.000   0.000\n"
        for k, (name, residue, number, x, *altloc) in enumerate(atoms, 1)
    )


def pdb(path, *models):
    path.write_text("".join(f"MODEL     {k:4d}\n{model}ENDMDL\n" for k, model in enumerate(models, 1)))
    return path


def test_the_real_conformers_in_both_formats():
    if not HSP90.is_dir():
        pytest.skip("the hsp90 conformers are not in ../shared/data")
    text, array = (read_conformers([HSP90 / f"hsp90_models.{suffix}"]) for suffix in ("pdb", "npy"))
    assert (text.coordinates.shape, text.coordinates.dtype, text.notes) == ((20, 1207, 3), np.float32, [])
    assert np.abs(text.coordinates - array.coordinates).max() < 1e-3
    assert array.coordinates[0, 0] == pytest.approx([-43.172, 1.519, 4.494], abs=1e-3)


def test_which_atoms_are_beads(tmp_path):
    atoms = [*PEPTIDE, ("CA", "SER", 4, 9, "A"), ("CA", "SER", 4, 50, "B"), ("CA", "CA", 5, 60)]
    atoms += [("P", "G", 6, 10), ("C4'", "G", 6, 11), ("N1", "G", 6, 70), ("N9", "G", 6, 12)]
    atoms += [("C4*", "DT", 7, 13), ("N1", "DT", 7, 14), ("C4'", "ATP", 8, 80), ("N9", "ATP", 8, 90)]
    points = read_conformers([pdb(tmp_path / "a.pdb", records(atoms))], least=1).coordinates[0]
    assert points[:, 0] + 9 == pytest.approx([1, 4, 7, 9, 10, 11, 12, 13, 14])


def test_files_keep_their_order_and_models_are_evenly_spaced(tmp_path):
    (tmp_path / "z.pdb").write_text("".join(records(PEPTIDE, k) + "END\n" for k in (1, 2, 3)))
    structure = gemmi.read_structure(str(pdb(tmp_path / "a.pdb", records(PEPTIDE, 4), records(PEPTIDE, 5))))
    structure.setup_entities()
    structure.make_mmcif_document().write_file(str(tmp_path / "a.cif"))
    sources = [tmp_path / "z.pdb", tmp_path / "a.cif"]
    assert read_conformers(sources).coordinates[:, 2, 0].tolist() == [3, 6, 9, 12, 15]
    assert read_conformers(sources, models=3).names == ["z.pdb model 1", "z.pdb model 3", "a.cif model 2"]


@pytest.mark.filterwarnings("ignore:.*netCDF4")
@pytest.mark.parametrize("suffix", ["dcd", "xtc", "nc", "trr"])
def test_trajectories(tmp_path, suffix, capfd):
    topology = pdb(tmp_path / "top.pdb", records(PEPTIDE))
    start, path = mdtraj.load(topology), tmp_path / f"a.{suffix}"
    mdtraj.Trajectory(start.xyz * np.arange(1, 116)[:, None, None], start.topology).save(str(path))
    capfd.readouterr()
    conformers = read_conformers([path], topology)
    assert conformers.coordinates[:, 2, 0] == pytest.approx(3 * np.arange(1, 116, 6), abs=0.02)
    assert conformers.notes == [f"Took 20 of the 115 frames of a.{suffix}, evenly spaced."]
    assert capfd.readouterr().out == ""
    with pytest.raises(InputError, match="needs a topology"):
        read_conformers([path])
    pdb(tmp_path / f"a.{suffix}.pdb", records(PEPTIDE[1:]))
    with pytest.raises(InputError, match=r"has 4 atoms, but its topology .* has 3"):
        read_conformers([path])
    path.write_bytes(b"nonsense" * 20)
    with pytest.raises(InputError, match="cannot be read"):
        read_conformers([path])


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (records(PEPTIDE[:-1]), "model 2 lacks CA of HIS 3 in chain A"),
        (records(PEPTIDE).replace("GLY", "SER"), "model 2 has CA of SER 2 .* has CA of GLY 2"),
        (records(PEPTIDE).replace("   4.000", "********"), "a.pdb:10: columns 31 to 54"),
        (records([("O", "HOH", 1, 0)]), "model 2 has no amino acids"),
    ],
)
def test_models_that_differ(tmp_path, second, message):
    with pytest.raises(InputError, match=message):
        read_conformers([pdb(tmp_path / "a.pdb", records(PEPTIDE), second)])


@pytest.mark.parametrize(
    ("array", "models", "message"),
    [
        (np.ones((1, 5, 3)), None, "at least 2"),
        (np.ones((501, 5, 3)), None, "take fewer with --models"),
        (np.ones((4, 5, 3)), 5, "only 4"),
        (np.ones((4, 5, 3)), 0, "from 2 to 500"),
        (np.ones((4, 5, 2)), None, r"shape \(4, 5, 2\)"),
        (np.full((4, 5, 3), np.nan), None, "model 1 .* not finite, at bead 1"),
        (np.array([{}]), None, "not a NumPy array of numbers"),
    ],
)
def test_bad_arrays(tmp_path, array, models, message):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(InputError, match=message):
        read_conformers([tmp_path / "a.npy"], models=models)


def test_a_runs_draws_are_sorted_along_their_first_component(peptide, tmp_path):
    determine_structure(peptide, tmp_path / "run", seed=1, replicas=4, warmup=40, sweeps=100)
    points, names, notes = read_conformers([tmp_path / "run"])
    assert (points.shape, "principal component" in notes[0]) == ((20, 7, 3), True)
    scores = np.linalg.svd((points - points.mean(0)).reshape(20, -1))[0][:, 0]
    assert abs(np.sign(np.diff(scores)).sum()) == 19
    ensemble = Ensemble(tmp_path / "run")
    draws = ensemble.models(20)[[int(name.split()[1]) - 1 for name in names]][:, ensemble.molecule.names == "CA"]
    radii = np.linalg.norm(draws - draws.mean(1, keepdims=True), axis=2)
    assert np.sort(np.linalg.norm(points, axis=2)) == pytest.approx(np.sort(radii), abs=1e-3)
    with pytest.raises(InputError, match="only 400 draws"):
        read_conformers([tmp_path / "run"], models=401)


def test_a_run_without_samples(peptide, tmp_path):
    determine_structure(peptide, tmp_path / "run", seed=1, replicas=4, warmup=10, sweeps=0)
    with pytest.raises(InputError, match="no samples yet"):
        read_conformers([tmp_path / "run"])
