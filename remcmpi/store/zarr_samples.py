"""The zarr store. zarr describes it, and the files are written here, since zarr does not sync its own."""

import json
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numcodecs import CRC32C, Blosc

from remcmpi.store.atomic import write_files
from remcmpi.store.damage import reading
from remcmpi.store.description import FORMAT_VERSION, STORES, to_json
from remcmpi.store.layout import DRAW, portable_labels
from remcmpi.store.samples import Samples

(ROOT,) = STORES["zarr"]
_METADATA = "zarr.json"
_BLOSC = Blosc("zstd", clevel=1, shuffle=Blosc.SHUFFLE)
_CHECKSUM = CRC32C(location="end")


class ZarrSamples(Samples):
    """A zarr 3 group. Its consolidated metadata gives readers the lengths of all columns at once."""

    _labels_written = False

    def publish(self, length: int) -> None:
        documents = {key: json.loads(file) for key, file in self._empty_group.items() if key.endswith(_METADATA)}
        group = documents.pop(_METADATA)
        arrays = {key.removesuffix(f"/{_METADATA}"): document for key, document in documents.items()}
        files = {} if self._labels_written else dict(self._empty_group)
        files.pop(_METADATA, None)
        for name in self.layout.columns:
            arrays[name]["shape"][0] = length
            files[f"{name}/{_METADATA}"] = to_json(arrays[name])
        write_files(self.folder, {f"{ROOT}/{key}": file for key, file in files.items()})
        group["consolidated_metadata"] = {"kind": "inline", "must_understand": False, "metadata": arrays}
        write_files(self.folder, {f"{ROOT}/{_METADATA}": to_json(group)})
        self._labels_written = True

    @cached_property
    def _empty_group(self) -> dict[str, bytes]:
        """The files of the group while it has no rows."""
        import zarr  # readers do without it
        from zarr.codecs import BloscCodec, Crc32cCodec

        files: dict[str, Any] = {}
        group = zarr.create_group(files, zarr_format=3, attributes={"format_version": FORMAT_VERSION})
        for name, (dims, shape, dtype) in self.layout.columns.items():
            group.create_array(
                name,
                shape=(0, *shape),
                dtype=dtype,
                chunks=(self.chunk_rows, *(max(1, size) for size in shape)),
                dimension_names=(DRAW, *dims),
                chunk_key_encoding={"name": "default", "separator": "."},
                compressors=[BloscCodec(cname="zstd", clevel=1, shuffle="shuffle"), Crc32cCodec()],
                fill_value=np.nan if np.dtype(dtype).kind == "f" else 0,
            )
        for dim, labels in portable_labels(self.layout).items():
            size = len(labels)
            array = group.create_array(dim, shape=(size,), dtype=str, chunks=(size or 1,), dimension_names=[dim])
            array[:] = np.array(labels, dtype=object)
        return {key: buffer.to_bytes() for key, buffer in files.items()}

    def _encode(self, index: int, chunk: Mapping[str, np.ndarray]) -> dict[str, bytes]:
        return {self._file(name, index): bytes(_CHECKSUM.encode(_BLOSC.encode(chunk[name]))) for name in chunk}

    def _read(self, name: str, index: int, rows: slice | np.ndarray) -> np.ndarray:
        # zarr itself would take a missing chunk for one full of fill values.
        path = self.folder / self._file(name, index)
        _, shape, dtype = self.stored[name]
        with reading(path):
            content = _BLOSC.decode(_CHECKSUM.decode(path.read_bytes()))
            return np.frombuffer(content, dtype).reshape(self.chunk_rows, *shape)[rows]

    def _files(self, index: int) -> Iterable[str]:
        return (self._file(name, index) for name in self.stored)

    def _files_on_disk(self) -> Iterable[Path]:
        return (path for name in self.stored for path in (self.folder / ROOT / name).glob("c.*"))

    def _file(self, name: str, index: int) -> str:
        return f"{ROOT}/{name}/c.{index}" + ".0" * len(self.layout.columns[name].shape)
