"""A model as the compiled code sees it: a list of kernels, whose tempered misfits sum to the energy."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from remcmpi.compiled.cache import entry, routine
from remcmpi.compiled.kernels import Addresses, Doubles, Kernel, Packed, Table, call, unpacker
from remcmpi.sampler.space import Space, constrain, pull_back
from remcmpi.sampler.tempering import ROW, Terms, energy, temper


class Target(NamedTuple):
    """A term's kernel returns its misfit, and adds `tempering.slope` times the misfit's gradient.

    The kernels `before` and `after` run around the terms, for work that these share.
    Each row of addresses is a function and its context.
    """

    space: Space
    terms: Terms
    before: Addresses
    kernels: Addresses
    after: Addresses
    tempering: Table  # scratch (terms, ROW), for the rung that is being moved
    values: Doubles  # scratch (parameters,)


def build_target(
    space: Space, terms: Terms, kernels: Sequence[Kernel], before: Sequence[Kernel], after: Sequence[Kernel]
) -> Target:
    """The caller keeps the kernels alive."""
    tables = [np.array([k.addresses() for k in group], np.int64).reshape(-1, 2) for group in (before, kernels, after)]
    tempering = np.zeros((len(kernels), ROW))
    return Target(space, terms, tables[0], tables[1], tables[2], tempering, np.zeros(len(space.low)))


def unbounded(target: Target) -> Target:
    """The same energy as a function of the parameters' values, with no bounds and no Jacobian."""
    return target._replace(space=target.space._replace(bounded=target.space.bounded[:0]))


@routine
def set_rung(target: Target, beta: float, weights: Doubles) -> None:
    for k in range(len(target.kernels)):
        weight = 0.0 if target.terms.marginal[k] else weights[k] if target.terms.size[k] else target.terms.fixed[k]
        temper(target.terms, k, beta, weight, target.tempering[k])


@routine
def evaluate(target: Target, free: Doubles, gradient: Doubles, misfits: Doubles) -> float:
    """The energy at free coordinates. Fills in its gradient and each term's misfit."""
    values = target.values
    if not constrain(target.space, free, values):
        return np.inf
    for k in range(len(gradient)):
        gradient[k] = 0.0
    for k in range(len(target.before)):
        call(target.before[k, 0], target.before[k, 1], values, gradient, values)
    total = 0.0
    for k in range(len(target.kernels)):
        misfits[k] = call(target.kernels[k, 0], target.kernels[k, 1], values, gradient, target.tempering[k])
        total += energy(target.tempering[k], misfits[k])
    for k in range(len(target.after)):
        call(target.after[k, 0], target.after[k, 1], values, gradient, values)
    return total + pull_back(target.space, gradient)


class Evaluation(NamedTuple):
    energy: float
    gradient: Doubles  # (parameters,)
    misfits: Doubles  # (terms,)
    values: Doubles  # (parameters,) within their bounds


def evaluate_at(target: Target, free: Doubles, beta: float = 1.0, weights: Doubles | None = None) -> Evaluation:
    """Evaluate from Python. Without `weights` (terms,), the inferred ones are integrated out."""
    return evaluator(target, beta, weights)(free)


def evaluator(target: Target, beta: float = 1.0, weights: Doubles | None = None) -> Callable[[Doubles], Evaluation]:
    """For many evaluations, since packing a target costs more than one of them."""
    packed, weights = Packed(target), target.terms.fixed if weights is None else np.array(weights, np.float64)

    def at(free: Doubles) -> Evaluation:
        gradient, misfits = np.zeros(len(free)), np.zeros(len(target.kernels))
        value = _evaluate_at(packed.address, np.array(free, np.float64), float(beta), weights, gradient, misfits)
        return Evaluation(value, gradient, misfits, target.values.copy())

    return at


unpack_target = unpacker(Target)


@entry
def _evaluate_at(
    context: int, free: Doubles, beta: float, weights: Doubles, gradient: Doubles, misfits: Doubles
) -> float:
    target = unpack_target(context)
    set_rung(target, beta, weights)
    return evaluate(target, free, gradient, misfits)
