"""The particles of an MRC stack, or of a RELION or cryoSPARC table."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from remcmpi.cryoem.optics import Optics
from remcmpi.cryoem.particle_stacks import Stacks, find_stacks
from remcmpi.cryoem.particle_writing import check_results_path, write_particles, write_results
from remcmpi.errors import InputError
from remcmpi.formats.cryosparc import read_cryosparc
from remcmpi.formats.mrc import read_header
from remcmpi.formats.particle_table import ParticleTable, Values
from remcmpi.formats.relion import read_relion
from remcmpi.formats.relion_lines import row_line

__all__ = ["Particles", "Stacks", "check_results_path", "read_particles", "write_particles", "write_results"]


class Particles:
    """What is known of n images without reading them. `open` gives their pixels.

    Attributes
    ----------
    names : as the table has them, or ``000001@file``.
    pixel_sizes : (n,) in angstrom; NaN where nothing gives one.
    boxes : (n,) in pixels, as the table declares them; 0 where it does not.
    optics : None for a bare stack, or a table without defoci.
    phase_flipped : whether the images have been multiplied by the sign of their CTF.
    origins : (n, 2) x and y in angstrom of each particle's centre from the centre of its box, by the table's alignment.
    groups : (n,) the optics or exposure groups, numbered from 0 in the order of the table's own numbers.
    """

    def __init__(self, path: Path, table: ParticleTable, pixel_size: float | None, stacks: Path | None) -> None:
        self.path, self._table, self._folder = path, table, stacks
        self.names, self.count, self.boxes = table.names, len(table.names), table.boxes
        self.phase_flipped = table.phase_flipped
        self.groups = np.unique(table.groups, return_inverse=True)[1]
        self.optics = self._checked(Optics(**table.ctf)) if table.ctf else None
        self.pixel_sizes = self._own_pixel_sizes() if pixel_size is None else np.full(self.count, float(pixel_size))
        # An alignment measures pixels, so its angstroms are as wrong as the pixel size that it was given.
        scale = self.pixel_sizes if table.origins_in_pixels else self.pixel_sizes / table.pixel_sizes
        scale = scale if table.origins_in_pixels else np.nan_to_num(scale, nan=1.0)
        self.origins = np.where(table.origins == 0, 0.0, table.origins * scale[:, None])
        if pixel_size is not None:  # then the stacks may be binned copies
            self._table = table._replace(boxes=np.zeros_like(table.boxes))

    def __len__(self) -> int:
        return self.count

    def open(self) -> Stacks:
        """Checks that every stack is there, is whole, and has the images that the table asks for."""
        return Stacks(self.path, self._table, self._folder, self.error)

    def stack_paths(self) -> list[Path | None]:
        """None for those that are missing."""
        return list(find_stacks(self.path, self._table, self._folder))

    def error(self, cause: str, row: int) -> InputError:
        """An error at a row of the table, counted from 0."""
        if self.path.suffix.lower() == ".star":
            return InputError(cause, self.path, row_line(self.path, row))
        return InputError(f"row {row + 1}: {cause}", self.path)

    def _checked(self, optics: Optics) -> Optics:
        voltage, contrast = optics.voltage, optics.amplitude_contrast
        for row in np.flatnonzero((voltage <= 0) | (voltage > 10_000))[:1]:
            raise self.error(f"the voltage must be in kV and above 0, not {voltage[row]:g}", row)
        for row in np.flatnonzero((contrast < 0) | (contrast > 1))[:1]:
            raise self.error(f"the amplitude contrast must be from 0 to 1, not {contrast[row]:g}", row)
        return optics

    def _own_pixel_sizes(self) -> Values:
        """Headers are often wrong, so they are asked only where the table is silent, and need not be there."""
        sizes = self._table.pixel_sizes
        if not np.isnan(sizes).any():
            return sizes
        headers = np.full(len(self._table.files), np.nan)
        for number, path in enumerate(self.stack_paths()):
            with suppress(InputError):
                headers[number] = read_header(path).pixel_size if path else np.nan
        return np.where(np.isnan(sizes), headers[self._table.file_numbers], sizes)


def read_particles(path: str | Path, pixel_size: float | None = None, stacks: Path | None = None) -> Particles:
    """Read a .star or .cs table, whose stacks need not be there, or the header of an .mrc or .mrcs stack.

    `pixel_size`, in angstrom, wins over the table's, and that over the header's. `stacks` is a folder to search first.
    """
    path = Path(path)
    readers = {".star": read_relion, ".cs": read_cryosparc, ".mrc": _list_stack, ".mrcs": _list_stack}
    if path.suffix.lower() not in readers:
        raise InputError("particles must be in a .star, .cs, .mrcs or .mrc file", path)
    if pixel_size is not None and not 0 < pixel_size < np.inf:
        raise InputError(f"the pixel size must be above 0, not {pixel_size:g}")
    if stacks is not None and not stacks.is_dir():
        raise InputError("is not a folder, so no stacks can be found in it", stacks)
    reader = readers[path.suffix.lower()]
    return Particles(path, reader(path), pixel_size, None if reader is _list_stack else stacks)


def _list_stack(path: Path) -> ParticleTable:
    stack = read_header(path)
    zeros = np.zeros(stack.images, np.int64)
    return ParticleTable(
        names=[f"{number:06d}@{path.name}" for number in range(1, stack.images + 1)],
        files=[str(path.absolute())],
        file_numbers=zeros,
        indices=np.arange(stack.images),
        pixel_sizes=np.full(stack.images, stack.pixel_size),
        boxes=zeros + stack.box,
        ctf={},
        origins=np.zeros((stack.images, 2)),
        origins_in_pixels=False,
        groups=zeros,
    )
