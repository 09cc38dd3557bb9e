"""Priors, and the free coordinates in which networks see them.

Each parameter passes through its own distribution function and the normal's inverse, so that the prior becomes a
standard normal. Every point of that space maps back into the prior, so no posterior can leak out of it.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from scipy.special import ndtr, ndtri

from remcmpi.errors import InputError

Values = NDArray[np.float64]

_TINY = 1e-15  # nearer than this to 1, a probability has no digits left
_MARGIN = 1.0  # standard deviations beyond the farthest draw
_FARTHEST = 5.0  # of a box's nearer side, or an odd observation could leave it a mass that rounds to 0
_MOST_TRIES = 10**7


class Box(NamedTuple):
    """A truncation of a standard normal to a box along any axes, with free coordinates of its own."""

    axes: Values  # (P, P) orthonormal columns
    low: Values  # (P,)
    high: Values

    @classmethod
    def around(cls, free: Values) -> Box:
        """Along the principal axes of (n, P) posterior draws, with room to spare."""
        axes = np.linalg.eigh(np.atleast_2d(np.cov(free.T)))[1]
        along = free @ axes
        low, high = np.quantile(along, [1e-3, 1 - 1e-3], axis=0)
        margin = _MARGIN * along.std(axis=0)
        return cls(axes, np.minimum(low - margin, _FARTHEST), np.maximum(high + margin, -_FARTHEST))

    @property
    def mass(self) -> Values:
        return ndtr(self.high) - ndtr(self.low)

    def inner(self, outer: Values) -> Values:
        """NaN outside the box."""
        return ndtri((ndtr(outer @ self.axes) - ndtr(self.low)) / self.mass)

    def outer(self, inner: Values) -> Values:
        return _normal(ndtr(self.low) + self.mass * ndtr(inner)) @ self.axes.T


class Prior:
    """Named parameters, each with a frozen continuous distribution of `scipy.stats`.

    For parameters that depend on each other, `draw(rng, n)` gives (n, P) draws of the joint prior. The distributions
    then need only have the right bounds, and roughly the right scale.

    >>> prior = Prior({"rate": stats.loguniform(1, 100), "offset": stats.norm(0, 2)})
    >>> prior.natural(np.zeros((1, 2))).round(6).tolist()
    [[10.0, 0.0]]
    """

    def __init__(
        self,
        parameters: Mapping[str, Any],
        draw: Callable[[np.random.Generator, int], Values] | None = None,
        boxes: Sequence[Box] = (),
    ) -> None:
        if not (isinstance(parameters, Mapping) and parameters):
            raise InputError("a prior needs a dict that names at least one parameter")
        for name, each in parameters.items():
            kind = getattr(each, "dist", None)
            if not isinstance(kind, stats.rv_continuous) or type(getattr(stats, kind.name, None)) is not type(kind):
                raise InputError(f"parameter {name}: give a continuous distribution such as scipy.stats.norm(0, 1)")
            if np.shape(each.median()) or not np.isfinite(each.median()):
                raise InputError(f"parameter {name}: its distribution must be of one number, with valid arguments")
        self.parameters, self.names, self._draw, self.boxes = dict(parameters), list(parameters), draw, list(boxes)

    def settings(self) -> dict[str, Any]:
        return {name: [each.dist.name, list(each.args), each.kwds] for name, each in self.parameters.items()}

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Prior:
        kinds = {name: kind for name, kind in vars(stats).items() if isinstance(kind, stats.rv_continuous)}
        return cls({name: kinds[kind](*args, **keywords) for name, (kind, args, keywords) in settings.items()})

    def truncated(self, box: Box) -> Prior:
        """This prior within a box of its free coordinates."""
        return Prior(self.parameters, self._draw, [*self.boxes, box])

    def sample(self, rng: np.random.Generator, count: int) -> Values:
        """(count, P) exact draws."""
        if self._draw is None:
            return self.natural(rng.standard_normal((count, len(self.names))))
        kept, size = np.empty((0, len(self.names))), count
        while len(kept) < count:
            if size > _MOST_TRIES:
                raise InputError("hardly any draw of the prior lies within its bounds and its truncation")
            drawn = np.asarray(self._draw(rng, size), float)
            if drawn.shape != (size, len(self.names)):
                raise InputError(f"draw(rng, {size}) gave shape {drawn.shape}, not {(size, len(self.names))}")
            kept, size = np.concatenate([kept, drawn[np.isfinite(self.free(drawn)).all(axis=1)]]), 2 * size
        return kept[:count]

    def free(self, theta: Values) -> Values:
        """Of (..., P) parameters. Not finite outside the prior or its truncation."""
        free = np.empty(np.shape(theta))
        for k, each in enumerate(self.parameters.values()):
            (low, high), values = each.support(), theta[..., k]
            free[..., k] = np.where((low <= values) & (values <= high), _normal(each.cdf(values)), np.nan)
        for box in self.boxes:
            free = box.inner(free)
        return free

    def natural(self, free: Values) -> Values:
        for box in reversed(self.boxes):
            free = box.outer(free)
        shares = np.clip(ndtr(free), _TINY, 1 - _TINY)
        return np.stack([each.ppf(shares[..., k]) for k, each in enumerate(self.parameters.values())], axis=-1)

    def log_jacobian(self, theta: Values) -> Values:
        """What turns a log density of the free coordinates into one of the parameters."""
        own = sum(each.logpdf(theta[..., k]) for k, each in enumerate(self.parameters.values()))
        return own - sum(np.log(box.mass).sum() for box in self.boxes) - stats.norm.logpdf(self.free(theta)).sum(-1)


def _normal(shares: Values) -> Values:
    return ndtri(np.clip(shares, _TINY, 1 - _TINY))
