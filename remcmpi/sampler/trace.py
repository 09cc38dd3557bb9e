"""Rank 0's buffer of sweeps, and the named columns that they become."""

import numpy as np

from remcmpi.sampler.exchange import MISFITS, WALKER, WEIGHTS
from remcmpi.sampler.ladders import Arrays, Ladders
from remcmpi.sampler.tempering import log_density

#: Each column's dimensions after "draw". A chain is a ladder, as ArviZ names it.
DIMENSIONS = {
    "position": ("chain", "parameter"),
    "hot_position": ("chain", "hot_rung", "parameter"),
    "weight": ("chain", "rung", "dataset"),
    "misfit": ("chain", "rung", "term"),
    "log_density": ("chain", "rung"),
    "walker": ("chain", "rung"),
}


class Trace:
    def __init__(self, ladders: Ladders, capacity: int) -> None:
        board = ladders.board
        self._ladders = ladders
        misfits = board.reports[:, MISFITS : MISFITS + len(board.terms.size)]
        self._sources = (ladders.kept, board.orders[:, WEIGHTS:], misfits, board.walkers[:, WALKER])
        self.buffers = [np.empty((capacity, *source.shape)) for source in self._sources]
        self.length = 0

    def add(self) -> None:
        """The sweep that has just ended."""
        for buffer, source in zip(self.buffers, self._sources, strict=True):
            buffer[self.length] = source
        self.length += 1

    def columns(self, start: int = 0) -> Arrays:
        ladders = self._ladders
        kept, *by_replica = (buffer[start : self.length] for buffer in self.buffers)
        kept = kept.astype(ladders.posterior.strategy.precision, copy=False)
        shape = len(kept), ladders.count, len(ladders.betas)
        weights, misfits, walkers = (values.reshape(*shape, *values.shape[2:]) for values in by_replica)
        densities = [
            log_density(ladders.posterior.terms, beta, misfits[:, :, k]) for k, beta in enumerate(ladders.betas)
        ]
        columns: Arrays = {
            "position": kept[:, :, 0],
            "weight": weights[..., : len(ladders.posterior.model.datasets)],
            "misfit": misfits,
            "log_density": np.stack(densities, axis=-1),
            "walker": walkers.astype(np.int32),
        }
        return columns | ({"hot_position": kept[:, :, 1:]} if kept.shape[2] > 1 else {})

    def snapshot(self) -> Arrays:
        return {f"trace_{k}": buffer[: self.length] for k, buffer in enumerate(self.buffers)}

    def restore(self, arrays: Arrays) -> None:
        self.length = len(arrays["trace_0"])
        for k, buffer in enumerate(self.buffers):
            buffer[: self.length] = arrays[f"trace_{k}"]
