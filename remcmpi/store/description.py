"""run.json: what a run is. A folder holds a run from the moment that this file exists."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from remcmpi.errors import InputError
from remcmpi.store.atomic import write_files
from remcmpi.store.damage import reading

FORMAT_VERSION = 1
DESCRIPTION = "run.json"
# The names that each kind of store takes in the folder, the one that users open first.
STORES = {"zarr": ("samples.zarr",), "hdf5": ("samples.h5", "segments")}
OWN_KEYS = ("format_version", "package_version", "store")


def to_json(value: Any) -> bytes:
    """Encode `value`, which may hold NumPy numbers, arrays and paths."""
    return (json.dumps(value, indent=1, default=_plain) + "\n").encode()


def new_description(kind: str) -> dict[str, Any]:
    from importlib.metadata import version  # Slow to import, and readers do not need it.

    return dict(zip(OWN_KEYS, (FORMAT_VERSION, version("remcmpi"), kind), strict=True))


def updated(description: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`description` with `changes` applied, except to the keys that say how to read the folder."""
    return {**description, **changes, **{key: description[key] for key in OWN_KEYS}}


def write_description(folder: Path, description: Mapping[str, Any]) -> None:
    write_files(folder, {DESCRIPTION: to_json(description)})


def read_description(folder: Path) -> dict[str, Any]:
    path = folder / DESCRIPTION
    with reading(path):
        if not path.exists():
            cause = f"it has no {DESCRIPTION}" if folder.exists() else "there is no such folder"
            raise InputError(f"not a remcmpi run: {cause}", folder)
        description = json.loads(path.read_bytes())
        if not isinstance(description, dict) or "format_version" not in description:
            raise InputError(f"not a remcmpi run: its {DESCRIPTION} has no format version", folder)
        if description["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"this run has format version {description['format_version']}, and this remcmpi reads up to "
                f"{FORMAT_VERSION}; upgrade remcmpi",
                folder,
            )
        if description["store"] not in STORES or "package_version" not in description:
            raise ValueError("no known store or package version")
    return description


def _plain(value: Any) -> Any:
    if isinstance(value, Path):
        return str(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} cannot be stored as JSON")
