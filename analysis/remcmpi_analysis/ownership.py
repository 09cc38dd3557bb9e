"""Tell an earlier export, which may be replaced, from any other file."""

import csv
import hashlib
from pathlib import Path

from remcmpi.errors import InputError
from remcmpi.formats.records import read_text

MARK = "Exported by remcmpi."
TRAJECTORIES = (".dcd", ".xtc")


def topology_of(trajectory: Path) -> Path:
    return trajectory.with_name(f"{trajectory.name}.pdb")


def fingerprint(trajectory: Path) -> str:
    """XTC has no room for a remark, so the topology vouches for the trajectory with this one."""
    with trajectory.open("rb") as file:
        return f"Topology of the trajectory with SHA-256 {hashlib.file_digest(file, 'sha256').hexdigest()[:24]}."


def require_replaceable(file: Path) -> None:
    try:
        ours = not file.is_file() or not file.stat().st_size or _is_export(file)
    except OSError, InputError, csv.Error:
        ours = False
    if not ours:
        raise InputError("exists, and is not an earlier export; remove it, or choose another name", file)


def _is_export(file: Path) -> bool:
    suffix = file.suffix.lower()
    if suffix in TRAJECTORIES:
        return fingerprint(file) in read_text(topology_of(file)).content
    if suffix == ".nc":
        import h5py

        with h5py.File(file) as opened:
            return MARK in str(opened.attrs.get("remarks"))
    if suffix == ".csv":
        from remcmpi_analysis.tables import is_header

        with file.open(encoding="utf-8", errors="replace", newline="") as lines:
            return is_header(next(csv.reader(lines)))
    return MARK in read_text(file).content
