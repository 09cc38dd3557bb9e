"""What both stores share: a table of rows, kept in chunks that are only ever replaced whole."""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import numpy as np

from remcmpi.store.atomic import write_files
from remcmpi.store.damage import missing
from remcmpi.store.layout import Layout


class Samples(ABC):
    """Every chunk has `chunk_rows` rows, the last padded with zeros. The checkpoint knows the length."""

    def __init__(self, folder: Path, layout: Layout, chunk_rows: int) -> None:
        self.folder = folder
        self.layout = layout
        self.chunk_rows = chunk_rows
        # A column whose rows are empty has no chunks.
        self.stored = {name: column for name, column in layout.columns.items() if all(column.shape)}

    @abstractmethod
    def publish(self, length: int) -> None:
        """Show other programs the first `length` rows, which must be committed, in one atomic step."""

    @abstractmethod
    def _encode(self, index: int, chunk: Mapping[str, np.ndarray]) -> Mapping[str, bytes | memoryview]:
        """The files that hold a chunk, by name."""

    @abstractmethod
    def _read(self, name: str, index: int, rows: slice | np.ndarray) -> np.ndarray:
        """These rows of one column of a chunk; `InputError` if it is missing or damaged."""

    @abstractmethod
    def _files(self, index: int) -> Iterable[str]:
        """The names of a committed chunk's files."""

    @abstractmethod
    def _files_on_disk(self) -> Iterable[Path]:
        """The files of all chunks, committed or not."""

    def append(self, length: int, count: int, rows: Mapping[str, np.ndarray]) -> None:
        """Write `count` rows after the first `length`, in place of whatever followed those in its chunk."""
        for index in range(length // self.chunk_rows, self.chunk_count(length + count)):
            first = index * self.chunk_rows
            kept = max(0, length - first)
            chunk = {}
            for name, (_, shape, dtype) in self.stored.items():
                new = rows[name][first + kept - length : first + self.chunk_rows - length]
                chunk[name] = np.zeros((self.chunk_rows, *shape), dtype)
                chunk[name][kept : kept + len(new)] = new
                if kept:
                    chunk[name][:kept] = self._read(name, index, slice(kept))
            write_files(self.folder, self._encode(index, chunk))

    def truncate(self, length: int) -> None:
        """Drop all that follows the first `length` rows, after checking that none of those is missing."""
        needed = {self.folder / name for index in range(self.chunk_count(length)) for name in self._files(index)}
        present = set(self._files_on_disk())
        if needed - present:
            raise missing(min(needed - present))
        for path in present - needed:
            path.unlink()
        self.append(length, 0, {name: self.take(name, range(0)) for name in self.stored})

    def take(
        self, name: str, draws: range | np.ndarray, pick: Callable[[np.ndarray], np.ndarray] = np.asarray
    ) -> np.ndarray:
        """The ascending rows `draws` of a column. `pick` selects within the rows, a chunk at a time."""
        _, shape, dtype = self.layout.columns[name]
        result = np.empty((len(draws), *pick(np.empty((0, *shape), dtype)).shape[1:]), dtype)
        done = 0
        while result.size and done < len(draws):
            index = int(draws[done]) // self.chunk_rows
            first = index * self.chunk_rows
            end = bisect_left(draws, first + self.chunk_rows, done)
            result[done:end] = pick(self._read(name, index, _shifted(draws[done:end], -first)))
            done = end
        return result

    def chunk_count(self, length: int) -> int:
        return -(-length // self.chunk_rows)


def open_samples(folder: Path, kind: str, layout: Layout, chunk_rows: int) -> Samples:
    """The store of this kind. Only its own library gets imported."""
    if kind == "zarr":
        from remcmpi.store.zarr_samples import ZarrSamples

        return ZarrSamples(folder, layout, chunk_rows)
    from remcmpi.store.hdf5_samples import Hdf5Samples

    return Hdf5Samples(folder, layout, chunk_rows)


def _shifted(draws: range | np.ndarray, by: int) -> slice | np.ndarray:
    return slice(draws.start + by, draws.stop + by, draws.step) if isinstance(draws, range) else draws + by
