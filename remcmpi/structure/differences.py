"""Where a run's states have settled in different modes.

States are followed as walkers, since one that is stuck comes and goes on rung 0 and looks like mixing.
"""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from remcmpi.molecule.topology import Molecule
from remcmpi.sampler.convergence import Array, Draws
from remcmpi.sampler.settings import Drag
from remcmpi.structure.agreement import ordered_residues

_SETTLED = 0.85  # a circular order parameter
_NUDGED, _DIFFERENT, _FLIPPED = np.radians([10, 40, 80])
_LONGEST_GAP = 2  # torsions that agree, within one stretch that differs
_FEWEST_DRAWS, _FEWEST_FOR_SIDE_CHAINS = 30, 300  # of a walker
_MOST_SIDE_CHAINS, _MOST_WALKERS = 3, 16

_Means = NDArray[np.complex128]  # (torsions,) of exp(i torsion)


def find_differences(molecule: Molecule, draws: Draws) -> list[Drag]:
    """From the most probable walker to the others: stretches of backbone, then a few side chains that bend it."""
    side_chains = _side_chain_differences(molecule, _walker_means(molecule, draws, _FEWEST_FOR_SIDE_CHAINS))
    return _backbone_differences(molecule, _walker_means(molecule, draws, _FEWEST_DRAWS)) + side_chains


def differing_residues(molecule: Molecule, draws: Draws) -> NDArray[np.bool_]:
    """(residues,) those whose backbone differs."""
    stretches = _backbone_differences(molecule, _walker_means(molecule, draws, _FEWEST_DRAWS))
    torsions = [int(member[0]) for stretch in stretches for member in stretch]
    return np.isin(np.arange(len(molecule.residues)), molecule.torsion_residues[torsions])


def _walker_means(molecule: Molecule, draws: Draws, fewest: int) -> list[_Means]:
    """The most probable first. They are zero in disordered residues, where a walker only seems to settle."""
    torsions, found = draws.positions[..., : len(molecule.torsion_names)], []
    ordered = ordered_residues(molecule, torsions)[molecule.torsion_residues]
    for ladder, walkers in enumerate(draws.walkers.T):
        for walker in np.flatnonzero(np.bincount(walkers) >= fewest):
            mean = np.exp(1j * torsions[walkers == walker, ladder]).mean(0) * ordered
            found.append((-draws.log_posterior[walkers == walker, ladder].mean(), mean))
    return [mean for _, mean in sorted(found, key=lambda each: each[0])]


def _compare(best: _Means, other: _Means) -> Array:
    """The shifts of the torsions, or zero where either has not settled."""
    return np.where(np.minimum(abs(best), abs(other)) > _SETTLED, np.angle(other * best.conj()), 0.0)


def _drag(best: _Means, members: NDArray[np.intp], shifts: Array) -> Drag:
    return np.stack([members, np.angle(best[members]), shifts], axis=1).tolist()


def _backbone_differences(molecule: Molecule, means: list[_Means]) -> list[Drag]:
    """The shortest first."""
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


def _side_chain_differences(molecule: Molecule, means: list[_Means]) -> list[Drag]:
    """Rotamers that jumps do not connect, and that move their own residue's backbone; the furthest first."""
    names, residues = molecule.torsion_names, molecule.torsion_residues
    backbone, chis = np.isin(names, ("phi", "psi")), np.isin(names, ("chi1", "chi2"))
    found: dict[int, tuple[float, Drag]] = {}
    for first, second in combinations(means[:_MOST_WALKERS], 2):
        shifts = _compare(first, second)
        for residue in residues[(names == "chi1") & (abs(shifts) > _FLIPPED)].tolist():
            nudge = abs(shifts[backbone & (residues == residue)]).max(initial=0.0)
            members = np.flatnonzero(chis & (residues == residue) & (abs(shifts) > _DIFFERENT))
            if found.get(residue, (_NUDGED,))[0] < nudge < _DIFFERENT:
                found[residue] = nudge, _drag(first, members, shifts[members])
    return [drag for _, drag in sorted(found.values(), reverse=True)[:_MOST_SIDE_CHAINS]]
