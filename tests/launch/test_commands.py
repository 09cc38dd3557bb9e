"""The commands, as a user types them."""

import json
import os
import pty
import re
import shutil
import subprocess
import sys
from contextlib import suppress

import gemmi
import numpy as np
import pytest
from jobs import COMMAND, finished, remcmpi

from remcmpi.formats.coordinates import read_coordinates
from remcmpi.molecule.kinematics import coordinates
from remcmpi.structure.agreement import backbone_atoms, rmsd
from remcmpi_analysis import Ensemble
from remcmpi_launch.main import main

NO_MPI = {"MPI4PY_LIBMPI": "/no/such/libmpi.so"}


@pytest.fixture
def command(capsys):
    def call(*words, status=0):
        assert main(list(map(str, words))) == status, capsys.readouterr()
        return capsys.readouterr()

    return call


@pytest.fixture(scope="module")
def short_run(peptide, tmp_path_factory):
    folder = tmp_path_factory.mktemp("short")
    remcmpi("run", *peptide, "--out", folder, "--seed", 1, "--warmup", 40, "--sweeps", 12, "--ranks", 1)
    return folder


def test_check_counts_the_papers_data(nmr, command):
    mr, pdb = nmr / "1d3z/1D3Z.mr", nmr / "1d3z/1D3Z.pdb"
    words = "check", mr, "--sequence", pdb, "--use", "noe", "--unambiguous", "--structure", pdb
    account = json.loads(command(*words, "--json").out)
    (noe,) = account["datasets"]
    assert (account["residues"], noe["kind"], noe["read"], noe["used"]) == (76, "noe", 2727, 1444)
    assert round(noe["weight"], 1) == 41.8
    assert "945 RDCs" in command(*words).out


@pytest.mark.timeout(700)
def test_the_demo_finds_its_answer_without_mpi(tmp_path):
    done = remcmpi("demo", "--seed", 1, cwd=tmp_path, env=NO_MPI)
    assert "on 1 rank\n" in done.stderr
    assert "\x1b" not in done.stderr
    folder = tmp_path / "remcmpi-demo"
    ensemble = Ensemble(folder)
    assert ensemble.converged
    assert ensemble.weight("noe").mean() == pytest.approx(0.15**-2, rel=0.15)
    models, answer = (read_coordinates(folder / f"{name}.pdb", ensemble.molecule) for name in ("ensemble", "answer"))
    backbone = backbone_atoms(ensemble.molecule, ensemble.ordered)
    assert rmsd(models[:, backbone], answer[0, backbone]).mean() < 0.8
    assert "SIMULATED" in done.stdout
    assert "SIMULATED" in (folder / "ensemble.pdb").read_text()


@pytest.mark.parametrize("suffix", ["pdb", "cif"])
def test_an_unconverged_run_says_so_everywhere(short_run, command, tmp_path, suffix):
    assert "NOT CONVERGED" in command("summary", short_run).out
    summary = json.loads(command("summary", short_run, "--json").out)
    assert (summary["converged"], summary["sweeps"], summary["replicas"]) == (False, 12, 12)
    assert {"mean", "sd", "rhat", "ess"} <= summary["datasets"][0]["weight"].keys()
    assert json.loads(command("status", short_run, "--json").out)["sweeps"] == 12
    file = tmp_path / f"models.{suffix}"
    assert "NOT CONVERGED" in command("export", short_run, file, "--models", 7).err
    assert "NOT CONVERGED" in file.read_text()
    assert len(gemmi.read_structure(str(file))) == 7


def test_export_replaces_only_its_own_files(short_run, command, tmp_path):
    for _ in range(2):
        command("export", short_run, tmp_path / "ours.pdb")
    (tmp_path / "theirs.pdb").write_text("precious")
    assert "not an earlier export" in command("export", short_run, tmp_path / "theirs.pdb", status=2).err
    assert (tmp_path / "theirs.pdb").read_text() == "precious"


