"""One conformer at a time: the tasks of `anneal`, `crossvalidate` and `scan`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from remcmpi.molecule.kinematics import conformation_size
from remcmpi.restraints.likelihood import Term
from remcmpi.runs.tasks import Row
from remcmpi.sampler.convergence import Array
from remcmpi.sampler.model import CustomDataSet, DataSet, Model
from remcmpi.sampler.posterior import Posterior
from remcmpi.sampler.target import Target, evaluate_at
from remcmpi.structure.holdout import deal_folds, working_set
from remcmpi.structure.minimising import hybrid_energy, minimise
from remcmpi.structure.problem import Problem
from remcmpi.structure.protein import model_and_terms

Plan = Mapping[str, Any]

DIMENSIONS = {
    **dict.fromkeys(("energy", "settled"), ()),
    **dict.fromkeys(("weight", "chi2"), ("dataset",)),
    "position": ("parameter",),
    "residual": ("restraint",),
}
_PILOT, _CONFORMER, _REFINEMENT = range(3)  # keys of the random streams
_EFFORT = -1  # half that of a ladder's start, since a bundle can afford a failure
_TRIES = 2  # for a fold that a whole grid of weights rests on
_SLACK = 1e-6  # of the bounds that fix a log weight


def annealed(problem: Problem, plan: Plan, number: int) -> Iterator[Row]:
    (model, terms), weights = model_and_terms(problem), plan["weights"]
    fixed = {} if isinstance(weights, str) else {data.name: weights for data in problem.datasets}
    yield _minimum(_with_weights(model, fixed), terms, weights == "joint", plan["seed"], _CONFORMER, number)


def pilot_weights(problem: Problem, seed: int, number: int) -> Array:
    """(datasets,) of a conformer at 300 K, which stands in for a posterior draw. A minimum would fit too well."""
    model, terms = model_and_terms(problem)
    posterior = Posterior(model)
    values = posterior.evaluate(posterior.start(seed, _PILOT, number).position).values
    return _measure(posterior, hybrid_energy(posterior.target), terms, values)["weight"]


def scanned(problem: Problem, plan: Plan, number: int) -> Iterator[Row]:
    """Fold once with inferred weights, then refine that fold at each weight of the grid."""
    posterior, seed = Posterior(model_and_terms(problem)[0]), plan["seed"]
    tries = (posterior.start(seed, _CONFORMER, number, k) for k in range(_TRIES))
    fold = min(tries, key=lambda start: np.nan_to_num(start.energy, nan=np.inf))
    model, terms = model_and_terms(replace(problem, start=fold.position[: conformation_size(problem.molecule)]))
    for k, weight in enumerate(plan["grid"]):
        fixed = dict.fromkeys(plan["varied"], weight)
        yield _minimum(_with_weights(model, fixed), terms, False, seed, _REFINEMENT, number, k)


def validated(problem: Problem, plan: Plan, fold: int) -> Iterator[Row]:
    """A scan of the working set, with the residuals of all varied restraints. Only those see the test set."""
    varied = [k for k, data in enumerate(problem.datasets) if data.name in plan["varied"]]
    working = working_set(problem, deal_folds(problem, varied, plan["folds"], plan["seed"]), fold)
    model, terms = model_and_terms(problem)
    whole, labels = Posterior(model), model_and_terms(working)[0].labels()
    shared, values = [whole.labels.index(label) for label in labels], np.zeros(len(whole.labels))
    for row in scanned(working, plan, fold):
        values[shared] = row["position"]  # a set that is wholly held out keeps a scale of one
        evaluate_at(hybrid_energy(whole.target), values)
        residuals = np.concatenate([terms[k].residuals[np.argsort(terms[k].order)] for k in varied])
        yield {"position": values.copy(), "energy": row["energy"], "settled": row["settled"], "residual": residuals}


def _with_weights(model: Model, fixed: Mapping[str, float]) -> Model:
    """With the weights of these data sets fixed, and the others still inferred."""
    logs = {
        d.parameter: np.log(fixed[d.name]) for d in model.datasets if isinstance(d, CustomDataSet) and d.name in fixed
    }
    parameters = [
        replace(p, low=logs[p.name] - _SLACK, high=logs[p.name] + _SLACK) if p.name in logs else p
        for p in model.parameters
    ]
    datasets = [replace(d, weight=fixed.get(d.name, d.weight)) if isinstance(d, DataSet) else d for d in model.datasets]
    return replace(model, parameters=parameters, datasets=datasets)


def _minimum(model: Model, terms: list[Term], joint: bool, seed: int, *keys: int) -> Row:
    posterior = Posterior(model)
    target = hybrid_energy(posterior.target, joint)
    values, settled = minimise(target, posterior.evaluate(posterior.start(seed, *keys, effort=_EFFORT).position).values)
    return {**_measure(posterior, target, terms, values), "settled": np.array(settled, np.int8)}


def _measure(posterior: Posterior, target: Target, terms: list[Term], values: Array) -> Row:
    """chi2 counts each restraint by its probability of being true."""
    energy, _, misfits, _ = evaluate_at(target, values)
    known = target.terms
    conjugate = (known.shape + known.size / 2) / np.where(known.size > 0, known.rate + misfits / 2, 1.0)
    weights = [
        np.exp(values[posterior.labels.index(term.dataset.parameter)])
        if isinstance(term.dataset, CustomDataSet)
        else known.fixed[k] or conjugate[k]
        for k, term in enumerate(terms)
    ]
    chi2 = [float((1.0 - t.doubts[: len(t.order)]) @ t.residuals[: len(t.order)] ** 2) for t in terms]
    return {"position": values, "energy": np.array(energy), "weight": np.array(weights), "chi2": np.array(chi2)}
