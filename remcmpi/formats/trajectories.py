"""Read the beads of a trajectory's frames, through mdtraj."""

import ctypes
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from remcmpi.errors import InputError
from remcmpi.formats.beads import Bead, Frame, Frames, bead_atoms, named_bead

TRAJECTORIES = (".dcd", ".xtc", ".nc", ".trr")


def open_trajectory(path: Path, topology: Path | None) -> Frames:
    import mdtraj

    with _through_mdtraj(path), mdtraj.open(str(path)) as file:
        total = len(file)
    beside = path.with_name(f"{path.name}.pdb"), path.with_suffix(".pdb")
    source = topology or next(filter(Path.is_file, beside), beside[0])
    if topology is None and not source.is_file():
        raise InputError(f"a trajectory needs a topology: give --topology, or put {source.name} beside it", path)
    with _through_mdtraj(source):
        molecule = mdtraj.load_topology(str(source))
    indices, beads = _trajectory_beads(molecule)

    def read(chosen: Sequence[int]) -> list[Frame]:
        frames = []
        with _through_mdtraj(path), mdtraj.open(str(path)) as file:
            for k in chosen:
                file.seek(k)
                points = file.read(1)[0][0]
                if len(points) != molecule.n_atoms:
                    raise InputError(f"has {len(points)} atoms, but its topology {source} has {molecule.n_atoms}", path)
                frames.append(Frame(points[indices] * (10 if file.distance_unit == "nanometers" else 1), beads))
        return frames

    return Frames(path, total, read)


def _trajectory_beads(molecule: Any) -> tuple[list[int], list[Bead]]:
    indices, beads = [], []
    for residue in molecule.residues:
        atoms = {atom.name: atom.index for atom in residue.atoms}
        for name in bead_atoms(residue.name, atoms):
            indices.append(atoms[name])
            beads.append(named_bead(residue.name, residue.resSeq, name, residue.chain.chain_id))
    return indices, beads


@contextmanager
def _through_mdtraj(path: Path) -> Iterator[None]:
    try:
        path.open("rb").close()  # for the system's own words on a missing file
        with _without_output():
            yield
    except InputError, MemoryError:
        raise
    except Exception as error:  # Each of mdtraj's readers has exceptions of its own.
        cause = getattr(error, "strerror", None) or " ".join(str(error).split()) or "it is damaged"
        raise InputError(f"cannot be read: {cause}", path) from None


@contextmanager
def _without_output() -> Iterator[None]:
    """The DCD reader chatters on standard output, from C."""
    saved = os.dup(1)
    with Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), 1)
    try:
        yield
    finally:
        ctypes.CDLL(None).fflush(None)
        os.dup2(saved, 1)
        os.close(saved)
