"""A run's folder: the interface of the storage layer. docs/storage.md describes what is on disk."""

from remcmpi.store.creation import check_new, holds_run
from remcmpi.store.description import FORMAT_VERSION, STORES
from remcmpi.store.layout import Column, Layout
from remcmpi.store.reader import RunReader
from remcmpi.store.writer import RunWriter

__all__ = ["FORMAT_VERSION", "STORES", "Column", "Layout", "RunReader", "RunWriter", "check_new", "holds_run"]
