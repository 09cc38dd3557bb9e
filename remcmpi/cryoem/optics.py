"""The microscope, in RELION's conventions."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]


class Optics(NamedTuple):
    """The settings of each of n images; every field has shape (n,)."""

    defocus_u: Values  # angstrom; positive is underfocus
    defocus_v: Values
    defocus_angle: Values  # degrees, from the x axis (an image's last) to u
    voltage: Values  # kV
    aberration: Values  # spherical, in mm
    amplitude_contrast: Values
    phase_shift: Values  # degrees
    b_factor: Values  # square angstroms, for an envelope of exp(-B s^2 / 4)

    def take(self, rows: slice | NDArray[np.integer]) -> "Optics":
        return Optics(*(field[rows] for field in self))
