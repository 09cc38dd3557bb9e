"""A sample store as a lazy xarray dataset, which reports damage where the stores' own libraries hide it."""

from typing import Any

import numpy as np
import xarray
from xarray.backends import BackendArray
from xarray.core import indexing

from remcmpi.store.description import FORMAT_VERSION
from remcmpi.store.layout import DRAW, portable_labels
from remcmpi.store.samples import Samples


def lazy_dataset(samples: Samples, length: int) -> xarray.Dataset:
    variables = {
        name: xarray.Variable((DRAW, *column.dims), _lazy(_ColumnArray(samples, name, length)))
        for name, column in samples.layout.columns.items()
    }
    labels = {dim: np.array(labels, dtype=object) for dim, labels in portable_labels(samples.layout).items()}
    return xarray.Dataset(variables, labels, {"format_version": FORMAT_VERSION})


def _lazy(array: BackendArray) -> Any:
    # As in xarray.open_dataset: assigning to the data changes a copy in memory.
    indexed: Any = indexing.LazilyIndexedArray(array)
    return indexing.MemoryCachedArray(indexing.CopyOnWriteArray(indexed))


class _ColumnArray(BackendArray):
    def __init__(self, samples: Samples, name: str, length: int) -> None:
        column = samples.layout.columns[name]
        self.samples = samples
        self.name = name
        self.shape = (length, *column.shape)
        self.dtype = np.dtype(column.dtype)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.OUTER, self._outer)

    def _outer(self, key: tuple[Any, ...]) -> np.ndarray:
        """Select on each axis by an integer, a slice or an array. xarray has put them in ascending order."""

        def pick(rows: np.ndarray) -> np.ndarray:
            for axis in range(len(key) - 1, 0, -1):
                rows = rows[(slice(None),) * axis + (key[axis],)]
            return rows

        if isinstance(key[0], slice):
            return self.samples.take(self.name, range(self.shape[0])[key[0]], pick)
        rows = self.samples.take(self.name, np.atleast_1d(key[0]), pick)
        return rows if np.ndim(key[0]) else rows[0, ...]
