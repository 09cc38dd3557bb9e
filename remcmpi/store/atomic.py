"""Durable writes after which a file is either wholly old or wholly new."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

# Every temporary file lives here, so that readers never meet one and cleaning up touches nothing else.
SCRATCH = ".remcmpi-scratch"


def write_files(folder: Path, files: Mapping[str, bytes | memoryview]) -> None:
    """Replace each file atomically. Names are relative to `folder`; all is on disk on return."""
    scratch = folder / SCRATCH
    scratch.mkdir(exist_ok=True)
    staged = {name: scratch / str(number) for number, name in enumerate(files)}
    try:
        for name, temporary in staged.items():
            _write_synced(temporary, files[name])
        for name, temporary in staged.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            temporary.replace(folder / name)
    except OSError:
        # A full disk gets its space back.
        for temporary in staged.values():
            temporary.unlink(missing_ok=True)
        raise
    for parent in {parent for name in files for parent in Path(name).parents}:
        sync_directory(folder / parent)


def sync_directory(directory: Path) -> None:
    """Make the renames and new entries in `directory` survive a power cut."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def discard(folder: Path, name: str) -> None:
    """Remove a file or a whole tree, if present, without readers ever seeing a part of it."""
    if (folder / name).exists():
        (folder / SCRATCH).mkdir(exist_ok=True)
        (folder / name).rename(folder / SCRATCH / name)
        clear_scratch(folder)


def clear_scratch(folder: Path) -> None:
    # NFS keeps a deleted file that is still open, and with it the directory.
    shutil.rmtree(folder / SCRATCH, ignore_errors=True)


def _write_synced(path: Path, content: bytes | memoryview) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
