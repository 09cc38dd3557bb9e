"""Read and write stacks of images in the MRC format, a batch at a time.

mrcfile supplies the header. The images go through plain reads and writes, as a memory map's pages stay resident.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import Any, NamedTuple

import mrcfile
import numpy as np
from mrcfile.dtypes import HEADER_DTYPE
from mrcfile.utils import dtype_from_mode
from numpy.typing import NDArray

from remcmpi.errors import InputError
from remcmpi.formats.replacing import replacing

_REAL_MODES, _COMPLEX_MODES = (0, 1, 2, 6, 12), (3, 4)
_WIDEST = 2**16 - 1  # pixels; a width in the wrong byte order is more


class Stack(NamedTuple):
    """What a header says."""

    path: Path
    images: int
    box: int
    pixel_size: float  # angstrom; NaN where not given
    dtype: np.dtype[Any]
    offset: int  # bytes before the first image


@contextmanager
def _opened(path: Path) -> Iterator[BufferedReader]:
    try:
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror or error}", path) from None


def read_header(path: Path) -> Stack:
    """Refuses what is not a whole stack of square, real images."""
    with _opened(path) as file:
        header, size = _parse_header(file.read(HEADER_DTYPE.itemsize), path), os.fstat(file.fileno()).st_size
    width, height, images, mode, samples = (int(header[name]) for name in ("nx", "ny", "nz", "mode", "mx"))
    if mode in _COMPLEX_MODES:
        raise InputError(f"holds complex numbers (MRC mode {mode}), not images", path)
    if mode not in _REAL_MODES:
        raise InputError(f"has MRC mode {mode}; only the modes 0, 1, 2, 6 and 12 can be read", path)
    if width != height:
        raise InputError(f"its images have {width} x {height} pixels, but those of particles must be square", path)
    if not images:
        raise InputError("holds no images", path)
    dtype, offset = dtype_from_mode(header["mode"]), HEADER_DTYPE.itemsize + int(header["nsymbt"])
    dtype = dtype.newbyteorder(header.dtype["mode"].byteorder)
    whole = max(size - offset, 0) // (width * height * dtype.itemsize)
    if whole < images:
        raise InputError(f"is truncated: it holds {whole:,} of the {images:,} images that its header declares", path)
    pixel_size = float(header["cella"]["x"]) / (samples if samples > 0 else width)
    return Stack(path, images, width, float(f"{pixel_size:.7g}") if 0 < pixel_size < np.inf else np.nan, dtype, offset)


def _parse_header(raw: bytes, path: Path) -> Any:
    """The sizes tell the byte order, as real stacks often lack the machine stamp and even the word MAP."""
    if len(raw) < HEADER_DTYPE.itemsize:
        raise InputError(f"is truncated or not an MRC file: its {len(raw)} bytes are too few for a header", path)
    for order in "<>":
        header = np.frombuffer(raw, HEADER_DTYPE.newbyteorder(order))[0]
        if all(0 < header[name] <= _WIDEST for name in ("nx", "ny")) and min(header["nz"], header["nsymbt"]) >= 0:
            return header
    raise InputError("is not an MRC file", path)


def read_images(stack: Stack, indices: NDArray[np.integer], out: NDArray[np.float32]) -> None:
    """Fill `out`, a contiguous (len(indices), box, box), with one read for each run of consecutive indices."""
    stored = out if stack.dtype == out.dtype else np.empty(out.shape, stack.dtype)
    starts = [0, *(np.flatnonzero(np.diff(indices) != 1) + 1).tolist()]
    with _opened(stack.path) as file:
        for start, stop in zip(starts, [*starts[1:], len(indices)], strict=True):
            file.seek(stack.offset + int(indices[start]) * stored[0].nbytes)
            run = stored[start:stop].view(np.uint8)
            if file.readinto(run.data) != run.size:
                raise InputError("was truncated while it was being read", stack.path)
    if stored is not out:
        out[:] = stored


@contextmanager
def writing_stack(path: Path, pixels: int, pixel_size: float) -> Iterator[Callable[[NDArray[np.floating]], None]]:
    """Gives a function that appends images (n, pixels, pixels). The file appears, whole, at the end of the block."""
    count, mean, scatter, low, high = 0, 0.0, 0.0, np.inf, -np.inf

    def append(images: NDArray[np.floating]) -> None:
        nonlocal count, mean, scatter, low, high
        if images.shape[1:] != (pixels, pixels):
            raise ValueError(f"expected the shape (images, {pixels}, {pixels}), not {images.shape}")
        if not len(images):
            return
        batch = np.ascontiguousarray(images, np.float32)
        file.write(batch.data)
        step, share = float(batch.mean(dtype=np.float64)) - mean, len(batch) / (count + len(batch))
        scatter += len(batch) * float(batch.var(dtype=np.float64)) + step**2 * count * share
        count, mean = count + len(batch), mean + step * share
        low, high = min(low, float(batch.min())), max(high, float(batch.max()))

    with replacing(path) as partial:
        header = _new_header(partial, pixels, pixel_size)
        with partial.open("wb") as file:
            file.seek(header.nbytes)
            yield append
            header.nz = count
            if count:
                header.dmin, header.dmax, header.dmean, header.rms = low, high, mean, np.sqrt(scatter / count)
            file.seek(0)
            file.write(header.tobytes())


def _new_header(scratch: Path, pixels: int, pixel_size: float) -> Any:
    with mrcfile.new(scratch, np.zeros((1, pixels, pixels), np.float32), overwrite=True) as model:
        model.set_image_stack()
        model.voxel_size = pixel_size
        model.header.label[0] = b"Written by remcmpi"  # in place of a date, so that one seed gives one file
        return model.header.copy()
