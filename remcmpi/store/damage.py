"""One error for every way in which a stored file can be unreadable."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from remcmpi.errors import InputError


def missing(path: Path) -> InputError:
    return InputError("this file of the run is missing; restore it from a copy", path)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report a failure to read or decode `path` as an `InputError` that names it."""
    try:
        yield
    except InputError, MemoryError:
        raise
    except FileNotFoundError as error:
        raise missing(path) from error
    except Exception as error:  # Each decoder has exceptions of its own, and none lists them all.
        # A damaged offset makes a seek fail with EINVAL; other refusals by the system are not damage.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise InputError(f"cannot be read: {error.strerror}", path) from error
        raise InputError(f"this file of the run is damaged ({error}); restore it from a copy", path) from error
