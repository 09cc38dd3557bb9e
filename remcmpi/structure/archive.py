"""What a protein's run keeps in its folder beside the samples: its inputs, its molecule and an account of its data."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from remcmpi.errors import InputError
from remcmpi.molecule.topology import Molecule
from remcmpi.store.damage import reading

KEY = "structure"  # in the run's description
_MOLECULE = "molecule.npz"


def archive(
    inputs: Sequence[Path], options: Any, molecule: Molecule, account: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The description and the files, for `DataOptions` and the account of `check_data`."""
    names: dict[Path, str] = {}
    for path in dict.fromkeys([*inputs, *filter(None, [options.sequence])]):
        # Data sets are named after their files, so the copies keep their names.
        taken = f"inputs/{path.name}" in names.values()
        names[path] = f"inputs/{len(names)}/{path.name}" if taken else f"inputs/{path.name}"
    packed = io.BytesIO()
    np.savez_compressed(packed, allow_pickle=False, **molecule.to_arrays())
    files = {name: path.read_bytes() for path, name in names.items()} | {_MOLECULE: packed.getvalue()}
    stored = asdict(options) | {"sequence": names.get(options.sequence)}
    return {KEY: {"inputs": [names[path] for path in inputs], "options": stored, **account}}, files


def stored_structure(folder: Path, description: Mapping[str, Any]) -> dict[str, Any]:
    if KEY not in description:
        raise InputError("this is a run of a script's own model, not of a protein", folder)
    return dict(description[KEY])


def stored_molecule(folder: Path) -> Molecule:
    with reading(folder / _MOLECULE), np.load(folder / _MOLECULE, allow_pickle=False) as arrays:
        return Molecule.from_arrays(arrays)
