"""HDF5 files, built in memory: the library then never meets a full disk, a kill or a lock."""

import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from math import prod
from typing import NamedTuple

import h5py
import numpy as np
from isal import isal_zlib

from remcmpi.store.description import FORMAT_VERSION
from remcmpi.store.layout import DRAW, Column, Layout, dimension_sizes, portable_labels

# netCDF's mark for a dimension without coordinates.
_BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable."


class Span(NamedTuple):
    """Consecutive rows of another file, whose path is relative to the file that refers to it."""

    path: str
    first: int
    rows: int


def compress(chunk: np.ndarray) -> bytes:
    """HDF5's standard shuffle and deflate filters, by a deflate some ten times as fast as its own."""
    return isal_zlib.compress(chunk.reshape(-1, 1).view(np.uint8).T.tobytes(), 1)


def decompress(content: bytes, column: Column, chunk_rows: int, rows: slice | np.ndarray) -> np.ndarray:
    """Undo `compress`, verifying the stream's checksum. Unshuffling is as slow, so it is done only for `rows`."""
    shape = np.dtype(column.dtype).itemsize, chunk_rows, *column.shape
    planes = np.frombuffer(isal_zlib.decompress(content, bufsize=prod(shape)), np.uint8).reshape(shape)
    return np.stack([plane[rows] for plane in planes], axis=-1).view(column.dtype)[..., 0]


def data_file(
    columns: Mapping[str, Column], chunk_rows: int, count: int, chunks: Iterable[Mapping[str, bytes]]
) -> memoryview:
    """A file that holds `count` compressed chunks."""

    def fill(file: h5py.File) -> None:
        datasets = {
            name: file.create_dataset(
                name, (count * chunk_rows, *shape), dtype, chunks=(chunk_rows, *shape), shuffle=True, compression=1
            )
            for name, (_, shape, dtype) in columns.items()
        }
        for number, chunk in enumerate(chunks):
            for name, dataset in datasets.items():
                dataset.id.write_direct_chunk((number * chunk_rows, *[0] * (dataset.ndim - 1)), chunk[name])

    return _build(fill)


def forwarding_file(columns: Mapping[str, Column], span: Span) -> memoryview:
    """A small file whose datasets read as the rows of `span`."""

    def fill(file: h5py.File) -> None:
        for name, column in columns.items():
            _virtual_dataset(file, name, column, [span])

    return _build(fill)


def index_file(layout: Layout, spans: Sequence[Span]) -> memoryview:
    """A file whose datasets read as the rows of `spans` in turn, with netCDF's dimensions and labels."""

    def fill(file: h5py.File) -> None:
        scales = _dimension_scales(file, layout, sum(span.rows for span in spans))
        for name, column in layout.columns.items():
            dataset = _virtual_dataset(file, name, column, spans)
            for axis, dim in enumerate((DRAW, *column.dims)):
                h5py.h5ds.attach_scale(dataset, scales[dim].id, axis)

    return _build(fill)


def _build(fill: Callable[[h5py.File], None]) -> memoryview:
    buffer = io.BytesIO()
    # 1.10 is the first format with virtual datasets, and it has checksums on its metadata.
    with h5py.File(buffer, "w", libver=("v110", "v110"), track_order=True) as file:
        file.attrs["format_version"] = FORMAT_VERSION
        fill(file)
    return buffer.getbuffer()


def _dimension_scales(file: h5py.File, layout: Layout, length: int) -> dict[str, h5py.Dataset]:
    labels = portable_labels(layout)
    scales = {}
    for dim, size in {DRAW: length, **dimension_sizes(layout)}.items():
        if dim in labels:
            scales[dim] = file.create_dataset(dim, data=np.array(labels[dim], dtype=h5py.string_dtype()))
            scales[dim].make_scale(dim)
        else:
            scales[dim] = file.create_dataset(dim, (size,), "f4")
            scales[dim].make_scale(f"{_BARE_DIMENSION}{size:10d}")
    return scales


def _virtual_dataset(file: h5py.File, name: str, column: Column, spans: Sequence[Span]) -> h5py.h5d.DatasetID:
    # h5py's VirtualLayout takes several times as long per span, and the index is rebuilt at every commit.
    _, shape, dtype = column
    origin = (0,) * len(shape)
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    if np.dtype(dtype).kind == "f":
        properties.set_fill_value(np.array(np.nan, dtype))
    target = h5py.h5s.create_simple((sum(span.rows for span in spans), *shape))
    row = 0
    for path, first, rows in spans if all(shape) else ():
        source = h5py.h5s.create_simple((first + rows, *shape))
        source.select_hyperslab((first, *origin), (1, *[1] * len(shape)), block=(rows, *shape))
        target.select_hyperslab((row, *origin), (1, *[1] * len(shape)), block=(rows, *shape))
        properties.set_virtual(target, path.encode(), name.encode(), source)
        row += rows
    target.select_all()
    return h5py.h5d.create(file.id, name.encode(), h5py.h5t.py_create(dtype, logical=True), target, properties)
