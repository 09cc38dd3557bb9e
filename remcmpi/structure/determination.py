"""From a sequence and restraint files to a posterior ensemble."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from remcmpi.errors import InputError
from remcmpi.formats.coordinates import read_coordinates
from remcmpi.restraints.distances import chi2
from remcmpi.runs.opening import Provenance
from remcmpi.runs.result import Result
from remcmpi.runs.sampling import sample
from remcmpi.sampler.ranks import world
from remcmpi.store.folder import RunReader
from remcmpi.structure.archive import KEY, archive
from remcmpi.structure.problem import DataOptions, Problem, read_problem
from remcmpi.structure.protein import protein_model

Paths = Sequence[str | Path] | str | Path


def check_data(
    inputs: Paths,
    *,
    sequence: str | Path | None = None,
    use: Sequence[str] | None = None,
    unambiguous: bool = False,
    structure: str | Path | None = None,
) -> dict[str, Any]:
    """Read the inputs as a run would, and say what is used and what is not.

    With `structure`, each data set also gets the `weight` n / chi2 of that file's first model, unscaled.
    """
    problem = read_problem(_paths(inputs), _options(sequence, use, unambiguous))
    account = _account(problem)
    if structure is not None:
        points = read_coordinates(Path(structure), problem.molecule)[0]
        absent = np.isnan(points).any(1)
        for data, entry in zip(problem.datasets, account["datasets"], strict=True):
            whole = np.flatnonzero([not absent[pairs].any() for pairs in data.pairs])
            if not len(whole):
                atom = next(atom for atom in data.pairs[0].ravel().tolist() if absent[atom])
                cause = f"lacks atoms for every restraint of {data.name}, such as {problem.molecule.label(atom)}"
                raise InputError(cause, structure)
            misfit = chi2(np.nan_to_num(points), [data.pairs[k] for k in whole], data.measured[whole])
            entry.update(weight=len(whole) / misfit if misfit > 0 else None, scored=len(whole))
    return account


def determine_structure(
    inputs: Paths,
    out: str | Path,
    *,
    sequence: str | Path | None = None,
    use: Sequence[str] | None = None,
    unambiguous: bool = False,
    notes: Sequence[str] = (),
    **keywords: Any,
) -> Result:
    """Sample a protein's structure and its data sets' weights into the folder `out`.

    `notes` are shown with the summary and written into exports. The other keywords are those of `sample`.
    Under mpiexec every rank calls this, and rank 0 alone reads the files.
    """
    paths, options = _paths(inputs), _options(sequence, use, unambiguous)
    problem = world().on_root(lambda: read_problem(paths, options))
    account = _account(problem) | {"notes": list(notes)}
    kept: Any = world().agree(lambda: archive(paths, options, problem.molecule, account) if world().root else ())
    return sample(protein_model(problem), out, provenance=Provenance(*kept), **keywords)


def resume_structure(folder: str | Path, **keywords: Any) -> Result:
    """Go on with a protein's run, on any number of ranks. `sweeps` or `ess` sets a new goal."""
    problem = world().on_root(lambda: _stored_problem(Path(folder), RunReader(folder).description))
    return sample(protein_model(problem), folder, resume=True, **keywords)


def _stored_problem(folder: Path, description: Mapping[str, Any]) -> Problem:
    if KEY not in description:
        raise InputError("this is a run of a script's own model: call sample(..., resume=True) in that script", folder)
    stored = description[KEY]
    options = stored["options"] | {"sequence": stored["options"]["sequence"] and folder / stored["options"]["sequence"]}
    return read_problem([folder / name for name in stored["inputs"]], _options(**options))


def _paths(inputs: Paths) -> list[Path]:
    return [Path(inputs)] if isinstance(inputs, str | Path) else list(map(Path, inputs))


def _options(sequence: str | Path | None, use: Sequence[str] | None, unambiguous: bool) -> DataOptions:
    kinds = use.split(",") if isinstance(use, str) else use
    return DataOptions(
        None if sequence is None else Path(sequence), None if kinds is None else tuple(kinds), unambiguous
    )


def _account(problem: Problem) -> dict[str, Any]:
    fields = ("name", "kind", "source", "read", "used", "dropped")
    return {
        "residues": len(problem.molecule.residues),
        "atoms": len(problem.molecule.names),
        "torsions": len(problem.molecule.torsion_names),
        "datasets": [{name: getattr(data, name) for name in fields} for data in problem.datasets],
        "unused": [asdict(unused) for unused in problem.unused],
    }
