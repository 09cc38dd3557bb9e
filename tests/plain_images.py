"""Cryo-EM images in plain NumPy, from cryoSBI's published formulas and RELION's CTF. It shares no code with remcmpi.

Lengths are in angstrom unless said otherwise. Images are indexed [y, x], and protein is bright.
"""

from pathlib import Path

import mrcfile
import numpy as np
import pandas as pd
import starfile
from scipy.spatial.transform import Rotation

HSP90 = Path(__file__).resolve().parents[2] / "shared" / "data" / "cryoem" / "hsp90" / "hsp90_models.npy"
KILOVOLTS, AMPLITUDE_CONTRAST = 300.0, 0.1
WAVELENGTH = 12.2643247 / np.sqrt(1e3 * KILOVOLTS * (1 + 0.978466e-3 * KILOVOLTS))
BATCH = 8  # keeps the Gaussians in the cache


def hsp90():
    """The centred conformers, (20, 1207, 3)."""
    conformers = np.load(HSP90).transpose(0, 2, 1).astype(float)
    return np.ascontiguousarray(conformers - conformers.mean(axis=1, keepdims=True))


def project(beads, pixels, pixel_size, width):
    """(n, N, N) sums along z of Gaussians at `beads` (n, beads, 2 or 3), sampled at the pixels' centres."""
    grid = ((np.arange(pixels) - pixels / 2) * pixel_size).astype(np.float32)
    squares = ((grid - beads[..., :2, None].astype(np.float32)) / np.float32(width)) ** 2
    bells = np.exp(-np.minimum(squares, 60) / 2)  # smaller tails multiply to denormal numbers, which are slow
    return bells[:, :, 1].transpose(0, 2, 1) @ bells[:, :, 0] / float(2 * np.pi * width**2 * beads.shape[1])


def transfer(defoci, pixels, pixel_size):
    """(n, N, N // 2 + 1) CTFs in the layout of `rfft2`, without spherical aberration, astigmatism or an envelope."""
    squares = np.fft.fftfreq(pixels, pixel_size)[:, None] ** 2 + np.fft.rfftfreq(pixels, pixel_size) ** 2
    phase = np.pi * WAVELENGTH * np.multiply.outer(defoci, squares)
    return np.sqrt(1 - AMPLITUDE_CONTRAST**2) * np.sin(phase) + AMPLITUDE_CONTRAST * np.cos(phase)


def signal_sd(clean):
    """(n,) sample standard deviations within the circle that fits the box."""
    pixels = clean.shape[-1]
    offsets = np.arange(pixels) - (pixels - 1) / 2
    return clean[:, np.hypot(offsets[:, None], offsets) < pixels / 2].std(axis=1, ddof=1)


def simulate(conformers, index, rng, snr, pixels=64, pixel_size=3.0, width=3.0, defocus=(0.5, 2.0), shift=6.0):
    """Standardised float32 images (n, N, N) of `conformers[index]`, and their defoci (n,).

    `conformers` is (M, beads, 3), `snr` is a ratio of variances, a number or (n,), and `defocus` is in micrometres.
    """
    count = len(index)
    rotations = Rotation.from_quat(rng.normal(size=(count, 4))).as_matrix()
    shifts = rng.uniform(-shift, shift, (count, 1, 2))
    defoci, snr = 1e4 * rng.uniform(*defocus, count), np.broadcast_to(snr, count)
    images = np.empty((count, pixels, pixels), np.float32)
    for start in range(0, count, BATCH):
        rows = slice(start, start + BATCH)
        beads = conformers[index[rows]] @ rotations[rows, :2].transpose(0, 2, 1) + shifts[rows]
        spectra = np.fft.rfft2(project(beads, pixels, pixel_size, width))
        clean = np.fft.irfft2(spectra * transfer(defoci[rows], pixels, pixel_size), (pixels, pixels))
        noisy = clean + rng.normal(size=clean.shape) * (signal_sd(clean) / np.sqrt(snr[rows]))[:, None, None]
        images[rows] = (noisy - noisy.mean(axis=(1, 2), keepdims=True)) / noisy.std(axis=(1, 2), ddof=1, keepdims=True)
    return images, defoci


def write_stack(folder, images, defoci, pixel_size):
    """Write particles.mrcs and a RELION 3.1 particles.star, and give the latter's path."""
    (folder := Path(folder)).mkdir(parents=True, exist_ok=True)
    with mrcfile.new(folder / "particles.mrcs", np.asarray(images, np.float32), overwrite=True) as stack:
        stack.set_image_stack()
        stack.voxel_size = pixel_size
    optics = {
        "rlnOpticsGroup": 1,
        "rlnOpticsGroupName": "opticsGroup1",
        "rlnVoltage": KILOVOLTS,
        "rlnSphericalAberration": 0.0,
        "rlnAmplitudeContrast": AMPLITUDE_CONTRAST,
        "rlnImagePixelSize": float(pixel_size),
        "rlnImageSize": images.shape[-1],
        "rlnImageDimensionality": 2,
    }
    particles = {
        "rlnImageName": [f"{number:06d}@particles.mrcs" for number in range(1, len(images) + 1)],
        "rlnDefocusU": defoci,
        "rlnDefocusV": defoci,
        "rlnDefocusAngle": 0.0,
        "rlnOpticsGroup": 1,
    }
    starfile.write({"optics": pd.DataFrame([optics]), "particles": pd.DataFrame(particles)}, folder / "particles.star")
    return folder / "particles.star"
