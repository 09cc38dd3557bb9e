"""Monotonic rational-quadratic splines (Durkan and others, 2019), which are the identity beyond ±`BOUND`.

They are zuko's, rearranged so that the bins are a leading axis and every operation runs along the batch.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

BOUND = 5.0
_LOG_LIMIT = 5.0  # on sizes and slopes, so that no bin vanishes in float32


class Bin(NamedTuple):
    """The piece of its spline in which each value lies."""

    x: Tensor  # of its lower corner
    y: Tensor
    width: Tensor
    height: Tensor
    first_slope: Tensor
    last_slope: Tensor


def spline(x: Tensor, shapes: Tensor) -> tuple[Tensor, Tensor]:
    """The values and log slopes at (...) points, of splines with (..., 3 * bins - 1) unbounded numbers each."""
    within = x.clamp(-BOUND, BOUND)
    piece = _bin(within, shapes, axis=0)
    mean_slope, along = piece.height / piece.width, ((within - piece.x) / piece.width).clamp(0, 1)
    rest = 1 - along
    # Sums of positive terms, since a difference can round to below 0 in a steep bin.
    first, last, middle = piece.first_slope * rest, piece.last_slope * along, mean_slope * along
    risen = along * (middle + first)
    whole = risen + rest * (mean_slope * rest + last)
    slope = (mean_slope / whole).square() * (rest * (first + 2 * middle) + along * last)
    return piece.y + piece.height * risen / whole + (x - within), slope.log() * (x == within)


def inverse_spline(y: Tensor, shapes: Tensor) -> Tensor:
    within = y.clamp(-BOUND, BOUND)
    piece = _bin(within, shapes, axis=1)
    mean_slope, risen = piece.height / piece.width, ((within - piece.y) / piece.height).clamp(0, 1)
    b = piece.first_slope - risen * (piece.first_slope + piece.last_slope - 2 * mean_slope)
    a, c = mean_slope - b, mean_slope * risen
    root = (b.square() + 4 * a * c).clamp(min=0).sqrt()
    along = torch.where(b > 0, 2 * c / (b + root), (root - b) / (2 * a))  # whichever form does not cancel
    return piece.x + piece.width * along + (y - within)


def _bin(values: Tensor, shapes: Tensor, axis: int) -> Bin:
    bins = (shapes.shape[-1] + 1) // 3
    logs = shapes.movedim(-1, 0).contiguous()
    logs = logs / (1 + logs.abs() / _LOG_LIMIT)
    log_sizes, log_slopes = logs.split(2 * bins)
    sizes = log_sizes.unflatten(0, (2, bins)).softmax(1)
    ends = sizes.cumsum(1)
    index = (ends[axis, :-1].detach() < (values.detach() + BOUND) / (2 * BOUND)).sum(0, keepdim=True)
    both = index.expand(2, *index.shape)
    size = sizes.gather(1, both).squeeze(1) * (2 * BOUND)
    corner = ends.gather(1, both).squeeze(1) * (2 * BOUND) - BOUND - size
    slopes = pad(log_slopes, (0, 0) * values.ndim + (1, 1)).gather(0, torch.cat([index, index + 1])).exp()
    return Bin(*corner, *size, *slopes)
