"""A trained estimator: a network for each round, with its prior and its checks."""

import copy
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from remcmpi.errors import InputError
from remcmpi.formats.replacing import replacing
from remcmpi.sbi.checks import p_values
from remcmpi.sbi.folder import VERSION, estimator_file
from remcmpi.sbi.networks import Network, arrays_of, best_device, tensors_of
from remcmpi.sbi.prior import Box, Prior, Values
from remcmpi.sbi.simulations import as_numbers
from remcmpi.store.archives import packed_archive, read_archive

LEVEL = 0.01  # of the misspecification test
_AT_ONCE = 2**14  # draws, over all observations
_HELD = 0.98  # of the posterior, by a truncation that may serve for it


class MisspecificationWarning(UserWarning):
    """An observation is unlike anything that the simulator made, so its posterior cannot be trusted."""


@dataclass
class Round:
    """The posterior under one prior, which is truncated in all rounds but the first. Methods take n observations."""

    prior: Prior
    network: Network
    reference: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))  # the features of fresh simulations
    coverage: dict[str, Any] = field(default_factory=dict)

    @torch.inference_mode()
    def context(self, x: np.ndarray) -> Tensor:
        return torch.cat([self.network.eval()(self.network.tensor(x[rows])) for rows in _batches(len(x), 256)])

    @torch.inference_mode()
    def features(self, x: np.ndarray) -> np.ndarray:
        """What the misspecification test compares. Summaries go in whole: an embedding ignores what it never saw."""
        network = self.network
        return (network.standardised(network.tensor(x)) if network.summaries else self.context(x)).cpu().numpy()

    @torch.inference_mode()
    def free_draws(self, x: np.ndarray, count: int, rng: np.random.Generator) -> Values:
        """(count, n, P)"""
        noise, context = rng.standard_normal((count, len(x), len(self.prior.names) + 1)), self.context(x)
        draws = np.empty_like(noise[..., 1:])
        for rows, columns in _tiles(count, len(x)):
            drawn = self.network.density.sample(self.network.tensor(noise[rows, columns]), context[columns])
            draws[rows, columns] = drawn.cpu().numpy()
        return draws

    @torch.inference_mode()
    def free_log_prob(self, free: Values, x: np.ndarray) -> Values:
        """(count, n) of (count, n, P)"""
        values, context = np.empty(free.shape[:2]), self.context(x)
        for rows, columns in _tiles(len(free), len(x)):
            found = self.network.density.log_prob(self.network.tensor(free[rows, columns]), context[columns])
            values[rows, columns] = found.cpu().numpy()
        return values


