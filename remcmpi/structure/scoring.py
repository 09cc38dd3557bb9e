"""How well given coordinates fit each data set."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from remcmpi.errors import InputError
from remcmpi.formats.coordinates import read_coordinates
from remcmpi.molecule.angles import as_torsions
from remcmpi.molecule.geometry import Points, dihedral
from remcmpi.molecule.kinematics import atoms_at
from remcmpi.molecule.topology import Molecule
from remcmpi.restraints.data import Data
from remcmpi.restraints.likelihood import Scene
from remcmpi.restraints.nuisances import Nuisances
from remcmpi.sampler.tempering import ROW
from remcmpi.structure.problem import Problem
from remcmpi.structure.protein import data_terms


def score_structure(problem: Problem, path: Path) -> list[dict[str, Any]]:
    """For each data set: `weight` = n / chi2 of the first model, how many it `scored`, and for RDCs their `q`."""
    points = read_coordinates(path, problem.molecule)[0]
    absent, scores = np.isnan(points).any(1), []
    for data in problem.datasets:
        whole = data.only(np.flatnonzero([not absent[atoms].any() for atoms in data.atoms]))
        r = residuals(problem.molecule, whole, np.nan_to_num(points)) if whole.used else np.zeros(0)
        scores.append({"weight": whole.used / float(r @ r) if r.any() else None, "scored": whole.used})
        if data.kind == "rdc" and whole.used:
            scores[-1]["q"] = q_factor(r, whole)
    if not any(score["scored"] for score in scores):
        data = problem.datasets[0]
        atom = next(atom for atom in data.atoms[0].ravel().tolist() if absent[atom])
        raise InputError(f"lacks atoms for every restraint, such as {problem.molecule.label(atom)}", path)
    return scores


def residuals(molecule: Molecule, data: Data, points: Points) -> np.ndarray:
    """(restraints,) of coordinates (atoms, 3): unscaled, with the given constants, and an RDC set's own best tensor."""
    x = np.zeros(len(molecule.torsion_names))
    if data.atoms[0].shape[1] == 4:
        angles = np.concatenate(data.atoms)
        torsions, offsets = as_torsions(molecule, angles)
        x[torsions] = dihedral(*points[angles.T]) - offsets
    nuisances = Nuisances(len(x))
    (term,) = data_terms(Scene(molecule, atoms_at(points), nuisances), [replace(data, outliers=False)])
    x = np.append(x, [nuisance.centre if nuisance.width else nuisance.parameter.high for nuisance in nuisances.all])
    term.kernel(x, np.zeros(len(x)), np.zeros(ROW))
    return term.residuals[np.argsort(term.order)].astype(np.float64)


def q_factor(r: np.ndarray, data: Data) -> float:
    """The root mean square of the residuals (..., restraints), over that of the couplings."""
    return float(np.sqrt(np.mean(r**2) / np.mean(data.upper**2)))
