"""A few draws that stand for a whole run."""

from remcmpi.runs.result import Result
from remcmpi.sampler.convergence import Array


def spaced_draws(result: Result, count: int, column: str = "position") -> Array:
    """(at most count, ...) evenly spaced, from each ladder in turn: the parameters, or another stored column."""
    result.require_samples()
    rounds = min(result.sweeps, -(-count // result.status.ladders))
    step = result.sweeps // rounds
    start = (result.sweeps - step * (rounds - 1)) // 2
    rows = result.read(column, start, start + step * (rounds - 1) + 1, step)
    return rows.reshape(-1, *rows.shape[2:])[:count]
