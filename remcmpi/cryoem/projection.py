"""Gaussian beads, seen along z.

Images are indexed [y, x], with the origin at pixel N // 2. A bead is drawn at most a pixel wide, so that it
always fits the same small window. The rest of its width is a B-factor, applied in Fourier space.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft
from scipy.spatial.transform import Rotation

from remcmpi.compiled.cache import entry, helper
from remcmpi.compiled.vectors import LANES, aligned, exp, fill16, fma, load8, load16, maximum, padded, store
from remcmpi.cryoem.optics import Floats, Values
from remcmpi.errors import InputError

_WINDOW = 8  # pixels: four standard deviations either way
_BEFORE = _WINDOW // 2 - 1  # rows of a window before the one that holds its bead
_CHUNK = 128  # beads
_MARGIN = 8  # pixels around the box, for the windows that cross its edge
_COLUMNS = np.arange(LANES, dtype=np.float32)


class _Work(NamedTuple):
    """The image being drawn, and a chunk of beads on their way into it. Lengths are in pixels."""

    # (columns / 8, rows, 16). Strips overlap by half, so that every window lies within one. Successive beads then
    # meet in whole vectors: loading part of a vector that was just stored would stall the processor.
    strips: Floats
    starts: NDArray[np.int32]  # each window's first row, counting on through the strips
    x: Floats  # from the strip's edge
    y: Floats  # from the window's first row
    across: Floats  # (chunk, 16), flat
    down: Floats  # (8, chunk), flat

    @classmethod
    def for_box(cls, pixels: int) -> _Work:
        side = padded(pixels, _WINDOW) + 2 * _MARGIN
        strips, across, down = (
            aligned(np.zeros(shape, np.float32))
            for shape in [(side // _WINDOW, side, LANES), _CHUNK * LANES, _CHUNK * _WINDOW]
        )
        return cls(
            strips, np.zeros(_CHUNK, np.int32), np.zeros(_CHUNK, np.float32), np.zeros(_CHUNK, np.float32), across, down
        )


def check_box(pixels: int, pixel_size: float) -> None:
    if pixels < 2 or pixels % 2 or not 0 < pixel_size < np.inf:
        raise InputError(f"a box needs an even number of pixels of a positive size, not {pixels} of {pixel_size} A")


def random_rotations(rng: np.random.Generator, count: int) -> Values:
    """(count, 3, 3), uniform over all rotations."""
    return Rotation.from_quat(rng.standard_normal((count, 4))).as_matrix() if count else np.empty((0, 3, 3))


def project(
    conformers: Floats,
    index: NDArray[np.integer],
    rotations: Values,
    shifts: Values,
    widths: Values,
    pixels: int,
    pixel_size: float,
) -> Floats:
    """The mean over beads of normalised Gaussians, sampled at the pixels: (n, pixels, pixels), per square angstrom.

    Image i shows conformer `index[i]` of `conformers` (M, beads, 3), moved to `rotations[i] @ r + shifts[i]`.
    `rotations` is (n, 3, 3), `shifts` (n, 2) is x then y, and `widths` (n,) are standard deviations. Lengths
    are in angstrom. What lies outside the box is dropped, but blur beyond a pixel wraps around, as the CTF does.

    >>> image = project(np.zeros((1, 1, 3)), [0], [np.eye(3)], [[6.0, 0.0]], [4.0], 16, 2.0)[0]
    >>> divmod(int(image.argmax()), 16)
    (8, 11)
    """
    sharp, b_factors = sharp_projections(conformers, index, rotations, shifts, widths, pixels, pixel_size)
    squares = fft.fftfreq(pixels, pixel_size)[:, None] ** 2 + fft.rfftfreq(pixels, pixel_size) ** 2
    return fft.irfft2(fft.rfft2(sharp) * np.exp(-b_factors[:, None, None] * squares / 4, dtype=np.float32))


def sharp_projections(
    conformers: Floats,
    index: NDArray[np.integer],
    rotations: Values,
    shifts: Values,
    widths: Values,
    pixels: int,
    pixel_size: float,
) -> tuple[Floats, Values]:
    """As `project`, with beads at most a pixel wide; and the B-factors (n,) that make up the rest of `widths`."""
    conformers, index = np.ascontiguousarray(conformers, np.float32), np.ascontiguousarray(index, np.int64)
    rotations, shifts, widths = (np.ascontiguousarray(values, np.float64) for values in (rotations, shifts, widths))
    check_box(pixels, pixel_size)
    # The kernel checks no bounds.
    count = len(index)
    if conformers.shape[2:] != (3,) or not conformers.size:
        raise ValueError(f"conformers must have shape (M, beads, 3), not {conformers.shape}")
    if (rotations.shape, shifts.shape, widths.shape) != ((count, 3, 3), (count, 2), (count,)):
        raise ValueError(f"{count} images need as many rotations (3, 3), shifts (2,) and widths")
    if count and not (index.min() >= 0 and index.max() < len(conformers) and widths.min() > 0):
        raise ValueError(f"every image needs one of the {len(conformers)} conformers, and a positive width")
    views = np.concatenate([rotations[:, :2], shifts[:, :, None]], axis=2) / pixel_size
    views[:, :, 3] += _MARGIN + pixels // 2
    drawn, sharp = np.minimum(widths, pixel_size), np.empty((count, pixels, pixels), np.float32)
    _project(conformers, index, views.astype(np.float32), drawn, float(pixel_size), _Work.for_box(pixels), sharp)
    return sharp, 8 * np.pi**2 * (widths**2 - drawn**2)


@entry
def _project(
    conformers: Floats,
    index: NDArray[np.int64],
    views: Floats,
    widths: Values,
    pixel_size: float,
    work: _Work,
    images: Floats,
) -> None:
    beads, pixels = conformers.shape[1], images.shape[1]
    for i in range(len(images)):
        for start in range(0, beads, _CHUNK):
            points = conformers[index[i], start : start + _CHUNK]
            _place(points, views[i], pixels, work)
            _weigh(len(points), widths[i] / pixel_size, work)
            _draw(len(points), work)
        _join(work.strips, np.float32(1 / (2 * np.pi * widths[i] ** 2 * beads)), images[i])


@helper
def _place(points: Floats, view: Floats, pixels: int, work: _Work) -> None:
    """Find each bead's window, and the bead's place in it. A bead out of sight, or NaN, goes to the margin's corner."""
    _dot(points, view[0], work.x)
    _dot(points, view[1], work.y)
    first, last, rows = np.float32(_BEFORE), np.float32(_MARGIN + pixels + _BEFORE), np.int32(work.strips.shape[1])
    for bead in range(len(points)):
        x, y = work.x[bead], work.y[bead]
        seen = (x > first) & (x < last) & (y > first) & (y < last)
        x, y = (x if seen else first), (y if seen else first)
        strip, top = np.int32((x - first) / np.float32(_WINDOW)), np.int32(y - first)
        work.x[bead], work.y[bead] = x - np.float32(strip) * np.float32(_WINDOW), y - np.float32(top)
        work.starts[bead] = strip * rows + top


