"""The writer's lock: an flock, which the operating system releases however the job ends.

The writer holds it exclusively. A probe takes it shared for an instant, which is how a starting job tells
a probe from a rival.
"""

import errno
import fcntl
import time
import warnings
from pathlib import Path
from typing import BinaryIO

from remcmpi.errors import InputError

LOCK = ".remcmpi-lock"
_PATIENCE = 3.0  # seconds; ranks outlive a killed launcher for a moment
_UNSUPPORTED = {errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP}


def acquire(folder: Path) -> BinaryIO:
    """Lock `folder` until the returned file is closed."""
    # The file is never deleted: two jobs could then lock two different files of this name.
    file = (folder / LOCK).open("a+b")
    try:
        _lock_or_warn(file, folder)
    except BaseException:
        file.close()
        raise
    return file


def is_held(folder: Path) -> bool:
    """Whether a live job holds `folder`. Writes nothing."""
    try:
        with (folder / LOCK).open("rb") as file:
            return not _try(file, fcntl.LOCK_SH)
    except OSError:
        return False


def in_use(folder: Path) -> InputError:
    return InputError("another job is writing to this folder; wait for it to end, or stop it", folder)


def _lock_or_warn(file: BinaryIO, folder: Path) -> None:
    deadline = time.monotonic() + _PATIENCE
    try:
        while not _try(file, fcntl.LOCK_EX):
            if time.monotonic() > deadline and is_held(folder):
                raise in_use(folder)
            time.sleep(0.01)
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
        warnings.warn(
            f"{folder}: this file system has no flock, so a second job here cannot be refused and "
            "the run will not show as running; resume it only after this job has ended",
            RuntimeWarning,
            stacklevel=1,
        )


def _try(file: BinaryIO, mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