@pytest.mark.parametrize("sequence", ["A", "AGGGGG"])
def test_a_chain_without_order_is_not_called_ordered(tmp_path, sequence):
    (tmp_path / "a.tbl").write_text("assign (resid 1 and name HA) (resid 1 and name HB*) 2.2 1 1")
    (tmp_path / "a.fasta").write_text(f">a\n{sequence}")
    done = remcmpi("run", "a.tbl", "a.fasta", "--out", "run", "--seed", 1, "--warmup", 50, "--ranks", 1, cwd=tmp_path)
    assert "Ordered residues: none." in done.stdout
    assert "set largely by their prior, not by the data: noe" in done.stdout


def test_models_are_spread_over_all_ladders_and_sweeps(short_run):
    ensemble = Ensemble(short_run)
    everything = ensemble.models(48)
    # A rejected trajectory repeats a draw, so each model is compared with its own.
    stored = coordinates(ensemble.molecule, ensemble.read("position").reshape(48, -1))
    chosen = [4 * sweep + ladder for sweep in (2, 6, 10) for ladder in range(4)]
    for models, expected in (everything, stored), (ensemble.models(12), stored[chosen]):
        assert max(rmsd(*pair) for pair in zip(models, expected, strict=True)) < 1e-3
    assert np.median(rmsd(stored, stored[0])) > 0.05


def test_a_run_that_ran_out_of_time_in_warm_up(peptide, command, tmp_path):
    done = remcmpi("run", *peptide, "--out", tmp_path, "--time", "0.001s", "--ranks", 1)
    assert "NOT CONVERGED" in done.stdout
    assert "time was up" in done.stdout
    assert json.loads(command("summary", tmp_path, "--json").out)["datasets"][0]["weight"]["mean"] is None
    assert "In warm-up" in command("status", tmp_path).out
    assert "1 warm-up states" in command("export", tmp_path, tmp_path / "a.pdb", "--models", 50).err
    assert "NOT CONVERGED" in (tmp_path / "a.pdb").read_text()


@pytest.mark.parametrize(
    ("restraints", "sequence", "cause"),
    [
        ("\nassign (resid 1 and name HA) (resid 2 and name HQ) 3 1 1", "AG", "a.tbl:2: .*HQ"),
        ("\n\nassign (resid 1 and name HA) (resid 9 and name HA) 3 1 1", "AG", "a.tbl:3: .*9"),
        ("assign (resid 1 and name HA) (resid 2 and name HN) -3 1 1", "AG", "a.tbl:1: .*-3 is not plausible"),
        ("assign (resid 1 and name HA) (resid 2 and name HN) 3 1 1", "AGX", "a.fasta:2: .*X"),
        ("! nothing", "AG", "a.tbl: .*no restraints"),
    ],
)
def test_bad_input_is_one_line_under_mpi(tmp_path, restraints, sequence, cause):
    (tmp_path / "a.tbl").write_text(restraints)
    (tmp_path / "a.fasta").write_text(f">a\n{sequence}\n")
    words = "run", "a.tbl", "--sequence", "a.fasta", "--out", "run"
    done = remcmpi(*words, "--ranks", 2, cwd=tmp_path, status=2)
    assert re.fullmatch(f"remcmpi: {cause}.*\n", done.stderr + done.stdout)
    # An outer Open MPI adds a banner of its own.
    assert remcmpi(*words, cwd=tmp_path, ranks=2, status=2).stderr.count(done.stderr) == 1
    assert not (tmp_path / "run").exists()


