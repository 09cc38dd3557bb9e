"""Writing a run's folder."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO, Self

import numpy as np

from remcmpi.errors import InputError
from remcmpi.store import creation, lock
from remcmpi.store.atomic import clear_scratch, discard
from remcmpi.store.checkpoint import Commit, Snapshot, drop_frozen, write_checkpoint, write_frozen
from remcmpi.store.description import STORES, new_description, read_description, updated, write_description
from remcmpi.store.layout import LAYOUT, Layout, checked_layout, checked_rows, find_layout, rows_per_chunk, write_layout
from remcmpi.store.reader import RunReader
from remcmpi.store.samples import Samples, open_samples

Arrays = Mapping[str, np.ndarray]


class RunWriter:
    """The one writer of a run's folder, from `create` or `reopen`. Holds the folder's lock until closed.

    >>> from tempfile import TemporaryDirectory
    >>> from remcmpi.store.folder import Column
    >>> with TemporaryDirectory() as folder, RunWriter.create(folder, "zarr", {"seed": 1}, {}) as writer:
    ...     writer.begin(Layout({"energy": Column((), (), "float64")}, {}))
    ...     writer.commit({"energy": np.array([3.0, 2.5])}, {"x": np.zeros(3)}, {"sweep": 2})
    ...     writer.reader().read("energy").tolist()
    [3.0, 2.5]
    """

    def __init__(self, folder: Path, held: BinaryIO) -> None:
        """Take over the locked `folder` at its last commit."""
        self.folder = folder
        self._lock = held
        self._description = read_description(folder)
        snapshot = Snapshot(folder)
        snapshot.require_files()
        self._commit = snapshot.commit
        self._interrupted = False
        self._samples: Samples | None = None
        clear_scratch(folder)
        if found := find_layout(folder, self.length):
            self._samples = open_samples(folder, self._description["store"], *found)
            self._samples.truncate(self.length)
            self._samples.publish(self.length)
        drop_frozen(folder, keep=self._commit.epoch)

    @classmethod
    def create(cls, folder: str | Path, kind: str, description: Mapping[str, Any], files: Mapping[str, bytes]) -> Self:
        """Start a run with a "zarr" or "hdf5" store, and copies of `files` under their relative names."""
        folder = Path(folder).absolute()
        # Checked before locking, since a refusal leaves not even a lock file, and again for a race.
        creation.check_new(folder, kind, files)
        with creation.needing_write_access(folder), ExitStack() as on_failure:
            folder.mkdir(parents=True, exist_ok=True)
            held = on_failure.enter_context(lock.acquire(folder))
            creation.check_vacant(folder, kind, files)
            creation.populate(folder, updated(new_description(kind), description), files)
            writer = cls(folder, held)
            on_failure.pop_all()
        return writer

    @classmethod
    def reopen(cls, folder: str | Path) -> Self:
        """Continue a run from its last commit, dropping whatever was written after it."""
        folder = Path(folder).absolute()
        read_description(folder)  # A folder that is no run gets no lock file.
        with creation.needing_write_access(folder), ExitStack() as on_failure:
            writer = cls(folder, on_failure.enter_context(lock.acquire(folder)))
            on_failure.pop_all()
        return writer

    @property
    def length(self) -> int:
        """The number of committed rows."""
        return self._commit.length

    @property
    def chunk_rows(self) -> int:
        """Rows per chunk. A commit costs least when it ends on a multiple of this."""
        return self._begun().chunk_rows

    def describe(self, description: Mapping[str, Any]) -> None:
        """Update these keys of run.json."""
        self._check_usable()
        changed = updated(self._description, description)
        write_description(self.folder, changed)
        self._description = changed

    def begin(self, layout: Layout) -> None:
        """Create the empty sample store. Once it has rows, only the same layout is accepted."""
        self._check_usable()
        layout = checked_layout(layout)
        if self._samples and self._samples.layout == layout:
            return
        if self.length:
            raise InputError("the samples stored here have other columns or labels than this run's", self.folder)
        self._samples = None
        kind = self._description["store"]
        for name in (*STORES[kind], LAYOUT):
            discard(self.folder, name)
        samples = open_samples(self.folder, kind, layout, rows_per_chunk(layout))
        write_layout(self.folder, layout, samples.chunk_rows)
        samples.publish(0)
        self._samples = samples

    def commit(
        self, rows: Arrays | None, state: Arrays, progress: Mapping[str, Any], frozen: tuple[int, Arrays] | None = None
    ) -> None:
        """Append `rows` and replace the checkpoint: all of it or none, and on disk on return.

        `rows` has an array of shape (count, ...) for every column. `frozen` is (epoch, arrays), the large
        part of the state that rarely changes: it is written when the epoch differs from the checkpoint's, and
        None keeps the last one. After an `OSError`, such as a full disk, close this writer and `reopen`.
        """
        self._check_usable()
        count, typed = (0, {}) if rows is None else checked_rows(self._begun().layout, rows)
        last = self._commit
        epoch = last.epoch if frozen is None else int(frozen[0])
        commit = Commit(last.number + 1, last.length + count, epoch, dict(progress))
        # After a failure the caller cannot know whether its rows were stored, so it must not go on.
        self._interrupted = True
        if count:
            self._begun().append(last.length, count, typed)
        if frozen is not None and epoch != last.epoch:
            write_frozen(self.folder, int(frozen[0]), frozen[1])
        write_checkpoint(self.folder, commit, state)
        self._commit = commit
        if epoch != last.epoch:
            drop_frozen(self.folder, keep=epoch)
        if count:
            self._begun().publish(commit.length)
        self._interrupted = False

    def reader(self) -> RunReader:
        return RunReader(self.folder)

    def close(self) -> None:
        """Release the lock. Nothing is buffered, so nothing is written."""
        if not self._lock.closed:
            clear_scratch(self.folder)
            self._lock.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _begun(self) -> Samples:
        if self._samples is None:
            raise RuntimeError("there is no sample store before begin()")
        return self._samples

    def _check_usable(self) -> None:
        if self._lock.closed or self._interrupted:
            raise RuntimeError("this writer is closed, or one of its commits failed; reopen the run")
