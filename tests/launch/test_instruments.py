"""The `smfs` and `cryo` commands."""

import json
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from jobs import COMMAND, TIMEOUT, finished, remcmpi, started, wait_for

from remcmpi.formats.traces import read_trace
from remcmpi.sbi import extra
from remcmpi.smfs import simulate_trace
from remcmpi.store.folder import RunWriter, holds_run
from remcmpi_analysis.methods import METHODS as READERS
from remcmpi_launch import instruments, job_script, mpiexec
from remcmpi_launch.main import main
from remcmpi_launch.methods import METHODS
from remcmpi_launch.parsing import parse, unparse


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for variable in "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS":
        monkeypatch.setenv(variable, "1")  # or `main` would leave them set
    monkeypatch.setattr(mpiexec, "ranks_to_start", lambda _: 1)  # which would load MPI into this process


@pytest.fixture
def says(capsys):
    def command(line, status=0):
        assert main(line.split()) == status, capsys.readouterr()
        return "".join(capsys.readouterr())

    return command


def test_a_fit_is_interrupted_resumed_and_applied(says):
    says("smfs simulate --out a.csv --frames 5000 --seed 1")
    words = "smfs", "fit", "a.csv", "--out", "fit", "--simulations", 600, "--rounds", 1, "--seed", 1, "--ranks", 2
    with started(*COMMAND, *words) as process:
        wait_for(lambda: holds_run("fit"), process)
        process.send_signal(signal.SIGTERM)
        log = process.communicate(timeout=TIMEOUT)[1]
    assert process.returncode == 75, log
    assert log.count("a.csv: Extension (nm): 5,000 frames at 10000 Hz, or 0.5 s") == 1
    assert "prior of the linker's stiffness" in log
    assert "with seed 1. `remcmpi resume DIR` goes on." in says("status fit")
    assert "within the budget that it began with" in says("resume fit --time 1h", 2)

    resumed = remcmpi("resume", "fit", "--ranks", 1)
    assert 0 < resumed.stderr.count("training") < 4
    assert resumed.stdout == says("summary fit")
    assert says("status fit").startswith("The training is complete, after 600 simulations")

    says("smfs simulate --fit fit --out drawn.npy --frames 3000 --seed 2")  # all but a draw of the prior
    assert "a `smfs fit` of their own" in says("smfs infer fit drawn.npy --out more", 2)
    says("smfs simulate --out b.npy --frames 3000 --barrier 2 --seed 2")
    assert "3,000 frames at 10000 Hz" in says("smfs infer fit b.npy --out more --temperature 300 --seed 1")
    assert says("status more") == f"The inference is complete, with the estimator of {Path('fit').absolute()}.\n"
    assert "nothing to resume" in says("resume more", 2)
    assert json.loads(says("summary more --json"))["physical"]["kT"] == pytest.approx(4.142, abs=1e-3)
    assert json.loads(says("summary fit --json"))["linker_stiffness"]["mean"] == pytest.approx(0.32, rel=0.6)
    says("report more")
    assert "b.npy" in Path("more/report.html").read_text()
    says("export fit profile.csv")
    says("smfs simulate --profile profile.csv --out c.npy --frames 2000")


def test_the_default_molecule(says):
    assert "0.32 kT/nm^2" in says("smfs simulate --out a.h5 --tilt 1 --seed 1")
    values, _, unit, rate = read_trace(Path("a.h5"))
    assert (len(values), unit, rate) == (200_000, "nm", 10_000)
    assert (values == simulate_trace(tilt=1, seed=1).values).all()
    smooth = np.convolve(values, np.ones(20) / 20, "valid")
    assert 150 < np.count_nonzero(np.diff(smooth[abs(smooth) > 3.5] > 0)) < 500
    assert np.log((smooth < 0).sum() / (smooth > 0).sum()) == pytest.approx(1, abs=0.35)
    assert [np.median(smooth[smooth < 0]), np.median(smooth[smooth > 0])] == pytest.approx([-5, 4.7], abs=0.4)


def test_a_profile_from_a_file():
    x = np.linspace(110, 90, 81)
    np.savetxt("well.txt", np.c_[x, (x - 100) ** 2 / 8 + 50])
    values = simulate_trace(profile="well.txt", stiffness=1, seed=1).values
    assert (values.mean(), values.var()) == pytest.approx((100, 4 + 1), abs=0.2)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--out bad.txt", "bad.txt: already exists"),
        ("--molecule-diffusion 1e9", "steps"),
        ("--molecule-diffusion 1e30 --rate 1e-30", "steps"),
        ("--barrier nan", "barrier must be"),
        ("--frames 10", "frames must be"),
        ("--tilt 0 --profile bad.txt", "--tilt and --profile both"),
        ("--profile bad.txt", "bad.txt:3: x must rise"),
        ("--fit .", "not a remcmpi run"),
    ],
)
def test_traces_that_are_refused(says, options, cause):
    Path("bad.txt").write_text(text := "0 1\n1 0\n1 2\n3 0\n")
    assert cause in says(f"smfs simulate --out new.txt {options}", 2)
    assert [path.read_text() for path in Path().iterdir()] == [text]


