"""Folders that must not be written, and damage that must not pass unnoticed."""

import errno
import fcntl
import json
import os
import threading

import h5py
import pytest
from store import toy_run as toy

from remcmpi.errors import InputError
from remcmpi.store.folder import RunReader, RunWriter
from remcmpi.store.lock import LOCK


def test_a_run_is_never_overwritten(folder):
    toy.start(folder, "zarr", 3).close()
    before = toy.contents(folder)
    with pytest.raises(InputError, match="remcmpi resume"):
        toy.start(folder, "hdf5")
    assert toy.checked_length(folder) == 3
    assert toy.contents(folder) == before


@pytest.mark.parametrize("name", ["checkpoint.npz", "samples.h5", "segments/mine", "inputs/a.tbl", "inputs"])
def test_a_taken_name_is_refused_with_nothing_changed(folder, name):
    (folder / name).parent.mkdir(parents=True)
    (folder / name).write_bytes(b"mine")
    with pytest.raises(InputError, match="in the way"):
        toy.start(folder, "hdf5")
    assert toy.contents(folder) == {name: b"mine"}


def test_other_files_are_left_alone(folder, kind):
    theirs = {"job.sbatch": b"#!", "inputs/notes.tmp": b"mine"}
    (folder / "inputs").mkdir(parents=True)
    for name, content in theirs.items():
        (folder / name).write_bytes(content)
    toy.start(folder, kind, 3).close()
    RunWriter.reopen(folder).close()
    assert toy.contents(folder).items() > theirs.items()


def test_a_file_is_no_folder(folder):
    folder.write_bytes(b"mine")
    for target in folder, folder / "below":
        with pytest.raises(InputError, match="is a file"):
            toy.start(target, "zarr")


def test_a_folder_that_cannot_be_written(folder, monkeypatch):
    def mkdir(*arguments):  # Permission bits would not stop root.
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(os, "mkdir", mkdir)
    with pytest.raises(InputError, match="cannot be written: Read-only"):
        toy.start(folder, "zarr")


@pytest.mark.parametrize("name", ["../outside", "run.json", "frozen/0.npz", ""])
def test_copied_files_stay_inside_and_clear_of_ours(folder, name):
    with pytest.raises(ValueError, match="cannot name a file"):
        RunWriter.create(folder, "zarr", {}, {name: b""})
    assert not folder.exists()


def test_a_probe_does_not_turn_a_job_away(folder):
    toy.start(folder, "zarr").close()
    with (folder / LOCK).open("rb") as probe:
        fcntl.flock(probe, fcntl.LOCK_SH)
        timer = threading.Timer(0.1, fcntl.flock, (probe, fcntl.LOCK_UN))
        timer.start()
        with RunWriter.reopen(folder):
            assert RunReader(folder).running
        timer.join()
    assert not RunReader(folder).running


def test_a_file_system_without_flock_warns(folder, monkeypatch):
    def flock(*arguments):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", flock)
    with pytest.warns(RuntimeWarning, match="no flock"):
        toy.start(folder, "zarr", 3).close()
    assert toy.checked_length(folder) == 3


@pytest.mark.parametrize("opener", [RunReader, RunWriter.reopen])
def test_no_run_or_a_newer_one(folder, opener):
    with pytest.raises(InputError, match="no such folder"):
        opener(folder)
    folder.mkdir()
    with pytest.raises(InputError, match="not a remcmpi run"):
        opener(folder)
    assert not any(folder.iterdir())
    (folder / "run.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(InputError, match="upgrade remcmpi"):
        opener(folder)


VITAL = [
    ("zarr", "run.json"),
    ("zarr", "layout.json"),
    ("zarr", "checkpoint.npz"),
    ("zarr", "frozen/3.npz"),
    ("zarr", "samples.zarr/x/c.1.0.0"),
    ("hdf5", "segments/chunk-000006.h5"),
    ("hdf5", "segments/volume-000000.h5"),
    ("hdf5", "segments/volume-000001.h5"),
]


@pytest.mark.parametrize(("kind", "name"), VITAL)
def test_a_cut_or_missing_file_is_named(folder, kind, name):
    toy.start(folder, kind, 37).close()
    path = folder / name
    os.truncate(path, path.stat().st_size // 2)
    with pytest.raises(InputError, match=f"{name}.*damaged"):
        toy.checked_length(folder)
    path.unlink()
    before = set(toy.contents(folder))
    for opener in toy.checked_length, RunWriter.reopen:
        with pytest.raises(InputError, match=name):
            opener(folder)
    assert set(toy.contents(folder)) == before


def flip(path, position):
    content = bytearray(path.read_bytes())
    content[position] ^= 1
    path.write_bytes(content)


def test_a_flipped_bit_in_a_chunk(folder, kind):
    toy.start(folder, kind, 7).close()
    if kind == "zarr":
        flip(folder / "samples.zarr/x/c.0.0.0", 40)
    else:
        with h5py.File(folder / "segments/chunk-000000.h5") as file:
            chunk = file["x"].id.get_chunk_info(0)
        flip(folder / "segments/chunk-000000.h5", chunk.byte_offset + chunk.size // 2)
    with pytest.raises(InputError, match="damaged"):
        RunReader(folder).to_xarray().load()


def test_no_flipped_bit_changes_a_checkpoint_silently(folder):
    toy.start(folder, "zarr", 7).close()
    path = folder / "checkpoint.npz"
    for position in range(0, path.stat().st_size, 3):
        flip(path, position)
        try:
            assert toy.checked_length(folder) == 7
        except InputError as error:
            assert "damaged" in str(error)
        flip(path, position)


def test_reopening_rebuilds_a_lost_index(folder, kind):
    toy.start(folder, kind, 17).close()
    (folder / ("samples.h5" if kind == "hdf5" else "samples.zarr/zarr.json")).unlink()
    assert toy.checked_length(folder) == 17
    RunWriter.reopen(folder).close()
    assert toy.published_length(folder) == 17
