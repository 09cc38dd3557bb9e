"""Simulated cryo-EM images beside cryojax's: the same CTF, and hsp90 images a second on one core."""

import os
import sys
import time

import common

common.on_one_core()
os.environ["JAX_PLATFORMS"] = "cpu"

import cryojax
import cryojax.simulator as cxs
import jax
import jax.numpy as jnp
import numpy as np
from cryojax.constants import wavelength_from_kilovolts
from cryojax.ndimage import FourierGaussian, make_frequency_grid
from scipy.spatial.transform import Rotation

from remcmpi.cryoem.imaging import Ranges, clean_images, images
from remcmpi.cryoem.optics import transfer

HSP90 = common.SHARED / "data" / "cryoem" / "hsp90" / "hsp90_models.npy"
BOX = 192.0  # angstrom
BATCHES = 1, 8, 64


def their_microscope(optics):
    """cryojax measures the astigmatism's angle from y towards x, and its CTF has the opposite sign."""
    u, v, angle, _, aberration, amplitude_contrast, phase_shift, b_factor = optics
    ctf = cxs.AstigmaticCTF((u + v) / 2, u - v, 90 - angle, aberration)
    return cxs.ContrastTransferTheory(ctf, FourierGaussian(1.0, b_factor), amplitude_contrast, phase_shift)


def ctf_difference(rng):
    ranges = Ranges(defocus=(0.5, 3), astigmatism=(0, 0.3), voltage=(200, 300), phase_shift=(0, 180))
    optics = ranges.draw(np.zeros(20, int), rng).optics

    def theirs(optics):
        # cryojax rounds the wavelength's constant to 12.2639, which alone would move the outer rings by 0.01.
        wavelength = wavelength_from_kilovolts(optics.voltage) * (12.2643247 / 12.2639)
        microscope, grid = their_microscope(optics), make_frequency_grid((128, 128), 1.5)
        ctf = microscope.ctf(grid, wavelength, microscope.amplitude_contrast_ratio, microscope.phase_shift)
        return -ctf * microscope.envelope(grid)

    return np.abs(jax.jit(jax.vmap(theirs))(optics) - transfer(optics, 128, 1.5)).max()


def their_simulator(conformers, pixels, spread):
    """Noise-free, which favours cryojax. Each Gaussian covers `spread` pixels a side, or the whole box if None."""
    conformers, integrator = (
        jnp.asarray(conformers),
        cxs.GaussianMixtureProjection(sampling_mode="point", n_spread=spread),
    )
    config = cxs.BasicImageConfig((pixels, pixels), BOX / pixels, 300.0, precompute_mode="rfft")

    def image(scene):  # the rotation is a quaternion here
        volume = cxs.GaussianMixtureVolume(conformers[scene.conformer], 1 / conformers.shape[1], scene.width**2)
        pose, microscope = cxs.QuaternionPose(*scene.shift, scene.rotation), their_microscope(scene.optics)
        return cxs.make_image_model(volume, config, pose, microscope, integrator, translate_mode="atom").simulate()

    return jax.jit(jax.vmap(image))


def rate(make, count):
    """Images a second of CPU time, in the best of three spells after compiling."""
    make()
    rates = []
    for _ in range(3):
        start, made = time.process_time(), 0
        while (spent := time.process_time() - start) < 0.15:
            make()
            made += count
        rates.append(made / spent)
    return max(rates)


def their_best(conformers, pixels, rng):
    """The rate, and the options that gave it."""
    window = 2 * int(np.ceil(3 * Ranges().width[1] * pixels / BOX))  # three standard deviations: 1% of the peak
    results = []
    for spread in None, window:
        simulate = their_simulator(conformers, pixels, spread)
        for batch in BATCHES:
            scene = Ranges().draw(rng.integers(len(conformers), size=batch), rng)
            quaternions = np.roll(Rotation.from_matrix(scene.rotation).as_quat(), 1, axis=1)
            theirs = jax.device_put(scene._replace(rotation=quaternions))
            ours = clean_images(conformers, scene, pixels, BOX / pixels)
            agreement = np.corrcoef(ours.ravel(), -np.ravel(simulate(theirs)))[0, 1]
            assert agreement > 0.999, f"the two simulators make different images: correlation {agreement:.4f}"
            speed = rate(lambda simulate=simulate, theirs=theirs: simulate(theirs).block_until_ready(), batch)
            results.append((speed, f"n_spread={spread}, batches of {batch}"))
    return max(results)


def our_rate(conformers, pixels, rng):
    def make():
        scene = Ranges().draw(rng.integers(len(conformers), size=256), rng)
        return images(conformers, scene, pixels, BOX / pixels, rng)

    return rate(make, 256)


if not HSP90.is_file():
    sys.exit(f"This needs cryoSBI's hsp90 conformers in {HSP90}")
hsp90, generator = np.ascontiguousarray(np.load(HSP90).transpose(0, 2, 1)), np.random.default_rng(0)
difference = ctf_difference(generator)
common.target(f"the CTF is within 0.001 of cryojax's: {difference:.1e}", difference < 1e-3)
for size in 64, 128:
    (peer, options), own = their_best(hsp90, size, generator), our_rate(hsp90, size, generator)
    print(f"{size:3} pixels: remcmpi, with noise {own:7,.0f} images a second ({1e6 / own:.0f} us each)")
    print(f"{size:3} pixels: cryojax {cryojax.__version__:11} {peer:7,.0f} images a second ({options})")
    common.target(f"at least 3 times cryojax at {size} pixels: {own / peer:.1f}", own / peer >= 3)
common.finish()
