"""Starting ranks, under whichever MPI library is installed."""

import os
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from remcmpi import InputError
from remcmpi.sampler import launcher
from remcmpi.store.folder import RunReader, holds_run
from remcmpi_launch import mpiexec

MPICH = "MPICH Version: 5.0\nMPICH configure: --with-device=ch4"
HYDRA = {"PMI_RANK": "0", "PMI_SIZE": "2", "MPI_LOCALNRANKS": "2"}
PMIX = {"PMIX_RANK": "0"}


@pytest.fixture(scope="module")
def library():
    """The vendor. Asked of another process, so that this one never loads MPI."""
    ask = "from remcmpi_launch.mpiexec import *; print(find_mpiexec() and mpi_library()[0])"
    vendor = subprocess.check_output([mpiexec.PROGRAM[0], "-c", ask], text=True).strip()
    if vendor == "None":
        pytest.skip("there is no MPI library with an mpiexec")
    return vendor


@contextmanager
def endless_job(folder):
    (folder / "peptide.fasta").write_text(">peptide\nAGSAV\n")
    (folder / "noe.tbl").write_text("assign (resid 1 and name HA) (resid 4 and name HA) 4.0 1.0 1.0\n")
    words = "run noe.tbl peptide.fasta --out=out --ranks=2 --replicas=4 --warmup=10 --sweeps=100000000"
    with subprocess.Popen(
        [*mpiexec.PROGRAM, *words.split()], cwd=folder, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as job:
        try:
            yield job
        finally:
            job.kill()


def wait_for(condition):
    deadline = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def works_in(process, folder):
    try:
        return (process / "cwd").samefile(folder)
    except OSError:
        return False


def catches(job, number):
    mask = Path(f"/proc/{job.pid}/status").read_text().partition("SigCgt:")[2].split()[0]
    return int(mask, 16) >> (number - 1) & 1


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({}, None),
        ({"SLURM_JOB_ID": "1", "SLURM_NTASKS": "4", "SLURM_PROCID": "0"}, None),
        ({"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "3", "SLURM_STEP_ID": "0"}, (4, 3)),
        ({"SLURM_STEP_NUM_TASKS": "4", "SLURM_STEP_ID": "4294967290"}, None),
        ({"SLURM_STEP_NUM_TASKS": "1", "SLURM_PROCID": "0"} | HYDRA, (2, 0)),
        ({"OMPI_COMM_WORLD_SIZE": "3", "OMPI_COMM_WORLD_RANK": "2"}, (3, 2)),
    ],
)
def test_a_task_is_told_from_a_job_s_shell(monkeypatch, environment, expected):
    monkeypatch.setattr(os, "environ", environment)
    assert launcher.launched() == expected


@pytest.mark.parametrize(
    ("vendor", "build", "environment", "fits"),
    [
        ("MPICH", MPICH, HYDRA, True),
        ("MPICH", MPICH, PMIX, False),
        ("MPICH", MPICH + " --with-pmix=/usr", PMIX, True),
        ("MPICH", "CRAY MPICH version 8", PMIX, True),
        ("Open MPI", "Open MPI v5.0.1", PMIX, True),
        ("Open MPI", "Open MPI v5.0.1", {"PMI_RANK": "0"}, False),
        ("Open MPI", "Open MPI v4.1.4", {"PMI_RANK": "0"}, True),
        ("Open MPI", "Open MPI v4.1.4", HYDRA, False),
    ],
)
def test_which_launchers_fit(monkeypatch, vendor, build, environment, fits):
    monkeypatch.setattr(launcher, "_build_of", lambda _: build)
    monkeypatch.setattr(os, "environ", environment)
    if fits:
        assert launcher.check_launcher(vendor, "") is None
    else:
        with pytest.raises(InputError, match=f"does not match {vendor}"):
            launcher.check_launcher(vendor, "")


def test_the_other_make_s_launcher_is_refused_in_one_line(library):
    foreign = HYDRA if library == launcher.OPEN_MPI else PMIX | {"OMPI_COMM_WORLD_SIZE": "2"}
    done = subprocess.run([*mpiexec.PROGRAM, "demo"], env=os.environ | foreign, capture_output=True, text=True)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2 and "own mpiexec" in line


def test_bad_input_on_ranks_is_one_line_whatever_is_first_on_path(library, tmp_path, monkeypatch):
    version = "HYDRA" if library == launcher.OPEN_MPI else launcher.OPEN_MPI
    (tmp_path / "mpiexec").write_text(f"#!/bin/sh\necho {version}")
    (tmp_path / "mpiexec").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    words = [*mpiexec.PROGRAM, "resume", tmp_path / "absent", "--ranks=2"]
    done = subprocess.run(words, capture_output=True, text=True)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2 and "not a remcmpi run" in line and not done.stdout


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="needs /proc")
def test_a_signal_before_the_ranks_are_up_waits_for_them(library, tmp_path):
    with endless_job(tmp_path) as job:
        wait_for(lambda: catches(job, signal.SIGUSR1))
        os.killpg(job.pid, signal.SIGINT)
        assert "with a checkpoint" in job.communicate()[1] and job.returncode == 75
    assert RunReader(tmp_path / "out").progress["status"]["ending"] == "signal"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1])
def test_a_signal_checkpoints(library, tmp_path, number):
    with endless_job(tmp_path) as job:
        assert any("sampling" in line for line in job.stderr)
        os.killpg(job.pid, number)
        assert job.wait() == 75
    assert RunReader(tmp_path / "out").progress["status"]["ending"] == "signal"


@pytest.mark.skipif(os.uname().sysname != "Linux", reason="only Linux ends a child with its parent")
def test_kill_9_leaves_no_ranks(library, tmp_path):
    with endless_job(tmp_path) as job:
        wait_for(lambda: holds_run(tmp_path / "out"))
        job.kill()
        wait_for(lambda: not RunReader(tmp_path / "out").running)
        wait_for(lambda: not any(works_in(process, tmp_path) for process in Path("/proc").glob("[0-9]*")))
    assert RunReader(tmp_path / "out").progress.get("status", {}).get("ending") is None
