"""A data set, resolved to a molecule's atoms."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from remcmpi.molecule.topology import LONG_RANGE, Molecule


@dataclass(frozen=True, eq=False)
class Data:
    """Restraints that share a weight. A measurement has the same lower and upper value.

    Distances are in angstrom, angles in radians and couplings in hertz.
    """

    name: str
    kind: str
    likelihood: str  # "lognormal", "gaussian", "von Mises" or "bounds"
    atoms: tuple[NDArray[np.intp], ...]  # per restraint: (k, 2) pairs, each once and lower first; or (1, 4) of an angle
    lower: NDArray[np.float64]  # (used,)
    upper: NDArray[np.float64]  # (used,)
    lines: NDArray[np.intp]  # (used,) where each stands in the file
    source: str = ""  # the file's name
    read: int = 0  # as the file counts them, before any are merged
    dropped: Mapping[str, int] = field(default_factory=dict)  # reason -> count
    outliers: bool = False
    constants: Mapping[str, Any] = field(default_factory=dict)  # what its kind needs besides, such as a medium

    @property
    def used(self) -> int:
        return len(self.atoms)

    def long_range(self, molecule: Molecule) -> NDArray[np.bool_]:
        """(used,) Those of which every pair of atoms is far apart in the sequence."""
        residues = molecule.residue_index[np.concatenate(self.atoms)]
        starts = np.cumsum([0, *map(len, self.atoms[:-1])])
        return np.minimum.reduceat(np.ptp(residues, axis=1), starts) >= LONG_RANGE

    def only(self, chosen: NDArray[np.intp]) -> Self:
        atoms = tuple(self.atoms[k] for k in chosen)
        return replace(self, atoms=atoms, lower=self.lower[chosen], upper=self.upper[chosen], lines=self.lines[chosen])
