import os
import resource
import tracemalloc
from pathlib import Path

import mrcfile
import numpy as np
import pytest
import starfile
from scipy.spatial.transform import Rotation

from remcmpi.cryoem.optics import Optics
from remcmpi.cryoem.particles import check_results_path, read_particles, write_particles, write_results
from remcmpi.errors import InputError
from remcmpi.formats.mrc import writing_stack

REAL = Path(__file__).resolve().parents[3] / "shared" / "data" / "cryoem" / "particles"
IMAGES = np.arange(3 * 4 * 4, dtype=np.float32).reshape(3, 4, 4)
RESULTS = {"mean": np.array([0.5, 1.25]), "low": np.array([0, 1]), "high": np.array([1, 2])}
RESULTS |= {"outlier": np.array([False, True])}
TABLE = """# version 30001
data_optics
loop_
_rlnOpticsGroup #1
_rlnVoltage #2
_rlnImagePixelSize #3
_rlnImageSize #4
7 200 1.5 4
2 300 2.50 4

data_particles
loop_
_rlnImageName #1
_rlnDefocusU #2
_rlnOriginXAngst #3
_rlnOpticsGroup #4
3@Extract/a.mrcs 12345.678901234567 3.0 2
# a remark
1@Extract/a.mrcs 2.0e+04 -1.5 7

data_notes
_rlnComment 'keep me'
"""


@pytest.fixture
def real():
    if not REAL.is_dir():
        pytest.skip("the real particles are not in ../shared/data")
    return REAL


def stack(path, images=IMAGES, pixel_size=9.0):
    path.parent.mkdir(parents=True, exist_ok=True)
    mrcfile.write(path, images, overwrite=True, voxel_size=pixel_size)
    return path


def written(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def listing(path, *names):
    return written(path, "data_\nloop_\n_rlnImageName\n" + "\n".join(names))


def images_of(particles):
    with particles.open() as stacks:
        return stacks.read(np.arange(len(particles)))


def test_real_tables_win_over_their_headers(real):
    old, new = read_particles(real / "empiar_10076_7.star"), read_particles(real / "relion31.star")
    assert old.pixel_sizes == pytest.approx([1.31] * 7, abs=1e-5)
    assert new.pixel_sizes.tolist() == [2.806] * 5
    assert np.isnan(read_particles(real / "empiar_10076_7.mrc").pixel_sizes).all()
    assert read_particles(real / "relion31.mrcs").pixel_sizes[0] == 1
    assert new.optics.defocus_u[0] == 13108.082418
    assert (images_of(new).ravel() == np.fromfile(real / "relion31.mrcs", "<f4", offset=1024)).all()


def test_real_relion_and_cryosparc_tables_agree(real):
    star, cs = (read_particles(real / f"empiar_10076_7.{suffix}") for suffix in ("star", "cs"))
    assert np.array(cs.optics) == pytest.approx(np.array(star.optics), rel=1e-6)
    assert cs.pixel_sizes == pytest.approx(star.pixel_sizes)
    assert (star.names[6], cs.names[6]) == ("7@empiar_10076_7.mrc", "000007@empiar_10076_7.mrc")
    assert (images_of(star) == images_of(cs)).all()


def test_real_tables_without_images(real):
    six = read_particles(real / "relion31.6opticsgroups.star")
    assert set(six.groups) == set(range(6))
    assert [six.pixel_sizes[six.groups == k][0] for k in range(6)] == [1.25, 1.24, 1.25, 1.25, 1.24, 1.25]
    assert set(six.optics.aberration[six.groups == 3]) == {2.6}
    assert six.origins[0].tolist() == [-13.284554, 3.21701]
    with pytest.raises(InputError, match=r"star:\d+: the stack Polish/job520/Micrographs/0003_shiny.mrcs is missing"):
        six.open()
    export = read_particles(real / "cryosparc_J2_particles_exported.cs")
    assert export.origins[0] == pytest.approx([0, -12 * 1.345])
    with pytest.raises(InputError, match="row 1: the stack J1/imported/"):
        export.open()


def test_a_project_with_optics_groups(tmp_path):
    stack(tmp_path / "Extract" / "a.mrcs")
    path = written(tmp_path / "Refine3D" / "job1" / "run.star", TABLE)
    particles = read_particles(path)
    assert particles.pixel_sizes.tolist() == [2.5, 1.5]
    assert np.array(particles.optics)[:, 1].tolist() == [2e4, 2e4, 0, 200, 0, 0, 0, 0]
    assert particles.origins.tolist() == [[-3, 0], [1.5, 0]]
    assert (particles.groups.tolist(), particles.phase_flipped) == ([0, 1], False)
    assert (images_of(particles) == IMAGES[[2, 0]]).all()
    given = read_particles(path, pixel_size=5)
    assert (given.pixel_sizes.tolist(), given.origins[:, 0].tolist()) == ([5, 5], [-6, 5])


def test_an_old_table_takes_the_headers_pixel_size_for_its_origins(tmp_path):
    text = "data_\nloop_\n_rlnImageName\n_rlnOriginY\n_rlnCtfDataArePhaseFlipped\n2@a.mrcs 2 1\n"
    assert np.isnan(read_particles(written(tmp_path / "a.star", text)).pixel_sizes).all()
    stack(tmp_path / "a.mrcs")
    particles = read_particles(tmp_path / "a.star")
    assert (particles.pixel_sizes[0], particles.origins.tolist()) == (9, [[0, -18]])
    assert (particles.optics, particles.phase_flipped) == (None, True)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("2.0e+04", "2,0", r":19: rlnDefocusU must be a number, not '2,0'"),
        ("2.0e+04", "nan", r":19: rlnDefocusU must be a number"),
        ("2 300", "2 high", r":9: rlnVoltage must be a number"),
        ("2 300", "2 300000", r":17: the voltage must be in kV"),
        (" -1.5 7", " 7", r":19: this row has 3 values, but its table has 4"),
        (" -1.5 7", " -1.5 7 7", r":19: this row has 5 values"),
        ("-1.5 7", "-1.5 3", r":19: optics group 3 is not in"),
        ("7 200", "2 200", "optics group 2 twice"),
        ("1@", "0@", r":19: .* counting from 1"),
        ("_rlnDefocusU #2", "\n_rlnDefocusU #2", "blank line or comment among"),
        ("_rlnImageName", "_rlnMicrographName", "no table of particles"),
        ("_rlnVoltage", "_rlnOther", "no rlnVoltage"),
        ("_rlnOriginXAngst", "_rlnDefocusU", "_rlnDefocusU twice"),
        ("_rlnImageSize", "_rlnCtfDataAreCtfPremultiplied", "premultiplied"),
        ("data_notes", TABLE + "data_notes", "second table of particles"),
        ("1@", "4@", r":19: asks for image 4, but .*a.mrcs holds 3"),
        ("1@", "", r":19: gives no image's number"),
        ("1@Extract/a", "1@b", r":19: the stack b.mrcs is missing"),
        ("1@Extract", "1@Polish", r":19: .* would both be read from"),
        ("2.50 4", "2.50 8", r":17: gives a box of 8 pixels"),
    ],
)
def test_bad_tables(tmp_path, old, new, message):
    stack(tmp_path / "a.mrcs")
    with pytest.raises(InputError, match=message):
        read_particles(written(tmp_path / "a.star", TABLE.replace(old, new))).open()