@dataclass
class Estimator:
    """What `train` returns. Its methods take one observation, shaped as one simulation.

    After several rounds, they use the last whose truncation holds that observation's posterior.
    """

    architecture: dict[str, Any]
    rounds: list[Round]
    about: dict[str, Any] = field(default_factory=dict)  # plain settings of the caller's, saved with the weights

    @property
    def names(self) -> list[str]:
        return self.rounds[0].prior.names

    @property
    def coverage(self) -> dict[str, Any]:
        """Of the last round. `shares` has, for each parameter and "joint", the coverage at each of `levels`."""
        return self.rounds[-1].coverage

    def sample(self, x: ArrayLike, count: int = 10_000, seed: int | None = None) -> Values:
        """(count, P) posterior draws. Warns if the observation fails the misspecification test."""
        if not (isinstance(count, Integral) and count >= 0):
            raise InputError(f"count must be a whole number, not {count!r}")
        if (p := self.p_value(x)) <= LEVEL:
            message = f"the observation is unlike the simulations (p = {p:.2g}), so its posterior cannot be trusted"
            warnings.warn(message, MisspecificationWarning, stacklevel=2)
        chosen = self.round_for(x)
        return chosen.prior.natural(chosen.free_draws(self._checked(x), count, np.random.default_rng(seed))[:, 0])

    def log_prob(self, theta: ArrayLike, x: ArrayLike) -> Values:
        """(count,) the normalised log posterior of (count, P) parameters."""
        chosen, theta = self.round_for(x), np.atleast_2d(np.asarray(theta, float))
        if theta.shape[1:] != (size := len(self.names),):
            raise InputError(f"theta has shape {theta.shape}, not (count, {size})")
        inside = np.isfinite(free := chosen.prior.free(theta)).all(axis=1)
        values = np.full(len(theta), -np.inf)
        values[inside] = chosen.free_log_prob(free[inside, None], self._checked(x))[:, 0]
        values[inside] += chosen.prior.log_jacobian(theta[inside])
        return values

    def p_value(self, x: ArrayLike) -> float:
        """How often the simulator makes anything as odd as this observation."""
        chosen = self.round_for(x)
        return float(p_values(chosen.reference, chosen.features(self._checked(x)))[0])

    def round_for(self, x: ArrayLike) -> Round:
        chosen = self.rounds[0]
        for later in self.rounds[1:]:
            draws = chosen.free_draws(self._checked(x), 1000, np.random.default_rng(0))[:, 0]
            if np.isfinite(later.prior.boxes[-1].inner(draws)).all(axis=1).mean() < _HELD:
                break
            chosen = later
        return chosen

    def save(self, path: str | Path) -> None:
        """As one .npz file of weights and plain settings."""
        with replacing(Path(path)) as partial:
            partial.write_bytes(packed_archive(VERSION, *self.plain()))

    def plain(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        first = self.rounds[0]
        arrays: dict[str, np.ndarray] = {}
        for k, each in enumerate(self.rounds):
            arrays |= arrays_of(each.network.state_dict(), f"{k}/network/") | {f"{k}/reference": each.reference}
            if k:
                arrays |= {f"{k}/{name}": values for name, values in each.prior.boxes[-1]._asdict().items()}
        record = {
            "prior": first.prior.settings(),
            "architecture": self.architecture,
            "shape": first.network.shape,
            "embedded": not first.network.summaries,
            "coverage": [each.coverage for each in self.rounds],
            "about": self.about,
        }
        return record, arrays

    @classmethod
    def from_plain(
        cls,
        record: Mapping[str, Any],
        arrays: Mapping[str, np.ndarray],
        prior: Prior,
        embedding: nn.Module | None,
        device: torch.device | str,
    ) -> Estimator:
        rounds = []
        for k, coverage in enumerate(record["coverage"]):
            prior = prior.truncated(Box(*(arrays[f"{k}/{name}"] for name in Box._fields))) if k else prior
            network = Network(len(prior.names), record["shape"], record["architecture"], copy.deepcopy(embedding))
            network.load_state_dict(tensors_of(arrays, f"{k}/network/"))
            rounds.append(Round(prior, network.to(device), arrays[f"{k}/reference"], coverage))
        return cls(record["architecture"], rounds, record["about"])

    def _checked(self, x: ArrayLike) -> np.ndarray:
        return checked_observation(x, self.rounds[0].network.shape)


def checked_observation(x: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    """(1, *shape)"""
    values = np.atleast_1d(as_numbers(x, "the observation"))
    if values.shape not in (shape, (1, *shape)):
        raise InputError(f"the observation has shape {values.shape}, but a simulation has {shape}")
    if not np.isfinite(values).all():
        raise InputError("the observation holds NaN or infinity")
    return values.reshape(1, *shape)


def load(path: str | Path, embedding: nn.Module | None = None, device: str | None = None) -> Estimator:
    """From a training's folder or a saved file, onto a GPU if there is one.

    Code is not stored, so an estimator that was trained with an `embedding` needs a new one of the same make.
    """
    record, arrays = read_archive(file := estimator_file(Path(path)), VERSION)
    if "architecture" not in record:
        raise InputError("this file holds no estimator", file)
    if record["embedded"] != (embedding is not None):
        raise InputError(f"this estimator was trained {'with' if record['embedded'] else 'without'} an embedding", file)
    try:
        prior = Prior.from_settings(record["prior"])
        return Estimator.from_plain(record, arrays, prior, embedding, device or best_device())
    except (RuntimeError, AssertionError) as error:  # a torch without CUDA asserts that it has it
        raise InputError(f"the estimator does not suit this embedding or device: {error}", file) from None


def _batches(count: int, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, count, size))


def _tiles(draws: int, observations: int) -> Iterator[tuple[slice, slice]]:
    for columns in _batches(observations, max(1, _AT_ONCE // max(1, draws))):
        for rows in _batches(draws, _AT_ONCE):
            yield rows, columns
