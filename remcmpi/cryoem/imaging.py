"""Particle images: a projection, the contrast transfer function, then noise.

Images are float32 (n, N, N), indexed [y, x] as in an MRC stack, with N even and the origin at pixel N // 2.
Conformers are (M, beads, 3). Lengths are in angstrom.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from numbers import Real
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from remcmpi.compiled.cache import entry, helper
from remcmpi.compiled.vectors import LANES, aligned, fill16, fma, generators, load16, normals16, padded, store, total
from remcmpi.cryoem.optics import Floats, Optics, Values, transfer
from remcmpi.cryoem.projection import check_box, random_rotations, sharp_projections
from remcmpi.errors import InputError

Range = tuple[float, float]
Spectra = NDArray[np.complex64]

_BATCH_PIXELS = 2**16  # larger temporaries go back to the system after each batch, and cost page faults
_POSITIVE = "above 0", lambda value: value > 0
_NOT_NEGATIVE = "at least 0", lambda value: value >= 0
_ALLOWED = {
    "snr": _POSITIVE,
    "defocus": ("between 0 and 100 micrometres", lambda value: 0 <= value <= 100),
    "astigmatism": ("between 0 and 100 micrometres", lambda value: 0 <= value <= 100),
    "width": _POSITIVE,
    "b_factor": _NOT_NEGATIVE,
    "voltage": _POSITIVE,
    "aberration": _NOT_NEGATIVE,
    "amplitude_contrast": ("between 0 and 1", lambda value: 0 <= value <= 1),
    "phase_shift": ("between -360 and 360 degrees", lambda value: abs(value) <= 360),
}


class Scene(NamedTuple):
    """Everything that decides each of n images, but for its noise."""

    conformer: NDArray[np.integer]  # (n,)
    rotation: Values  # (n, 3, 3)
    shift: Values  # (n, 2): x and y, after the rotation
    width: Values  # (n,): a bead's standard deviation
    snr: Values  # (n,): the variance of the signal over that of the noise
    optics: Optics

    def take(self, rows: slice | NDArray[np.integer]) -> Scene:
        return Scene._make([*(field[rows] for field in self[:5]), self.optics.take(rows)])


@dataclass(frozen=True)
class Ranges:
    """The priors of everything but the conformer: uniform on (low, high), or log-uniform for `snr`."""

    snr: Range = (0.03, 1.0)
    defocus: Range = (0.5, 2.0)  # micrometres, the mean of u and v
    astigmatism: Range = (0.0, 0.05)  # micrometres, u - v
    width: Range = (1.5, 4.5)  # angstrom
    b_factor: Range = (0.0, 100.0)  # square angstroms
    voltage: Range = (300.0, 300.0)  # kV
    aberration: Range = (0.0, 2.7)  # mm
    amplitude_contrast: Range = (0.07, 0.1)
    phase_shift: Range = (0.0, 0.0)  # degrees
    shift: float = 6.0  # angstrom either way, in x and in y

    def __post_init__(self) -> None:
        for name, (wording, allowed) in _ALLOWED.items():
            given, label = getattr(self, name), name.replace("_", " ")
            try:
                low, high = map(float, given)
            except TypeError, ValueError:
                raise InputError(f"{label} needs a low and a high value, not {given!r}") from None
            if not all(math.isfinite(value) and allowed(value) for value in (low, high)):
                raise InputError(f"{label} must be finite and {wording}, not {low:g} to {high:g}")
            if low > high:
                raise InputError(f"{label} needs its low value first, not {low:g} to {high:g}")
            object.__setattr__(self, name, (low, high))  # JSON gives lists
        if not (isinstance(self.shift, Real) and 0 <= self.shift < math.inf):
            raise InputError(f"shift must be one finite distance of at least 0, not {self.shift}")
        object.__setattr__(self, "shift", float(self.shift))

    def draw(self, conformer: NDArray[np.integer], rng: np.random.Generator) -> Scene:
        """A scene for each of the conformer indices (n,)."""
        count = len(conformer)

        def uniform(limits: Range) -> Values:
            return rng.uniform(*limits, count)

        defocus, excess = 1e4 * uniform(self.defocus), 1e4 * uniform(self.astigmatism) / 2
        others = self.voltage, self.aberration, self.amplitude_contrast, self.phase_shift, self.b_factor
        optics = Optics(defocus + excess, defocus - excess, uniform((0, 180)), *map(uniform, others))
        snr = self.snr[0] * (self.snr[1] / self.snr[0]) ** uniform((0, 1))
        shift = rng.uniform(-self.shift, self.shift, (count, 2))
        return Scene(np.asarray(conformer), random_rotations(rng, count), shift, uniform(self.width), snr, optics)


def clean_spectra(conformers: Floats, scene: Scene, pixels: int, pixel_size: float) -> Spectra:
    """The `rfft2` of `clean_images`: (n, pixels, pixels // 2 + 1)."""
    check_box(pixels, pixel_size)
    spectra = np.empty((len(scene.conformer), pixels, pixels // 2 + 1), np.complex64)
    for rows, batch in _batches(conformers, scene, pixels, pixel_size):
        spectra[rows] = batch
    return spectra


def clean_images(conformers: Floats, scene: Scene, pixels: int, pixel_size: float) -> Floats:
    """The projections after the CTF, without noise: (n, pixels, pixels), per square angstrom."""
    check_box(pixels, pixel_size)
    stack = np.empty((len(scene.conformer), pixels, pixels), np.float32)
    for rows, batch in _batches(conformers, scene, pixels, pixel_size):
        stack[rows] = fft.irfft2(batch)
    return stack


def images(conformers: Floats, scene: Scene, pixels: int, pixel_size: float, rng: np.random.Generator) -> Floats:
    """Noisy images (n, pixels, pixels), each of mean 0 and sample standard deviation 1.

    The noise is white, and `scene.snr` refers to the clean image's variance in the largest disc that fits the box.

    >>> rng = np.random.default_rng(0)
    >>> images(rng.normal(0, 10, (2, 50, 3)), Ranges().draw([0, 1, 1], rng), 32, 3.0, rng).shape
    (3, 32, 32)
    """
    check_box(pixels, pixel_size)
    snr, state = np.ascontiguousarray(scene.snr, np.float64), generators(rng)
    if snr.shape != (len(scene.conformer),) or not (snr > 0).all():
        raise ValueError("every image needs a positive signal-to-noise ratio")
    stack = np.empty((len(snr), pixels * pixels), np.float32)
    disc, box = _masks(pixels)
    work = aligned(np.zeros_like(box))
    for rows, batch in _batches(conformers, scene, pixels, pixel_size):
        _add_noise(fft.irfft2(batch).reshape(len(batch), -1), snr[rows], disc, box, state, work, stack[rows])
    return stack.reshape(-1, pixels, pixels)


def _batches(conformers: Floats, scene: Scene, pixels: int, pixel_size: float) -> Iterator[tuple[slice, Spectra]]:
    """Clean spectra, few enough at a time to stay in the processor's cache."""
    conformers, size = np.ascontiguousarray(conformers, np.float32), max(1, _BATCH_PIXELS // pixels**2)
    for start in range(0, len(scene.conformer), size):
        rows = slice(start, start + size)
        conformer, rotation, shift, width, _, optics = scene.take(rows)
        sharp, blur = sharp_projections(conformers, conformer, rotation, shift, width, pixels, pixel_size)
        spectra = fft.rfft2(sharp)
        ctf = transfer(optics._replace(b_factor=optics.b_factor + blur), pixels, pixel_size)
        _filter(spectra.view(np.float32).reshape(-1), ctf.reshape(-1))
        yield rows, spectra


@entry
def _filter(pairs: Floats, factors: Floats) -> None:
    """Scale complex numbers in place. NumPy would first make the factors complex."""
    for k in range(len(factors)):
        pairs[2 * k] *= factors[k]
        pairs[2 * k + 1] *= factors[k]


@lru_cache(8)
def _masks(pixels: int) -> tuple[Floats, Floats]:
    """Ones in the disc, and in the whole box; flat, and padded with zeros to pairs of vectors."""
    squares = (np.arange(pixels) - (pixels - 1) / 2) ** 2
    disc, padding = np.add.outer(squares, squares).ravel() < pixels**2 / 4, padded(pixels**2, 2 * LANES) - pixels**2
    return aligned(np.pad(disc, (0, padding))), aligned(np.pad(np.ones_like(disc), (0, padding)))


@entry
def _add_noise(
    clean: Floats, snr: Values, disc: Floats, box: Floats, state: NDArray[np.uint32], work: Floats, noisy: Floats
) -> None:
    for i in range(len(clean)):
        for k in range(clean.shape[1]):
            work[k] = clean[i, k]
        gain, noise = _standardiser(work, disc)[1], 1 / np.sqrt(snr[i])
        for k in range(0, len(work), 2 * LANES):
            first, second = normals16(state)
            store(work, k, fma(first, noise, load16(work, k) * gain))
            store(work, k + LANES, fma(second, noise, load16(work, k + LANES) * gain))
        mean, gain = _standardiser(work, box)
        for k in range(clean.shape[1]):
            noisy[i, k] = (work[k] - mean) * gain
        work[clean.shape[1] :] = 0


@helper
def _standardiser(values: Floats, mask: Floats) -> tuple[np.float32, np.float32]:
    """The mean within a mask, and one over the sample standard deviation, or zero for a blank image."""
    counts = sums = squares = fill16(0.0)
    for k in range(0, len(values), LANES):
        inside = load16(values, k) * load16(mask, k)
        counts, sums, squares = counts + load16(mask, k), sums + inside, squares + inside * inside
    count = total(counts)
    mean = total(sums) / count
    variance = (total(squares) - count * mean * mean) / (count - 1)
    return np.float32(mean), np.float32(1 / np.sqrt(variance) if variance > 0 else 0.0)
