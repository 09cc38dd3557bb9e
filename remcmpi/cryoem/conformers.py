"""The ordered conformers among which images are to be told apart."""

from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from remcmpi.errors import InputError
from remcmpi.formats.beads import Frame, Frames, bead_atoms, open_array, open_coordinates
from remcmpi.formats.trajectories import TRAJECTORIES, open_trajectory

MOST_CONFORMERS = 500
_USUAL = 20  # from a run or a long trajectory
_LONG = 100  # frames


class Conformers(NamedTuple):
    coordinates: NDArray[np.float32]  # (conformers, beads, 3) in angstrom, each centred on its mean
    names: list[str]
    notes: list[str]  # for the user: what was chosen or changed


def read_conformers(
    inputs: str | Path | Sequence[str | Path],
    topology: str | Path | None = None,
    models: int | None = None,
    least: int = 2,
) -> Conformers:
    """Read PDB, mmCIF, trajectory or .npy files in the order given, or the folder of a run.

    An amino acid is one bead, and a nucleotide three. `models` takes that many, evenly spaced.
    """
    sources = [Path(each) for each in ([inputs] if isinstance(inputs, str | Path) else inputs)]
    topology = Path(topology) if topology else None
    if not sources:
        raise InputError("no conformers were given")
    if models is not None and not least <= models <= MOST_CONFORMERS:
        raise InputError(f"--models must be from {least} to {MOST_CONFORMERS}, not {models}")
    if topology is not None and not any(map(_is_trajectory, sources)):
        raise InputError(f"a topology is only for a trajectory ({', '.join(TRAJECTORIES)})", topology)
    folders = [source for source in sources if source.is_dir()]
    if folders and len(sources) > 1:
        raise InputError("a run's folder cannot be combined with other conformers", folders[0])
    points, names, notes = _from_run(folders[0], models) if folders else _from_files(sources, topology, models)
    if len(points) < least:
        raise InputError(f"holds {len(points)} conformer, and at least {least} are needed", sources[0])
    return Conformers((points - points.mean(1, keepdims=True)).astype(np.float32), names, notes)


def _is_trajectory(path: Path) -> bool:
    return path.suffix.lower() in TRAJECTORIES


def _open(path: Path, topology: Path | None) -> Frames:
    if _is_trajectory(path):
        return open_trajectory(path, topology)
    return open_array(path) if path.suffix.lower() == ".npy" else open_coordinates(path)


def _spaced(total: int, count: int) -> NDArray[np.int64]:
    return np.linspace(0, total - 1, count).round().astype(np.int64)


def _from_files(
    sources: Sequence[Path], topology: Path | None, models: int | None
) -> tuple[NDArray[np.float64], list[str], list[str]]:
    files = [_open(source, topology) for source in sources]
    frames: list[Frame] = []
    names: list[str] = []
    notes, model = [], 0
    for file, chosen in zip(files, _choose(files, models), strict=True):
        word = "frame" if _is_trajectory(file.path) else "model"
        if len(chosen) < file.total:
            notes.append(f"Took {len(chosen)} of the {file.total:,} {word}s of {file.path.name}, evenly spaced.")
        for k, frame in zip(chosen, file.read(chosen), strict=True):
            frames.append(frame)
            names.append(f"{file.path.name} {word} {k + 1}" if file.total > 1 else file.path.name)
            if cause := _fault(frame, frames[model], names[model]):
                raise InputError(f"{word} {k + 1} {cause}", file.path)
            if frames[model].beads is None:  # the first that names its beads is the model for the rest
                model = len(frames) - 1
    return np.array([frame.points for frame in frames], float), names, notes


def _choose(files: Sequence[Frames], models: int | None) -> list[list[int]]:
    """The models to take from each file."""
    for file in files:
        if not file.total:
            raise InputError("holds no models", file.path)
    starts = np.cumsum([0, *(file.total for file in files)])
    path = files[0].path if len(files) == 1 else None
    if models is None:
        counts = [_USUAL if _is_trajectory(file.path) and file.total > _LONG else file.total for file in files]
        if sum(counts) > MOST_CONFORMERS:
            cause = f"{sum(counts):,} conformers are more than the limit of {MOST_CONFORMERS}; take fewer with --models"
            raise InputError(cause, path)
        return [_spaced(file.total, count).tolist() for file, count in zip(files, counts, strict=True)]
    if models > starts[-1]:
        raise InputError(f"--models is {models}, but there are only {starts[-1]}", path)
    chosen = _spaced(starts[-1], models)
    parts = np.split(chosen, np.searchsorted(chosen, starts[1:-1]))
    return [(part - start).tolist() for part, start in zip(parts, starts[:-1], strict=True)]


def _fault(frame: Frame, model: Frame, model_name: str) -> str | None:
    if not len(frame.points):
        return "has no amino acids or nucleotides"
    if frame.beads is not None and model.beads is not None:
        for own, wanted in zip_longest(frame.beads, model.beads):
            if own is None:
                return f"lacks {wanted}, which {model_name} has"
            if wanted is None:
                return f"has {own}, which {model_name} lacks"
            if own._replace(chain="") != wanted._replace(chain=""):  # programs label chains as they please
                return f"has {own} where {model_name} has {wanted}; all must have the same residues"
    if len(frame.points) != len(model.points):
        return f"has {len(frame.points)} beads, but {model_name} has {len(model.points)}"
    for k in np.flatnonzero(~(np.abs(frame.points) <= np.finfo(np.float32).max).all(1))[:1]:
        return f"has coordinates that are not finite, at {frame.beads[k] if frame.beads else f'bead {k + 1}'}"
    return None


def _from_run(folder: Path, models: int | None) -> tuple[NDArray[np.float64], list[str], list[str]]:
    # Here, as they load numba's kernels and the stores.
    from remcmpi.molecule.kinematics import coordinates
    from remcmpi.runs.result import Result
    from remcmpi.structure.agreement import superpose
    from remcmpi.structure.archive import stored_account, stored_problem
    from remcmpi.structure.draws import spaced_draws

    result = Result(folder)
    molecule = stored_problem(folder, stored_account(folder, result.store.description)).molecule
    draws = spaced_draws(result, models or _USUAL)
    if models is not None and len(draws) < models:
        raise InputError(f"--models is {models}, but the run has only {len(draws)} draws", folder)
    residues = enumerate(zip(molecule.residues, molecule.atom_names, strict=True))
    atoms = [molecule.atom(k, name) for k, (residue, names) in residues for name in bead_atoms(residue.name, names)]
    points = coordinates(molecule, draws)[:, atoms].astype(np.float64)
    points = superpose(points, superpose(points, points[0]).mean(0))
    order = _principal_order(points)
    note = f"Took {len(order)} draws of {folder}, superposed them and sorted them by their first principal component."
    return points[order], [f"draw {k + 1}" for k in order], [note]


def _principal_order(points: NDArray[np.float64]) -> NDArray[np.intp]:
    deviations = (points - points.mean(0)).reshape(len(points), -1)
    scores = np.linalg.eigh(deviations @ deviations.T)[1][:, -1]
    return np.argsort(scores * np.sign(scores[np.abs(scores).argmax()]))  # LAPACK may give either sign
