"""The checkpoint. Replacing its file is the one step that makes a commit count."""

import json
import weakref
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from remcmpi.store.archives import pack, unpack
from remcmpi.store.atomic import write_files
from remcmpi.store.damage import missing, reading

CHECKPOINT = "checkpoint.npz"
FROZEN = "frozen"
_RECORD = "commit.json"


class Commit(NamedTuple):
    """What a checkpoint says besides its arrays."""

    number: int  # 0 in a new folder, whose checkpoint holds no state
    length: int
    epoch: int | None  # of the frozen arrays
    progress: dict[str, Any]


NO_COMMIT = Commit(0, 0, None, {})


def write_checkpoint(folder: Path, commit: Commit, state: Mapping[str, np.ndarray]) -> None:
    write_files(folder, {CHECKPOINT: pack(state, commit._asdict(), _RECORD)})


def write_frozen(folder: Path, epoch: int, arrays: Mapping[str, np.ndarray]) -> None:
    write_files(folder, {_frozen_name(epoch): pack(arrays, {"epoch": epoch}, _RECORD)})


def drop_frozen(folder: Path, keep: int | None) -> None:
    """Delete the frozen arrays of every epoch but `keep`."""
    for path in (folder / FROZEN).glob("*.npz"):
        if keep is None or path != folder / _frozen_name(keep):
            path.unlink()


class Snapshot:
    """The last commit. Its files are kept open, so that its arrays outlive any later commit."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files: dict[Path, BinaryIO] = {}
        weakref.finalize(self, _close, self._files)
        self.commit = self._open()
        # The writer may delete the frozen file between our opening the checkpoint and that file.
        while self._absent():
            previous, self.commit = self.commit, self._open()
            if self.commit.number == previous.number:
                break

    def arrays(self) -> dict[str, np.ndarray] | None:
        """The frozen and the state arrays together, or None before the first commit."""
        if self.commit.number == 0:
            return None
        self.require_files()
        arrays = {}
        for path, file in reversed(self._files.items()):
            with reading(path):
                arrays.update(unpack(file, _RECORD)[1])
        return arrays

    def require_files(self) -> None:
        if path := self._absent():
            raise missing(path)

    def _open(self) -> Commit:
        _close(self._files)
        path = self._folder / CHECKPOINT
        with reading(path):
            self._files[path] = path.open("rb")
            with zipfile.ZipFile(self._files[path]) as archive:
                record = json.loads(archive.read(_RECORD))
            commit = Commit(*(record[field] for field in Commit._fields))
        if commit.epoch is not None:
            path = self._folder / _frozen_name(commit.epoch)
            # The samples are still of use without this file, so its absence is no error yet.
            with reading(path), suppress(FileNotFoundError):
                self._files[path] = path.open("rb")
        return commit

    def _absent(self) -> Path | None:
        if self.commit.epoch is None:
            return None
        path = self._folder / _frozen_name(self.commit.epoch)
        return None if path in self._files else path


def _frozen_name(epoch: int) -> str:
    return f"{FROZEN}/{epoch}.npz"


def _close(files: dict[Path, BinaryIO]) -> None:
    while files:
        files.popitem()[1].close()
