import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import fft
from scipy.special import jv

from remcmpi.cryoem.embedding import Embedding
from remcmpi.cryoem.imaging import Ranges, clean_images
from remcmpi.cryoem.optics import transfer
from remcmpi.cryoem.preparing import CONDITIONS, Disc, Lens, inverted
from remcmpi.cryoem.verdicts import Verdicts
from remcmpi.errors import InputError

DISC = Disc(45.0, 12.0, (5e3, 1e4))
BEADS = np.random.default_rng(0).normal(0, 11, (1, 40, 3))
SCENE = Ranges(defocus=(0.5, 1.0), astigmatism=(0.1, 0.2), width=(4, 4)).draw(
    np.zeros(6, int), np.random.default_rng(1)
)


def features(images, pixel_size, optics=SCENE.optics, origins=None, flipped=False):
    lens = Lens(DISC, images.shape[1], pixel_size)
    return lens.features(lens.spectra(images, None, origins), optics, flipped)[:, :-CONDITIONS]


def assert_alike(first, second, tolerance):
    """The coefficients have a mean square of 1."""
    assert np.sqrt(((first - second) ** 2).mean(axis=1)).max() < tolerance


def test_a_bessel_function_has_one_coefficient():
    x, y = np.meshgrid(*[(np.arange(64) - 32) * 2.0] * 2)
    r, order, k = np.hypot(x, y) / DISC.radius, 3, 1
    image = jv(order, DISC.zeros[order][k] * r) * np.sin(order * np.arctan2(y, x)) * (r < 1)
    cosines, sines = features(image[None].astype(np.float32), 2.0, None).reshape(2, -1)
    expected = np.zeros_like(sines)
    expected[sum(map(len, DISC.zeros[:order])) + k] = 1
    np.testing.assert_allclose(np.abs([cosines, sines]) / np.sqrt(2 * len(sines)), [0 * expected, expected], atol=0.02)


@pytest.mark.parametrize(("box", "pixel_size"), [(128, 1.5), (200, 1.3), (48, 4.1), (97, 2.0), (160, 3.0)])
def test_the_box_and_the_pixel_size_do_not_matter(box, pixel_size):
    images = clean_images(BEADS, SCENE, box + box % 2, pixel_size)[:, box % 2 :, box % 2 :]
    assert_alike(features(images, pixel_size), features(clean_images(BEADS, SCENE, 64, 3.0), 3.0), 0.05)


def test_the_scale_and_the_mean_do_not_matter():
    images = clean_images(BEADS, SCENE, 64, 3.0)
    assert_alike(features(1e9 * images + 1e6, 3.0), features(images, 3.0), 1e-3)


def test_origins_move_a_particle_to_the_middle():
    shifts = np.random.default_rng(2).uniform(-25, 25, (6, 2))
    moved, centred = (clean_images(BEADS, SCENE._replace(shift=each), 64, 3.0) for each in (shifts, 0 * shifts))
    assert_alike(features(moved, 3.0, origins=shifts), features(centred, 3.0), 0.01)


def test_flipped_phases_are_not_flipped_again():
    images = clean_images(BEADS, SCENE, 64, 3.0)
    flipped = fft.irfft2(fft.rfft2(images) * np.sign(transfer(SCENE.optics, 64, 3.0)))
    assert_alike(features(flipped, 3.0, flipped=True), features(images, 3.0), 1e-3)


def test_whitening_undoes_the_noise_of_the_ice():
    lens, white = Lens(DISC, 64, 3.0), np.random.default_rng(3).standard_normal((300, 64, 64), np.float32)
    colour = 1 + 3 * np.exp(-np.hypot(fft.fftfreq(64)[:, None], fft.rfftfreq(64)) / 0.1)
    coloured = fft.irfft2(fft.rfft2(white) * colour).astype(np.float32)
    before, after = (
        np.abs(lens.spectra(coloured, w) / lens.spectra(white, None))[0] for w in (None, lens.whitening(coloured))
    )
    assert before.std() / before.mean() > 0.2
    assert after.std() / after.mean() < 0.02


def test_masked_and_blank_images_are_not_whitened():
    lens, radii = Lens(DISC, 64, 3.0), np.hypot(*np.mgrid[-32:32, -32:32])
    noise = np.random.default_rng(4).standard_normal((20, 64, 64), np.float32)
    assert lens.whitening(noise * (radii < 14)) is None
    assert lens.whitening(0 * noise) is None
    assert not features(np.full((6, 70, 70), 0.1, np.float32), 3.0).any()


@pytest.mark.parametrize(
    ("box", "pixel_size", "cause"), [(40, 2.0, "80 A wide.*need 90"), (64, 6.5, "too coarse"), (999, 3, "limit")]
)
def test_a_box_that_cannot_be_matched(box, pixel_size, cause):
    with pytest.raises(InputError, match=cause):
        DISC.check(box, pixel_size)


def test_the_embedding_ignores_turns_and_mirrors_but_not_the_contrast():
    torch.manual_seed(0)
    lens, embedding = Lens(DISC, 63, 3.0), Embedding(DISC, 32, 1)
    image = np.random.default_rng(5).standard_normal((63, 63), np.float32)
    x = lens.features(lens.spectra(np.array([image, image[::-1, ::-1], image[::-1]]), None), None)
    with torch.no_grad():
        embedded = embedding(torch.tensor(np.concatenate([x, inverted(x[:1])])))
    *same, other = (embedded[1:] - embedded[0]).norm(dim=1)
    assert max(same) < 0.1 * other


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.integers(2, 30), st.floats(0.01, 0.99))
def test_quantiles_invert_the_distribution(seed, conformers, level):
    posterior = np.random.default_rng(seed).dirichlet(np.full(conformers, 0.2), 5).astype(np.float32)
    found = Verdicts(posterior, np.linspace(-100, 100, 5), np.zeros((5, 2)))
    below = (posterior * np.clip(found.quantile(level)[:, None] + 0.5 - np.arange(conformers), 0, 1)).sum(axis=1)
    np.testing.assert_allclose(below, level, atol=1e-4)
    likelihoods = found.likelihoods()
    np.testing.assert_allclose(likelihoods.sum(axis=1), 1, atol=1e-5)
    assert likelihoods[2, -1] == pytest.approx(likelihoods[2, :-1].mean(), rel=1e-4)  # where the oddness is 0
