"""From images to what the network sees. Simulated and real particles both pass through here.

An image's spectrum is cropped, whitened and corrected for its CTF, and then expanded in Fourier-Bessel functions on a
disc. The disc crops it in real space. Since those functions can be evaluated on any grid, nothing is interpolated.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy import fft
from scipy.special import jn_zeros, jv

from remcmpi.cryoem.imaging import Spectra
from remcmpi.cryoem.optics import Floats, Optics, Values, transfer
from remcmpi.errors import InputError

CONDITIONS = 2  # numbers after an image's coefficients: whether its CTF is known, and its defocus

_ORDERS = 0.56  # of all that fit the band; the rest lie at the disc's rim
_MARGIN = 1.06  # of the band, for the tails of its last functions
_SOFTENING = 0.1  # between flipping the phases and multiplying by the CTF
_WIDEST = 210  # finest waves across a box
_RINGS = 10  # of the noise's spectrum


@dataclass(frozen=True)
class Disc:
    """The part of an image that matters, in angstrom."""

    radius: float
    resolution: float
    defocus: tuple[float, float]  # the range that the network knows

    @cached_property
    def zeros(self) -> list[Values]:
        """For each angular order, the zeros of its Bessel function that give waves within the resolution."""
        last = 2 * math.pi * self.radius / self.resolution
        every = (jn_zeros(order, int(last / math.pi) + 1) for order in range(int(_ORDERS * last) + 1))
        return [zeros[zeros <= last] for zeros in every if zeros[0] <= last]

    def check(self, box: int, pixel_size: float, path: Path | None = None) -> None:
        """Refuse images from which this disc cannot be had."""
        what = f"a box of {box} pixels of {pixel_size:g} A is {box * pixel_size:.0f} A wide"
        if box * pixel_size < 1.9 * self.radius:
            cause, cure = f"{what}, but the conformers need {2 * self.radius:.0f} A", "extract them in a larger box"
        elif box * pixel_size > _WIDEST * self.resolution:
            cause, cure = f"{what}, and the limit is {_WIDEST * self.resolution:.0f} A", "extract them in a smaller box"
        elif pixel_size > self.resolution / 2:
            cause = f"pixels of {pixel_size:g} A are too coarse for an estimator that sees {self.resolution:.1f} A"
            cure = f"train with --pixel-size {pixel_size:g}"
        else:
            return
        raise InputError(f"{cause}; check the particles' pixel size, or {cure}", path)

    def spectra(self, frequency: Values, angle: Values) -> np.ndarray:
        """(frequencies, 2, functions): the Fourier transforms of the cosine and the sine of each function."""
        nodes, weights = np.polynomial.legendre.leggauss(4 * len(self.zeros[0]) + 16)
        r, weights = (nodes + 1) / 2, weights * (nodes + 1) / 4
        distinct, which = np.unique(2 * np.pi * self.radius * frequency.round(12), return_inverse=True)
        coarse, parts = np.linspace(0, distinct[-1], 32 * len(self.zeros[0])), []
        for order, zeros in enumerate(self.zeros):
            radial = jv(order, zeros[:, None] * r) * weights / jv(order + 1, zeros)[:, None]
            table = jv(order, coarse[:, None] * r) @ radial.T
            hankel = np.column_stack([np.interp(distinct, coarse, column) for column in table.T])[which]
            turns = np.column_stack([np.cos(order * angle), np.sin(order * angle)]) * (math.sqrt(2) if order else 1)
            parts.append((-1j) ** order * turns[:, :, None] * hankel[:, None])
        # What is much wider than the disc depends on the box, and on the ice.
        return np.concatenate(parts, axis=2) * -np.expm1(-((np.pi * self.radius * frequency) ** 2) / 2)[:, None, None]


class Lens:
    """Prepares images (n, box, box) of one box and pixel size."""

    def __init__(self, disc: Disc, box: int, pixel_size: float) -> None:
        self.disc, self._box, self._side = disc, box, box * pixel_size
        self._half = half = min(int(_MARGIN * self._side / disc.resolution) + 1, box // 2)
        self._rows = np.r_[:half, -half:0]
        x, y = (each.ravel() for each in np.meshgrid(np.arange(half + 1), self._rows))
        frequency = np.hypot(x, y) / self._side
        self._kept = np.flatnonzero((frequency <= _MARGIN / disc.resolution) & ((x > 0) | (y > 0)))  # half the plane
        x, y, self._frequency = x[self._kept], y[self._kept], frequency[self._kept]
        self._waves = np.array([x, y]) / self._side
        self._places = y % box * (box // 2 + 1) + x
        self._centring = np.exp(2j * np.pi * (x + y) * (box // 2) / box)
        basis = disc.spectra(self._frequency, np.arctan2(y, x)).reshape(len(x), -1) / self._centring[:, None]
        self._basis = np.stack([basis.real, basis.imag], axis=1).reshape(2 * len(x), -1).astype(np.float32)
        squares = ((np.arange(box) - box // 2) * pixel_size) ** 2
        self._outside = (np.add.outer(squares, squares) > disc.radius**2).astype(np.float32)

    def whitening(self, images: Floats) -> Floats | None:
        """The gain at each frequency that makes the noise around the disc white. None if there is no noise there."""
        noise = images - (images * self._outside).sum((1, 2), keepdims=True) / self._outside.sum()
        spread = noise.std((1, 2), np.float64, keepdims=True).astype(np.float32)
        noise *= self._outside / np.where(spread > 0, spread, 1)
        if (noise**2).sum((1, 2)).mean() < 0.05 * self._outside.sum():
            return None
        power = (np.abs(self._cropped(noise.astype(np.float32, copy=False))) ** 2).mean(axis=0)
        rings = np.unique((_RINGS * self._frequency / self._frequency.max() - 1e-9).astype(int), return_inverse=True)[1]
        middles, means = (np.bincount(rings, each) / np.bincount(rings) for each in (self._frequency, power))
        logs = np.log(np.maximum(means / means.max(), 1e-4))
        return np.exp(-np.interp(self._frequency, middles, logs) / 2).astype(np.float32)

    def spectra(self, images: Floats, whitening: Floats | None, origins: Values | None = None) -> Spectra:
        """(n, frequencies), with each particle moved from its origin (n, 2) to the middle."""
        spectra = self._cropped(images)
        spectra[np.ptp(images, (1, 2)) == 0] = 0  # or a blank image's rounding errors would pass for noise
        if origins is not None and origins.any():
            phases = (2 * np.pi * origins @ self._waves).astype(np.float32)
            spectra *= np.cos(phases) + 1j * np.sin(phases)
        return spectra if whitening is None else spectra * whitening

    def features(self, spectra: Spectra, optics: Optics | None, flipped: bool = False) -> Floats:
        """(n, 2 * functions + CONDITIONS). The coefficients of each image have a mean square of 1."""
        conditions = np.zeros((len(spectra), CONDITIONS), np.float32)
        if optics is not None:
            sharp, size = optics._replace(b_factor=np.zeros(len(spectra))), 2 * self._half
            ctf = transfer(sharp, size, self._side / size).reshape(len(spectra), -1).take(self._kept, axis=1)
            spectra = spectra * ((np.abs(ctf) if flipped else ctf) / np.sqrt(ctf * ctf + np.float32(_SOFTENING)))
            defocus = np.clip((optics.defocus_u + optics.defocus_v) / 2, *self.disc.defocus)
            conditions[:, 0], conditions[:, 1] = 1, np.log((defocus + 1e3) / (np.mean(self.disc.defocus) + 1e3))
        coefficients = np.ascontiguousarray(spectra).view(np.float32) @ self._basis
        norms = np.sqrt(np.einsum("ij,ij->i", coefficients, coefficients, dtype=np.float64) / coefficients.shape[1])
        coefficients /= np.where(norms > 0, norms, 1).astype(np.float32)[:, None]
        return np.concatenate([coefficients, conditions], axis=1)

    def pictures(self, spectra: Spectra, pixels: int, pixel_size: float) -> Floats:
        """(n, pixels, pixels) for the eye."""
        x, y = np.exp(2j * np.pi * self._waves[:, :, None] * (np.arange(pixels) - pixels // 2) * pixel_size)
        return (((spectra * self._centring)[:, None] * y.T) @ x).real.astype(np.float32)

    def _cropped(self, images: Floats) -> Spectra:
        return fft.rfft2(images).reshape(len(images), -1).take(self._places, axis=1)


def inverted(features: Floats) -> Floats:
    """Those of the same images in the opposite contrast."""
    return np.concatenate([-features[:, :-CONDITIONS], features[:, -CONDITIONS:]], axis=1)
