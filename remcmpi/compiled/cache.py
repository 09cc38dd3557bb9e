"""Decorators for numba code, and its cache on disk.

numba does not notice when a cached function's callee changes in another file, and it fails on a
read-only install. So the cache lives in a folder of the user's, named by a hash of all our source.

Nothing here uses fastmath: it lets NaN pass a Metropolis test, and sums would no longer repeat bit for bit.
"""

import atexit
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding
import numba
import platformdirs

# Without the runtime, numba neither allocates nor counts references.
_OPTIONS = {"error_model": "numpy", "_nrt": False}


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function into the numba code that calls it. It cannot allocate arrays."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(**_OPTIONS, **options)(function)


def routine(function: Callable[..., Any]) -> Callable[..., Any]:
    """A large helper that has several callers. Copying it into each would only slow the compiler."""
    return numba.njit(**_OPTIONS, no_cpython_wrapper=True, no_cfunc_wrapper=True)(function)


def entry(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls, on first use, and cache it. It cannot allocate arrays."""
    with _our_cache():
        return numba.njit(**_OPTIONS, cache=True, no_cfunc_wrapper=True)(function)


@cache
def callback(function: Callable[..., Any], signature: Any) -> Any:
    """Compile a function to be called through its address, and cache it."""
    with _our_cache():
        return numba.cfunc(signature, **_OPTIONS, cache=True)(function)


def is_cached(function: Callable[..., Any]) -> bool:
    return any(cache_folder().rglob(f"*.{function.__name__}-*.nbc"))


@cache
def cache_folder() -> Path:
    """Under NUMBA_CACHE_DIR or the user's cache, or else temporary."""
    package = Path(__file__).parents[1]
    processor = (numba.config.CPU_NAME, numba.config.CPU_FEATURES, llvmlite.binding.get_host_cpu_features().flatten())
    digest = hashlib.sha256(repr((numba.__version__, processor)).encode())
    for source in sorted(package.rglob("*.py")):
        text = source.read_bytes()
        if b"remcmpi.compiled" in text or source.parent.name == "compiled":
            digest.update(text)
    folder = Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir()) / "remcmpi" / digest.hexdigest()[:16]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder
    except OSError:
        pass
    folder = Path(tempfile.mkdtemp(prefix="remcmpi-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


@contextmanager
def _our_cache() -> Iterator[None]:
    # numba reads this as it decorates, so the user's own functions keep their usual cache.
    folder, theirs = cache_folder(), numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(folder)
    try:
        yield
    finally:
        numba.config.CACHE_DIR = theirs
