"""Random streams that follow from (seed, purpose, ladder, rung, sweep), and never from the rank.

A stream is one uint64 in an array, advanced by SplitMix64. Starting one costs a few multiplications,
so no generator has to be kept, sent or checkpointed.
"""

import math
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


def _ziggurat(layers: int = 256, base: float = 3.6541528853610088) -> NDArray[np.float64]:
    """The widths of layers of equal area under exp(-x^2 / 2), from the bottom. The lowest takes in the tail."""
    area = base * np.exp(-0.5 * base**2) + np.sqrt(np.pi / 2) * math.erfc(base / np.sqrt(2))
    widths = [area * np.exp(0.5 * base**2), base]
    while len(widths) < layers:
        widths.append(np.sqrt(-2 * np.log(area / widths[-1] + np.exp(-0.5 * widths[-1] ** 2))))
    return np.array([*widths, 0.0])


_WIDTHS = _ziggurat()
_HEIGHTS = np.exp(-0.5 * _WIDTHS**2)


@helper
def normal(stream: Stream) -> float:
    """By the ziggurat method of Marsaglia and Tsang."""
    while True:
        bits = np.int64(next_bits(stream))
        layer = bits & 255
        x = ((bits >> 12) + 0.5) * 2.0**-51 * _WIDTHS[layer]
        if abs(x) < _WIDTHS[layer + 1]:
            return x
        while layer == 0:
            beyond = -np.log(uniform(stream)) / _WIDTHS[1]
            if beyond * beyond < -2.0 * np.log(uniform(stream)):
                return np.copysign(_WIDTHS[1] + beyond, x)
        if _HEIGHTS[layer] + uniform(stream) * (_HEIGHTS[layer + 1] - _HEIGHTS[layer]) < np.exp(-0.5 * x * x):
            return x


@helper
def gamma(stream: Stream, shape: float) -> float:
    """Of unit rate and a shape of at least 1, by the method of Marsaglia and Tsang."""
    d = shape - 1.0 / 3.0
    while True:
        z = normal(stream)
        v = (1.0 + z / np.sqrt(9.0 * d)) ** 3
        if v > 0.0 and np.log(uniform(stream)) < 0.5 * z * z + d * (1.0 - v + np.log(v)):
            return d * v
