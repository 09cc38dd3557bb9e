"""How each term of a model becomes energy on a rung whose likelihood is raised to the power `beta`.

A term gives a misfit: chi2 for a data set, and -2 log p for anything else. A data set of n values has the
likelihood (w / 2 pi)^(n/2) exp(-w chi2 / 2), and its weight w the prior Gamma(a, b). So the energy is

    beta w chi2 / 2                                  given w,
    (a + beta n / 2) log(b + beta chi2 / 2)          with w integrated out,

apart from constants. Both have the form  linear * misfit + count * log(base + gain * misfit),
and those four numbers are the term's tempering.

On a ladder that unfolds, a kernel may also fade a part of its own misfit. A fifth number tells it by how much.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from remcmpi.compiled.cache import entry, helper
from remcmpi.compiled.kernels import Doubles, Pointer

LINEAR, COUNT, BASE, GAIN, FADED, ROW = range(6)


class Terms(NamedTuple):
    """One value for each term of a model."""

    power: Doubles  # the term is raised to beta**power: 1 for a likelihood, 0 for a prior
    size: Doubles  # n, or 0 for a term with no conjugate weight
    fixed: Doubles  # the weight, or 0 where it is inferred
    marginal: Doubles  # 1 where moves are to integrate the weight out
    shape: Doubles  # a
    rate: Doubles  # b
    parameter: Doubles  # the index of the log weight of a custom data set, or -1
    fades: Doubles  # 1 where the kernel is told of 1 - beta, so that its misfit may depend on the rung


@helper
def temper(terms: Terms, k: int, beta: float, weight: float, tempering: Doubles) -> None:
    """Fill in term k's tempering. A weight of zero stands for one that is integrated out."""
    gain = 0.5 * _exponent(terms, k, beta)
    tempering[LINEAR] = gain * weight
    tempering[COUNT] = terms.shape[k] + gain * terms.size[k] if weight == 0.0 and gain > 0.0 else 0.0
    tempering[BASE], tempering[GAIN] = terms.rate[k], gain
    tempering[FADED] = terms.fades[k] * (1.0 - beta)


@helper
def energy(tempering: Pointer, misfit: float) -> float:
    if tempering[COUNT] > 0.0:
        return tempering[COUNT] * np.log(tempering[BASE] + tempering[GAIN] * misfit)
    return tempering[LINEAR] * misfit if tempering[LINEAR] != 0.0 else 0.0


@helper
def slope(tempering: Pointer, misfit: float) -> float:
    """dE/dmisfit: the factor by which a kernel multiplies the gradient of its misfit."""
    if tempering[COUNT] > 0.0:
        return tempering[COUNT] * tempering[GAIN] / (tempering[BASE] + tempering[GAIN] * misfit)
    return tempering[LINEAR]


@helper
def conditional(terms: Terms, k: int, beta: float, misfit: float) -> tuple[float, float]:
    """The shape and rate of the gamma distribution of term k's weight, given its misfit."""
    gain = 0.5 * _exponent(terms, k, beta)
    return terms.shape[k] + gain * terms.size[k], terms.rate[k] + (gain * misfit if gain > 0.0 else 0.0)


@helper
def marginal_energy(terms: Terms, beta: float, misfits: Doubles, tempering: Doubles) -> float:
    """The energy of a state on a rung, with all inferred weights integrated out. `tempering` is scratch."""
    value = 0.0
    for k in range(len(terms.size)):
        temper(terms, k, beta, terms.fixed[k], tempering)
        value += energy(tempering, misfits[k])
    return value


@helper
def _exponent(terms: Terms, k: int, beta: float) -> float:
    power = terms.power[k]
    return 1.0 if power == 0.0 else beta if power == 1.0 else beta**power


def log_density(terms: Terms, beta: float, misfits: NDArray[np.float64]) -> NDArray[np.float64]:
    """log(prior * likelihood**beta), weights integrated out and constants included, from misfits (..., terms)."""
    rows = np.array(misfits.reshape(-1, misfits.shape[-1]), np.float64, order="C")
    values = np.empty(len(rows))
    _fill_log_density(terms, float(beta), rows, np.empty(ROW), values)
    return values.reshape(misfits.shape[:-1])


@entry
def _fill_log_density(terms: Terms, beta: float, misfits: Doubles, tempering: Doubles, values: Doubles) -> None:
    constant = 0.0
    for k in range(len(terms.size)):
        count = 0.5 * _exponent(terms, k, beta) * terms.size[k]
        if terms.fixed[k] > 0.0:
            constant += count * np.log(terms.fixed[k] / (2 * np.pi))
        elif count > 0.0:
            a, b = terms.shape[k], terms.rate[k]
            constant += math.lgamma(a + count) - math.lgamma(a) + a * np.log(b) - count * np.log(2 * np.pi)
    for row in range(len(values)):
        values[row] = constant - marginal_energy(terms, beta, misfits[row], tempering)
