"""The microscope, in RELION's conventions."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from remcmpi.compiled.cache import entry, helper
from remcmpi.compiled.vectors import LANES, aligned, exp, fma, load16, padded, phasor, store

Values = NDArray[np.float64]
Floats = NDArray[np.float32]


class Optics(NamedTuple):
    """The settings of each of n images; every field has shape (n,)."""

    defocus_u: Values  # angstrom; positive is underfocus
    defocus_v: Values
    defocus_angle: Values  # degrees, from the x axis (an image's last) to u
    voltage: Values  # kV
    aberration: Values  # spherical, in mm
    amplitude_contrast: Values
    phase_shift: Values  # degrees
    b_factor: Values  # square angstroms, for an envelope of exp(-B s^2 / 4)

    def take(self, rows: slice | NDArray[np.integer]) -> Optics:
        return Optics(*(field[rows] for field in self))


def transfer(optics: Optics, pixels: int, pixel_size: float) -> Floats:
    """The contrast transfer function of each image, (n, pixels, pixels // 2 + 1), laid out as by `rfft2`.

    It is positive at low frequency, so that protein is bright. `pixel_size` is in angstrom.

    >>> optics = Optics(*np.array([[1e4], [1e4], [0], [300], [2.7], [0.1], [0], [0]]))
    >>> [round(float(value), 2) for value in transfer(optics, 64, 3.0)[0, 0, :4]]
    [0.1, 0.12, 0.17, 0.25]
    """
    settings = np.stack(optics, axis=1, dtype=np.float64)
    shape = len(settings), pixels, pixels // 2 + 1
    values = np.empty(shape[0] * shape[1] * shape[2] + LANES, np.float32)  # the last vector may run over
    _transfer(settings, _waves(pixels), 1 / (pixels * pixel_size), shape[1] * shape[2], values)
    return values[:-LANES].reshape(shape)


@lru_cache(8)
def _waves(pixels: int) -> Floats:
    """(2, padded): the cycles a box along x and y. Whole numbers, so that their products are exact."""
    x, y = np.meshgrid(np.arange(pixels // 2 + 1), np.fft.ifftshift(np.arange(pixels) - pixels // 2))
    return aligned(np.pad([x.ravel(), y.ravel()], [(0, 0), (0, padded(x.size) - x.size)]))


@helper
def _wavelength(kilovolts: float) -> float:
    """Of a relativistic electron, in angstrom."""
    return 12.2643247 / np.sqrt(1e3 * kilovolts * (1 + 0.978466e-3 * kilovolts))


@entry
def _transfer(settings: Values, waves: Floats, spacing: float, size: int, values: Floats) -> None:
    for image in range(len(settings)):
        u, v, angle, voltage, aberration, amplitude_contrast, phase_shift, b_factor = settings[image]
        wavelength, mean, excess = _wavelength(voltage), (u + v) / 2, (u - v) / 2
        along, across = excess * np.cos(np.radians(2 * angle)), excess * np.sin(np.radians(2 * angle))
        # The phase is in turns, and is a polynomial in x and y.
        focus = wavelength * spacing**2 / 2
        xx, xy, yy = focus * (mean + along), focus * 2 * across, focus * (mean - along)
        quartic = -1e7 * aberration * wavelength**3 * spacing**4 / 4
        constant = phase_shift / 360 + np.arcsin(amplitude_contrast) / (2 * np.pi)
        decay = -b_factor * spacing**2 / 4
        for k in range(0, size, LANES):
            x, y = load16(waves, k), load16(waves, waves.shape[1] + k)
            square = x * x + y * y
            turns = fma(x * x, xx, fma(y * y, yy, fma(x * y, xy, fma(square * square, quartic, constant))))
            store(values, image * size + k, phasor(turns)[0] * exp(square * decay))
