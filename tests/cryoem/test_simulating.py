"""Simulated stacks and their tables."""

import signal

import mrcfile
import numpy as np
import pytest
import starfile
from jobs import remcmpi
from scipy.spatial.transform import Rotation

from remcmpi import InputError, Interrupted
from remcmpi.cryoem import simulate_particles
from remcmpi.cryoem.imaging import Ranges, Scene, clean_images
from remcmpi.cryoem.particles import read_particles
from remcmpi.cryoem.simulating import chosen_ranges

POINTS = np.random.default_rng(0).normal(0, 8, (4, 20, 3))
POINTS -= POINTS.mean(1, keepdims=True)


@pytest.fixture
def models(tmp_path):
    np.save(path := tmp_path / "models.npy", POINTS)
    return path


def test_chosen_ranges_keep_the_base():
    options = {"snr": 0.1, "defocus": [1, 3], "shift": 0, "width": None, "seed": 1}
    assert chosen_ranges(options, Ranges(width=(3, 3))) == Ranges((0.1, 0.1), (1, 3), width=(3, 3), shift=0)
    assert options == {"seed": 1}


def test_the_table_with_poses_describes_the_images(models, tmp_path):
    star = simulate_particles(models, tmp_path / "a b.mrcs", 6, poses=True, pixels=32, snr=1e6, width=3, seed=1)
    particles, table = read_particles(star), starfile.read(star)["particles"]
    rotations = Rotation.from_euler("ZYZ", table[["rlnAngleRot", "rlnAngleTilt", "rlnAnglePsi"]], degrees=True).inv()
    conformer, snr = table.remcmpiTrueConformer.to_numpy(), table.remcmpiTrueSnr.to_numpy()
    scene = Scene(conformer, rotations.as_matrix(), particles.origins, np.full(6, 3.0), snr, particles.optics)
    assert particles.stack_paths() == [tmp_path / "a b.mrcs"]
    for image, clean in zip(mrcfile.read(tmp_path / "a b.mrcs"), clean_images(POINTS, scene, 32, 3.0), strict=True):
        assert np.corrcoef(image.ravel(), clean.ravel())[0, 1] > 0.9999


def test_populations_and_contrast(models, tmp_path):
    common = {"count": 3000, "pixels": 24, "seed": 2}
    optics, equal = starfile.read(simulate_particles(models, tmp_path / "equal", **common)).values()
    assert np.bincount(equal.remcmpiTrueConformer) / 3000 == pytest.approx([0.25] * 4, abs=0.03)
    assert len(optics) == 1
    assert not equal.rlnCtfBfactor.any()
    assert not [label for label in equal if label.startswith(("rlnOrigin", "rlnAngle"))]
    mixed = simulate_particles(models, tmp_path / "mixed.star", populations={0: 70, 3: 30}, invert=True, **common)
    shares = np.bincount(starfile.read(mixed)["particles"].remcmpiTrueConformer) / 3000
    assert shares == pytest.approx([0.7, 0, 0, 0.3], abs=0.03)
    assert mrcfile.read(tmp_path / "equal/particles.mrcs")[:, 10:15, 10:15].mean() > 0.3
    assert mrcfile.read(tmp_path / "mixed.mrcs")[:, 10:15, 10:15].mean() < -0.3


def test_ranks_write_the_same_bytes(models, tmp_path):
    simulate_particles(models, tmp_path / "one", 600, snr=0.1, defocus=(1, 3), seed=3)
    options = "--count", 600, "--seed", 3, "--defocus", 1, 3, "--snr", 0.1
    remcmpi("cryo", "simulate", *options, models, "--out", tmp_path / "two", ranks=2)
    for name in "particles.star", "particles.mrcs":
        assert (tmp_path / "one" / name).read_bytes() == (tmp_path / "two" / name).read_bytes()


def test_a_signal_leaves_nothing(models, tmp_path):
    with pytest.raises(Interrupted):
        simulate_particles(models, tmp_path / "out", 600, progress=lambda *_: signal.raise_signal(signal.SIGTERM))
    assert list(tmp_path.iterdir()) == [models]


@pytest.mark.parametrize(
    ("out", "options", "cause"),
    [
        ("mine.star", {}, "mine.mrcs: already exists"),
        ("mine.mrcs/below", {}, "below: cannot be made a folder"),
        ("new.mrc", {}, "must be a .star or .mrcs"),
        ("new", {"populations": {4: 1}}, "run from 0 to 3"),
        ("new", {"populations": {1: 0}}, "not all 0"),
        ("new", {"pixels": 33}, "even number"),
        ("new", {"snr": (1, 0.1)}, "low value first"),
        ("new", {"count": 10**9, "pixels": 2048}, "GB are free"),
        ("new", {"sharpness": 1}, "no option 'sharpness'"),
    ],
)
def test_refusals_write_nothing(models, tmp_path, out, options, cause):
    (tmp_path / "mine.mrcs").write_text("mine")
    with pytest.raises(InputError, match=cause):
        simulate_particles(models, tmp_path / out, **options)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["mine.mrcs", "models.npy"]
    assert (tmp_path / "mine.mrcs").read_text() == "mine"
