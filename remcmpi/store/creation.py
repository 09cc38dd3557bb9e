"""Turning a folder into a new run, without overwriting anything that is not ours."""

import errno
import json
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from remcmpi.errors import InputError
from remcmpi.store import lock
from remcmpi.store.atomic import SCRATCH, clear_scratch, sync_directory, write_files
from remcmpi.store.checkpoint import CHECKPOINT, FROZEN, NO_COMMIT, write_checkpoint
from remcmpi.store.description import DESCRIPTION, STORES, to_json, write_description
from remcmpi.store.layout import LAYOUT

# Lists the files that a creation is about to write, so that after a kill they are known to be ours.
_CLAIM = f"{SCRATCH}/claim.json"


def check_arguments(kind: str, files: Iterable[str]) -> None:
    if kind not in STORES:
        raise InputError(f"unknown store {kind!r}; choose {' or '.join(STORES)}")
    reserved = {*_own_names(kind), SCRATCH, lock.LOCK}
    for name in files:
        path = Path(name)
        if path.is_absolute() or not path.parts or ".." in path.parts or path.parts[0] in reserved:
            raise ValueError(f"{name!r} cannot name a file in a run's folder")


def holds_run(folder: str | Path) -> bool:
    return (Path(folder) / DESCRIPTION).exists()


def check_new(folder: str | Path, kind: str, files: Collection[str]) -> None:
    """Raise whatever `InputError` creating this run would, and write nothing."""
    folder = Path(folder)
    check_arguments(kind, files)
    with needing_write_access(folder):
        if lock.is_held(folder):
            raise lock.in_use(folder)
        check_vacant(folder, kind, files)


def check_vacant(folder: Path, kind: str, files: Iterable[str]) -> None:
    """Raise `InputError` unless a new run may be written to `folder`."""
    if blocker := _file_in_the_way(folder):
        raise InputError("is a file, not a folder; choose another --out", blocker)
    if holds_run(folder):
        raise InputError("already holds a run; use `remcmpi resume`, or another --out", folder)
    ours = _claimed(folder)
    for name in (*_own_names(kind), *files):
        taken = folder / name if os.path.lexists(folder / name) else _file_in_the_way((folder / name).parent)
        if taken and name not in ours:
            raise InputError("is in the way of the run's own files; move it, or choose another --out", taken)


def populate(folder: Path, description: Mapping[str, Any], files: Mapping[str, bytes]) -> None:
    """Write a new run into a vacant, locked folder."""
    for name in _claimed(folder):
        (folder / name).unlink(missing_ok=True)
    write_files(folder, {_CLAIM: to_json([CHECKPOINT, *files])})
    write_files(folder, files)
    # With a checkpoint from the start, a missing one is always damage and never taken for an empty run.
    write_checkpoint(folder, NO_COMMIT, {})
    write_description(folder, description)
    if os.access(folder.parent, os.R_OK):
        sync_directory(folder.parent)
    clear_scratch(folder)


@contextmanager
def needing_write_access(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOENT, errno.ENAMETOOLONG):
            raise InputError(f"cannot be written: {error.strerror}", folder) from error
        raise


def _own_names(kind: str) -> tuple[str, ...]:
    return (DESCRIPTION, CHECKPOINT, FROZEN, LAYOUT, *STORES[kind])


def _claimed(folder: Path) -> list[str]:
    try:
        return json.loads((folder / _CLAIM).read_bytes())
    except FileNotFoundError:
        return []


def _file_in_the_way(directory: Path) -> Path | None:
    paths = (directory, *directory.parents)
    return next((path for path in paths if os.path.lexists(path) and not path.is_dir()), None)
