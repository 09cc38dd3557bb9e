"""Progress, the time limit, resuming, and ranks."""

import signal
import sys
import time
from dataclasses import replace
from itertools import groupby

import numpy as np
import pytest
import torch
from jobs import finished
from simulators import NORMAL, OBSERVED, QUICK, assert_drawn_from, linear, linear_posterior
from torch import nn

from remcmpi.errors import InputError
from remcmpi.runs.interrupts import Interrupted
from remcmpi.sbi import load, train
from remcmpi.store.folder import RunReader

ON_RANKS = """
import signal, sys, numpy as np, pytest, remcmpi
from simulators import *
from remcmpi.errors import InputError
from remcmpi.sbi import train
out, rank = sys.argv[1], remcmpi.world().rank

# Errors that all ranks share can be caught, and leave the job able to go on.
with pytest.raises(InputError, match="always give one shape"):
    train(lambda theta, rng: np.ones((len(theta), 1 + rank)), NORMAL, simulations=200, **QUICK)

stored = train(linear, NORMAL, out + "/stored", epochs=8, **QUICK)
failing = lambda theta, rng: linear(theta, rng) * np.where(rng.random((len(theta), 1)) < 0.2 * rank, np.nan, 1)
streamed = train(failing, NORMAL, out + "/streamed", stream=True, simulations=76_800, **QUICK)
np.save(f"{out}/{rank}.npy", [each.sample(OBSERVED, seed=1) for each in (stored, streamed)])
stored.save(out + "/by-every-rank.npz")

def stop(theta, rng):
    calls.append(1)
    if rank == 1 and len(calls) == 1:
        signal.raise_signal(signal.SIGUSR1)
    return linear(theta, rng)

calls = []
with pytest.raises(SystemExit, match="75"):
    train(stop, NORMAL, out + "/stopped", epochs=8, **QUICK)
"""


def two_rounds(out, stream, **keywords):
    torch.manual_seed(0)
    embedding = nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(0.1))
    small = {"rounds": 2, "simulations": 2000, "epochs": 2, "batch": 128, "checks": 200, "stream": stream}
    train(linear, NORMAL, out, observation=OBSERVED, embedding=embedding, **small | QUICK | keywords)
    return (out / "estimator.npz").read_bytes()


@pytest.fixture(scope="module", params=[False, True], ids=["stored", "streamed"])
def unbroken(request, tmp_path_factory):
    """Whether it streams, its estimator's file, and all that it reported."""
    seen = []
    file = two_rounds(tmp_path_factory.mktemp("run"), request.param, progress=lambda now: seen.append(replace(now)))
    return request.param, file, seen


def test_progress_follows_every_stage_from_its_start(unbroken):
    stream, _, seen = unbroken
    stages = {key: [now.share for now in group] for key, group in groupby(seen, lambda now: (now.round, now.stage))}
    assert list(stages) == [(k, stage) for k in (0, 1) for stage in ("simulating", "training", "checking")[stream:]]
    for (_, stage), shares in stages.items():
        assert shares == sorted(shares)
        assert (shares[0], shares[-1]) == (0, 0 if stage == "checking" else 1)


def test_signals_and_crashes_in_every_stage_change_nothing(tmp_path, unbroken):
    stream, file, _ = unbroken
    due = [(k, stage) for k in (0, 1) for stage in ("simulating", "training", "checking")[stream:]]

    def disturb(now):
        if due and (now.round, now.stage) == due[0] and (now.stage != "training" or now.step > 2):
            if due.pop(0)[1] == "checking":
                raise MemoryError
            signal.raise_signal(signal.SIGUSR1)

    for number, stage in due.copy():
        with pytest.raises(MemoryError if stage == "checking" else Interrupted):
            two_rounds(tmp_path, stream, resume=True, progress=disturb)
        assert [RunReader(tmp_path).progress[key] for key in ("round", "stage")] == [number, stage]
        with pytest.raises(InputError, match="has not finished"):
            load(tmp_path)
    assert two_rounds(tmp_path, stream, resume=True) == file


def test_a_finished_training_resumes_to_itself_and_refuses_changes(tmp_path):
    small = QUICK | {"simulations": 200, "epochs": 1}
    first = train(linear, NORMAL, tmp_path, **small | {"seed": None})
    again = train(linear, NORMAL, tmp_path, resume=True, progress=pytest.fail)
    np.testing.assert_array_equal(first.sample(OBSERVED, seed=1), again.sample(OBSERVED, seed=1))
    for simulator, keywords, cause in [
        (linear, {"simulations": 300}, "began with simulations = 200"),
        (linear, {"embedding": nn.Linear(3, 2)}, "the embedding has changed"),
        (lambda theta, rng: theta, {}, "the shape has changed"),
        (linear, {"resume": False}, "already holds a run"),
    ]:
        with pytest.raises(InputError, match=cause):
            train(simulator, NORMAL, tmp_path, **{"resume": True} | keywords)


@pytest.mark.parametrize("stream", [False, True])
def test_the_time_limit_cuts_the_work_short(tmp_path, monkeypatch, stream):
    now = [1.0]

    def report(standing):
        now[0] += 0.1 * (standing.stage == "training")

    def slow(theta, rng):
        now[0] += 1e-3 * len(theta)
        return linear(theta, rng)

    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    learning = QUICK | {"learning_rate": 1e-3}  # to the end, or the training would stop early for want of gains
    train(slow, NORMAL, tmp_path, simulations=10**9, time=40, stream=stream, progress=report, **learning)
    assert RunReader(tmp_path).progress["seconds"] == pytest.approx(40, rel=0.05)


def test_torchs_threads_and_random_state_are_left_as_they_were():
    torch.set_num_threads(2)
    state = torch.get_rng_state()
    try:
        train(linear, NORMAL, simulations=100, epochs=1, **QUICK)
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(1)
    assert torch.equal(torch.get_rng_state(), state)


def test_two_ranks_simulate_as_one_does_and_find_the_posterior(tmp_path):
    finished(sys.executable, "-c", ON_RANKS, tmp_path, ranks=2)
    draws = np.load(tmp_path / "0.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "1.npy"), draws)
    np.testing.assert_array_equal(load(tmp_path / "by-every-rank.npz").sample(OBSERVED, seed=1), draws[0])
    assert RunReader(tmp_path / "streamed").progress["failed"] == pytest.approx(7680, rel=0.05)
    # The run that a signal to one rank stopped early goes on here, alone.
    assert RunReader(tmp_path / "stopped").length == 200
    alone = train(linear, NORMAL, tmp_path / "stopped", resume=True)
    for name in "theta", "x":
        np.testing.assert_array_equal(*(RunReader(tmp_path / run).read(name) for run in ("stored", "stopped")))
    for each in *draws, alone.sample(OBSERVED, seed=1):
        assert_drawn_from(linear_posterior(), each)
