"""What is committed comes back, through our reader and through other programs."""

import pickle
import subprocess
import sys
import tracemalloc

import h5py
import numpy as np
import pytest
import xarray
import zarr
from store import toy_run as toy

from remcmpi.errors import InputError
from remcmpi.store import hdf5_samples, layout
from remcmpi.store.folder import FORMAT_VERSION, Column, Layout, RunReader, RunWriter

pytestmark = pytest.mark.filterwarnings("error")


def open_directly(folder, kind):
    if kind == "zarr":
        return xarray.open_zarr(folder / "samples.zarr")
    pytest.importorskip("h5netcdf")
    return xarray.open_dataset(folder / "samples.h5", engine="h5netcdf")


@pytest.mark.parametrize("seed", range(3))
def test_any_commit_sizes_and_slices(folder, kind, seed):
    random = np.random.default_rng(seed)
    total = 0
    for _ in range(2):
        with toy.start_or_resume(folder, kind) as writer:
            assert writer.chunk_rows == toy.CHUNK_ROWS
            for count in random.choice([0, 1, 2, 4, 5, 6, 10, 33], 4):
                toy.advance(writer, count)
                total += count
                assert toy.checked_length(folder) == total
        assert toy.published_length(folder) == total
    reader, expected = RunReader(folder), toy.rows(0, total)["x"]
    for _ in range(30):
        start, stop = random.integers(-total - 3, total + 3, 2)
        step = random.choice([1, 2, 5, 7, 40, -1, -6])
        np.testing.assert_array_equal(reader.read("x", start, stop, step), expected[start:stop:step])


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "uint16", "int64", "uint64"])
def test_every_bit_pattern_survives(folder, kind, dtype):
    values = np.frombuffer(np.random.default_rng(0).bytes(1600) + b"\xff" * 400 + bytes(400), dtype)
    values = values.reshape(-1, 10)
    with RunWriter.create(folder, kind, {}, {}) as writer:
        writer.begin(Layout({"v": Column(("i",), (10,), dtype)}, {}))
        writer.commit({"v": np.asfortranarray(values)}, {}, {})
    assert RunReader(folder).read("v").tobytes() == values.tobytes()
    with open_directly(folder, kind) as dataset:
        assert dataset["v"].values.tobytes() == values.tobytes()


@pytest.mark.parametrize("length", [0, 23])
def test_xarray_opens_a_moved_folder(folder, kind, length):
    toy.start(folder, kind, length).close()
    moved = folder.rename(folder.with_name("100% élsewhere [1]"))
    for dataset in RunReader(moved).to_xarray(), open_directly(moved, kind):
        with dataset:
            assert dataset.attrs["format_version"] == FORMAT_VERSION
            assert dataset["x"].dims == ("draw", "ladder", "parameter")
            assert set(dataset.data_vars) == set(toy.LAYOUT.columns)
            assert list(dataset["parameter"].values) == toy.LAYOUT.labels["parameter"]
            toy.assert_rows(dataset.assign(accepted=dataset["accepted"].astype(bool)), length)
    with RunWriter.reopen(moved) as writer:
        toy.advance(writer, 9)
    assert toy.checked_length(moved) == toy.published_length(moved) == length + 9


def test_zarr_opens_a_column_alone(folder):
    toy.start(folder, "zarr", 7).close()
    np.testing.assert_array_equal(zarr.open_array(folder / "samples.zarr/x", mode="r")[:], toy.rows(0, 7)["x"])


def test_lazy_selections(folder, kind):
    toy.start(folder, kind, 23).close()
    lazy = pickle.loads(pickle.dumps(RunReader(folder).to_xarray()))
    loaded = RunReader(folder).to_xarray().load()
    for selection in (
        {"draw": -1},
        {"draw": 3, "ladder": 1, "parameter": 2},
        {"draw": [22, 0, 7, 7, -2], "parameter": [2, 0]},
        {"draw": [1, 1, 12], "ladder": [0, 1], "parameter": [0, 2]},
        {"draw": slice(None, None, -4), "ladder": 0, "parameter": slice(1, None)},
        {"draw": slice(5, 5)},
    ):
        xarray.testing.assert_identical(lazy.isel(selection).load(), loaded.isel(selection))


def test_labels_that_utf8_cannot_hold(folder, kind):
    odd = Layout({"v": Column(("name",), (2,), "float64")}, {"name": ["a\0b", "caf\udce9"]})
    with RunWriter.create(folder, kind, {}, {}) as writer:
        writer.begin(odd)
    assert RunReader(folder).layout == odd
    with open_directly(folder, kind) as dataset:
        assert list(dataset["name"].values) == [r"a\x00b", r"caf\udce9"]


def test_description_and_warm_up(folder, kind):
    with RunWriter.create(folder, kind, {"seed": np.int64(7), "sweeps": 1}, toy.FILES) as writer:
        new = writer.reader()
        assert (new.progress, new.length, new.layout, new.checkpoint()) == ({}, 0, None, None)
        with pytest.raises(InputError, match="no samples yet"):
            new.read("x")
        writer.describe({"sweeps": 2, "format_version": 99})
        writer.commit(None, {"file": np.array(1.5)}, {"phase": "warm-up"})
    with RunWriter.reopen(folder) as writer:
        reader = writer.reader()
    expected = {"format_version": FORMAT_VERSION, "store": kind, "seed": 7, "sweeps": 2}
    assert reader.description.items() > expected.items()
    assert (reader.progress, reader.checkpoint()) == ({"phase": "warm-up"}, {"file": 1.5})
    assert toy.contents(folder).items() > toy.FILES.items()


