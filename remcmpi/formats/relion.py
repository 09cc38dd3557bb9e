"""Read a RELION table of particles, with optics groups (3.1 and later) or without, through starfile."""

import linecache
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from remcmpi.errors import InputError
from remcmpi.formats.particle_table import WHOLE_FILE, Integers, ParticleTable, Values, number_files
from remcmpi.formats.relion_lines import IMAGE, find_loops, refuse_ragged_rows, row_line

GROUP = "rlnOpticsGroup"
GROUP_LABELS = {
    "voltage": "rlnVoltage",
    "aberration": "rlnSphericalAberration",
    "amplitude_contrast": "rlnAmplitudeContrast",
}
IMAGE_LABELS = {
    "defocus_u": "rlnDefocusU",
    "defocus_v": "rlnDefocusV",
    "defocus_angle": "rlnDefocusAngle",
    "phase_shift": "rlnPhaseShift",
    "b_factor": "rlnCtfBfactor",
}
_LONGEST_INDEX = 18  # digits that fit an int64


class _Columns:
    """The particles' columns, and those of their optics groups, as a finite number for each particle."""

    def __init__(self, path: Path, particles: Any, optics: Any) -> None:
        self.path, self.particles, self.optics = path, particles, optics
        self.group_rows = self._group_rows()

    def __contains__(self, label: str) -> bool:
        return label in self.particles or label in self.optics

    def get(self, label: str, default: float | Values = 0.0) -> Values:
        """As in RELION, a particle's own value wins only for what may differ within a group."""
        if label in self.particles and (label in IMAGE_LABELS.values() or label not in self.optics):
            return self._numbers(self.particles, label)
        if label in self.optics:
            return self._numbers(self.optics, label)[self.group_rows]
        return np.full(len(self.particles), default)

    def _numbers(self, table: Any, label: str) -> Values:
        import pandas

        values = pandas.to_numeric(table[label], errors="coerce").to_numpy(float, copy=True)
        for row in np.flatnonzero(~np.isfinite(values))[:1]:
            line = row_line(self.path, row, IMAGE if table is self.particles else label)
            raise InputError(f"{label} must be a number, not {str(table[label].iloc[row])!r}", self.path, line)
        return values

    def _group_rows(self) -> Integers:
        import pandas

        if GROUP not in self.optics or (GROUP not in self.particles and len(self.optics) == 1):
            return np.zeros(len(self.particles), np.int64)
        if GROUP not in self.particles:
            raise InputError(f"has {len(self.optics)} optics groups, but its particles have no {GROUP}", self.path)
        known, wanted = pandas.Index(self._numbers(self.optics, GROUP)), self._numbers(self.particles, GROUP)
        if not known.is_unique:
            raise InputError(f"lists optics group {known[known.duplicated()][0]:g} twice", self.path)
        rows: Integers = known.get_indexer(wanted)
        for row in np.flatnonzero(rows < 0)[:1]:
            cause = f"optics group {wanted[row]:g} is not in the table of optics"
            raise InputError(cause, self.path, row_line(self.path, row))
        return rows


def read_relion(path: Path) -> ParticleTable:
    columns = _Columns(path, *_read_tables(path))
    if columns.get("rlnCtfDataAreCtfPremultiplied").any():
        raise InputError("the images are premultiplied by their CTF; extract or polish them again without that", path)
    if (columns.get("rlnImageDimensionality", 2) != 2).any():
        raise InputError("lists subtomograms, not images of single particles", path)
    flipped = columns.get("rlnCtfDataArePhaseFlipped") != 0
    if flipped.any() != flipped.all():
        raise InputError("mixes images that are phase-flipped with others; split it by optics group", path)
    names = [str(name).replace('"', "'") for name in columns.particles[IMAGE].tolist()]  # undoes starfile's swap
    files, indices = _split_names(names, path)
    unit = "Angst" if "rlnOriginXAngst" in columns else ""
    return ParticleTable(
        names,
        *number_files(files),
        indices,
        pixel_sizes=_pixel_sizes(columns),
        boxes=columns.get("rlnImageSize").astype(np.int64),
        ctf=_ctf(columns),
        # RELION's origin is the shift that would bring the particle to the centre.
        origins=0 - np.stack([columns.get(f"rlnOrigin{axis}{unit}") for axis in "XY"], 1),
        origins_in_pixels=not unit,
        groups=columns.get(GROUP, 1).astype(np.int64),
        phase_flipped=bool(flipped.all()),
    )


