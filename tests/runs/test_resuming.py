"""One seed gives the same samples, whatever happens on the way."""

import os
import random
import re
import resource
import signal
import sys
import time

import numpy as np
import pytest
from jobs import COMMAND, TESTS, TIMEOUT, finished, remcmpi, started, sweeps_done, wait_for
from models import Mixture, Regression, same_samples

from remcmpi import InputError, Interrupted, Result, determine_structure, resume_structure, sample
from remcmpi.runs import recorder

SETTINGS = {"seed": 5, "replicas": 12, "warmup": 150, "sweeps": 600}
OPTIONS = [word for name, value in SETTINGS.items() for word in (f"--{name}", value)]
RESTLESS = [sys.executable, TESTS / "restless.py"]


@pytest.fixture(scope="module")
def whole(peptide, tmp_path_factory):
    return determine_structure(peptide, tmp_path_factory.mktemp("whole"), **SETTINGS)


@pytest.fixture(scope="module")
def regression():
    return Regression(python=True).model


@pytest.mark.parametrize(("ranks", "store"), [(2, "hdf5"), (5, "zarr"), (13, "zarr")])
def test_any_number_of_ranks_and_either_store(peptide, whole, tmp_path, ranks, store):
    remcmpi("run", *peptide, "--out", tmp_path, *OPTIONS, "--store", store, ranks=ranks)
    assert same_samples(whole, tmp_path)
    assert Result(tmp_path).summary()["gradients"] == whole.summary()["gradients"]


def test_another_seed_gives_other_samples(peptide, whole, tmp_path):
    assert not same_samples(whole, determine_structure(peptide, tmp_path, **SETTINGS | {"seed": 6}))


def test_a_finished_run_is_extended_without_its_inputs(peptide, whole, tmp_path):
    copies = [tmp_path / path.name for path in peptide]
    for path, copy in zip(peptide, copies, strict=True):
        copy.write_bytes(path.read_bytes())
    determine_structure(copies, tmp_path / "run", **SETTINGS | {"sweeps": 0})
    for copy in copies:
        copy.unlink()
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    assert resume_structure(moved, sweeps=77).sweeps == resume_structure(moved).sweeps == 77
    with pytest.raises(InputError, match="already has 77 sweeps"):
        resume_structure(moved, sweeps=50)
    remcmpi("resume", moved, "--sweeps", 600, "--ranks", 2)
    assert same_samples(whole, moved)


@pytest.mark.parametrize("store", ["zarr", "hdf5"])
def test_kills_at_random_moments(peptide, whole, tmp_path, store):
    rng = random.Random(store)
    for passed, ranks in (-1, 1), (20, 2), (170, 1), (350, 2):
        words = "run", *peptide, "--out", tmp_path, *OPTIONS, "--store", store, "--resume", "--ranks", 1
        with started(*RESTLESS, *words[: -2 if ranks > 1 else None], ranks=ranks if ranks > 1 else None) as job:
            wait_for(lambda passed=passed: sweeps_done(tmp_path) > passed, job)
            time.sleep(rng.uniform(0, 0.05))
            job.kill()
            job.communicate(timeout=TIMEOUT)
    assert Result(tmp_path).sweeps < 600
    remcmpi("resume", tmp_path, "--ranks", 1)
    assert same_samples(whole, tmp_path)


@pytest.mark.parametrize(("name", "ranks"), [("SIGTERM", 1), ("SIGINT", 2), ("SIGUSR1", 2)])
def test_a_signal_checkpoints_and_a_second_job_is_refused(peptide, whole, tmp_path, name, ranks):
    words = "run", *peptide, "--out", tmp_path, *OPTIONS[:-1], 10**6, "--ranks", ranks
    with started(*COMMAND, *words, start_new_session=True) as job:
        wait_for(lambda: sweeps_done(tmp_path) >= 0, job)
        with pytest.raises(InputError, match="job"):
            resume_structure(tmp_path)
        os.killpg(job.pid, getattr(signal, name))
        _, log = job.communicate(timeout=TIMEOUT)
    assert job.returncode == 75, log
    assert "Traceback" not in log
    stopped = Result(tmp_path)
    assert stopped.status.ending == "signal"
    resumed = resume_structure(tmp_path, sweeps=max(600, stopped.sweeps))
    assert np.array_equal(resumed.read("position", 0, 600), whole.read("position"))


