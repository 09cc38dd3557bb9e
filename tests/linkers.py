"""Exact answers for the linker model, and how far simulated traces lie from the published simulator's."""

import json
from pathlib import Path

import numpy as np
from scipy.linalg import expm
from scipy.special import ndtr, softmax

from remcmpi.smfs.integrator import ABREAST, simulate
from remcmpi.smfs.model import Models

REFERENCES = Path(__file__).resolve().parents[2] / "shared" / "data" / "smfs" / "reference"
CASES = "doublewell", "softlinker", "rough"
REFERENCE_EDGES = np.linspace(-6, 6, 121)


def copies(knots, heights, stiffness, molecule, probe, count=ABREAST):
    linker = (np.full(count, float(value)) for value in (stiffness, molecule, probe))
    return Models(np.array(knots, float), np.tile(np.array(heights, float), (count, 1)), *linker)


def shares(traces, edges):
    """(n, bins) of the frames of (n, frames) traces, between evenly spaced edges."""
    return np.array([np.histogram(trace, len(edges) - 1, (edges[0], edges[-1]))[0] / len(trace) for trace in traces])


def exact_shares(models, edges):
    """(n, bins) of exp(-G), blurred by a Gaussian of variance 1 / k."""
    x = models.grid(64)
    below = [ndtr((edges - x[:, None]) * np.sqrt(k)) for k in models.stiffness]
    return np.diff(np.einsum("nx,nxe->ne", softmax(-models.profile(x), axis=1), below))


def displacements(traces, lags):
    """(n, lags) mean squared."""
    return np.array([[np.mean((trace[lag:] - trace[:-lag]) ** 2, dtype=float) for lag in lags] for trace in traces])


def harmonic_displacements(curvature, k, molecule, probe, times):
    """Of q, where G is a parabola, so that (x, q) is an Ornstein-Uhlenbeck process."""
    hessian = np.array([[curvature + k, -k], [-k, k]])
    covariance, drift = np.linalg.inv(hessian), np.diag([molecule, probe]) @ hessian
    return np.array([2 * (covariance - expm(-drift * time) @ covariance)[1, 1] for time in times])


def reference(case):
    """Copies of that case's model, the time between its frames, and its record."""
    record = json.loads((REFERENCES / "params.json").read_text())["cases"][case]
    models = copies(*(record[key] for key in ("knot_x", "knot_G", "k", "Dx", "Dq")))
    return models, record["dt"] * record["stride"], record


def beside_reference(case, seed=1):
    """Our traces, as long as the reference, and it: for "histogram" and "displacements", ours (n, ...) and theirs."""
    models, interval, record = reference(case)
    traces = simulate(
        models.take(slice(32)), record["steps"] // record["stride"], interval, np.random.default_rng(seed)
    )
    histogram = np.load(REFERENCES / f"{case}.npz")["hist_full"] / traces.shape[1]
    lags, theirs = map(int, record["msd_full"]), np.array(list(record["msd_full"].values()))
    return {
        "histogram": (shares(traces, REFERENCE_EDGES), histogram),
        "displacements": (displacements(traces, list(lags)), theirs),
    }
