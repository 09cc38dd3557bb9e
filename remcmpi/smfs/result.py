"""What `fit_traces` and `infer_traces` leave in their folder. Reading it needs neither torch nor MPI."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from remcmpi.errors import InputError
from remcmpi.smfs.model import Models, Values
from remcmpi.store.archives import packed_archive, read_archive
from remcmpi.store.atomic import write_files

RESULT, TRACES = "result.npz", "traces.npz"
_VERSION = 1


class Measurement(NamedTuple):
    """The traces, and what is known of the experiment."""

    traces: list[Values]
    names: list[str]
    rate: float  # frames a second
    unit: str | None = None  # of the traces: "nm", "um", "m" or "A"; None if unstated
    temperature: float | None = None  # K
    force: float | None = None  # pN
    notes: Sequence[str] = ()  # on what was cleaned


class Curves(NamedTuple):
    """Row 0 of each is measured, and the others are simulated from the posterior, as long as the traces."""

    edges: Values  # (bins + 1,)
    histograms: Values  # (1 + n, bins) densities
    lags: Values  # (lags,) seconds
    autocorrelations: Values  # (1 + n, lags)
    displacements: Values  # (1 + n, lags) mean squared


class Fit(NamedTuple):
    """Lengths are in the traces' unit, times in seconds and energies in kT."""

    posterior: Models
    curves: Curves
    examples: NDArray[np.float32]  # (3, frames) simulated traces, as long as the longest measured one
    #: `fits_data`; `aspects`, the p-value of each of "histogram", "dynamics" and "drift", which fails below `level`;
    #: `at_edge`, the quantities whose posterior presses against the prior's edge; and `notes`, as sentences.
    checks: dict[str, Any]
    #: For "barrier", "profile", "stiffness", "molecule_diffusion" and "probe_diffusion", the share of fresh
    #: simulations that the central intervals of each of `levels` cover; and the number of those `simulations`.
    coverage: dict[str, Any]
    #: `extension`, `stiffness`, `molecule_diffusion` and `probe_diffusion` as [low, high]; `knots`; `height_sd`.
    priors: dict[str, Any]


def write_fit(folder: Path, fit: Fit) -> None:
    write_files(folder, {RESULT: packed_fit(fit)})


def packed_fit(fit: Fit) -> bytes:
    arrays = fit.posterior._asdict() | fit.curves._asdict() | {"examples": fit.examples}
    return packed_archive(_VERSION, {"checks": fit.checks, "coverage": fit.coverage, "priors": fit.priors}, arrays)


def read_fit(folder: str | Path) -> Fit:
    if not (path := Path(folder) / RESULT).exists():
        raise InputError("has no result yet; `remcmpi status` says how far it is, and `remcmpi resume` goes on", folder)
    record, arrays = read_archive(path, _VERSION)
    posterior = Models(*(arrays[name] for name in Models._fields))
    curves = Curves(*(arrays[name] for name in Curves._fields))
    return Fit(posterior, curves, arrays["examples"], record["checks"], record["coverage"], record["priors"])


def read_measurement(folder: str | Path) -> Measurement:
    record, arrays = read_archive(Path(folder) / TRACES, _VERSION)
    return Measurement(np.split(arrays["frames"], np.cumsum(record.pop("lengths"))[:-1]), **record)


def packed_measurement(measurement: Measurement) -> bytes:
    record = measurement._asdict()
    traces = record.pop("traces")
    return packed_archive(_VERSION, record | {"lengths": list(map(len, traces))}, {"frames": np.concatenate(traces)})
