"""Random streams that follow from (seed, purpose, ladder, rung, sweep), and never from the rank.

A stream is one uint64 in an array, advanced by SplitMix64. Starting one costs a few multiplications,
so no generator has to be kept, sent or checkpointed.
"""

from typing import Annotated

import numpy as np
from numba import types
from numpy.typing import NDArray

from remcmpi.compiled.cache import helper

Stream = Annotated[NDArray[np.uint64], types.uint64[::1]]

MOVE, SWAP, WEIGHT, START = range(4)


def new_stream() -> Stream:
    return np.zeros(1, np.uint64)


@helper
def next_bits(stream: Stream) -> np.uint64:
    stream[0] += np.uint64(0x9E3779B97F4A7C15)
    z = stream[0]
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@helper
def begin(stream: Stream, seed: int, purpose: int, ladder: int, rung: int, sweep: int) -> None:
    stream[0] = 0
    for key in (np.int64(seed), np.int64(purpose), np.int64(ladder), np.int64(rung), np.int64(sweep)):
        stream[0] = next_bits(stream) ^ np.uint64(key)
    stream[0] = next_bits(stream)


@helper
def uniform(stream: Stream) -> float:
    """Strictly between 0 and 1."""
    return (np.int64(next_bits(stream) >> np.uint64(12)) + 0.5) * 2.0**-52


@helper
def normal_pair(stream: Stream) -> tuple[float, float]:
    """By Marsaglia's polar method."""
    while True:
        u, v = 2.0 * uniform(stream) - 1.0, 2.0 * uniform(stream) - 1.0
        square = u * u + v * v
        if square < 1.0:
            stretch = np.sqrt(-2.0 * np.log(square) / square)
            return u * stretch, v * stretch


@helper
def fill_normal(stream: Stream, values: NDArray[np.float64]) -> None:
    for k in range(0, len(values), 2):
        values[k], second = normal_pair(stream)
        if k + 1 < len(values):
            values[k + 1] = second


@helper
def gamma(stream: Stream, shape: float) -> float:
    """Of unit rate and a shape of at least 1, by the method of Marsaglia and Tsang."""
    d = shape - 1.0 / 3.0
    while True:
        z = normal_pair(stream)[0]
        v = (1.0 + z / np.sqrt(9.0 * d)) ** 3
        if v > 0.0 and np.log(uniform(stream)) < 0.5 * z * z + d * (1.0 - v + np.log(v)):
            return d * v
