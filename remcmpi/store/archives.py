"""Named arrays and a JSON record in one file, which `numpy.load` opens too. Nothing in it is pickled."""

import io
import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from remcmpi.errors import InputError
from remcmpi.store.atomic import write_files
from remcmpi.store.damage import reading
from remcmpi.store.description import to_json

Arrays = Mapping[str, np.ndarray]
_RECORD = "record.json"


def packed_archive(version: int, record: Mapping[str, Any], arrays: Arrays) -> bytes:
    return bytes(pack(arrays, {**record, "version": version}, _RECORD))


def write_archive(path: Path, version: int, record: Mapping[str, Any], arrays: Arrays) -> None:
    """Replace a file in a run's folder, atomically."""
    write_files(path.parent, {path.name: packed_archive(version, record, arrays)})


def read_archive(path: Path, version: int) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The record and the arrays of a file of this format `version` or an earlier one."""
    with reading(path), path.open("rb") as file:
        record, arrays = unpack(file, _RECORD)
        later = record.pop("version") > version
    if later:
        raise InputError("a later remcmpi wrote this file; upgrade remcmpi", path)
    return record, arrays


def pack(arrays: Arrays, record: Mapping[str, Any], member: str) -> memoryview:
    """An .npz archive with one JSON `member` more. Unlike `np.savez`, this allows any array name."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo(member), to_json({**record, "arrays": list(arrays)}))  # undated, so it repeats
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, array, allow_pickle=False)
    return buffer.getbuffer()


def unpack(file: BinaryIO, member: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    # A zip's own list of members has no checksum, and a member's is only verified when it is read whole.
    with zipfile.ZipFile(file) as archive:
        record = json.loads(archive.read(member))
        names = record.pop("arrays")
        return record, {name: np.load(io.BytesIO(archive.read(f"{name}.npy")), allow_pickle=False) for name in names}
