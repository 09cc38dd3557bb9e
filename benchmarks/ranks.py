"""Ubiquitin on one rank and on two; what rank 0 spends on a sweep; and 64 ranks on however few cores."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import common
import numpy as np
from jobs import remcmpi, write_peptide
from models import same_samples

from remcmpi import Settings
from remcmpi.compiled.kernels import Packed
from remcmpi.runs.opening import Opening, Provenance
from remcmpi.runs.recorder import Recorder
from remcmpi.sampler import exchange
from remcmpi.sampler.ladders import Ladders
from remcmpi.sampler.loop import first_status
from remcmpi.sampler.posterior import Posterior
from remcmpi.sampler.ranks import Ranks
from remcmpi.structure.problem import DataOptions, read_problem
from remcmpi.structure.protein import protein_model


def on_ranks(counts, folder, *words):
    """The wall time of the whole command on each count, and whether the samples are the same."""
    seconds = []
    for ranks in counts:
        start = time.monotonic()
        remcmpi("run", *words, "--out", folder / str(ranks), "--seed", 1, "--ranks", ranks, timeout=900)
        seconds.append(time.monotonic() - start)
    return seconds, same_samples(*(folder / str(ranks) for ranks in counts))


def rank_zero(posterior, replicas, store, folder, sweeps=3000):
    """Microseconds a sweep to decide, and to record and commit, given reports like ubiquitin's."""
    rng, settings = np.random.default_rng(0), Settings(seed=0, replicas=replicas)
    status, opening = first_status(posterior, settings, 1), Opening(folder, store, Provenance())
    ladders = Ladders(posterior, Ranks(), 0, status.ladders, np.array(status.betas), keep_hot=False)
    opening.enter(posterior, settings, status)
    recorder, board = Recorder(opening.writer, settings, None), Packed(ladders.board)
    recorder.begin(ladders)
    deciding = recording = 0.0
    for sweep in range(sweeps):
        misfits = rng.normal([28, 140, 4, 0.1], [0.6, 14, 1, 0.01], (replicas, 4))
        ladders.board.reports[:, exchange.MISFITS :] = np.tile(misfits, 3)
        ladders.kept[...] = rng.uniform(-3, 3, ladders.kept.shape)
        start = time.perf_counter()
        exchange.decide(board.address, sweep)
        middle = time.perf_counter()
        recorder.add()
        if not recorder.room() or sweep == sweeps - 1:
            recorder.save(ladders, status, ladders.snapshot(["position", "pace"]), None)
        deciding, recording = (deciding + (middle - start) * (sweep > 0), recording + time.perf_counter() - middle)
    opening.close()
    return 1e6 * deciding / sweeps, 1e6 * recording / sweeps


common.need_ubiquitin()
with TemporaryDirectory() as name:
    scratch = Path(name)
    peptide = write_peptide(scratch)
    _, same = on_ranks([1, 64], scratch / "many", *peptide, "--replicas", 64, "--warmup", 60, "--sweeps", 60)
    common.target("64 ranks give the samples of one", same)

    (one, two), same = on_ranks([1, 2], scratch / "ubq", *common.PAPER_DATA, *common.PAPER_MODEL)
    common.target(
        f"2 ranks at least 1.8 times as fast as 1: {one:.1f} s / {two:.1f} s = {one / two:.2f}",
        same and one / two >= 1.8,
    )

    inputs = [common.UBIQUITIN / "1D3Z.mr", common.UBIQUITIN / "1D3Z.pdb"]
    options = DataOptions(use=("noe",), unambiguous=True, prior="repulsion", outliers=False)
    posterior = Posterior(protein_model(read_problem(inputs, options)))
    for replicas in 12, 1000:
        for store in "zarr", "hdf5":
            costs = rank_zero(posterior, replicas, store, scratch / f"{store}{replicas}")
            print(f"rank 0, {replicas:4} replicas, {store}: {costs[0]:.1f} us to decide, {costs[1]:.0f} us to store")
common.finish()
