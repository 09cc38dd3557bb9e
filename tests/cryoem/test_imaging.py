import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from scipy import constants, stats
from scipy.spatial.transform import Rotation

from remcmpi.cryoem.imaging import Ranges, Scene, clean_images, clean_spectra, images
from remcmpi.cryoem.optics import Optics, transfer
from remcmpi.cryoem.projection import project, random_rotations
from remcmpi.errors import InputError

DATA = Path(__file__).resolve().parents[3] / "shared" / "data" / "cryoem"
BLOBS = np.random.default_rng(0).normal(0, 8, (3, 37, 3)).astype(np.float32)


def wavelength(kilovolts):
    energy, rest = 1e3 * kilovolts * constants.e, constants.m_e * constants.c**2
    return 1e10 * constants.h * constants.c / np.sqrt(energy * (energy + 2 * rest))


def plain_transfer(optics, pixels, pixel_size):
    u, v, angle, voltage, aberration, contrast, phase_shift, b_factor = (field[:, None, None] for field in optics)
    x, y = np.meshgrid(np.fft.rfftfreq(pixels, pixel_size), np.fft.fftfreq(pixels, pixel_size))
    length = 12.2643247 / np.sqrt(1e3 * voltage * (1 + 0.978466e-3 * voltage))
    assert np.allclose(length, wavelength(voltage), rtol=1e-5)  # RELION's constants are a little old
    square, azimuth = x**2 + y**2, np.arctan2(y, x) - np.radians(angle)
    defocus = u * np.cos(azimuth) ** 2 + v * np.sin(azimuth) ** 2
    chi = np.pi * length * square * (defocus - 1e7 * aberration * length**2 * square / 2) + np.radians(phase_shift)
    return (np.sqrt(1 - contrast**2) * np.sin(chi) + contrast * np.cos(chi)) * np.exp(-b_factor * square / 4)


