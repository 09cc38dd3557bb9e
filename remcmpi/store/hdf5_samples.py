"""The HDF5 store. A growing HDF5 file does not survive a kill, so no file here is ever changed in place.

Each chunk is a file of its own, and samples.h5 is an index of virtual datasets over those. HDF5 keeps every
source that it has read open, and silently returns fill values once it can open no more. Full chunks are
therefore merged into volumes, which also keeps the index short.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from remcmpi.store.atomic import write_files
from remcmpi.store.damage import missing, reading
from remcmpi.store.description import STORES
from remcmpi.store.hdf5_files import Span, compress, data_file, decompress, forwarding_file, index_file
from remcmpi.store.samples import Samples

INDEX, SEGMENTS = STORES["hdf5"]
VOLUME_CHUNKS = 32


class Hdf5Samples(Samples):
    _merged: int | None = None  # volumes known to be complete

    def publish(self, length: int) -> None:
        volume_rows = VOLUME_CHUNKS * self.chunk_rows
        volumes = length // volume_rows
        if self._merged is None:
            # An earlier job may have been killed while it merged the last of these.
            self._merged = max(0, len(list(self.folder.glob(f"{SEGMENTS}/volume-*.h5"))) - 1)
        for volume in range(self._merged, volumes):
            self._merge(volume)
        self._merged = volumes
        spans = [Span(_volume_file(volume), 0, volume_rows) for volume in range(volumes)]
        for index in range(volumes * VOLUME_CHUNKS, self.chunk_count(length)):
            spans.append(Span(_chunk_file(index), 0, min(self.chunk_rows, length - index * self.chunk_rows)))
        write_files(self.folder, {INDEX: index_file(self.layout, spans)})

    def truncate(self, length: int) -> None:
        # Only the last volume can still be made again from its chunks.
        on_disk = sorted(self.folder.glob(f"{SEGMENTS}/volume-*.h5"))
        for volume, path in enumerate(on_disk):
            if path != self.folder / _volume_file(volume):
                raise missing(self.folder / _volume_file(volume))
        super().truncate(length)

    def _merge(self, volume: int) -> None:
        indices = range(volume * VOLUME_CHUNKS, (volume + 1) * VOLUME_CHUNKS)
        path = self.folder / _volume_file(volume)
        if not path.exists():
            chunks = (self._compressed(self.stored, index)[1] for index in indices)
            content = data_file(self.stored, self.chunk_rows, VOLUME_CHUNKS, chunks)
            write_files(self.folder, {_volume_file(volume): content})
        # Whoever opened an earlier index still asks the chunks' files.
        forwarders = {
            _chunk_file(index): forwarding_file(self.stored, Span(path.name, self._offset(index), self.chunk_rows))
            for index in indices
        }
        write_files(self.folder, forwarders)

    def _encode(self, index: int, chunk: Mapping[str, np.ndarray]) -> dict[str, memoryview]:
        compressed = {name: compress(rows) for name, rows in chunk.items()}
        return {_chunk_file(index): data_file(self.stored, self.chunk_rows, 1, [compressed])}

    def _read(self, name: str, index: int, rows: slice | np.ndarray) -> np.ndarray:
        path, compressed = self._compressed([name], index)
        with reading(path):
            return decompress(compressed[name], self.stored[name], self.chunk_rows, rows)

    def _compressed(self, names: Collection[str], index: int) -> tuple[Path, dict[str, bytes]]:
        """The file that holds a chunk, and these columns of it. No virtual dataset can hide a gap here."""
        volume = self.folder / _volume_file(index // VOLUME_CHUNKS)
        if not volume.exists():
            path = self.folder / _chunk_file(index)
            with _opened(path) as file:
                if not any(file[name].is_virtual for name in names):
                    return path, {name: _chunk_at(file[name], 0) for name in names}
        with _opened(volume) as file:
            return volume, {name: _chunk_at(file[name], self._offset(index)) for name in names}

    def _offset(self, index: int) -> int:
        """The row of its volume at which a chunk starts."""
        return index % VOLUME_CHUNKS * self.chunk_rows

    def _files(self, index: int) -> Iterable[str]:
        return [_chunk_file(index)]

    def _files_on_disk(self) -> Iterable[Path]:
        return self.folder.glob(f"{SEGMENTS}/chunk-*.h5")


def _chunk_file(index: int) -> str:
    return f"{SEGMENTS}/chunk-{index:06d}.h5"


def _volume_file(volume: int) -> str:
    return f"{SEGMENTS}/volume-{volume:06d}.h5"


def _chunk_at(dataset: h5py.Dataset, row: int) -> bytes:
    return dataset.id.read_direct_chunk((row, *[0] * (dataset.ndim - 1)))[1]


@contextmanager
def _opened(path: Path) -> Iterator[h5py.File]:
    # Through a Python file, HDF5 takes no lock and cannot clash with how the user has the same file open.
    with reading(path), path.open("rb") as raw, h5py.File(raw, "r") as file:
        yield file