def test_a_full_disk_loses_nothing_that_was_committed(peptide, whole, tmp_path):
    def small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    words = "run", *peptide, "--out", tmp_path, *OPTIONS, "--ranks", 1
    log = finished(*RESTLESS, *words, status=1, preexec_fn=small_files).stderr
    assert "File too large" in log
    assert "Traceback" not in log
    assert same_samples(whole, resume_structure(tmp_path))


def test_stops_all_through_growing_ladders(tmp_path, monkeypatch):
    """Every decision of warm-up, and the test that ends the run, falls as it does without the stops."""
    monkeypatch.setattr(recorder, "_SHOW_SECONDS", 0)
    model = Mixture(24).model
    whole, stops = sample(model, seed=2), []
    assert len(whole.status.events) >= 2

    def interrupt(progress):
        if progress.status.sweep in (49, 399, 700, 999, 1999, 2350, whole.status.sweep - 30) and progress.weights == {}:
            stops.append(progress.status.sweep)
            signal.raise_signal(signal.SIGUSR1)

    for _ in range(7):
        with pytest.raises(Interrupted):
            sample(model, tmp_path, seed=2, resume=True, progress=interrupt)
    resumed = sample(model, tmp_path, seed=2, resume=True, progress=interrupt)
    assert len(stops) == 7
    assert same_samples(whole, resumed)
    keys = "converged", "gradients", "round_trips", "warmup_events", "swap_rejection"
    assert [whole.summary()[key] for key in keys] == [resumed.summary()[key] for key in keys]
    assert sample(model, tmp_path, resume=True).sweeps == whole.sweeps


def test_another_model_or_other_settings_cannot_resume(regression, tmp_path):
    sample(regression, tmp_path, seed=1, warmup=5, sweeps=5)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    with pytest.raises(InputError, match="began with seed = 1"):
        sample(regression, tmp_path, seed=2, resume=True)
    with pytest.raises(InputError, match="already holds a run"):
        sample(regression, tmp_path, seed=1)
    with pytest.raises(InputError, match="began with store = zarr"):
        sample(regression, tmp_path, store="hdf5", resume=True)
    changed = Regression(python=True)
    changed.data["fine"][1][0] += 0.1
    with pytest.raises(InputError, match="data have changed"):
        sample(changed.model, tmp_path, resume=True, sweeps=10)
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}


def test_one_changed_restraint_cannot_resume(peptide, tmp_path):
    determine_structure(peptide, tmp_path / "run", seed=1, time=1e-9)
    changed = tmp_path / peptide[0].name
    changed.write_text(re.sub(r"\d(?= 0.0 0.0)", "01", peptide[0].read_text(), count=1))
    with pytest.raises(InputError, match="data have changed"):
        determine_structure([changed, peptide[1]], tmp_path / "run", resume=True)


def test_finished_annealings_are_kept(peptide, whole, tmp_path):
    for left in 7, 6, 5:
        assert len(determine_structure(peptide, tmp_path, **SETTINGS, resume=True, time=1e-9).status.tries) == left
    assert same_samples(whole, resume_structure(tmp_path))


def test_time_only_cuts_a_run_short(regression, tmp_path):
    stopped = sample(regression, tmp_path, seed=1, warmup=20, sweeps=10, time=1e-9)
    assert (stopped.status.ending, stopped.sweeps, stopped.converged) == ("time", 0, False)
    assert same_samples(sample(regression, tmp_path, resume=True), sample(regression, seed=1, warmup=20, sweeps=10))
