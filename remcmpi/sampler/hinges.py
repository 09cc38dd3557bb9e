"""Turn a chain of hinges so that its far end stays where it was: a concerted rotation.

After a shift of the angles, Newton's method closes the chain again along six fixed directions B. With J the hinges'
screws, the move scales volume by det(J B) before over det(J B) after (Dodd, Boone and Theodorou, Mol. Phys. 1993).
A frame is a (4, 3) table of its axes x, y and z and its origin. A hinge turns about its z.
"""

from typing import NamedTuple

import numpy as np

from remcmpi.compiled.cache import entry, helper, routine
from remcmpi.compiled.kernels import Doubles, Table
from remcmpi.sampler.drags import INDEX, SHIFT

#: The columns of a member that is a hinge: its row of B, and its frame at an angle of zero in the one before.
DIRECTIONS, FRAME, COLUMNS = 4, 10, 22
_ITERATIONS, _CLOSED, _RETURNED = 10, 1e-8, 1e-5


class Closing(NamedTuple):
    """All scratch."""

    frame: Table  # (4, 3)
    next: Table
    goal: Table
    system: Table  # (6, 7) J B, and the gap to close
    back: Doubles  # (parameters,)


def build_closing(parameters: int) -> Closing:
    frame, following, goal = np.zeros((3, 4, 3))
    return Closing(frame, following, goal, np.zeros((6, 7)), np.zeros(parameters))


@helper
def close(closing: Closing, hinges: Table, sense: float, before: Doubles, after: Doubles) -> float:
    """Mend `after`, which is `before` plus `sense` times the shifts. Returns the log of the volume's growth.

    That is -inf if the chain does not close, or if the reverse move would not lead back.
    """
    back = closing.back
    _follow(closing, hinges, before)
    for i in range(4):
        for axis in range(3):
            closing.goal[i, axis] = closing.frame[i, axis]
    arrived = _solve_closure(closing, hinges, after)
    for hinge in hinges:
        back[int(hinge[INDEX])] = after[int(hinge[INDEX])] - sense * hinge[SHIFT]
    growth = _solve_closure(closing, hinges, back) - arrived
    returned = np.isfinite(growth)
    for hinge in hinges:
        returned &= abs(back[int(hinge[INDEX])] - before[int(hinge[INDEX])]) < _RETURNED
    return growth if returned else -np.inf


@routine
def _solve_closure(closing: Closing, hinges: Table, angles: Doubles) -> float:
    """Returns log |det(J B)| at the solution, or NaN."""
    frame, _, goal, system, _ = closing
    for _ in range(_ITERATIONS):
        _follow(closing, hinges, angles)
        gap = 0.0
        for axis in range(3):
            system[axis, 6] = 0.0
            for i in range(3):
                system[axis, 6] += 0.5 * _cross(frame[i], goal[i], axis)
        for axis in range(3):
            system[3 + axis, 6] = goal[3, axis] - frame[3, axis] - _cross(system[:3, 6], frame[3], axis)
            gap += abs(system[axis, 6]) + abs(system[3 + axis, 6])
        log_determinant = _eliminate(system)
        if gap < _CLOSED:
            return log_determinant
        for hinge in hinges:
            for k in range(6):
                angles[int(hinge[INDEX])] += hinge[DIRECTIONS + k] * system[k, 6]
    return np.nan


@helper
def _follow(closing: Closing, hinges: Table, angles: Doubles) -> None:
    """Fill in the last hinge's frame, and J B."""
    frame, following, _, system, _ = closing
    for i in range(4):
        for axis in range(3):
            frame[i, axis] = i == axis
    for i in range(6):
        for k in range(6):
            system[i, k] = 0.0
    for hinge in hinges:
        for i in range(4):
            for axis in range(3):
                following[i, axis] = frame[3, axis] * (i == 3)
                for j in range(3):
                    following[i, axis] += hinge[FRAME + 3 * i + j] * frame[j, axis]
        cosine, sine = np.cos(angles[int(hinge[INDEX])]), np.sin(angles[int(hinge[INDEX])])
        for axis in range(3):
            frame[0, axis] = cosine * following[0, axis] + sine * following[1, axis]
            frame[1, axis] = cosine * following[1, axis] - sine * following[0, axis]
            frame[2, axis], frame[3, axis] = following[2, axis], following[3, axis]
            for k in range(6):
                system[axis, k] += following[2, axis] * hinge[DIRECTIONS + k]
                system[3 + axis, k] += _cross(following[3], following[2], axis) * hinge[DIRECTIONS + k]


@helper
def _cross(a: Doubles, b: Doubles, axis: int) -> float:
    return a[(axis + 1) % 3] * b[(axis + 2) % 3] - a[(axis + 2) % 3] * b[(axis + 1) % 3]


@helper
def _eliminate(system: Table) -> float:
    """Solve into the last column, without LAPACK, which would allocate. Returns log |determinant|."""
    size, determinant = len(system), 1.0
    for k in range(size):
        best = k
        for i in range(k + 1, size):
            best = i if abs(system[i, k]) > abs(system[best, k]) else best
        pivot = system[best, k]
        determinant *= pivot
        for j in range(k, size + 1):
            system[best, j], system[k, j] = system[k, j], system[best, j] / pivot
        for i in range(size):
            factor = system[i, k] * (i != k)
            for j in range(k, size + 1):
                system[i, j] -= factor * system[k, j]
    return np.log(abs(determinant))


def screws(frames: np.ndarray, angles: Doubles) -> Table:
    """J (6, n) of hinges with these (n, 12) frames."""
    count, closing = len(angles), build_closing(0)
    rows, found = np.zeros((count, COLUMNS)), np.zeros((6, count + 6))
    rows[:, INDEX], rows[:, FRAME:] = range(count), frames
    for first in range(0, count, 6):
        rows[:, DIRECTIONS:FRAME] = np.eye(count, 6, -first)
        _follow_from_python(closing, rows, np.array(angles, np.float64))
        found[:, first : first + 6] = closing.system[:, :6]
    return found[:, :count]


@entry
def _follow_from_python(closing: Closing, hinges: Table, angles: Doubles) -> None:
    _follow(closing, hinges, angles)
