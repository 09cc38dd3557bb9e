"""A small run whose every row and checkpoint follows from its length. As a script, it writes one."""

import sys
from pathlib import Path

import h5py
import numpy as np
import xarray

from remcmpi.store import hdf5_samples, layout
from remcmpi.store.folder import Column, Layout, RunReader, RunWriter

LAYOUT = Layout(
    {
        "x": Column(("ladder", "parameter"), (2, 3), "float32"),
        "energy": Column((), (), "float64"),
        "accepted": Column(("ladder",), (2,), "bool"),
        "weight": Column(("ladder", "dataset"), (2, 0), "float64"),
    },
    {"parameter": ["φ/ψ 1", "", "鍵 🧬 %b"], "dataset": []},
)
FILES = {"inputs/a.tbl": b"assign", "inputs/b.tbl": b""}
CHUNK_ROWS = 5
# Sizes at which a few dozen rows cross the boundaries of chunks and of volumes.
SMALL = [(layout, "CHUNK_BYTES", CHUNK_ROWS * 34), (hdf5_samples, "VOLUME_CHUNKS", 3)]


def rows(start, stop):
    draw = np.arange(start, stop)
    return {
        "x": (draw[:, None, None] + np.arange(1, 7).reshape(2, 3) / 7).astype("float32"),
        "energy": np.sqrt(draw + 1.0),
        "accepted": draw[:, None] % [2, 3] == 0,
        "weight": np.empty((len(draw), 2, 0)),
    }


def advance(writer, count):
    length = writer.length + count
    frozen = (length // 10, {"metric": np.full((2, 2), length // 10)})
    writer.commit(rows(writer.length, length), {"position": np.array([length])}, {"sweep": length}, frozen)


def start(folder, kind, *counts):
    writer = RunWriter.create(folder, kind, {"seed": 7}, FILES)
    try:
        writer.begin(LAYOUT)
        for count in counts:
            advance(writer, count)
    except BaseException:
        writer.close()
        raise
    return writer


def start_or_resume(folder, kind):
    if not (folder / "run.json").exists():
        return start(folder, kind)
    writer = RunWriter.reopen(folder)
    writer.begin(LAYOUT)
    return writer


def assert_rows(columns, length):
    for name, expected in rows(0, length).items():
        np.testing.assert_array_equal(np.asarray(columns[name]), expected, strict=True)


def checked_length(folder):
    """The committed length, after asserting that rows, state and progress all belong to that commit."""
    reader = RunReader(folder)
    if reader.layout:
        assert_rows({name: reader.read(name) for name in LAYOUT.columns}, reader.length)
    state = reader.checkpoint()
    if state is None:
        assert (reader.length, reader.progress) == (0, {})
    else:
        assert state["position"] == reader.progress["sweep"] == reader.length
        assert (state["metric"] == reader.length // 10).all()
    return reader.length


def published_length(folder):
    """The length that programs other than ours see, after asserting that they see the right rows."""
    if (folder / "samples.zarr/zarr.json").exists():
        with xarray.open_zarr(folder / "samples.zarr") as dataset:
            assert_rows(dataset, dataset.sizes["draw"])
            return dataset.sizes["draw"]
    if (folder / "samples.h5").exists():
        with h5py.File(folder / "samples.h5") as file:
            assert_rows(file, len(file["x"]))
            return len(file["x"])
    return 0


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def write_forever(folder, kind, seed):
    random = np.random.default_rng(seed)
    with start_or_resume(folder, kind) as writer:
        print("writing", flush=True)
        while True:
            advance(writer, int(random.integers(0, 8)))


if __name__ == "__main__":
    for setting in SMALL:
        setattr(*setting)
    write_forever(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
