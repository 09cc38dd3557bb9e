"""From conformers to populations, on a hinge whose three states a few seconds of training tell apart."""

import json
import os
import shutil
import signal

import mrcfile
import numpy as np
import pandas as pd
import plain_images
import pytest
import starfile
from jobs import remcmpi

from remcmpi.cryoem import infer_particles, resume_training, simulate_particles, train_estimator
from remcmpi.cryoem.result import flagged, read_assessment, read_findings
from remcmpi.cryoem.training import checked_training
from remcmpi.errors import InputError
from remcmpi.runs.interrupts import Interrupted

REAL = plain_images.HSP90.parents[1] / "particles"
SMALL = {"pixels": 32, "snr": (0.3, 2), "shift": 2, "seed": 1}
needs_data = pytest.mark.skipif(not REAL.is_dir(), reason="the real data sets are not in ../shared/data")


def hinge():
    arm, angles = np.linspace(4, 26, 8)[:, None], np.radians([25, 50, 85])
    points = np.array([[*arm * [np.cos(a), np.sin(a), 0], *arm * [np.cos(a), -np.sin(a), 0]] for a in angles])
    return points - points.mean(axis=1, keepdims=True)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    np.save(path := tmp_path_factory.mktemp("hinge") / "hinge.npy", hinge())
    return path


@pytest.fixture(scope="module")
def estimator(models):
    return train_estimator(models, models.with_name("estimator"), images=50_000, **SMALL)


def stack(folder, index, conformers=None, sign=1, pixels=32, pixel_size=3.0, snr=1.0):
    """By the simulator that shares no code with the training's."""
    conformers, rng = hinge() if conformers is None else conformers, np.random.default_rng(2)
    images, defoci = plain_images.simulate(conformers, index, rng, snr, pixels, pixel_size, shift=2.0)
    folder.mkdir(exist_ok=True)
    return plain_images.write_stack(folder, sign * images, defoci, pixel_size)


def inferred(estimator, table, **options):
    folder = infer_particles(estimator, table, out := table.with_name("results.csv"), seed=1, **options)
    return pd.read_csv(out), read_findings(folder)


def test_the_assessment_finds_an_accurate_and_calibrated_estimator(estimator):
    found = read_assessment(estimator)
    errors = [np.sqrt(((mean - found.truth) ** 2).mean()) for mean in (found.mean, found.blind_mean)]
    assert errors[0] < errors[1] < 0.6 * np.std([0, 1, 2])
    assert np.mean(abs(found.rank - 0.5) < 0.45) == pytest.approx(0.9, abs=0.03)
    np.testing.assert_allclose(np.bincount(found.truth) / len(found.truth), 1 / 3, atol=0.02)
    assert flagged(found.oddness, found.oddness)[1].mean() <= 0.01
    assert flagged(found.oddness, found.decoy_oddness)[1].mean() > 0.7
    along_the_hinge = np.abs(found.view[:, 2]) > 0.8  # the shortest axis, from which the angle is plain to see
    assert np.abs(found.mean - found.truth)[along_the_hinge].mean() < 0.5 * np.abs(found.mean - found.truth).mean()


def test_populations_are_recovered_where_the_histogram_is_biased(estimator, tmp_path):
    index = np.repeat([0, 2], [1400, 600])
    rows, found = inferred(estimator, stack(tmp_path, index))
    np.testing.assert_allclose(found.populations.mean(axis=0), [0.7, 0, 0.3, 0], atol=0.04)
    assert found.histogram[1] > max(0.04, 3 * found.populations[:, 1].mean())
    assert (found.checks["fits_data"], found.checks["contrast"], found.checks["notes"]) == (True, "bright", [])
    assert (rows.best == index).mean() > 0.75
    np.testing.assert_allclose(rows[["p_0", "p_1", "p_2"]] @ np.arange(3), rows["mean"], atol=2e-3)


def test_a_dark_stack_is_noticed_and_gives_the_same_rows(estimator, tmp_path):
    index = np.arange(60) % 3
    bright, _ = inferred(estimator, stack(tmp_path / "bright", index))
    dark, found = inferred(estimator, table := stack(tmp_path / "dark", index, sign=-1))
    pd.testing.assert_frame_equal(dark, bright)
    assert found.checks["contrast"] == "dark"
    _, forced = inferred(estimator, table, contrast="bright")  # which also replaces the earlier results
    assert not forced.checks["fits_data"]
    assert "looks dark" in forced.checks["notes"][0]


def test_another_box_and_pixel_size(estimator, tmp_path):
    index = np.arange(150) % 3
    rows, found = inferred(estimator, stack(tmp_path, index, pixels=90, pixel_size=1.7, snr=0.13))
    assert found.checks["fits_data"]
    assert (rows.best == index).mean() > 0.7


