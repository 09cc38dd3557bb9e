"""Write a row for each particle: what was inferred of it, or how it was simulated."""

import os
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from remcmpi.cryoem.optics import Optics, Values
from remcmpi.errors import InputError
from remcmpi.formats.csv_writing import write_csv
from remcmpi.formats.relion import GROUP, GROUP_LABELS, IMAGE_LABELS
from remcmpi.formats.relion_lines import IMAGE, find_loop, numbered_lines
from remcmpi.formats.relion_writing import Columns, add_columns, write_star

if TYPE_CHECKING:
    from remcmpi.cryoem.particles import Particles

_PREFIX = "remcmpi"
_RESULTS = ("mean", "low", "high")  # the columns by which a file of results is known


def check_results_path(path: Path, particles: Particles) -> None:
    """Refuse, before any work, a place where results cannot go or would destroy something else."""
    _suffix(path)
    try:
        if not path.parent.is_dir():
            raise InputError("cannot be written: its folder does not exist", path)
        if not os.access(path.parent, os.W_OK | os.X_OK):
            raise InputError("cannot be written: its folder is read-only", path)
        if not path.exists():
            return
        if any(each and each.exists() and path.samefile(each) for each in (particles.path, *particles.stack_paths())):
            raise InputError("is an input; write the results to another file", path)
        if not path.is_file() or not _holds_results(path):
            raise InputError("exists, and is not an earlier result; remove it or choose another name", path)
    except OSError as error:
        raise InputError(f"cannot be written: {error.strerror}", path) from None


def write_results(path: Path, particles: Particles, columns: Mapping[str, NDArray[Any]]) -> None:
    """Write columns of shape (n,) as .csv or .star. In a STAR file `mean` is remcmpiMean, and `p_0` remcmpiP0."""
    if any(column.shape != (particles.count,) for column in columns.values()):
        raise ValueError(f"every column must have the shape ({particles.count},)")
    labelled = {_label(name): column for name, column in columns.items()}
    if _suffix(path) == ".csv":
        write_csv(path, ["image", *columns], _rows(particles.names, columns))
    elif particles.path.suffix.lower() == ".star":
        add_columns(path, particles.path, labelled, without=_earlier_results(find_loop(particles.path).labels))
    else:
        origins = _origins(particles.origins) if particles.origins.any() else {}
        table: Columns = {IMAGE: particles.names, **origins, **labelled}
        _write_grouped(path, table, particles.groups, particles.boxes, particles.pixel_sizes, particles.optics)


def write_particles(
    star: Path,
    stack_name: str,
    pixels: int,
    pixel_size: float,
    optics: Optics,
    rotations: NDArray[np.floating] | None = None,
    shifts: NDArray[np.floating] | None = None,
    extra: Mapping[str, NDArray[Any]] | None = None,
) -> None:
    """Write the RELION table of a simulated stack, whose image k shows `rotations[k] @ r + shifts[k]` along z.

    `rotations` are (n, 3, 3), and `shifts` (n, 2), x and y in angstrom. The keys of `extra` are whole labels.
    """
    count = len(optics.voltage)
    columns: Columns = {
        IMAGE: [f"{number:06d}@{stack_name}" for number in range(1, count + 1)],
        **({} if rotations is None else _euler_angles(rotations)),
        **({} if shifts is None else _origins(shifts)),
        **(extra or {}),
    }
    _write_grouped(star, columns, np.zeros(count, int), np.full(count, pixels), np.full(count, pixel_size), optics)


def _rows(names: list[str], columns: Mapping[str, NDArray[Any]]) -> Iterator[tuple[Any, ...]]:
    """A piece at a time, since Python's numbers are large."""
    for rows in (slice(first, first + 10_000) for first in range(0, len(names), 10_000)):
        cells = ((column[rows] * 1).tolist() for column in columns.values())  # which makes booleans 0 and 1
        yield from zip(names[rows], *cells, strict=True)


def _write_grouped(
    path: Path, columns: Columns, groups: NDArray[Any], boxes: NDArray[Any], pixel_sizes: Values, optics: Optics | None
) -> None:
    """With an optics group for each distinct combination of the settings that RELION keeps by group."""
    sizes = {"rlnImagePixelSize": pixel_sizes, "rlnImageSize": boxes}
    shared = {label: values for label, values in sizes.items() if (values > 0).all()}
    if optics:
        shared |= {label: getattr(optics, name) for name, label in GROUP_LABELS.items()}
    own = {label: getattr(optics, name) for name, label in IMAGE_LABELS.items()} if optics else {}
    keys = np.column_stack([groups, *shared.values()])
    _, firsts, members = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    numbers = np.arange(1, len(firsts) + 1)
    optics_table: Columns = {
        GROUP: numbers,
        "rlnOpticsGroupName": [f"opticsGroup{number}" for number in numbers],
        **{label: values[firsts] for label, values in shared.items()},
        "rlnImageDimensionality": np.full(len(numbers), 2),
    }
    write_star(path, optics_table, {IMAGE: columns[IMAGE], GROUP: numbers[members.ravel()], **own, **columns})


def _euler_angles(rotations: NDArray[np.floating]) -> dict[str, Values]:
    """RELION's matrix is the transpose of Rz(rot) Ry(tilt) Rz(psi)."""
    from scipy.spatial.transform import Rotation

    with warnings.catch_warnings(action="ignore"):  # at the poles, any split between rot and psi is right
        angles = Rotation.from_matrix(rotations).inv().as_euler("ZYZ", degrees=True)
    return dict(zip(("rlnAngleRot", "rlnAngleTilt", "rlnAnglePsi"), angles.T, strict=True))


def _origins(centres: NDArray[np.floating]) -> dict[str, NDArray[Any]]:
    return {"rlnOriginXAngst": 0 - centres[:, 0], "rlnOriginYAngst": 0 - centres[:, 1]}


def _suffix(path: Path) -> str:
    if path.suffix.lower() not in (".csv", ".star"):
        raise InputError("the format follows the suffix, which must be .csv or .star", path)
    return path.suffix.lower()


def _label(name: str) -> str:
    return _PREFIX + "".join(word.capitalize() for word in name.replace("_", " ").split())


def _earlier_results(labels: list[str]) -> list[str]:
    """Ours from the first result on. Those before it are a simulation's truth."""
    first = _label(_RESULTS[0])
    return [label for label in labels[labels.index(first) :] if label.startswith(_PREFIX)] if first in labels else []


def _holds_results(path: Path) -> bool:
    if _suffix(path) == ".star":
        return set(map(_label, _RESULTS)) <= set(find_loop(path).labels)
    header = next(numbered_lines(path), (0, ""))[1].strip().split(",")
    return header[0] == "image" and set(_RESULTS) <= set(header)
