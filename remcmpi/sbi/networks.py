"""A network: it standardises what was simulated, embeds it, and conditions a density on the embedding."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from remcmpi.errors import InputError
from remcmpi.sbi.densities import DENSITIES


class Residual(nn.Module):
    """A perceptron with shortcuts, over the last axis."""

    def __init__(self, inputs: int, width: int, depth: int) -> None:
        super().__init__()
        self.first = nn.Linear(inputs, width)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.SiLU(), nn.Linear(width, width))
            for _ in range(depth)
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.first(x)
        for block in self.blocks:
            x = x + block(x)
        return x


class Network(nn.Module):
    """`shape` is that of one simulation. Without an `embedding`, its numbers are summaries for a perceptron."""

    def __init__(
        self, size: int, shape: tuple[int, ...], architecture: Mapping[str, Any], embedding: nn.Module | None
    ) -> None:
        super().__init__()
        options = dict(architecture)
        kind, width, depth = (options.pop(key) for key in ("density", "width", "depth"))
        self.shape, self.summaries = tuple(shape), embedding is None
        self.embedding = Residual(int(np.prod(shape)), width, depth) if embedding is None else embedding.cpu().float()
        self.register_buffer("centre", torch.zeros(shape if self.summaries else ()))
        self.register_buffer("scale", torch.ones(shape if self.summaries else ()))
        self.density = DENSITIES[kind](size, self._context_size(), **options)

    @torch.no_grad()
    def _context_size(self) -> int:
        try:
            context = self.eval()(torch.zeros(2, *self.shape))
        except (RuntimeError, ValueError) as error:
            raise InputError(f"the embedding cannot take simulations of shape {self.shape}: {error}") from None
        if context.shape[:-1] != (2,):
            raise InputError(f"the embedding gave shape {tuple(context.shape)} for 2 simulations, not (2, features)")
        return context.shape[-1]

    def standardise_by(self, x: np.ndarray) -> None:
        """Each summary has a scale of its own. A user's embedding gets one for all, which keeps an image an image."""
        axis = 0 if self.summaries else None
        low, centre, high = np.quantile(x, [0.05, 0.5, 0.95], axis=axis)
        scale = np.where(high > low, (high - low) / 3.29, x.std(axis=axis, dtype=float))  # heavy tails do not set it
        self.centre.copy_(torch.as_tensor(centre))
        self.scale.copy_(torch.as_tensor(np.where(scale > 0, scale, 1.0)))

    def standardised(self, x: Tensor) -> Tensor:
        x = (x - self.centre) / self.scale
        return torch.asinh(x.flatten(1) / 3) * 3 if self.summaries else x

    def forward(self, x: Tensor) -> Tensor:
        """(n, context)"""
        return self.embedding(self.standardised(x))

    def loss(self, free: Tensor, x: Tensor) -> Tensor:
        """The mean log ratio of the prior to the posterior: minus what the network has learnt, in nats."""
        prior = -0.5 * (free**2 + np.log(2 * np.pi)).sum(-1)
        return (prior - self.density.log_prob(free, self(x))).mean()

    def tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(np.require(values, np.float32, ["C", "W"])).to(self.centre.device)


def arrays_of(state: Mapping[str, Tensor], prefix: str) -> dict[str, np.ndarray]:
    return {prefix + name: value.detach().cpu().numpy().copy() for name, value in state.items()}


def tensors_of(arrays: Mapping[str, np.ndarray], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): torch.tensor(each) for name, each in arrays.items() if name.startswith(prefix)}


def best_device(rank: int = 0) -> torch.device:
    """A GPU if there is one. Neighbouring ranks take different ones."""
    if accelerator := torch.accelerator.current_accelerator(check_available=True):
        return torch.device(accelerator.type, rank % torch.accelerator.device_count())
    return torch.device("cpu")