def test_cryosparc_shifts_and_paths(tmp_path):
    fields = [("blob/path", "S20"), ("blob/idx", "u4"), ("blob/psize_A", "f4")]
    fields += [("alignments2D/shift", "f4", 2), ("alignments3D/shift", "f4", 2), ("alignments3D/psize_A", "f4")]
    with (path := tmp_path / "a.cs").open("wb") as file:
        np.save(file, np.array([(b">J1/a.mrc", 1, 2, (9, 9), (1, -2), 4)], fields))
    particles = read_particles(path, stacks=stack(tmp_path / "elsewhere" / "a.mrc").parent)
    assert (particles.names, particles.optics) == (["000002@J1/a.mrc"], None)
    assert particles.origins.tolist() == [[-4, 8]]
    assert (images_of(particles) == IMAGES[1]).all()
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(InputError, match="truncated"):
        read_particles(path)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("kind", ["i1", "i2", "f4", "u2", "f2"])
def test_modes_and_byte_orders(tmp_path, kind, order):
    with mrcfile.new(path := tmp_path / "a.mrcs", IMAGES.astype(order + kind)) as file:
        file.set_extended_header(np.zeros(40, "V1"))
        file.header.machst = 0
    with read_particles(path).open() as stacks:
        images = stacks.read(np.array([1, 2, 0, 0]))
    assert images.dtype == np.float32
    assert (images == IMAGES[[1, 2, 0, 0]]).all()


@pytest.mark.filterwarnings("ignore:Data array contains NaN")
@pytest.mark.parametrize(
    ("images", "length", "message"),
    [
        (IMAGES, 1200, "truncated: it holds 2 of the 3"),
        (IMAGES, 100, "too few for a header"),
        (IMAGES[:, :2], None, "4 x 2 pixels"),
        (IMAGES.astype(np.complex64), None, "complex"),
        (np.where(IMAGES == 20, np.nan, IMAGES), None, "image 2 has pixels that are NaN"),
    ],
)
def test_bad_stacks(tmp_path, images, length, message):
    path = stack(tmp_path / "a.mrcs", images)
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(InputError, match=f"a.mrcs: .*{message}"):
        images_of(read_particles(listing(tmp_path / "a.star", "1@a.mrcs", "2@a.mrcs")))