def _read_tables(path: Path) -> tuple[Any, Any]:
    """The particles and the optics groups, as data frames. The second may be empty."""
    import pandas

    blocks = _read_blocks(path)
    found = [block for block in blocks if isinstance(block, pandas.DataFrame) and IMAGE in block]
    loops = [loop for loop in find_loops(path) if IMAGE in loop.labels]
    if len(loops) > 1:
        raise InputError("has a second table of particles; join them into one", path, loops[1].label_lines[0])
    if not found or not loops:
        raise InputError(f"has no table of particles: no loop in a data_ block has the column _{IMAGE}", path)
    tables = [pandas.DataFrame([block]) if isinstance(block, dict) else block for block in blocks]
    for table in tables:
        for label in table.columns[table.columns.duplicated()]:
            raise InputError(f"has the column _{label} twice in one table", path)
        if table.size and (table.iloc[:, -1].isna() | (table.iloc[:, -1] == "")).any():  # starfile pads short rows
            refuse_ragged_rows(path)
    if len(found[0]) != len(loops[0].row_lines):
        raise InputError("a quotation mark in its table of particles is not closed", path)
    if not len(found[0]):
        raise InputError("lists no particles", path)
    optics = (table for table in tables if GROUP in table and IMAGE not in table)
    return found[0], next(optics, pandas.DataFrame())


def _read_blocks(path: Path) -> list[Any]:
    import starfile

    linecache.checkcache(str(path))  # starfile reads through this cache, and leaves it filled when it fails
    try:
        with warnings.catch_warnings(action="ignore"):  # of columns that mix text and numbers
            return list(starfile.read(path, always_dict=True, parse_as_string=[IMAGE]).values())
    except (OSError, ValueError, TypeError, LookupError, SyntaxError) as error:
        refuse_ragged_rows(path)
        cause = " ".join(str(error).split())
        if isinstance(error, TypeError):
            cause = "a data_ block is empty"
        elif isinstance(error, ValueError):  # pandas counts lines from the start of the loop
            cause = "look for an unclosed quotation mark, or a blank line or comment among a loop's labels"
        raise InputError(f"cannot be read as a RELION table: {cause}", path) from None


def _split_names(names: list[str], path: Path) -> tuple[list[str], Integers]:
    files, indices = [], []
    for row, name in enumerate(names):
        number, at, file = name.partition("@")
        if at and not (file and number.isdecimal() and len(number) <= _LONGEST_INDEX and int(number)):
            cause = f"an image's name must be NUMBER@FILE, counting from 1, not {name!r}"
            raise InputError(cause, path, row_line(path, row))
        files.append(file if at else number)
        indices.append(int(number) - 1 if at else WHOLE_FILE)
    return files, np.array(indices, np.int64)


def _pixel_sizes(columns: _Columns) -> Values:
    if "rlnImagePixelSize" in columns:
        sizes = columns.get("rlnImagePixelSize")
    elif "rlnDetectorPixelSize" in columns and "rlnMagnification" in columns:
        with np.errstate(all="ignore"):
            sizes = 1e4 * columns.get("rlnDetectorPixelSize") / columns.get("rlnMagnification")  # from micrometres
    else:
        sizes = columns.get("rlnPixelSize")
    return np.where((sizes > 0) & np.isfinite(sizes), sizes, np.nan)


def _ctf(columns: _Columns) -> dict[str, Values]:
    if "rlnDefocusU" not in columns:
        return {}
    if "rlnVoltage" not in columns:
        raise InputError("gives defoci but no rlnVoltage, in its particles or in a table of optics", columns.path)
    ctf = {name: columns.get(label) for name, label in (GROUP_LABELS | IMAGE_LABELS).items()}
    return ctf | {"defocus_v": columns.get("rlnDefocusV", ctf["defocus_u"])}
