"""Conditional densities of the free coordinates. Each has `log_prob(free, context)`, and `sample(noise, context)`,
which turns standard normal noise of shape (draws, n, P + 1) into draws of shape (draws, n, P)."""

import math
from collections.abc import Sequence

import torch
import zuko
from torch import Tensor, nn

_LOG_ROOT = 0.5 * math.log(2 * math.pi)


class Flow(nn.Module):
    """A neural spline flow, after a shift and a scale that spare its splines the posterior's place and width."""

    def __init__(self, size: int, context: int, transforms: int = 4, bins: int = 8) -> None:
        super().__init__()
        self.affine = _quiet(nn.Linear(context, 2 * size))
        self.flow = zuko.flows.NSF(
            size, context, transforms=transforms, bins=bins, hidden_features=(64, 64), activation=nn.SiLU
        )

    def log_prob(self, free: Tensor, context: Tensor) -> Tensor:
        centre, log_precision = self.affine(context).chunk(2, -1)
        return self.flow(context).log_prob((free - centre) * log_precision.exp()) + log_precision.sum(-1)

    def sample(self, noise: Tensor, context: Tensor) -> Tensor:
        centre, log_precision = self.affine(context).chunk(2, -1)
        return centre + self.flow(context).transform.inv(noise[..., 1:]) / log_precision.exp()


class Mixture(nn.Module):
    """Gaussians with full covariances. Unlike zuko's, they are given by precision factors, and train with no solve."""

    def __init__(self, size: int, context: int, components: int = 10) -> None:
        super().__init__()
        self.size, self.components = size, components
        self.linear = _quiet(nn.Linear(context, components * (1 + size + size * size)))
        with torch.no_grad():
            self.linear.bias.view(components, -1)[:, 1 : 1 + size].normal_(0, 0.5)

    def _parts(self, context: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        values = self.linear(context).unflatten(-1, (self.components, -1))
        logits, centres, square = values.split([1, self.size, self.size**2], -1)
        square = square.unflatten(-1, (self.size, self.size))
        unit = square.triu(1) + torch.eye(self.size, device=context.device)
        return logits[..., 0].log_softmax(-1), centres, unit, square.diagonal(0, -2, -1)

    def log_prob(self, free: Tensor, context: Tensor) -> Tensor:
        log_shares, centres, unit, log_precision = self._parts(context)
        white = (unit * (free[..., None, :] - centres)[..., None, :]).sum(-1) * log_precision.exp()
        return (log_shares + (log_precision - 0.5 * white**2 - _LOG_ROOT).sum(-1)).logsumexp(-1)

    def sample(self, noise: Tensor, context: Tensor) -> Tensor:
        log_shares, centres, unit, log_precision = self._parts(context)
        white = noise[..., 1:].permute(1, 2, 0)[:, None] / log_precision.exp()[..., None]
        every = centres[..., None] + torch.linalg.solve_triangular(unit, white, upper=True, unitriangular=True)
        rows, draws = (torch.arange(count, device=context.device) for count in (len(context), len(noise)))
        return every[rows, _choose(log_shares, noise[..., 0]), :, draws[:, None]]


class Histogram(nn.Module):
    """For one parameter that stands for a class. The prior is cut at `edges`, given as its quantiles."""

    def __init__(self, size: int, context: int, edges: Sequence[float]) -> None:
        super().__init__()
        self.linear = _quiet(nn.Linear(context, len(edges) - 1))
        self.register_buffer("edges", torch.tensor(edges, dtype=torch.float32))

    def log_shares(self, context: Tensor) -> Tensor:
        return (self.linear(context) + self.edges.diff().log()).log_softmax(-1)

    def log_prob(self, free: Tensor, context: Tensor) -> Tensor:
        bins = torch.bucketize(torch.special.ndtr(free[..., 0]), self.edges[1:-1], right=True)
        ratios = (self.log_shares(context) - self.edges.diff().log()).expand(*bins.shape, -1)
        return ratios.gather(-1, bins[..., None])[..., 0] - 0.5 * free[..., 0] ** 2 - _LOG_ROOT

    def sample(self, noise: Tensor, context: Tensor) -> Tensor:
        bins = _choose(self.log_shares(context), noise[..., 0])
        shares = self.edges[bins] + self.edges.diff()[bins] * torch.special.ndtr(noise[..., 1])
        return torch.special.ndtri(shares.clamp(1e-7, 1 - 1e-7))[..., None]


DENSITIES = {"flow": Flow, "mixture": Mixture, "histogram": Histogram}


def _choose(log_shares: Tensor, noise: Tensor) -> Tensor:
    """(draws, n) classes by their (n, classes) shares."""
    bounds = log_shares.exp().cumsum(-1)[:, :-1].contiguous()
    return torch.searchsorted(bounds, torch.special.ndtr(noise).T.contiguous()).T


def _quiet(linear: nn.Linear) -> nn.Linear:
    """So that training starts from the prior."""
    with torch.no_grad():
        linear.weight.mul_(0.01)
        linear.bias.zero_()
    return linear
