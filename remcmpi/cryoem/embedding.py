"""A network that needs to learn neither an image's rotation nor its mirror image, which is the view from behind.

Turning an image only changes the phases of its coefficients. So a bank of learnt templates is matched at every angle
for the price of one, a perceptron reads the matches at each angle, and attention chooses among the angles.
"""

import math

import torch
from torch import Tensor, nn

from remcmpi.cryoem.preparing import CONDITIONS, Disc

_HEADS = 4


class Embedding(nn.Module):
    def __init__(self, disc: Disc, width: int, depth: int) -> None:
        super().__init__()
        counts = torch.tensor([len(zeros) for zeros in disc.zeros])
        orders, longest, total = len(counts), int(counts.max()), int(counts.sum())
        used = torch.arange(longest) < counts[:, None]
        places = ((counts.cumsum(0) - counts)[:, None] + torch.arange(longest)) * used
        self.register_buffer("places", torch.stack([places, places + total]).repeat_interleave(2, 0), persistent=False)
        self.register_buffer("used", used[..., None].float(), persistent=False)
        self.register_buffer("turns", _turns(orders, 2 * math.ceil(0.36 * orders)), persistent=False)
        self.templates = nn.Parameter(torch.randn(2, orders, longest, width) / math.sqrt(total))
        self.conditions = nn.Linear(CONDITIONS, width)
        self.layers = nn.ModuleList(nn.Linear(width, width) for _ in range(depth))
        self.attention = nn.Linear(width, _HEADS)
        self.head = nn.Sequential(
            nn.Linear(width + _HEADS + CONDITIONS, 2 * width), nn.SiLU(), nn.Linear(2 * width, width), nn.SiLU()
        )

    def forward(self, x: Tensor) -> Tensor:
        conditions = x[:, -CONDITIONS:]
        with torch.autocast("cpu", enabled=x.is_cpu and _has_bfloat16()):
            coefficients = x.T[self.places].flatten(0, 1).mT  # (4 * orders, n, radial)
            matches = coefficients @ (self.templates * self.used).repeat(2, 1, 1, 1).flatten(0, 1)
            hidden = (self.turns @ matches.flatten(1)).unflatten(1, matches.shape[1:])  # (angles, n, width)
            hidden = hidden.add_(self.conditions(conditions)).relu_()
            for layer in self.layers:
                hidden = hidden + layer(hidden).relu_()
            scores = self.attention(hidden).float()
            evidence = scores.logsumexp(0)
            shares = (scores - evidence).exp().to(hidden.dtype)
            pooled = (hidden.unflatten(2, (_HEADS, -1)) * shares[..., None]).sum(0).flatten(1)
        return self.head(torch.cat([pooled.float(), evidence, conditions], dim=1))


def new_embedding(disc: Disc, network: dict[str, int]) -> Embedding:
    """With the same first weights every time, so that a training's seed decides its result."""
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        return Embedding(disc, **network)


def _turns(orders: int, angles: int) -> Tensor:
    """(2 * angles, 4 * orders) from the products of cosines and sines with two templates, to a match at each angle."""
    phases = torch.outer(torch.arange(angles) * (2 * math.pi / angles), torch.arange(orders))
    cos, sin = phases.cos(), phases.sin()
    return torch.cat([torch.cat([cos, -sin, -mirror * sin, -mirror * cos], dim=1) for mirror in (1, -1)])


def _has_bfloat16() -> bool:
    """In hardware, where it halves the time; emulated, it is slower than float32."""
    return torch.cpu._is_avx512_bf16_supported()
