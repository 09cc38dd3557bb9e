"""The mass matrix M of a free molecule's torsions, factored in linear time as M^-1 = W' W.

This is the articulated-body recursion. Each rigid group weighs one for each atom, and sits at its joint. A spatial
vector takes eight floats: a rotation or a torque, then a velocity or a force at the centre, each followed by a zero.
"""

from typing import NamedTuple

import numpy as np

from remcmpi.compiled.cache import helper
from remcmpi.compiled.kernels import Doubles, Indices, Singles
from remcmpi.compiled.vectors import aligned, cross, fill8, fma, join4, load4, load8, store, total
from remcmpi.molecule.kinematics import Tree

FREEDOMS = 6  # joints that come first, and let the whole molecule float
RIDGE = 15.0  # square angstroms on M's diagonal, or a methyl group would spin too fast to follow
SPIN = 2.0  # square angstroms: a group's moment of inertia about its joint, for each atom


class Inertia(NamedTuple):
    """Link k + 1 hangs on joint k. Joints after the first six are the tree's."""

    frames: Singles  # the tree's, as its last evaluation left them
    parent: Indices  # (joints,) links
    torsion: Indices  # (joints,) which one turns it; any larger number for the first six, and for a placement
    torsions: int
    masses: Singles  # (joints,) of the link that it carries
    ridges: Singles  # (joints,) infinite for a placement, which is held still
    axes: Singles  # (12,) x, y and z
    screws: Singles  # (joints * 8,) each one's motion
    gains: Singles  # scratch (joints * 8,)
    roots: Singles  # scratch (joints,) one over the root of what each has to move
    inertias: Singles  # scratch (links * 48,)
    carried: Singles  # scratch (links * 8,)


def build_inertia(tree: Tree) -> Inertia:
    joints, torsions = FREEDOMS + len(tree.parent), len(tree.sines) - 1
    screws = np.zeros((joints, 8))
    screws[range(FREEDOMS), [4, 5, 6, 0, 1, 2]] = 1.0
    return Inertia(
        frames=tree.frames,
        parent=np.r_[range(FREEDOMS), tree.parent + FREEDOMS].astype(np.uint32),
        torsion=np.r_[[torsions] * FREEDOMS, tree.torsion].astype(np.uint32),
        torsions=torsions,
        masses=aligned(np.r_[np.zeros(FREEDOMS), np.bincount(tree.group, minlength=len(tree.parent) + 1)[1:]]),
        ridges=aligned(np.r_[[RIDGE] * FREEDOMS, np.where(tree.torsion < torsions, RIDGE, np.inf)]),
        axes=aligned(np.eye(4)[:3].ravel()),
        screws=aligned(screws.ravel()),
        gains=aligned(np.zeros(8 * joints)),
        roots=aligned(np.zeros(joints)),
        inertias=aligned(np.zeros(48 * (joints + 1))),
        carried=aligned(np.zeros(8 * (joints + 1))),
    )


@helper
def factor(inertia: Inertia) -> None:
    """For the tree's present frames."""
    _weigh_links(inertia)
    inertias, screws, row = inertia.inertias, inertia.screws, inertia.carried
    for k in range(len(inertia.parent) - 1, -1, -1):
        own, parent, momentum = 48 * (k + 1), 48 * inertia.parent[k], fill8(0.0)
        for i in range(6):
            momentum = fma(load8(inertias, own + 8 * i), screws[8 * k + i + i // 3], momentum)
        moved = max(total(momentum * load8(screws, 8 * k)), np.float32(0.0)) + inertia.ridges[k]
        gain, inertia.roots[k] = momentum * (np.float32(1.0) / moved), np.float32(1.0) / np.sqrt(moved)
        store(inertia.gains, 8 * k, gain)
        store(row, 0, momentum)
        for i in range(6):
            left = load8(inertias, own + 8 * i) - gain * row[i + i // 3]
            store(inertias, parent + 8 * i, load8(inertias, parent + 8 * i) + left)


@helper
def _weigh_links(inertia: Inertia) -> None:
    """About a point in the middle of the chain, which spares float32's digits."""
    frames, inertias = inertia.frames, inertia.inertias
    centre = load4(frames, 16 * (len(frames) // 32) + 12)
    for i in range(48 * (FREEDOMS + 1)):
        inertias[i] = 0.0
    for k in range(FREEDOMS, len(inertia.parent)):
        frame, mass = 16 * (k + 1 - FREEDOMS), inertia.masses[k]
        place, axis = load4(frames, frame + 12) - centre, load4(frames, frame + 8)
        store(inertia.screws, 8 * k, join4(axis, cross(place, axis)))
        for i in range(3):
            along = load4(inertia.axes, 4 * i) * mass
            swing = cross(along, place)
            store(inertias, 48 * (k + 1) + 8 * i, join4(fma(along, SPIN, cross(place, swing)), swing))
            store(inertias, 48 * (k + 1) + 8 * i + 24, join4(0.0 - swing, along))


@helper
def whiten(inertia: Inertia, gradient: Doubles, whitened: Doubles) -> None:
    """whitened (joints,) = W gradient"""
    carried = inertia.carried
    for i in range(len(carried)):
        carried[i] = 0.0
    for k in range(len(inertia.parent) - 1, -1, -1):
        force, parent, torsion = load8(carried, 8 * k + 8), 8 * inertia.parent[k], inertia.torsion[k]
        left = (gradient[torsion] if torsion < inertia.torsions else 0.0) - total(force * load8(inertia.screws, 8 * k))
        whitened[k] = left * inertia.roots[k]
        store(carried, parent, load8(carried, parent) + fma(load8(inertia.gains, 8 * k), left, force))


@helper
def turn(inertia: Inertia, whitened: Doubles, torsions: Doubles) -> None:
    """torsions += W' whitened"""
    velocities = inertia.carried
    store(velocities, 0, fill8(0.0))
    for k in range(len(inertia.parent)):
        velocity = load8(velocities, 8 * inertia.parent[k])
        rate = whitened[k] * inertia.roots[k] - total(velocity * load8(inertia.gains, 8 * k))
        store(velocities, 8 * k + 8, fma(load8(inertia.screws, 8 * k), rate, velocity))
        if inertia.torsion[k] < inertia.torsions:
            torsions[inertia.torsion[k]] += rate