def test_more_stacks_than_may_be_open(tmp_path):
    first = stack(tmp_path / "a.mrcs")
    for k in range(300):
        os.link(first, tmp_path / f"{k}.mrcs")
    particles = read_particles(listing(tmp_path / "a.star", *(f"{k % 3 + 1}@{k}.mrcs" for k in range(300))))
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        assert (images_of(particles) == np.tile(IMAGES, (100, 1, 1))).all()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_a_stack_is_written_and_read_in_flat_memory(tmp_path):
    path, batch = tmp_path / "a.mrcs", np.random.default_rng(0).normal(size=(8, 32, 32))
    tracemalloc.start()
    with writing_stack(path, 32, 1.7) as append:
        for k in range(100):
            append(batch + k)
    with read_particles(path).open() as stacks:
        for k in range(100):
            assert np.allclose(stacks.read(np.arange(8) + 8 * k), batch + k)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < path.stat().st_size / 3
    assert mrcfile.validate(path)
    assert read_particles(path).pixel_sizes[0] == 1.7


def test_a_simulated_table_reads_back(tmp_path):
    rng = np.random.default_rng(1)
    optics = Optics(*rng.uniform(0, 1, (8, 3)))._replace(
        voltage=np.array([300.0, 200, 300]), aberration=np.full(3, 2.7), amplitude_contrast=np.full(3, 0.1)
    )
    rotations, shifts = Rotation.random(3, rng).as_matrix(), rng.normal(size=(3, 2))
    path = tmp_path / "a.star"
    write_particles(path, "my stack.mrcs", 4, 2.0, optics, rotations, shifts, {"remcmpiConformer": np.arange(3)})
    stack(tmp_path / "my stack.mrcs")
    particles, tables = read_particles(path), starfile.read(path)
    assert np.array(particles.optics) == pytest.approx(np.array(optics))
    assert particles.origins == pytest.approx(shifts)
    assert (images_of(particles) == IMAGES).all()
    assert (len(tables["optics"]), tables["particles"]["remcmpiConformer"].tolist()) == (2, [0, 1, 2])
    assert tables["particles"]["rlnOriginXAngst"].to_numpy() == pytest.approx(-shifts[:, 0])
    # In RELION's matrix the last row is the direction of view, and the last column depends on psi.
    rot, tilt, psi = np.radians(tables["particles"][["rlnAngleRot", "rlnAngleTilt", "rlnAnglePsi"]].to_numpy().T)
    assert np.allclose(rotations[:, 2, :2].T, np.sin(tilt) * [np.cos(rot), np.sin(rot)], atol=1e-6)
    assert np.allclose(rotations[:, :2, 2].T, np.sin(tilt) * [-np.cos(psi), np.sin(psi)], atol=1e-6)
    with pytest.raises(InputError, match="not an earlier result"):
        check_results_path(path, read_particles(tmp_path / "my stack.mrcs"))


def test_results_keep_the_users_text_and_replace_earlier_ones(tmp_path):
    text = TABLE.replace("_rlnOriginXAngst", "_remcmpiConformer")
    first, second = tmp_path / "first.star", tmp_path / "second.star"
    write_results(first, read_particles(written(tmp_path / "a.star", text)), RESULTS | {"p_9": np.zeros(2)})
    write_results(second, read_particles(first), RESULTS)
    labels = "_remcmpiMean #5\n_remcmpiLow #6\n_remcmpiHigh #7\n_remcmpiOutlier #8\n"
    expected = text.replace("3@", labels + "3@").replace("3.0 2", "3.0 2 0.5 0 1 0")
    assert second.read_text() == expected.replace("-1.5 7", "-1.5 7 1.25 1 2 1")


def test_results_of_a_bare_stack(tmp_path):
    particles = read_particles(stack(tmp_path / "a.mrcs", IMAGES[:2]))
    for name in ("out.csv", "out.star"):
        write_results(tmp_path / name, particles, RESULTS)
        check_results_path(tmp_path / name, particles)
    lines = (tmp_path / "out.csv").read_text().splitlines()
    assert lines == ["image,mean,low,high,outlier", "000001@a.mrcs,0.5,0,1,0", "000002@a.mrcs,1.25,1,2,1"]
    again = read_particles(tmp_path / "out.star")
    assert (again.names, again.pixel_sizes.tolist()) == (particles.names, [9, 9])


@pytest.mark.parametrize(
    ("name", "message"),
    [("out.txt", "suffix"), ("no/out.csv", "folder"), ("a.star", "an input"), ("link.csv", "an input"),
     ("mine.csv", "not an earlier result")],
)  # fmt: skip
def test_places_refused_for_results(tmp_path, name, message):
    (tmp_path / "link.csv").symlink_to(stack(tmp_path / "a.mrcs"))
    written(tmp_path / "mine.csv", "image,mean,sd\n")
    with pytest.raises(InputError, match=message):
        check_results_path(tmp_path / name, read_particles(written(tmp_path / "a.star", TABLE)))


def test_an_apostrophe_in_a_stacks_name(tmp_path):
    stack(tmp_path / "jo's.mrcs")
    assert (images_of(read_particles(listing(tmp_path / "a.star", "2@jo's.mrcs"))) == IMAGES[1]).all()
