"""Read a cryoSPARC table of particles: a .cs file, which is a NumPy array of records."""

import os
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from remcmpi.errors import InputError
from remcmpi.formats.particle_table import ParticleTable, Values, number_files

_LONGEST_HEADER = 1_000_000  # bytes; a job of many classes has more fields than NumPy expects


def read_cryosparc(path: Path) -> ParticleTable:
    records = _load(path)
    fields = records.dtype.names or ()

    def get(field: str, default: float | Values = 0.0, pair: bool = False) -> Values:
        shape = (len(records), 2) if pair else (len(records),)
        if field not in fields:
            return np.full(shape, default)
        if records[field].shape != shape or records[field].dtype.kind not in "iuf":
            raise InputError(f"{field} must hold {'two numbers' if pair else 'one number'} for each particle", path)
        values = np.array(records[field], float)
        for row in np.nonzero(~np.isfinite(values))[0][:1]:
            raise InputError(f"row {row + 1}: {field} is not a finite number", path)
        return values

    # An export marks with ">" the paths that start from its own folder.
    files = [os.fsdecode(name).removeprefix(">") for name in records["blob/path"].tolist()]
    indices, sizes = get("blob/idx").astype(np.int64), get("blob/psize_A")
    for row in np.flatnonzero(indices < 0)[:1]:
        raise InputError(f"row {row + 1}: blob/idx is negative", path)
    alignment = "alignments3D" if "alignments3D/shift" in fields else "alignments2D"
    # Shifts have RELION's sign, and are in pixels of the images that were aligned, which may have been binned.
    aligned = get(f"{alignment}/psize_A", sizes)
    ctf = {
        "defocus_u": get("ctf/df1_A"),
        "defocus_v": get("ctf/df2_A", get("ctf/df1_A")),
        "defocus_angle": np.degrees(get("ctf/df_angle_rad")),
        "voltage": get("ctf/accel_kv"),
        "aberration": get("ctf/cs_mm"),
        "amplitude_contrast": get("ctf/amp_contrast"),
        "phase_shift": np.degrees(get("ctf/phase_shift_rad")),
        "b_factor": get("ctf/bfactor"),
    }
    return ParticleTable(
        [f"{index + 1:06d}@{file}" for index, file in zip(indices.tolist(), files, strict=True)],
        *number_files(files),
        indices,
        pixel_sizes=np.where(sizes > 0, sizes, np.nan),
        boxes=get("blob/shape", pair=True)[:, 0].astype(np.int64),
        ctf=ctf if ctf["defocus_u"].any() else {},
        origins=0 - get(f"{alignment}/shift", pair=True) * (aligned[:, None] if aligned.any() else 1),
        origins_in_pixels=not aligned.any(),
        groups=get("ctf/exp_group_id").astype(np.int64),
    )


def _load(path: Path) -> NDArray[Any]:
    try:
        records = np.lib.format.open_memmap(path, "r", max_header_size=_LONGEST_HEADER)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror or error}", path) from None
    except ValueError, TokenError:
        raise InputError("is truncated, or is not a cryoSPARC table in NumPy's format", path) from None
    for field in ("blob/path", "blob/idx"):
        if field not in (records.dtype.names or ()):
            raise InputError(f"has no {field}; export the particles, which joins a job's passthrough file", path)
    if records.ndim != 1 or not len(records) or records.dtype["blob/path"].kind not in "SU":
        raise InputError("lists no particles", path)
    return records