@helper
def _dot(points: Floats, axis: Floats, places: Floats) -> None:
    """A loop of its own, which LLVM then vectorises."""
    a, b, c, origin = axis[0], axis[1], axis[2], axis[3]
    for bead in range(len(points)):
        places[bead] = a * points[bead, 0] + b * points[bead, 1] + c * points[bead, 2] + origin


@helper
def _weigh(beads: int, width: float, work: _Work) -> None:
    """Each bead's Gaussian across its strip and down its window."""
    decay = np.float32(-0.5 / width**2)
    for bead in range(beads):
        store(work.across, bead * LANES, _gaussian(load16(_COLUMNS, 0) - work.x[bead], decay))
    for row in range(_WINDOW):
        for bead in range(0, beads, LANES):
            store(work.down, row * _CHUNK + bead, _gaussian(load16(work.y, bead) - row, decay))


@helper
def _gaussian(distance: Any, decay: float) -> Any:
    return exp(maximum(distance * distance * decay, -30.0))  # so that the product of two is not subnormal


@helper
def _draw(beads: int, work: _Work) -> None:
    for bead in range(beads):
        across, start = load16(work.across, bead * LANES), work.starts[bead]
        for row in range(_WINDOW):
            at = (start + row) * LANES
            store(work.strips, at, fma(across, work.down[row * _CHUNK + bead], load16(work.strips, at)))


@helper
def _join(strips: Floats, scale: float, image: Floats) -> None:
    """Sum the strips into an image, and clear them."""
    pixels, rows = len(image), strips.shape[1]
    for y in range(pixels):
        for x in range(0, pixels - _WINDOW + 1, _WINDOW):
            at = ((x + _MARGIN) // _WINDOW * rows + y + _MARGIN) * LANES
            store(image, y * pixels + x, (load8(strips, at) + load8(strips, at - rows * LANES + _WINDOW)) * scale)
        strip = (pixels + _MARGIN) // _WINDOW
        for k in range(pixels % _WINDOW):
            both = strips[strip, y + _MARGIN, k] + strips[strip - 1, y + _MARGIN, k + _WINDOW]
            image[y, pixels - pixels % _WINDOW + k] = both * scale
    for at in range(0, strips.size, LANES):
        store(strips, at, fill16(0.0))
