"""Whole jobs under a real mpiexec, each with a timeout."""

import re
import sys

import pytest
from jobs import TESTS, finished, remcmpi, started

from remcmpi import Result

FAILING = """
import os, signal, remcmpi
calls = 0
def log_prior(x):
    global calls
    calls += 1
    if remcmpi.world().rank == {rank} and calls > 500:
        {failure}
    return -0.5 * x @ x, -x
try:
    remcmpi.sample(remcmpi.Model([remcmpi.Parameter("x")], log_prior=log_prior), sweeps=10**8)
except Exception:
    pass
"""


def test_the_tests_that_run_on_every_rank():
    words = ("-m", "pytest", "--only-mpi", "-x", "-q", "-p", "no:cacheprovider", TESTS / "ranks" / "test_on_ranks.py")
    assert finished(sys.executable, *words, ranks=3).stdout.count("3 passed") == 3


@pytest.mark.parametrize("rank", [0, 1])
def test_an_exception_on_any_rank_ends_the_job_with_its_cause(rank):
    script = FAILING.format(rank=rank, failure="raise LookupError('no such thing')")
    log = finished(sys.executable, "-c", script, ranks=2, status=1).stderr
    assert f"rank {rank} failed" in log
    assert "LookupError: no such thing" in log


def test_a_killed_rank_ends_the_job():
    script = FAILING.format(rank=1, failure="os.kill(os.getpid(), signal.SIGKILL)")
    with started(sys.executable, "-c", script, ranks=2) as job:
        job.communicate(timeout=60)
    assert job.returncode != 0


def test_a_launcher_that_the_library_does_not_see_is_refused(peptide, tmp_path):
    fake = {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "0"}
    log = remcmpi("run", *peptide, "--out", tmp_path / "run", env=fake, status=2).stderr
    assert re.fullmatch(r"remcmpi: (4 tasks were launched|the launcher does not match).*own mpiexec.*\n", log)
    assert not (tmp_path / "run").exists()


def test_ranks_beyond_the_default_get_further_ladders(peptide, tmp_path):
    remcmpi("run", *peptide, "--out", tmp_path, "--warmup", 3, "--sweeps", 3, ranks=15)
    assert (Result(tmp_path).status.ladders, Result(tmp_path).status.replicas) == (5, 15)
