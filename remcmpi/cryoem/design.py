"""The prior and the simulator that suit some conformers.

The one parameter is a position along the M conformers. Beyond the last lie the decoys: images of other things, by which
the network learns to tell a particle that is none of the conformers.
"""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import fft, stats
from scipy.spatial.transform import Rotation

from remcmpi.cryoem.imaging import Ranges, Scene, images
from remcmpi.cryoem.optics import Floats, Values
from remcmpi.cryoem.preparing import Disc, Lens
from remcmpi.errors import InputError
from remcmpi.sbi.prior import Prior

_DECOYS, _BLIND, _COLOURED = 0.12, 0.2, 0.15  # shares of the training: other things; no CTF given; coloured noise
_EMPTY = _INVERTED = 0.15  # shares of the decoys
_SHAPES = 192
_BEADS_SEEN = 0.97
_WAVES, _MOST_WAVES = 0.097, 20  # along the disc's radius, for each pixel of the box; and in all
_FINEST = 2.5  # pixels a wave
_NOISE_SAMPLE = 24  # images of a batch, by which it is whitened


@dataclass(frozen=True)
class Design:
    conformers: Floats  # (M, beads, 3)
    pixels: int
    pixel_size: float
    ranges: Ranges
    disc: Disc

    @classmethod
    def suited_to(cls, conformers: Floats, pixels: int, pixel_size: float, ranges: Ranges) -> Design:
        radius = max(needed_radius(conformers, ranges), 5 * pixel_size)
        if 2 * radius > pixels * pixel_size:
            raise InputError(
                f"the conformers and their shifts need {2 * radius:.0f} A, but {pixels} pixels of {pixel_size:g} A span"
                f" {pixels * pixel_size:g} A; raise --pixels or --pixel-size"
            )
        resolution = max(radius / min(_WAVES * pixels, _MOST_WAVES), _FINEST * pixel_size)
        disc = Disc(round(radius, 3), round(resolution, 3), (1e4 * ranges.defocus[0], 1e4 * ranges.defocus[1]))
        return cls(conformers, pixels, pixel_size, ranges, disc)

    def settings(self) -> dict[str, Any]:
        return {"pixels": self.pixels, "pixel_size": self.pixel_size, "ranges": asdict(self.ranges)} | asdict(self.disc)

    @classmethod
    def from_settings(cls, conformers: Floats, settings: dict[str, Any]) -> Design:
        disc = Disc(settings["radius"], settings["resolution"], tuple(settings["defocus"]))
        return cls(conformers, settings["pixels"], settings["pixel_size"], Ranges(**settings["ranges"]), disc)

    def prior(self) -> Prior:
        return Prior({"conformer": stats.uniform(-0.5, len(self.conformers) / (1 - _DECOYS))})

    def edges(self) -> list[float]:
        """Of the classes, as the prior's quantiles."""
        return [*np.linspace(0, 1 - _DECOYS, len(self.conformers) + 1).tolist(), 1.0]

    @cached_property
    def lens(self) -> Lens:
        return Lens(self.disc, self.pixels, self.pixel_size)

    def simulator(self, theta: Values, rng: np.random.Generator) -> Floats:
        scene, stack = self.photograph(np.rint(theta[:, 0]).astype(int).clip(0), rng)
        if rng.random() < _COLOURED:
            stack += self._ice(len(stack), rng) / np.sqrt(1 + scene.snr, dtype=np.float32)[:, None, None]
        spectra, blind = self.lens.spectra(stack, self.lens.whitening(stack[:_NOISE_SAMPLE])), int(_BLIND * len(stack))
        known = self.lens.features(spectra[blind:], scene.optics.take(slice(blind, None)))
        return np.concatenate([self.lens.features(spectra[:blind], None), known])

    def photograph(self, index: np.ndarray, rng: np.random.Generator) -> tuple[Scene, Floats]:
        """Images of these conformers, and of a decoy for any index beyond the last."""
        count, decoy, kind = len(self.conformers), index >= len(self.conformers), rng.random(len(index))
        empty, dark = decoy & (kind < _EMPTY), decoy & (kind > 1 - _INVERTED)
        shape = np.where(dark, rng.integers(count, size=len(index)), count + rng.integers(_SHAPES, size=len(index)))
        scene = self.ranges.draw(np.where(decoy, shape, index), rng)
        scene.snr[empty] = 1e-6
        stack = images(self._shapes, scene, self.pixels, self.pixel_size, rng)
        stack[dark] *= -1
        return scene, stack

    @cached_property
    def _shapes(self) -> Floats:
        rng = np.random.default_rng(0)
        decoys = [_decoy(self.conformers[rng.integers(len(self.conformers))], rng) for _ in range(_SHAPES)]
        return np.concatenate([self.conformers, decoys], dtype=np.float32)

    def _ice(self, count: int, rng: np.random.Generator) -> Floats:
        """Noise of low frequency. Whitening takes it out again, and with it some of the signal, as in a real stack."""
        waves = np.hypot(fft.fftfreq(self.pixels)[:, None], fft.rfftfreq(self.pixels)) / self.pixel_size
        gain = np.exp(rng.uniform(-0.5, 1.5) - waves * self.disc.resolution / rng.uniform(0.1, 0.6))
        white = rng.standard_normal((count, self.pixels, self.pixels), np.float32)
        return fft.irfft2(fft.rfft2(white) * gain.astype(np.float32))


def needed_radius(conformers: Floats, ranges: Ranges) -> float:
    reach = np.quantile(np.linalg.norm(conformers, axis=2), _BEADS_SEEN, axis=1).max()
    return float(reach + ranges.shift + ranges.width[1] / 2)


def _decoy(points: Floats, rng: np.random.Generator) -> Values:
    """Another molecule: this one cut into pieces that are strewn about, or else a cluster of blobs."""
    size, pieces = np.sqrt((points**2).mean()), int(np.exp(rng.uniform(1, 4)))
    member = np.arange(len(points)) * pieces // len(points)
    if rng.random() < 0.5:
        centres = np.array([points[member == k].mean(axis=0) for k in member[np.r_[True, np.diff(member) > 0]]])
        local = points - centres[np.unique(member, return_inverse=True)[1]]
        local = Rotation.from_quat(rng.standard_normal((pieces, 4))[member]).apply(local)
    else:
        local = rng.normal(0, size * rng.uniform(0.1, 0.4), points.shape)
    shape = local + (size * rng.uniform(0.4, 1.2, 3) * rng.standard_normal((pieces, 3)))[member]
    shape -= shape.mean(axis=0)
    return shape * (size * np.exp(rng.uniform(-0.7, 0.8)) / max(np.sqrt((shape**2).mean()), 1e-6))