def test_a_run_is_never_overwritten(peptide, short_run):
    before = {path: path.read_bytes() for path in short_run.rglob("*") if path.is_file()}
    done = remcmpi("run", *peptide, "--out", short_run, "--ranks", 2, status=2)
    assert re.fullmatch(r"remcmpi: .*already holds a run.*\n", done.stderr)
    assert before == {path: path.read_bytes() for path in short_run.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("run a.tbl", "--out is required"),
        ("run a.tbl --out x --time soon", "such as 90s"),
        ("run a.tbl --out x --sweps 3", "--sweps"),
        ("summary nowhere", "no such folder"),
        ("fold", "invalid choice"),
    ],
)
def test_bad_usage(command, words, cause):
    assert re.fullmatch(f"remcmpi: .*{cause}.*\n", command(*words.split(), status=2).err)


def test_a_run_file_holds_any_option_and_yields_to_the_command_line(peptide, short_run, tmp_path, command):
    for path in peptide:
        shutil.copy(path, tmp_path)
    file = tmp_path / "job.toml"
    file.write_text(
        'inputs = ["peptide.tbl"]\nsequence = "peptide.fasta"\nout = "run"\nuse = ["noe"]\n'
        'seed = 1\nwarmup = 40\nsweeps = 99\nranks = 1\nstore = "hdf5"\nkeep-hot = true\ntime = "1h"\n'
    )
    remcmpi("run", file, "--sweeps", 12)
    assert np.array_equal(Ensemble(tmp_path / "run")["torsion"], Ensemble(short_run)["torsion"])
    assert json.loads(command("status", "--config", file, "--json").out)["store"] == "hdf5"
    assert "7 residues" in command("check", file).out
    for line, cause in (
        ("sweps = 3", "did you mean sweeps"),
        ("seed = 1.5", "whole number"),
        ("seed 1", "not valid TOML"),
    ):
        file.write_text(f"\n{line}\n")
        assert re.search(f"job.toml:2: .*{cause}", command("run", file, status=2).err)


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_terminal_gets_a_live_display(peptide, tmp_path, ranks):
    screen, terminal = pty.openpty()
    words = "run", *peptide, "--out", tmp_path, "--warmup", 50, "--sweeps", 300, "--ranks", ranks
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen([*COMMAND, *map(str, words)], stdout=terminal, stderr=terminal, env=environment) as job:
        os.close(terminal)
        shown = b""
        with suppress(OSError):
            while part := os.read(screen, 4096):
                shown += part
    os.close(screen)
    assert job.returncode == 0
    assert b"sampling: sweep" in shown
    assert shown.index(b"\x1b[?25l") < shown.index(b"\x1b[?25h"), "the cursor is hidden, then given back"


def test_analysis_loads_no_mpi_and_status_no_numba(short_run):
    script = f"""
import sys, remcmpi_analysis
remcmpi_analysis.status({str(short_run)!r})
assert "numba" not in sys.modules
remcmpi_analysis.summary({str(short_run)!r})
print("mpi4py" in sys.modules)"""
    assert finished(sys.executable, "-c", script).stdout == "False\n"


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("anneal --models 2 --weights marginal", "2 of 2 conformers are stored"),
        ("crossvalidate --folds 2 --grid 10,100", "Free R is least at"),
        ("scan --models 2 --grid 10,100", "The inferred weight of noe"),
    ],
)
def test_the_commands_that_minimise(peptide, tmp_path, command, words, expected):
    name, *options = words.split()
    assert expected in remcmpi(name, *peptide, *options, "--out", tmp_path, "--seed", 1, "--ranks", 1).stdout
    assert json.loads(command("summary", tmp_path, "--json").out)["method"] == name
    assert "2 of 2" in command("status", tmp_path).out
    assert expected in remcmpi("resume", tmp_path, "--ranks", 1).stdout
    command("report", tmp_path)
    assert (tmp_path / "report.html").stat().st_size > 10_000
    assert "#SBATCH --ntasks=2" in command("submit", "--print", "resume", tmp_path).out
    bad = "--folds=1" if name == "crossvalidate" else "--models=99999999"
    assert "whole number" in command("submit", "--print", name, *peptide, "--out", tmp_path / "b", bad, status=2).err
    assert "already holds" in command("submit", "--print", name, *peptide, "--out", tmp_path, status=2).err
