"""Distances, as measurements or bounds: NOEs, hydrogen bonds, cross-links and the like.

A restraint's predicted distance is scale * (sum of r^-6 over its atom pairs)^(-1/6). Its residual is how far that lies
beyond the measured value or the bounds: in the logarithm, or for a Gaussian likelihood in angstrom.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from remcmpi.compiled.kernels import Pointer, Singles, unpacker
from remcmpi.compiled.vectors import LANES, exp, fill16, load16, log, maximum, minimum, store, total
from remcmpi.restraints.bundles import Bundles, bundle, in_lanes, push_sixth_powers, sixth_powers
from remcmpi.restraints.data import Data
from remcmpi.restraints.likelihood import Errors, Likelihood, Scene, Term, build_likelihood, build_term, weigh

# Relative errors.
_MEASURED, _MEASURED_BOND = Errors(0.02, 0.1, 0.6, 0.25), Errors(0.01, 0.05, 0.15, 0.15)
# A chain presses against its upper limits, which is no sign of their error. Given more room, their weight runs away.
_BOUNDS, _BOND_BOUNDS = Errors(0.02, 0.04, 0.1, 0.08), Errors(0.02, 0.04, 0.05, 0.08)
#: The standard deviation of the normal prior on log(scale). Calibrated distances are seldom further off.
SCALE_WIDTH = 0.2
_RESIDUE_VOLUME = 135.0  # cubic angstrom
_MOST_SHARE = 0.2
_LOG_RANGE = 1.2  # of the distances that one experiment gives, such as 1.8 to 6 angstrom


class Distances(NamedTuple):
    bundles: Bundles
    likelihood: Likelihood
    linear: int
    scale: int  # the index of log(scale), or -1 for a scale of one
    lower: Singles  # (padded restraints,) logarithms, unless linear
    upper: Singles
    stretches: Singles  # scratch: d(residual) / d log(distance)
    sums: Singles  # scratch


def terms(scene: Scene, datasets: Sequence[Data]) -> list[Term]:
    return [_term(scene, data) for data in datasets]


def _term(scene: Scene, data: Data) -> Term:
    bundles, order = bundle(scene.atoms, data.atoms)
    linear, bounds = data.likelihood == "gaussian", data.likelihood == "bounds"
    lower, upper = (values[order] if linear else np.log(values[order]) for values in (data.lower, data.upper))
    unit = float(np.median(data.upper)) if linear else 1.0
    of_bonds, of_others = (_BOND_BOUNDS, _BOUNDS) if bounds else (_MEASURED_BOND, _MEASURED)
    relative = of_bonds if data.kind in ("hbond", "metal") else of_others
    errors = Errors(*(unit * error for error in relative))
    scaled = data.kind == "noe" and not bounds
    # Until there is a fold, the scale would only make up for the lack of one.
    scale = scene.nuisances.normal(f"log_scale_{data.name}", 0.0, SCALE_WIDTH, release=0.6) if scaled else -1
    fading = data.long_range(scene.molecule)[order]
    likelihood = build_likelihood(scene, data, errors, upper - lower, _stray(scene, data) / unit, fading)
    record = Distances(bundles, likelihood, linear, scale, *map(in_lanes, (lower, upper, lower, lower)))
    return build_term(data, errors, _misfit, record, order)


def _stray(scene: Scene, data: Data) -> float:
    """A true restraint joins one of the few pairs that are close, and a false one any pair at all.

    So beside a true one's, a false one's density is smaller by the share of the protein that lies within its reach.
    Without that factor, a chain with few restraints would sooner call them false than fold. However far they reach,
    as cross-links do, it stays well below the density between any of the bounds.
    """
    share = 4 / 3 * np.pi * np.median(data.upper) ** 3 / (_RESIDUE_VOLUME * len(scene.molecule.residues))
    return float(min(share / _LOG_RANGE, _MOST_SHARE / max(_LOG_RANGE, np.log(data.upper / data.lower).max())))


_unpack = unpacker(Distances)


def _misfit(context: int, x: Pointer, gradient: Pointer, tempering: Pointer) -> float:
    bundles, likelihood, linear, scale, lower, upper, stretches, all_sums = _unpack(context)
    log_scale = x[scale] if scale >= 0 else 0.0
    for k in range(len(bundles.starts) - 1):
        at, sums = LANES * k, sixth_powers(bundles, k)
        predicted = log_scale - log(sums) * (1 / 6)
        if linear:
            predicted = exp(predicted)
        beyond = predicted - minimum(maximum(predicted, load16(lower, at)), load16(upper, at))
        store(likelihood.residuals, at, beyond * load16(likelihood.present, at))
        store(stretches, at, predicted if linear else fill16(1.0))
        store(all_sums, at, sums)
    misfit = weigh(likelihood, x, gradient, tempering)

    by_scale = fill16(0.0)
    for k in range(len(bundles.starts) - 1):
        slopes = load16(likelihood.slopes, LANES * k) * load16(stretches, LANES * k)
        by_scale += slopes
        push_sixth_powers(bundles, k, slopes / load16(all_sums, LANES * k))
    if scale >= 0:
        gradient[scale] += total(by_scale)
    return misfit