def test_another_molecule_is_flagged(estimator, tmp_path):
    shapes = np.concatenate([hinge()[1:2], np.random.default_rng(0).normal(0, 16, (1, 16, 3))])
    rows, found = inferred(estimator, stack(tmp_path, index := np.arange(200) % 2, shapes))
    assert not found.checks["fits_data"]
    assert rows.outlier[index == 1].mean() > 0.7
    assert rows.outlier[index == 0].mean() < 0.05


def test_blank_images_are_outliers_with_a_flat_posterior(estimator, tmp_path):
    table = stack(tmp_path, np.arange(100) % 3, sign=(np.arange(100) >= 9)[:, None, None])
    rows, found = inferred(estimator, table)
    assert rows.outlier[:9].all()
    np.testing.assert_allclose(rows["mean"][:9], 1)
    assert "are outliers" in found.checks["notes"][0]


def test_two_ranks_add_the_same_columns_to_the_users_table(estimator, models, tmp_path):
    table = simulate_particles(models, tmp_path / "stack", 600, **SMALL, poses=True)
    rows, _ = inferred(estimator, table)
    remcmpi("cryo", "infer", estimator, table, "--out", out := tmp_path / "out.star", "--seed", 1, ranks=2)
    before, after = (starfile.read(path)["particles"] for path in (table, out))
    pd.testing.assert_frame_equal(after[before.columns], before)
    np.testing.assert_allclose(after.remcmpiMean, rows["mean"], atol=1e-6)
    assert (after.remcmpiBest == after.remcmpiTrueConformer).mean() > 0.7
    assert json.loads(remcmpi("summary", out, "--json").stdout)["particles"] == 600


def test_a_bare_stack_needs_a_pixel_size(estimator, tmp_path):
    images = plain_images.simulate(hinge(), np.zeros(1, int), np.random.default_rng(0), 1.0, 32, shift=0)[0]
    mrcfile.write(path := tmp_path / "one.mrcs", images)
    with pytest.raises(InputError, match=r"one\.mrcs: .*--pixel-size"):
        inferred(estimator, path)
    rows, found = inferred(estimator, path, pixel_size=3)
    assert (len(rows), found.checks["ctf_known"]) == (1, False)


@pytest.mark.parametrize(
    ("damage", "options", "cause"),
    [
        (lambda path: path.unlink(), {}, "is missing"),
        (lambda path: os.truncate(path, 5000), {}, "truncated|cut short"),
        (None, {"pixel_size": 1.0}, "32 A wide"),
        (None, {"pixel_size": 9.0}, "too coarse"),
        (None, {"contrast": "grey"}, "bright or dark"),
    ],
)
def test_bad_particles_leave_nothing(estimator, tmp_path, damage, options, cause):
    table = stack(tmp_path, np.arange(3))
    if damage:
        damage(next(tmp_path.glob("*.mrcs")))
    with pytest.raises(InputError, match=cause):
        inferred(estimator, table, **options)
    assert not list(tmp_path.glob("results*"))


@needs_data
@pytest.mark.parametrize("name", ["relion31.star", "empiar_10076_7.cs"])
def test_real_particles_are_no_hinge(estimator, tmp_path, name):
    assert not read_findings(infer_particles(estimator, REAL / name, tmp_path / "out.csv")).checks["fits_data"]


@needs_data
def test_a_table_gives_the_optics(models, tmp_path):
    options = {"particles": REAL / "relion31.6opticsgroups.star", "aberration": 2.0}
    ranges = checked_training(models, tmp_path / "out", False, options)[0].design.ranges
    particles = starfile.read(options["particles"])["particles"]
    defoci = (particles.rlnDefocusU + particles.rlnDefocusV) / 2e4
    np.testing.assert_allclose([ranges.voltage, ranges.aberration], [[200, 200], [2, 2]])
    np.testing.assert_allclose(ranges.defocus, [defoci.min(), defoci.max()])
    with pytest.raises(InputError, match=r"6opticsgroups.star: a box of 196 pixels"):
        checked_training(models, tmp_path / "out", False, options | {"shift": 120})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"pixels": 16, "pixel_size": 2}, "raise --pixels"),
        ({"images": 5}, "at least 1,000"),
        ({"colour": 1}, "no option"),
    ],
)
def test_a_training_that_cannot_be_leaves_no_folder(models, tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        train_estimator(models, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_a_stopped_training_resumes_without_its_inputs_to_the_same_estimator(models, tmp_path):
    def stop(standing):
        if standing.step == 5:
            signal.raise_signal(signal.SIGTERM)

    whole = train_estimator(models, tmp_path / "whole", images=1500, **SMALL)
    with pytest.raises(Interrupted):
        train_estimator(copy := shutil.copy(models, tmp_path), tmp_path / "cut", images=1500, progress=stop, **SMALL)
    with pytest.raises(InputError, match="options have changed"):
        train_estimator(copy, tmp_path / "cut", resume=True, **SMALL | {"shift": 3})
    (tmp_path / models.name).unlink()
    np.testing.assert_array_equal(read_assessment(resume_training(tmp_path / "cut")).mean, read_assessment(whole).mean)
