"""Find the stacks that a table names, check them, and read their images."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import Self

import numpy as np
from numpy.typing import NDArray

from remcmpi.errors import InputError
from remcmpi.formats.mrc import Stack, read_header, read_images
from remcmpi.formats.particle_table import WHOLE_FILE, ParticleTable

RowError = Callable[[str, int], InputError]  # from a cause and a row of the table


def find_stacks(path: Path, table: ParticleTable, folder: Path | None) -> Iterator[Path | None]:
    """Where each of the table's files is. `folder` is the user's hint, and is tried first."""
    home = Path(os.path.abspath(path)).parent  # noqa: PTH100 - without "..", yet not through links
    roots = list(dict.fromkeys([home, *home.parents, *path.resolve().parents, Path()]))
    for name in table.files:
        bare = PurePosixPath(name).name
        hinted = [(folder, name), (folder, bare)] if folder else []
        places = (root / each for root, each in (*hinted, *((root, name) for root in roots), (home, bare)))
        yield next(filter(os.path.isfile, places), None)


class Stacks:
    """The images of a table. No file stays open between reads, so there may be any number of them.

    `boxes` (n,) has each image's width in pixels.
    """

    def __init__(self, path: Path, table: ParticleTable, folder: Path | None, error: RowError) -> None:
        self._table, self._stacks = table, _read_headers(path, table, folder, error)
        self.boxes: NDArray[np.int64] = np.array([stack.box for stack in self._stacks])[table.file_numbers]
        lengths = np.array([stack.images for stack in self._stacks])[table.file_numbers]
        wrong = (table.indices >= lengths) | ((table.indices == WHOLE_FILE) & (lengths > 1))
        for row in np.flatnonzero(wrong)[:1]:
            asked = "gives no image's number" if table.indices[row] < 0 else f"asks for image {table.indices[row] + 1}"
            raise error(f"{asked}, but {self._stack(row).path} holds {lengths[row]:,} images", row)
        for row in np.flatnonzero((table.boxes > 0) & (table.boxes != self.boxes))[:1]:
            cause = f"gives a box of {table.boxes[row]} pixels, but {self._stack(row).path} has {self.boxes[row]}"
            raise error(f"{cause}; if that is the right stack, give its pixel size", row)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def read(self, rows: NDArray[np.integer]) -> NDArray[np.float32]:
        """(len(rows), box, box), indexed [image, y, x], with the values as stored. The rows must share a box."""
        boxes = np.unique(self.boxes[rows]) if len(rows) else self.boxes[:1]
        if len(boxes) > 1:
            raise ValueError(f"the rows have boxes of different sizes: {boxes.tolist()}")
        images = np.empty((len(rows), boxes[0], boxes[0]), np.float32)
        if not len(rows):
            return images
        files, indices = self._table.file_numbers[rows], np.maximum(self._table.indices[rows], 0)
        starts = [0, *(np.flatnonzero(np.diff(files)) + 1).tolist()]
        for start, stop in zip(starts, [*starts[1:], len(rows)], strict=True):
            read_images(self._stacks[files[start]], indices[start:stop], images[start:stop])
        for k in np.flatnonzero(~np.isfinite(images).all((1, 2)))[:1]:
            raise InputError(f"image {indices[k] + 1} has pixels that are NaN or infinite", self._stack(rows[k]).path)
        return images

    def _stack(self, row: int) -> Stack:
        return self._stacks[self._table.file_numbers[row]]


def _read_headers(path: Path, table: ParticleTable, folder: Path | None, error: RowError) -> list[Stack]:
    stacks, named = [], dict[Path, str]()
    for number, (name, found) in enumerate(zip(table.files, find_stacks(path, table, folder), strict=True)):
        if found is None:
            cause = f"the stack {name} is missing: it is not in {f'{folder}, ' if folder else ''}the table's folder"
            cause += ", a folder above that, or the working folder"
        elif _confused(other := named.setdefault(found, name), name, found):
            cause = f"the stacks {other} and {name} would both be read from {found}; keep them in their own folders"
        else:
            stacks.append(read_header(found))
            continue
        raise error(cause, int(np.argmax(table.file_numbers == number)))
    return stacks


def _confused(first: str, second: str, found: Path) -> bool:
    """Whether two names lead to one file only because the folders of one were left off."""
    names = {os.path.normpath(first), os.path.normpath(second)}
    return len(names) > 1 and not all(os.path.normpath(found).endswith(name) for name in names)
