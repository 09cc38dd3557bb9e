"""What `train_estimator` and `infer_particles` leave in their folders. Reading it needs neither torch nor MPI.

There are M conformers. A position along them is a real number, and conformer k owns k - 1/2 to k + 1/2.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from remcmpi.cryoem.optics import Floats, Values
from remcmpi.errors import InputError
from remcmpi.sbi.checks import tail_shares
from remcmpi.store.archives import packed_archive, read_archive

CONFORMERS, ASSESSMENT, FINDINGS = "conformers.npz", "assessment.npz", "findings.npz"
VERSION = 1
OUTLIER_LEVEL = 0.01  # the most of the simulated images that are flagged


class Assessment(NamedTuple):
    """How an estimator does on n fresh simulations. The first k of them are kept as examples."""

    #: `names` of the conformers, `beads`, `pixels`, `pixel_size`, the fields of `Ranges` as `ranges`, and in angstrom
    #: the `radius` that the network sees, its finest `resolution`, and the RMSD of `neighbours` and of the `ends`.
    settings: dict[str, Any]
    truth: np.ndarray  # (n,) conformers
    mean: Values  # (n,) of the posterior
    blind_mean: Values  # (n,) the same, had the image's CTF been unknown
    rank: Values  # (n,) the posterior's mass below a position drawn within the true conformer; uniform if calibrated
    width: Values  # (n,) of the central 90% interval
    snr: Values  # (n,)
    view: Values  # (n, 3) the beam's direction, along the first conformer's principal axes, longest first
    oddness: Values  # (n,) the log likelihood ratio of "none of these" to the conformers
    decoy_oddness: Values  # the same, of images of other things
    points: Values  # (n, 2) the embeddings, along their two principal axes
    projection: Values  # (features + 1, 2) from an embedding, followed by a 1, to its point
    examples: Floats  # (k, pixels, pixels)
    clean: Floats  # (k, pixels, pixels) without their noise
    posteriors: Values  # (k, M)


class Findings(NamedTuple):
    """What was inferred of a stack. Of its particles, n are kept at random for plots, and k as examples."""

    #: The `table` and its number of `particles`; the `results` file; the number of `outliers`; `fits_data`, the stack's
    #: verdict, and its `p_value`; `contrast`, "bright" or "dark"; `ctf_known`; `notes`, as sentences; the `names` of
    #: the examples; and `sampling`, with `converged`, `rhat` and `ess` of the populations.
    checks: dict[str, Any]
    populations: Values  # (draws, M + 1) shares of all particles; the last is of "none of these"
    histogram: Values  # (M,) the shares of the rounded posterior means, which lean toward the prior
    oddness: Values  # (n,)
    outlier: np.ndarray  # (n,) of bool
    points: Values  # (n, 2)
    examples: Floats  # (k, pixels, pixels) as prepared for the network: resampled, whitened, with protein bright
    posteriors: Values  # (k, M)
    example_outlier: np.ndarray  # (k,) of bool


def flagged(reference: Values, oddness: Values) -> tuple[Values, np.ndarray]:
    """Each image's p-value among the simulations', and whether it is rare and also more like something else."""
    p_values = tail_shares(reference, oddness)
    return p_values, (p_values <= OUTLIER_LEVEL) & (oddness > 0)


def packed(result: Assessment | Findings) -> bytes:
    """The first field is plain, and the others are arrays."""
    return packed_archive(VERSION, result[0], dict(list(result._asdict().items())[1:]))


def read_assessment(folder: str | Path) -> Assessment:
    """Of a training, or the copy in a folder of results."""
    if not (path := Path(folder) / ASSESSMENT).exists():
        raise InputError("the training has not finished; `remcmpi resume` goes on", folder)
    record, arrays = read_archive(path, VERSION)
    return Assessment(record, **arrays)


def read_findings(folder: str | Path) -> Findings:
    record, arrays = read_archive(Path(folder) / FINDINGS, VERSION)
    return Findings(record, **arrays)
