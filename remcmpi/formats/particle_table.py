"""The plain record that a RELION or cryoSPARC table of particles is read into."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]
Integers = NDArray[np.int64]

WHOLE_FILE = -1  # the index of an image that is named by its file alone


class ParticleTable(NamedTuple):
    """A row for each of n images. Arrays have shape (n,) unless noted."""

    names: list[str]
    files: list[str]  # the distinct stacks, as the table spells them
    file_numbers: Integers  # into `files`
    indices: Integers  # within the stack, from 0
    pixel_sizes: Values  # angstrom; NaN where not given
    boxes: Integers  # pixels; 0 where not given
    ctf: Mapping[str, Values]  # by the names and in the units of `cryoem.optics.Optics`; empty without defoci
    origins: Values  # (n, 2) x and y of the particle's centre, from the centre of the box
    origins_in_pixels: bool  # else in angstrom
    groups: Integers  # the table's own numbers
    phase_flipped: bool = False


def number_files(files: list[str]) -> tuple[list[str], Integers]:
    """The distinct names, and each row's place among them.

    >>> number_files(["b", "a", "b"])
    (['b', 'a'], array([0, 1, 0]))
    """
    numbers = {name: number for number, name in enumerate(dict.fromkeys(files))}
    return list(numbers), np.fromiter(map(numbers.__getitem__, files), np.int64, len(files))
