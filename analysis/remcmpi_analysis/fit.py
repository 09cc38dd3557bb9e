"""How the posterior's draws fit each restraint."""

from typing import Any, NamedTuple

import numpy as np

from remcmpi.molecule.topology import Molecule
from remcmpi.restraints.data import Data
from remcmpi.restraints.likelihood import Term
from remcmpi.sampler.convergence import Array
from remcmpi.sampler.posterior import Posterior
from remcmpi.sampler.target import evaluator, unbounded
from remcmpi.structure.problem import Problem
from remcmpi.structure.protein import model_and_terms

#: A restraint is a suspect if it is more probably false than this.
SUSPECT = 0.5


class Fit(NamedTuple):
    data: Data
    residuals: Array  # (draws, restraints) predicted less measured, or beyond the bounds; of logarithms for a distance
    false: Array  # (restraints,) the probability that each is an outlier
    widths: Array  # (restraints,) between the bounds, in the units of the residuals
    stray: float  # the density of a false restraint


def fits(problem: Problem, parameters: Array) -> list[Fit]:
    """For each data set, from draws (draws, parameters)."""
    model, terms = model_and_terms(problem)
    posterior = Posterior(model)
    evaluate = evaluator(unbounded(posterior.target))  # a fixed weight may lie beyond the bounds of an inferred one
    residuals, doubts = ([np.empty((len(parameters), data.used)) for data in problem.datasets] for _ in range(2))
    for draw, values in enumerate(parameters):
        evaluate(values)
        for k, term in enumerate(terms):
            residuals[k][draw, term.order] = term.residuals[: len(term.order)]
            doubts[k][draw, term.order] = term.doubts[: len(term.order)]
    columns = zip(problem.datasets, residuals, doubts, terms, strict=True)
    return [Fit(data, r, doubt.mean(0), *_constants(data, term)) for data, r, doubt, term in columns]


def _constants(data: Data, term: Term) -> tuple[Array, float]:
    """The widths and the stray density, as the kernel has them."""
    if data.kind == "rdc":
        return np.zeros(data.used), 0.0
    likelihood = term.kernel.record.likelihood
    return likelihood.widths[np.argsort(term.order)].astype(np.float64), likelihood.stray


def suspects(molecule: Molecule, fit: Fit) -> list[dict[str, Any]]:
    """The most probably false first. `distance` is the mean that the draws predict, in angstrom."""
    data, rows = fit.data, []
    for k in sorted(np.flatnonzero(fit.false > SUSPECT), key=lambda k: -fit.false[k]):
        r = fit.residuals[:, k]
        limit = np.where(r < 0, data.lower[k], data.upper[k])
        rows.append(
            {
                "line": int(data.lines[k]),
                "atoms": describe(molecule, data.atoms[k]),
                "probability": float(fit.false[k]),
                "limit": float(np.median(limit)),
                "distance": float(np.mean(limit + r if data.likelihood == "gaussian" else limit * np.exp(r))),
            }
        )
    return rows


def describe(molecule: Molecule, atoms: np.ndarray) -> str:
    """A restraint's first pair or its four atoms, and whether there are more pairs."""
    return " - ".join(map(molecule.label, atoms[0])) + f" (+{len(atoms) - 1})" * (len(atoms) > 1)