def plain_projection(points, rotation, shift, width, pixels, pixel_size):
    places = (points @ rotation.T)[:, :2] + shift
    x, y = np.exp(-(((np.arange(pixels) - pixels // 2) * pixel_size - places.T[..., None]) ** 2) / (2 * width**2))
    return y.T @ x / (2 * np.pi * width**2 * len(points))


def signal(clean):
    """The sample standard deviation within the disc."""
    pixels = clean.shape[-1]
    disc = np.hypot(*(np.indices((pixels, pixels)) - (pixels - 1) / 2)) < pixels / 2
    return clean[..., disc].std(axis=-1, ddof=1)


def error(found, expected):
    """As a share of the peak."""
    return np.abs(found - expected).max() / np.abs(expected).max()


@pytest.mark.parametrize("number", range(8))
def test_images_match_cryosbi(number):
    if not (DATA / "reference").is_dir():
        pytest.skip("the cryoSBI images are not in ../shared/data")
    given = json.loads((DATA / "reference" / "params.json").read_text())["images"][number]
    with np.load(DATA / "reference" / "images.npz") as theirs:  # their first axis is x
        projection, after_ctf = (theirs[f"{given['name']}_{stage}"].T for stage in ("projection", "after_ctf"))
    conformers = np.load(DATA / "hsp90" / "hsp90_models.npy").transpose(0, 2, 1)
    defocus = 1e4 * given["defocus_um"] * 0.019866 / wavelength(300)
    optics = Optics(*np.array([[defocus, defocus, 0, 300, 0, given["amp"], 0, 2 * given["b_factor_A2"]]]).T)
    rotation = Rotation.from_quat(np.roll(given["quaternion_wxyz"], -1)).as_matrix()
    fields = given["conformer"], rotation, given["shift_A"], given["sigma_A"], given["snr"]
    scene, box = Scene(*(np.array([field]) for field in fields), optics), (given["n_pixels"], given["pixel_size_A"])
    clean = clean_images(conformers, scene, *box)[0] / -given["amp"]
    assert error(project(conformers, *scene[:4], *box)[0], projection) < 1e-3
    assert error(clean, after_ctf) < 1e-3
    assert signal(clean) / np.sqrt(given["snr"]) == pytest.approx(given["noise_std"], rel=1e-3)


@pytest.mark.parametrize(("pixels", "pixel_size", "tolerance"), [(64, 3.0, 1e-4), (50, 1.0, 1e-3), (6, 2.0, 1e-4)])
def test_transfer_matches_its_formula(pixels, pixel_size, tolerance):
    wide = {"astigmatism": (0, 0.5), "voltage": (100, 300), "phase_shift": (0, 180), "b_factor": (0, 10)}
    optics = Ranges(defocus=(0.3, 10), **wide).draw(np.zeros(50, int), np.random.default_rng(1)).optics
    found = transfer(optics, pixels, pixel_size)
    assert found.dtype == np.float32
    assert error(found, plain_transfer(optics, pixels, pixel_size)) < tolerance


@pytest.mark.parametrize("pixels", [64, 70])
@pytest.mark.parametrize("width", [0.4, 1.0, 1.5, 1.7, 2.2, 5.0])
@pytest.mark.parametrize("beads", [1, 37])
def test_projections_match_their_formula(pixels, width, beads):
    scene = Ranges(width=(width, width)).draw(np.arange(3), np.random.default_rng(2))
    found = project(BLOBS[:, :beads], *scene[:4], pixels, 1.5)
    for i in range(3):
        expected = plain_projection(BLOBS[i, :beads], scene.rotation[i], scene.shift[i], width, pixels, 1.5)
        assert error(found[i], expected) < 3e-3


@pytest.mark.parametrize("pixels", [2, 10, 16])
def test_the_edge_of_the_box_cuts_beads_off(pixels):
    cloud = np.random.default_rng(3).uniform(-20, 20, (1, 3000, 3))
    found = project(cloud, [0, 0], [np.eye(3)] * 2, np.zeros((2, 2)), [1.0, 1.0], pixels, 1.0)
    assert error(found, plain_projection(cloud[0], np.eye(3), 0, 1.0, pixels, 1.0)) < 1e-3


@pytest.mark.parametrize("far", [100.0, -100.0, 1e30, -1e30, np.inf, -np.inf, np.nan])
@pytest.mark.parametrize("axis", [0, 1])
def test_distant_beads_are_dropped(far, axis):
    points = np.zeros((1, 2, 3))
    points[0, 1, axis] = far
    pose = [0], [np.eye(3)], [[0, 0]], [2.0]
    assert error(2 * project(points, *pose, 18, 2.0), project(points[:, :1], *pose, 18, 2.0)) < 1e-6


def test_a_shift_moves_x_along_the_last_axis():
    scene = Ranges(shift=0).draw([0], np.random.default_rng(4))
    moved = clean_images(BLOBS, scene._replace(shift=np.array([[6.0, -9.0]])), 48, 3.0)
    assert error(moved, np.roll(clean_images(BLOBS, scene, 48, 3.0), (-3, 2), axis=(1, 2))) < 1e-3


def test_clean_images_are_filtered_projections_in_any_batch():
    scene = Ranges().draw(np.arange(100) % 3, np.random.default_rng(5))
    expected = np.fft.rfft2(project(BLOBS, *scene[:4], 64, 3.0)) * plain_transfer(scene.optics, 64, 3.0)
    spectra, clean = clean_spectra(BLOBS, scene, 64, 3.0), clean_images(BLOBS, scene, 64, 3.0)
    assert (spectra.dtype, clean.dtype) == (np.complex64, np.float32)
    assert error(spectra, expected) < 1e-4
    assert error(clean, np.fft.irfft2(expected)) < 1e-4
    assert (spectra[:, 0, 0].real > 0).all()


@pytest.mark.parametrize("pixels", [30, 64])
def test_noise_is_white_and_as_strong_as_stated(pixels):
    scene = Ranges(snr=(0.5, 5)).draw(np.arange(300) % 3, np.random.default_rng(6))
    noisy = images(BLOBS, scene, pixels, 3.0, np.random.default_rng(7))
    assert np.array_equal(noisy, images(BLOBS, scene, pixels, 3.0, np.random.default_rng(7)))
    assert np.allclose(noisy.mean(axis=(1, 2)), 0, atol=1e-5)
    assert np.allclose(noisy.std(axis=(1, 2), ddof=1), 1, atol=1e-5)
    clean = clean_images(BLOBS, scene, pixels, 3.0)
    clean -= clean.mean(axis=(1, 2), keepdims=True)
    gain = (noisy * clean).sum(axis=(1, 2)) / (clean**2).sum(axis=(1, 2))
    noise = (noisy / gain[:, None, None] - clean) * (np.sqrt(scene.snr) / signal(clean))[:, None, None]
    assert noise.std() == pytest.approx(1, abs=0.01)
    assert abs(stats.kurtosis(noise, axis=None)) < 0.1
    assert all(abs((noise * np.roll(noise, 1, axis)).mean()) < 0.01 for axis in range(3))


def test_an_empty_box_holds_only_noise():
    rng = np.random.default_rng(8)
    scene = Ranges().draw([0], rng)._replace(shift=np.array([[1e4, 0]]))
    assert images(BLOBS, scene, 32, 3.0, rng).std(ddof=1) == pytest.approx(1, abs=1e-5)
    assert images(BLOBS, Ranges().draw([], rng), 32, 3.0, rng).shape == (0, 32, 32)


def test_rotations_are_uniform():
    rotations = random_rotations(np.random.default_rng(9), 5000)
    assert np.allclose(np.linalg.det(rotations), 1)
    assert all(stats.kstest(entry, "uniform", (-1, 2)).pvalue > 1e-3 for entry in rotations.reshape(-1, 9).T)
    angles = Rotation.from_matrix(rotations).magnitude()
    assert stats.kstest(angles, lambda angle: (angle - np.sin(angle)) / np.pi).pvalue > 1e-3


def test_scenes_fill_their_ranges():
    ranges = Ranges(voltage=(200, 300), phase_shift=(10, 90))
    scene = ranges.draw(np.zeros(3000, int), np.random.default_rng(10))
    u, v, angle = scene.optics[:3]
    drawn = [
        (np.log(scene.snr), np.log(ranges.snr)),
        (scene.width, ranges.width),
        (scene.shift.ravel(), (-6, 6)),
        ((u + v) / 2e4, ranges.defocus),
        ((u - v) / 1e4, ranges.astigmatism),
        (angle, (0, 180)),
        *((getattr(scene.optics, name), getattr(ranges, name)) for name in Optics._fields[3:]),
    ]
    assert all(stats.kstest(values, "uniform", (low, high - low)).pvalue > 1e-3 for values, (low, high) in drawn)
    assert Ranges(**json.loads(json.dumps(asdict(ranges)))) == ranges


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"snr": (0, 1)}, "snr must be finite and above 0"),
        ({"width": (1, np.inf)}, "width must be finite"),
        ({"defocus": (5000, 20000)}, "micrometres"),
        ({"defocus": (2, 1)}, "low value first"),
        ({"voltage": 300}, "a low and a high value"),
        ({"amplitude_contrast": (7, 10)}, "amplitude contrast must be finite and between 0 and 1"),
        ({"shift": -1}, "shift must be"),
        ({"shift": (0, 1)}, "shift must be"),
    ],
)
def test_bad_ranges_are_refused(given, message):
    with pytest.raises(InputError, match=message):
        Ranges(**given)


def test_bad_scenes_are_refused():
    rng = np.random.default_rng(11)
    scene = Ranges().draw([0, 2], rng)
    for pixels in 33, 0, -2:
        with pytest.raises(InputError, match="even number of pixels"):
            images(BLOBS, scene, pixels, 3.0, rng)
    with pytest.raises(ValueError, match="one of the 2 conformers"):
        images(BLOBS[:2], scene, 32, 3.0, rng)
    with pytest.raises(ValueError, match=r"\(M, beads, 3\)"):
        images(BLOBS.transpose(0, 2, 1), scene, 32, 3.0, rng)
    with pytest.raises(ValueError, match="as many rotations"):
        images(BLOBS, scene._replace(shift=scene.shift[:1]), 32, 3.0, rng)
