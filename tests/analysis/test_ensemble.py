import json
import shutil

import mdtraj
import numpy as np
import pytest

from remcmpi.errors import InputError
from remcmpi.formats.models import write_coordinates
from remcmpi.runs.result import Result
from remcmpi_analysis import Ensemble, export, summary
from remcmpi_analysis import ensemble as ensemble_module


@pytest.fixture(scope="module")
def ensemble(small_run):
    return Ensemble(small_run)


@pytest.fixture(scope="module")
def everything(small_run, tmp_path_factory):
    """Every draw, as a file and as MDTraj reads it."""
    export(small_run, file := tmp_path_factory.mktemp("all") / "all.pdb", models=240)
    return file, mdtraj.load(file)


def test_rmsd_and_radius_agree_with_mdtraj(ensemble, everything):
    file, trajectory = everything
    atoms = trajectory.top.select("name N CA C and resSeq 2 to 6")
    expected = 10 * mdtraj.rmsd(trajectory, trajectory, 0, atoms)
    assert ensemble.rmsd_to(file, "2-6").ravel() == pytest.approx(expected, abs=5e-3)
    assert ensemble.rmsd_to(file, range(2, 7), step=7) == pytest.approx(expected.reshape(60, 4)[::7], abs=5e-3)
    assert 0 < ensemble.accuracy(file, "2-6") < expected.mean()
    heavy = trajectory.atom_slice(trajectory.top.select("not element H"))
    assert ensemble.radius_of_gyration.ravel() == pytest.approx(10 * mdtraj.compute_rg(heavy), abs=1e-3)


def test_the_size_of_the_pieces_changes_nothing(ensemble, everything, monkeypatch):
    whole = ensemble.rmsd_to(everything[0], step=3)
    monkeypatch.setattr(ensemble_module, "_PIECE", 1000)
    assert ensemble.rmsd_to(everything[0], step=3) == pytest.approx(whole)


def test_a_reference_may_lack_residues(ensemble, tmp_path):
    points = ensemble.models(1)
    points[:, ensemble.molecule.residue_index > 4] = np.nan
    write_coordinates(file := tmp_path / "part.pdb", ensemble.molecule, points)
    assert ensemble.rmsd_to(file, "1-7").min() < 0.002
    for residues, cause in ("6-7", "no backbone atoms"), ("90", "none of these"), ("2..5", "neither"):
        with pytest.raises(InputError, match=cause):
            ensemble.rmsd_to(file, residues)


def test_uncertainty_agrees_with_mdtraj(ensemble, small_run, tmp_path):
    export(small_run, file := tmp_path / "sample.pdb", models=200)
    trajectory = mdtraj.load(file)
    # The file is superposed on its first model, and the uncertainty is about the mean.
    residues = " ".join(map(str, np.unique(ensemble.molecule.residue_index[ensemble.core])))
    mean = mdtraj.Trajectory(trajectory.xyz.mean(0), trajectory.top)
    trajectory.superpose(mean, atom_indices=trajectory.top.select(f"name N CA C and resid {residues}"))
    expected = 10 * np.sqrt(trajectory.xyz[:, trajectory.top.select("name CA")].var(0).sum(1))
    assert ensemble.uncertainty == pytest.approx(expected, rel=0.005)
    assert ensemble.ramachandran.phi[:, 1:-1] == pytest.approx(
        np.degrees(mdtraj.compute_phi(trajectory)[1][:, :-1]), abs=0.3
    )


def test_paths_say_where_each_walker_stands(ensemble):
    paths = ensemble.replica_paths(25)
    walkers = ensemble.read("walker")[paths.sweeps]
    assert len(paths.sweeps) <= 25
    assert (np.take_along_axis(walkers, paths.rungs, -1) == np.arange(walkers.shape[-1])).all()
    traces = ensemble.traces(20)
    assert traces.weights["noe"] == pytest.approx(ensemble.weight("noe").T[traces.sweeps])
    assert [row["name"] for row in ensemble.diagnostics()] == ["weight of noe", "log posterior", "radius of gyration"]


def test_a_plain_result_gives_no_verdict_of_its_own(ensemble, small_run):
    assert Result(small_run).summary()["converged"] is None
    with pytest.raises(InputError, match="Ensemble"):
        assert Result(small_run).converged
    figures = json.loads(json.dumps(summary(small_run), allow_nan=False))
    assert figures["converged"] is ensemble.converged is False
    assert figures["radius_of_gyration"]["mean"] == pytest.approx(ensemble.radius_of_gyration.mean(), rel=0.01)


@pytest.mark.parametrize("damage", ["truncated", "missing"])
@pytest.mark.parametrize(
    "name",
    ["samples.zarr/position/c.0.0.0", "checkpoint.npz", "molecule.npz", "restraints.npz", "layout.json", "run.json"],
)
def test_damage_is_stated(small_run, tmp_path, name, damage):
    folder = shutil.copytree(small_run, tmp_path / "run")
    file = folder / name
    file.unlink() if damage == "missing" else file.write_bytes(file.read_bytes()[:100])
    for action in summary, lambda run: export(run, tmp_path / "a.pdb"), lambda run: export(run, tmp_path / "a.csv"):
        with pytest.raises(InputError, match=file.name):
            action(folder)
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_an_empty_run_says_so(peptide, tmp_path):
    from remcmpi import determine_structure

    determine_structure(peptide, folder := tmp_path / "run", seed=1, replicas=4, warmup=1, sweeps=0)
    assert summary(folder)["clusters"] is None
    empty = Ensemble(folder)
    actions = [lambda: empty.uncertainty, lambda: empty.radius_of_gyration, empty.leave_one_out, empty.traces]
    actions += [
        empty.restraint_table,
        lambda: export(folder, tmp_path / "a.nc"),
        lambda: export(folder, tmp_path / "a.csv"),
    ]
    for action in actions:
        with pytest.raises(InputError, match="no samples yet"):
            action()