def test_frozen_arrays_are_written_once_per_epoch(folder):
    with RunWriter.create(folder, "zarr", {}, {}) as writer:
        for frozen in (0, {"metric": np.array(1)}), (0, {"metric": np.array(2)}), None:
            writer.commit(None, {}, {}, frozen)
            assert writer.reader().checkpoint() == {"metric": 1}
        writer.commit(None, {}, {}, (1, {"metric": np.array(3)}))
        assert writer.reader().checkpoint() == {"metric": 3}
    assert [path.name for path in (folder / "frozen").iterdir()] == ["1.npz"]


def test_a_reader_keeps_its_snapshot(folder, kind):
    with toy.start(folder, kind, 7) as writer:
        reader = writer.reader()
        toy.advance(writer, 30)
    toy.assert_rows(reader.to_xarray(), 7)
    assert reader.checkpoint()["position"] == 7
    assert not reader.checkpoint()["metric"].any()


def test_an_open_hdf5_index_outlives_a_merge(folder):
    with toy.start(folder, "hdf5", 12) as writer, h5py.File(folder / "samples.h5") as file:
        toy.advance(writer, 30)
        toy.assert_rows(file, 12)
        assert toy.checked_length(folder) == 42


def test_the_hdf5_index_needs_few_open_files(folder, monkeypatch):
    monkeypatch.setattr(hdf5_samples, "VOLUME_CHUNKS", 32)
    toy.start(folder, "hdf5", 66 * toy.CHUNK_ROWS).close()
    with h5py.File(folder / "samples.h5") as file:
        assert len(file["x"].virtual_sources()) == 4
        toy.assert_rows(file, 66 * toy.CHUNK_ROWS)


def test_the_layout_is_fixed_by_the_first_row(folder, kind):
    other = Layout({"v": Column((), (), "int32")}, {})
    with RunWriter.create(folder, kind, {}, {}) as writer:
        writer.begin(other)
        writer.begin(toy.LAYOUT)
        toy.advance(writer, 3)
        with pytest.raises(InputError, match="other columns"):
            writer.begin(other)
    assert toy.checked_length(folder) == toy.published_length(folder) == 3
    assert not (folder / "samples.zarr/v").exists()


@pytest.mark.parametrize(
    "bad",
    [
        Layout({"a/b": Column((), (), "float64")}, {}),
        Layout({"draw": Column((), (), "float64")}, {}),
        Layout({"v": Column(("v",), (1,), "float64")}, {}),
        Layout({"v": Column((), (), "object")}, {}),
        Layout({"v": Column(("i",), (2,), "float64")}, {"i": ["only one"]}),
    ],
)
def test_inconsistent_layouts_are_refused(folder, bad):
    with RunWriter.create(folder, "zarr", {}, {}) as writer, pytest.raises(ValueError, match=r"column|dimension"):
        writer.begin(bad)


@pytest.mark.parametrize("change", [{"energy": np.zeros(3)}, {"y": np.zeros(2)}, {"accepted": np.ones((2, 2))}])
def test_rows_that_do_not_fit_are_refused(folder, change):
    with toy.start(folder, "zarr", 1) as writer, pytest.raises(ValueError, match="column"):
        writer.commit(toy.rows(1, 3) | change, {}, {})
    assert toy.checked_length(folder) == 1


def test_objects_are_never_pickled(folder):
    with toy.start(folder, "zarr", 1) as writer, pytest.raises(ValueError, match="pickle"):
        writer.commit(None, {"rng": np.array([{}])}, {})
    assert toy.checked_length(folder) == 1


def test_thinned_reads_take_little_memory_and_chunks_are_compressed(folder, kind, monkeypatch):
    monkeypatch.setattr(layout, "CHUNK_BYTES", 2**18)
    values = np.arange(2.0**20).reshape(-1, 64)
    with RunWriter.create(folder, kind, {}, {}) as writer:
        writer.begin(Layout({"v": Column(("i",), (64,), "float64")}, {}))
        writer.commit({"v": values}, {}, {})
    assert sum(map(len, toy.contents(folder).values())) < values.nbytes / 4
    reader = RunReader(folder)
    dataset = reader.to_xarray()
    tracemalloc.start()
    try:
        thinned, one = reader.read("v", step=100), dataset["v"][:, 3].values
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < values.nbytes / 4
    np.testing.assert_array_equal(thinned, values[::100])
    np.testing.assert_array_equal(one, values[:, 3])


def test_status_imports_no_heavy_library(folder, kind):
    toy.start(folder, kind, 3).close()
    script = (
        "import sys; from remcmpi.store.folder import RunReader; run = RunReader(sys.argv[1]);"
        "print(run.length, run.running, {'zarr', 'h5py', 'xarray', 'numba', 'mpi4py'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, folder], text=True) == "3 False set()\n"
