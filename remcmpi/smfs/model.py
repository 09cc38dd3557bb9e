"""The harmonic-linker model: a molecule's extension x in a profile G, tied by a spring to the measured extension q.

U(x, q) = G(x) + k (x - q)^2 / 2, in kT, and both coordinates diffuse. Lengths and times are in any units.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import CubicSpline

Values = NDArray[np.float64]

WALL = 4.0  # the curvature of G beyond its knots, in kT per squared knot spacing


class Models(NamedTuple):
    """n models that share their evenly spaced knots. G is the natural cubic spline through them, between walls."""

    knots: Values  # (K,)
    heights: Values  # (n, K) kT
    stiffness: Values  # (n,) kT per length squared
    molecule_diffusion: Values  # (n,) length squared per time
    probe_diffusion: Values  # (n,)

    @property
    def spacing(self) -> float:
        return float(self.knots[1] - self.knots[0])

    def take(self, rows: slice | NDArray[np.integer]) -> Models:
        return Models(self.knots, *(field[rows] for field in self[1:]))

    def spline(self) -> CubicSpline:
        return CubicSpline(self.knots, self.heights, axis=1, bc_type="natural")

    def profile(self, x: Values) -> Values:
        """(n, len(x)) G in kT. Beyond an end knot it keeps its slope there, and curves up by `WALL`."""
        spline, inside = self.spline(), np.clip(x, self.knots[0], self.knots[-1])
        return spline(inside) + spline(inside, 1) * (x - inside) + 0.5 * WALL * ((x - inside) / self.spacing) ** 2

    def grid(self, per_knot: int = 16) -> Values:
        """Evenly spaced points that take in all of exp(-G): the knots, and four spacings to either side."""
        reach = 4 * self.spacing
        return np.linspace(self.knots[0] - reach, self.knots[-1] + reach, (len(self.knots) + 7) * per_knot + 1)

    def rescaled(self, origin: float, length: float, time: float) -> Models:
        """The same models, where 0 becomes `origin`, a unit of length `length` and a unit of time `time`."""
        diffusions = (each * length**2 / time for each in (self.molecule_diffusion, self.probe_diffusion))
        return Models(origin + length * self.knots, self.heights, self.stiffness / length**2, *diffusions)
