"""Conditional densities of the free coordinates. Each has `log_prob(free, context)`, and `sample(noise, context)`,
which turns standard normal noise of shape (draws, n, P + 1) into draws of shape (draws, n, P)."""

import math
from collections.abc import Sequence

import torch
from scipy.special import chdtri, ndtr
from torch import Tensor, nn
from torch.nn.functional import silu
from zuko.nn import MaskedLinear

from remcmpi.sbi.splines import inverse_spline, spline

_LOG_ROOT = 0.5 * math.log(2 * math.pi)
_FREEDOM = 25


class Conditioner(nn.Module):
    """Gives each coordinate the shape of its spline, from the context and the coordinates before it."""

    def __init__(self, size: int, context: int, bins: int, width: int = 64) -> None:
        super().__init__()
        places, seen = torch.arange(size), torch.arange(width) * size // width  # how many coordinates a unit may see
        self.context = nn.Linear(context, width)
        self.first = MaskedLinear(seen[:, None] > places, bias=False)
        self.middle = MaskedLinear(seen[:, None] >= seen)
        self.last = MaskedLinear(places.repeat_interleave(3 * bins - 1)[:, None] >= seen)

    def forward(self, free: Tensor, context: Tensor) -> Tensor:
        """(..., P, 3 * bins - 1)"""
        hidden = silu(self.middle(silu(self.first(free) + self.context(context))))
        return self.last(hidden).unflatten(-1, (free.shape[-1], -1))


class Flow(nn.Module):
    """An autoregressive spline flow, after a shift and a scale that spare its splines the posterior's place and width.

    The order of the coordinates is reversed after each transform.
    """

    def __init__(self, size: int, context: int, transforms: int = 4, bins: int = 8) -> None:
        super().__init__()
        self.affine = _quiet(nn.Linear(context, 2 * size))
        self.conditioners = nn.ModuleList(Conditioner(size, context, bins) for _ in range(transforms))

    def log_prob(self, free: Tensor, context: Tensor) -> Tensor:
        centre, log_slopes = self.affine(context).chunk(2, -1)
        values = (free - centre) * log_slopes.exp()
        for conditioner in self.conditioners:
            values, own = spline(values, conditioner(values, context))
            values, log_slopes = values.flip(-1), log_slopes + own
        return (log_slopes - 0.5 * values**2 - _LOG_ROOT).sum(-1)

    def sample(self, noise: Tensor, context: Tensor) -> Tensor:
        centre, log_precision = self.affine(context).chunk(2, -1)
        values = noise[..., 1:]
        for conditioner in reversed(self.conditioners):
            values = values.flip(-1)
            for k in range(values.shape[-1]):
                values[..., k] = inverse_spline(values[..., k], conditioner(values, context)[..., k, :])
        return centre + values / log_precision.exp()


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
        return (log_shares + log_precision.sum(-1) + self._log_standard((white**2).sum(-1))).logsumexp(-1)

    def _log_standard(self, squares: Tensor) -> Tensor:
        return -0.5 * squares - self.size * _LOG_ROOT

    def sample(self, noise: Tensor, context: Tensor) -> Tensor:
        log_shares, centres, unit, log_precision = self._parts(context)
        white = noise[..., 1:].permute(1, 2, 0)[:, None] / log_precision.exp()[..., None]
        every = centres[..., None] + torch.linalg.solve_triangular(unit, white, upper=True, unitriangular=True)
        rows, draws = (torch.arange(count, device=context.device) for count in (len(context), len(noise)))
        return every[rows, _choose(log_shares, noise[..., 0]), :, draws[:, None]]


class Student(Mixture):
    """One t distribution. A network's errors have longer tails than a Gaussian, and several would overfit."""

    def __init__(self, size: int, context: int) -> None:
        super().__init__(size, context, components=1)

    def _log_standard(self, squares: Tensor) -> Tensor:
        power = (_FREEDOM + self.size) / 2
        constant = math.lgamma(power) - math.lgamma(_FREEDOM / 2) - self.size / 2 * math.log(_FREEDOM * math.pi)
        return constant - power * torch.log1p(squares / _FREEDOM)

    def sample(self, noise: Tensor, context: Tensor) -> Tensor:
        squares = chdtri(_FREEDOM, ndtr(noise[..., :1].cpu().numpy().astype(float)))  # no component needs choosing
        return super().sample(noise * noise.new_tensor(_FREEDOM / squares).sqrt(), context)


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


DENSITIES = {"flow": Flow, "mixture": Mixture, "student": Student, "histogram": Histogram}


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
