"""Where a run's states have settled in different modes.

States are followed as walkers, since one that is stuck comes and goes on rung 0 and looks like mixing.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from remcmpi.molecule.topology import Molecule
from remcmpi.sampler.convergence import Array, Draws, resultant
from remcmpi.sampler.settings import Drag
from remcmpi.structure.agreement import ordered_residues

_SETTLED = 0.85  # a circular order parameter
_DIFFERENT, _FLIPPED = np.radians([40, 80])
_LONGEST_GAP = 2  # torsions that agree, within one stretch that differs
_FEWEST_DRAWS = 30  # of a walker

_Means = NDArray[np.complex128]  # (torsions,) of exp(i torsion)


def differing_residues(molecule: Molecule, draws: Draws) -> NDArray[np.bool_]:
    """(residues,) those whose backbone differs."""
    torsions = [int(member[0]) for stretch in find_differences(molecule, draws) for member in stretch]
    return np.isin(np.arange(len(molecule.residues)), molecule.torsion_residues[torsions])


def _walker_means(molecule: Molecule, draws: Draws) -> list[_Means]:
    """The most probable first. They are zero in disordered residues, where a walker only seems to settle."""
    torsions, found = draws.positions[..., : len(molecule.torsion_names)], []
    ordered = ordered_residues(molecule, torsions)[molecule.torsion_residues]
    for ladder, walkers in enumerate(draws.walkers.T):
        for walker in np.flatnonzero(np.bincount(walkers) >= _FEWEST_DRAWS):
            mean = resultant(torsions[walkers == walker, ladder]) * ordered
            found.append((-draws.log_posterior[walkers == walker, ladder].mean(), mean))
    return [mean for _, mean in sorted(found, key=lambda each: each[0])]


def _compare(best: _Means, other: _Means) -> Array:
    """The shifts of the torsions, or zero where either has not settled."""
    return np.where(np.minimum(abs(best), abs(other)) > _SETTLED, np.angle(other * best.conj()), 0.0)


def _drag(best: _Means, members: NDArray[np.intp], shifts: Array) -> Drag:
    return np.stack([members, np.angle(best[members]), shifts], axis=1).tolist()


def find_differences(molecule: Molecule, draws: Draws) -> list[Drag]:
    """Stretches of backbone, from the most probable walker to the others; the shortest first."""
    means = _walker_means(molecule, draws)
    backbone = np.flatnonzero(np.isin(molecule.torsion_names, ("phi", "psi")))
    found: dict[tuple[int, ...], Drag] = {}
    for other in means[1:]:
        shifts = _compare(means[0], other)[backbone]
        for members in _stretches(shifts):
            turns = _about_peptides(shifts[members], molecule.torsion_names[backbone[members]], members)
            found.setdefault(tuple(members[abs(turns) > _FLIPPED]), _drag(means[0], backbone[members], turns))
    return sorted(found.values(), key=len)


def _stretches(shifts: Array) -> Iterator[NDArray[np.intp]]:
    differing = np.flatnonzero(abs(shifts) > _DIFFERENT)
    for members in np.split(differing, np.flatnonzero(np.diff(differing) > _LONGEST_GAP + 1) + 1):
        if (abs(shifts[members]) > _FLIPPED).any():
            yield members


def _about_peptides(shifts: Array, names: NDArray[np.str_], members: NDArray[np.intp]) -> Array:
    """A peptide flips by turning psi and the next phi in opposite senses, even if one must go the long way round."""
    turns = shifts.copy()
    for k in np.flatnonzero((names[:-1] == "psi") & (np.diff(members) == 1)):
        if abs(turns[k] + turns[k + 1]) > np.pi:
            longer = k + int(abs(turns[k + 1]) > abs(turns[k]))
            turns[longer] -= np.copysign(2 * np.pi, turns[longer])
    return turns
