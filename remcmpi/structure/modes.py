"""Leaps between the modes in which a protein's ladders have been found: of each side chain, and of each peptide."""

from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from remcmpi.molecule.kinematics import Tree
from remcmpi.molecule.topology import Molecule
from remcmpi.sampler.convergence import Array, resultant
from remcmpi.sampler.hinges import screws
from remcmpi.sampler.settings import Leap

_RADIUS = np.radians(40)  # of a mode, and of its box
_TICKS = 2**16 / (2 * np.pi)  # in a radian, so that uint16 wraps around with the angle
_SAMPLE, _MOST_MODES, _RAREST = 600, 6, 0.015  # draws that are searched; and the share of them that makes a mode
_MOST_LADDERS = 16  # so that each has enough of those draws to show how it mixes
_SLOW, _HEAVIEST, _BACKBONE_WEIGHT = 2, 30, 8  # of the weights by which leaps are chosen
_MARGIN, _LONGEST = 4, 36  # hinges on either side of those that differ; and about the most in all
_DIFFERENT, _WIDEST = np.radians([30, 35])  # of a hinge's two means; and of its standard deviation in either mode


class Mode(NamedTuple):
    centre: Array  # (members,)
    draws: NDArray[np.bool_]  # (draws, ladders) those that are its own


class Pair(NamedTuple):
    first: Mode
    second: Mode
    weight: int
    reach: Array  # (members,) of the boxes, as shares of a turn


def find_leaps(molecule: Molecule, tree: Tree, groups: Sequence[Sequence[int]], positions: Array) -> list[Leap]:
    """The `groups` of torsions leap as they are. A peptide takes its neighbours along, and leaves the rest in place."""
    sample, leaps = positions[:, :_MOST_LADDERS], []
    sample = sample[:: 1 + sample[..., 0].size // _SAMPLE]
    for group in map(list, groups):
        for first, second, weight, reach in _pairs_of_modes(sample[..., group]):
            rows = np.column_stack([group, first.centre, _around(second.centre - first.centre), reach])
            leaps.append((weight, rows.tolist()))
    for joints in _backbones(molecule, tree):
        chain, names = sample[..., tree.torsion[joints]], molecule.torsion_names[tree.torsion[joints]]
        for a, b in pairwise(np.flatnonzero(names != "omega").tolist()):
            if np.ptp(molecule.torsion_residues[tree.torsion[joints[[a, b]]]]):
                near = slice(low := max(0, a - _LONGEST // 2), b + _LONGEST // 2)
                for pair in _pairs_of_modes(chain[..., [a, b]]):
                    leaps += filter(None, [_hinged(tree, joints[near], chain[..., near], [a - low, b - low], pair)])
    return leaps


def _around(angles: np.ndarray) -> np.ndarray:
    return angles - 2 * np.pi * np.rint(angles / (2 * np.pi))


def _modes(angles: Array) -> Iterator[Mode]:
    """Of (draws, ladders, members), the densest first."""
    points = angles.reshape(-1, angles.shape[-1])
    if np.abs(_around(points - points[0])[:, :2]).max() < _RADIUS:  # as for most, which have one mode
        return
    near, left, reach = np.ones((len(points), len(points)), bool), np.ones(len(points), bool), int(_RADIUS * _TICKS)
    for column in np.rint(points.T * _TICKS).astype(np.int64).astype(np.uint16):
        near &= column[:, None] + reach - column < 2 * reach
    counts = np.count_nonzero(near, 0)
    for _ in range(_MOST_MODES):
        own = near[(counts * left).argmax()] & left
        if own.sum() < max(2, _RAREST * len(points)):
            return
        left, counts = left & ~own, counts - np.count_nonzero(near[own], 0)
        yield Mode(np.angle(resultant(points[own])), own.reshape(angles.shape[:2]))


def _pairs_of_modes(angles: Array) -> Iterator[Pair]:
    """Those that differ in the first two members, since the tip of a side chain turns easily anyway.

    Close ones count only if they mix slowly, for they may be halves of one broad mode.
    """
    for first, second in combinations(_modes(angles), 2):
        apart = np.abs(_around(second.centre - first.centre))
        if (gap := apart[:2].max()) > _RADIUS and ((weight := _weight(first, second)) > _SLOW or gap > 2 * _RADIUS):
            reach = np.full(len(apart), _RADIUS)
            reach[apart.argmax()] = min(_RADIUS, 0.49 * apart.max())  # so that the boxes do not overlap
            yield Pair(first, second, weight, reach / (2 * np.pi))


def _weight(first: Mode, second: Mode) -> int:
    """By the share of the variance in which of the two a draw is that lies between quarters of ladders."""
    lead = first.draws * 1.0 - second.draws
    edges = np.unique(np.arange(5) * len(lead) // 4)
    between = np.var(np.add.reduceat(lead, edges[:-1]) / np.diff(edges)[:, None]) / lead.var()
    return int(np.clip(1 + 100 * (between - 5 / len(lead)), 1, _HEAVIEST))  # chance gives 4 / draws


def _backbones(molecule: Molecule, tree: Tree) -> list[NDArray[np.intp]]:
    """Runs of backbone joints, of which each hangs on the one before."""
    on_backbone = np.append(np.isin(molecule.torsion_names, ("omega", "phi", "psi")), False)[tree.torsion]
    runs: dict[int, list[int]] = {}  # by the frame of the last
    for joint in np.flatnonzero(on_backbone).tolist():
        runs[joint + 1] = [*runs.pop(int(tree.parent[joint]), []), joint]
    return [np.array(run) for run in runs.values()]


def _hinged(tree: Tree, joints: NDArray[np.intp], chain: Array, boxed: list[int], pair: Pair) -> Leap | None:
    """Over the stretch in which the two modes differ. None if that is too long, or either mode too loose."""
    draws = chain[pair.first.draws], chain[pair.second.draws]
    ends = [np.angle(resultant(each)) for each in draws]
    shifts, low, high = _around(ends[1] - ends[0]), min(boxed) - _MARGIN, max(boxed) + _MARGIN + 1
    differing = np.flatnonzero(np.abs(shifts) > _DIFFERENT)
    for k in differing[differing >= max(boxed)]:
        high = max(high, k + _MARGIN + 1) if k < high else high
    for k in differing[differing <= min(boxed)][::-1]:
        low = min(low, k - _MARGIN) if k >= low else low
    if low < 0 or high > len(joints):
        return None
    own, reach = slice(low, high), np.full(len(joints), 0.5)
    spreads = [_around(each - end)[:, own].std(0) for each, end in zip(draws, ends, strict=True)]
    if np.max(spreads) > _WIDEST:
        return None
    reach[boxed], frames = pair.reach, tree.joint.reshape(-1, 4, 4)[joints[own], :, :3].reshape(-1, 12)
    # The softest hinges do most of the closing.
    moves = screws(frames, ends[0][own]) + screws(frames, ends[1][own])
    directions = np.linalg.qr((moves * (np.square(spreads).sum(0) + 0.01)).T)[0]
    rows = np.column_stack([tree.torsion[joints[own]], ends[0][own], shifts[own], reach[own], directions, frames])
    return _BACKBONE_WEIGHT + pair.weight, rows.tolist()
