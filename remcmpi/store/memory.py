"""A run that is kept in memory, for a script that names no folder."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from remcmpi.store.layout import DRAW, Layout, rows_per_chunk

if TYPE_CHECKING:
    import xarray


class MemoryRun:
    """Stands in for both a `RunWriter` and its `RunReader`. It keeps no checkpoint."""

    running = False

    def __init__(self, description: Mapping[str, Any]) -> None:
        self.description = dict(description)
        self.progress: dict[str, Any] = {}
        self.layout: Layout | None = None
        self.length = self.chunk_rows = 0
        self._blocks: dict[str, list[np.ndarray]] = {}

    def begin(self, layout: Layout) -> None:
        self.layout, self.chunk_rows = layout, rows_per_chunk(layout)
        self._blocks = {name: [np.empty((0, *shape), dtype)] for name, (_, shape, dtype) in layout.columns.items()}

    def commit(
        self, rows: Mapping[str, np.ndarray] | None, state: object, progress: Mapping[str, Any], frozen: object
    ) -> None:
        for name, values in (rows or {}).items():
            self._blocks[name].append(values.copy())
        self.length = sum(map(len, next(iter(self._blocks.values()), [])))
        self.progress = dict(progress)

    def reader(self) -> Self:
        return self

    def close(self) -> None:
        """There is no lock to release."""

    def read(self, name: str, start: int = 0, stop: int | None = None, step: int = 1) -> np.ndarray:
        if len(self._blocks[name]) > 1:
            self._blocks[name] = [np.concatenate(self._blocks[name])]
        return self._blocks[name][0][start:stop:step]

    def to_xarray(self) -> xarray.Dataset:
        import xarray

        columns, labels = self.layout or ({}, {})
        return xarray.Dataset({name: ((DRAW, *c.dims), self.read(name)) for name, c in columns.items()}, labels)
