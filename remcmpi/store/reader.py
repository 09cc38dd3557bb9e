"""Reading a run's folder, at any time."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from remcmpi.errors import InputError
from remcmpi.store import lock
from remcmpi.store.checkpoint import Snapshot
from remcmpi.store.description import read_description
from remcmpi.store.layout import Layout, find_layout
from remcmpi.store.samples import Samples, open_samples

if TYPE_CHECKING:
    import xarray


class RunReader:
    """A run as of its last commit. Takes no lock and writes nothing; make a new one to see later commits.

    Attributes
    ----------
    description : the contents of run.json.
    progress : what the writer passed with the commit; empty before the first.
    length : the number of committed rows.
    running : whether a live job held the folder.
    layout : the columns and labels, or None while there is no sample store.
    """

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).absolute()
        # Probed first, so that a job which ends just now is not taken for one killed before its last commit.
        self.running: bool = lock.is_held(self.folder)
        self.description: dict[str, Any] = read_description(self.folder)
        self._snapshot = Snapshot(self.folder)
        self.progress: dict[str, Any] = self._snapshot.commit.progress
        self.length: int = self._snapshot.commit.length
        self._found = find_layout(self.folder, self.length)
        self.layout: Layout | None = self._found[0] if self._found else None

    def read(self, name: str, start: int = 0, stop: int | None = None, step: int = 1) -> np.ndarray:
        """The rows ``[start:stop:step]`` of a column, in the memory of the result and a chunk."""
        columns = self._samples.layout.columns
        if name not in columns:
            raise InputError(f"the run has no column {name!r}, only {', '.join(columns)}", self.folder)
        draws = range(self.length)[start:stop:step]
        return self._samples.take(name, draws) if step > 0 else self._samples.take(name, draws[::-1])[::-1]

    def checkpoint(self) -> dict[str, np.ndarray] | None:
        """The state and the frozen arrays together, or None before the first commit."""
        return self._snapshot.arrays()

    def to_xarray(self) -> xarray.Dataset:
        """The committed rows, read from disk only as they are used."""
        from remcmpi.store.dataset import lazy_dataset

        return lazy_dataset(self._samples, self.length)

    @cached_property
    def _samples(self) -> Samples:
        if self._found is None:
            raise InputError("the run has stored no samples yet", self.folder)
        return open_samples(self.folder, self.description["store"], *self._found)
