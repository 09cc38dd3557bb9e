"""What an estimator says of each image."""

from typing import NamedTuple

import numpy as np

from remcmpi.cryoem.optics import Floats, Values


class Verdicts(NamedTuple):
    """Of n images."""

    posterior: Floats  # (n, M), given that the image shows one of the conformers
    oddness: Values  # (n,) the log likelihood ratio of a decoy to that
    embedding: np.ndarray  # (n, width)

    def take(self, rows: slice | np.ndarray) -> Verdicts:
        return Verdicts._make(field[rows] for field in self)

    @property
    def mean(self) -> Values:
        return self.posterior @ np.arange(self.posterior.shape[1], dtype=float)

    @property
    def sd(self) -> Values:
        return np.sqrt(np.maximum(self.posterior @ np.arange(self.posterior.shape[1]) ** 2.0 - self.mean**2, 0))

    def quantile(self, level: float) -> Values:
        """Each conformer's probability is spread over the unit around it, so that an interval can hold any share."""
        below = np.cumsum(self.posterior, axis=1) - self.posterior
        return np.clip((level - below) / np.maximum(self.posterior, 1e-30), 0, 1).sum(axis=1, dtype=float) - 0.5

    def likelihoods(self) -> Floats:
        """(n, M + 1) under each conformer and under a decoy, summing to 1."""
        decoy = np.exp(np.clip(self.oddness, -60, 60)) / self.posterior.shape[1]
        return (np.column_stack([self.posterior, decoy]) / (1 + decoy[:, None])).astype(np.float32)


def joined(parts: list[Verdicts]) -> Verdicts:
    return Verdicts(*map(np.concatenate, zip(*parts, strict=True)))


def projected(embedding: Floats, projection: Values) -> Values:
    return embedding @ projection[:-1] + projection[-1]