def test_ranges_on_the_command_line_and_in_a_run_file():
    Path("job.toml").write_text('inputs = ["m.pdb"]\nsnr = 0.1\ndefocus = [1, 2]\npopulations = ["3:0.7", "16:0.3"]')
    name, values = parse(["cryo", "simulate", "--width", "3", "job.toml", "--b-factor", "0", "1e2", "--out", "o"])
    ranges = {"snr": [0.1, 0.1], "defocus": [1, 2], "width": [3, 3], "b_factor": [0, 100]}
    assert values == ranges | {"inputs": [Path("m.pdb")], "out": Path("o"), "populations": {3: 0.7, 16: 0.3}}
    name, values = parse(["cryo", "train", "--snr", "0.1,1", "/7", "--width", "2", "4", "/8", "--out", "/o"])
    assert values == {"snr": [0.1, 1], "width": [2, 4], "inputs": [Path("/7"), Path("/8")], "out": Path("/o")}
    assert parse(unparse(name, values)) == ("cryo train", values)


@pytest.mark.parametrize("line", ["smfs", "smfs --help", "cryo --help"])
def test_an_instrument_lists_its_commands(line, capsys):
    with pytest.raises(SystemExit, match="0"):
        main(line.split())
    assert {"fit" if "smfs" in line else "train", "infer", "simulate"} < set(capsys.readouterr().out.split())


def test_submit(says, monkeypatch):
    monkeypatch.setattr(job_script, "mpi_library", lambda: ("MPICH", ""))
    simulate_trace("a $b.npy", 2000, seed=1)
    Path("job.toml").write_text('inputs = ["a $b.npy"]\nout = "fit"')
    script = says("submit --print smfs fit job.toml --rate 100")
    assert "#SBATCH --job-name=remcmpi-smfs-fit\n#SBATCH --ntasks=8\n" in script
    assert f"smfs fit '{Path('a $b.npy').absolute()}' --rate=100.0 --out={Path('fit').absolute()})" in script
    assert "command+=(--resume)" in script
    assert "give --rate" in says("submit --print smfs fit job.toml", 2)
    assert "run it under srun" in says("submit --print cryo infer a b --out c.csv", 2)
    assert not Path("fit").exists()


def test_a_script_is_resumed_by_itself(says):
    assert set(READERS) <= set(METHODS)
    description = {"method": "npe", "plan": {"rounds": 2, "seed": 5}, "prior": {}}
    RunWriter.create("out.csv.remcmpi", "zarr", description, {}).close()
    Path("out.csv").touch()
    assert says("status out.csv").startswith("Round 1 of 2: simulating, after 0 simulations and 0:00:00, with seed 5.")
    assert says("summary out.csv").startswith("NOT FINISHED")
    assert "your own script" in says("resume out.csv", 2)


def test_a_signal_without_a_checkpoint(says, monkeypatch):
    np.save("models.npy", np.random.default_rng(0).normal(0, 8, (2, 20, 3)))
    monkeypatch.setattr(instruments, "_counting", lambda *_: lambda *_: signal.raise_signal(signal.SIGTERM))
    assert says("cryo simulate models.npy --out out", 1).endswith("stopped by a signal; nothing was written\n")
    assert not Path("out").exists()


@pytest.mark.parametrize(
    "line",
    [
        *(f"{name} a b --out c" for name in ("smfs fit", "smfs infer", "cryo train", "cryo infer")),
        *(f"submit --print {name} a --out c" for name in ("smfs fit", "cryo train")),
        "resume fit",
    ],
)
def test_without_the_extra_no_ranks_start(says, monkeypatch, line):
    RunWriter.create("fit", "zarr", {"method": "cryo"}, {}).close()
    monkeypatch.setattr(extra, "find_spec", lambda _: None)
    monkeypatch.delattr(mpiexec, "ranks_to_start")
    assert 'needs torch and zuko: in remcmpi\'s source folder, run pip install ".[sbi]"' in says(line, 2)


def test_only_what_is_needed_is_imported():
    np.save("models.npy", np.random.default_rng(0).normal(0, 8, (2, 20, 3)))
    RunWriter.create("fit", "zarr", {"method": "smfs", "plan": {"rounds": 1, "seed": 5}}, {}).close()
    script = """
import contextlib, sys
from remcmpi_launch.main import main
for line in "smfs", "smfs fit --help", "cryo train --help":
    with contextlib.suppress(SystemExit):
        main(line.split())
assert "numpy" not in sys.modules
for line in "smfs simulate --out a.npy --frames 2000", "cryo simulate models.npy --out b --ranks 1", "status fit":
    assert main(line.split()) == 0
assert not {"torch", "zuko"} & set(sys.modules)
"""
    finished(sys.executable, "-c", script)
