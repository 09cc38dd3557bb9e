"""The prior and the simulator that suit some traces, in reduced units: the traces span -1 to 1, and time is frames."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from scipy.ndimage import gaussian_filter1d
from scipy.signal import find_peaks

from remcmpi.sbi.prior import Prior
from remcmpi.smfs.integrator import ABREAST, Traces, simulate, steps_per_frame
from remcmpi.smfs.model import Models, Values
from remcmpi.smfs.summaries import EDGES, LAGS, Tally, joined, summaries, tally

LINKER = ("stiffness", "molecule_diffusion", "probe_diffusion")
HEIGHT_SD = 4.0  # kT
MOST_FRAMES = 1_000_000  # in a simulation, whose cost grows with them

_TAIL = 5e-4  # of the frames, on either side of the range
_VISIT = 16  # frames
_BOWL = 7.0  # kT, the profile's mean rise at the ends
_SMOOTHNESS = 0.4  # its correlation length, as a share of the distance between states, or at most of the reach
_LIKE = 1.8  # the most by which other traces may move the priors, which they must not leave
_SHORTEST = 1 / 16  # of the training's traces, so that the estimator serves for others


class Frame(NamedTuple):
    """Where the reduced units lie in the laboratory's."""

    centre: float
    half_range: float

    @classmethod
    def of(cls, traces: Sequence[Values]) -> Frame:
        """All but the tails of the noise. Means over a few frames find a state that is too rare for the quantiles."""
        visits = np.concatenate([trace[: len(trace) // _VISIT * _VISIT].reshape(-1, _VISIT) for trace in traces])
        means, margin = visits.mean(axis=1), 0.7 * np.median(visits.std(axis=1))
        low, high = np.quantile(np.concatenate(traces), [_TAIL, 1 - _TAIL])
        low, high = min(low, means.min() - margin), max(high, means.max() + margin)
        return cls(float(low + high) / 2, float(high - low) / 2)

    def tally(self, traces: Sequence[Values]) -> Tally:
        return tally(((trace[None] - self.centre) / self.half_range).astype(np.float32) for trace in traces)


@dataclass(frozen=True)
class Design:
    knots: int
    reach: float  # of the outermost knots
    smoothness: float  # the profile's correlation length, in reaches
    lengths: Sequence[int]  # of the pooled traces of a simulation
    stiffness: Sequence[float]  # the bounds of a log-uniform prior
    molecule_diffusion: Sequence[float]
    probe_diffusion: Sequence[float]

    @classmethod
    def suited_to(cls, measured: Tally, lengths: Sequence[int], knots: int) -> Design:
        """The priors are wide about a first guess, which takes the probe to relax about a molecule at rest."""
        msd = dict(zip(LAGS.tolist(), measured.displacements[0].tolist(), strict=True))
        lag = next((n for n in msd if n <= 1024 and n % 3 and msd[2 * n] < 1.85 * msd[n]), 1024)
        memory = float(np.clip(msd[2 * lag] / msd[lag] - 1, 0.05, 0.85))
        variance = msd[lag] / (2 * (1 - memory))
        probe = -variance * float(np.log(memory)) / lag
        reach = 1 - min(1.2 * variance**0.5, 0.3)  # the linker blurs the molecule's range into a wider one
        fastest = min(100 * probe, 0.06)  # any faster, the molecule would cross a well between two frames
        stiffness, molecule = (0.4 / variance, 10 / variance), (min(probe, fastest) / 500, fastest)
        smoothness = _SMOOTHNESS * float(np.clip(_separation(measured) / reach, 0.4, 1))
        probes = probe / 2, probe * (3 if lag > 1 else 5)
        return cls(knots, reach, smoothness, affordable(lengths), stiffness, molecule, probes)

    def unsuited_to(self, measured: Tally, lengths: Sequence[int]) -> str | None:
        """Why an estimator of this design would not serve for these traces, if it would not."""
        if (longest := max(lengths)) < _SHORTEST * max(self.lengths) or sum(lengths) < _SHORTEST * sum(self.lengths):
            return f"traces of up to {longest:,} frames are too short for an estimator trained on {sum(self.lengths):,}"
        own = self.suited_to(measured, lengths, self.knots)
        for name, what in ("probe_diffusion", "step in a frame"), ("stiffness", "noise"):
            if not 1 / _LIKE < getattr(own, name)[0] / getattr(self, name)[0] < _LIKE:
                return f"for their range, the {what} of these traces is unlike the fit's, as at another rate"
        return None

    def prior(self) -> Prior:
        linker = {name: stats.loguniform(*getattr(self, name)) for name in LINKER}
        return Prior(linker | {f"mode_{k}": stats.norm() for k in range(1, self.knots)})

    def models(self, theta: Values) -> Models:
        knots = np.linspace(-self.reach, self.reach, self.knots)
        heights = _BOWL * (knots / self.reach) ** 4 + theta[:, 3:] @ self._modes
        return Models(knots, heights, *theta[:, :3].T)

    def simulator(self, theta: Values, rng: np.random.Generator) -> np.ndarray:
        return self.summaries(self.simulate(self.models(theta), self.lengths, rng, shortened=0.4))

    def summaries(self, counted: Tally) -> np.ndarray:
        return summaries(counted, sum(self.lengths))

    def simulate(self, models: Models, lengths: Sequence[int], rng: np.random.Generator, shortened: float = 0) -> Tally:
        """A share of the simulations is `shortened`, each by a factor of its own."""
        order = np.argsort(steps_per_frame(models, 1.0), kind="stable")

        def pieces(group: Models) -> Iterator[Traces]:
            share = _SHORTEST ** rng.random() if rng.random() < shortened else 1
            return (simulate(group, max(int(n * share), min(n, 1000)), 1.0, rng, self._buffer(n)) for n in lengths)

        groups = (models.take(order[first : first + ABREAST]) for first in range(0, len(order), ABREAST))
        return Tally(*(field[np.argsort(order)] for field in joined(tally(pieces(group)) for group in groups)))

    def printed(self, frame: Frame, rate: float) -> dict[str, Any]:
        """The prior, in the laboratory's units."""
        bounds = (np.array(getattr(self, name)) for name in LINKER)
        ends = Models(np.array([-self.reach, self.reach]), np.zeros((2, 2)), *bounds).rescaled(*frame, 1 / rate)
        ranges = {name: getattr(ends, name).tolist() for name in LINKER}
        return {"extension": ends.knots.tolist(), **ranges, "knots": self.knots, "height_sd": HEIGHT_SD}

    @cached_property
    def _modes(self) -> Values:
        """(K - 1, K) the principal modes of a Matern-5/2 process at the knots, less the idle constant."""
        x = np.linspace(-1, 1, self.knots)
        r = np.sqrt(5) * np.abs(x[:, None] - x) / self.smoothness
        centring = np.eye(self.knots) - 1 / self.knots
        variances, modes = np.linalg.eigh(centring @ (HEIGHT_SD**2 * (1 + r + r * r / 3) * np.exp(-r)) @ centring)
        modes *= np.sign(modes[0])  # or a stored estimator would depend on the LAPACK at hand
        return (modes[:, 1:] * np.sqrt(variances[1:])).T[::-1]

    def _buffer(self, frames: int) -> Traces:
        if len(self.__dict__.get("_traces", ())) < ABREAST * frames:
            self.__dict__["_traces"] = np.empty(ABREAST * frames, np.float32)
        return self.__dict__["_traces"]


def _separation(measured: Tally) -> float:
    """Of the closest two states. A profile that is smooth over that distance has no high barrier between them."""
    logs = np.log(gaussian_filter1d(measured.histograms[0, 2], 0.7) + 10)  # of the means over 16 frames
    return float(np.diff(EDGES[find_peaks(logs, prominence=0.3)[0]]).min(initial=np.inf))


def affordable(lengths: Sequence[int]) -> list[int]:
    """The lengths of the traces to simulate for these: the first `MOST_FRAMES` frames' worth."""
    room = MOST_FRAMES - np.cumsum([0, *lengths[:-1]])
    return [int(min(length, left)) for length, left in zip(lengths, room, strict=True) if left >= 1000]


def derived(design: Design, theta: Values) -> dict[str, Any]:
    """For the coverage check, of (draws, n, P) parameters: the profile between the ends, and a barrier across it.

    That barrier is the highest point between the lowest of each half of the range, above the lower of those two.
    """
    models = design.models(theta.reshape(-1, theta.shape[-1]))
    profile = models.profile(x := np.linspace(-design.reach, design.reach, 48))
    profile += np.log(np.exp(-profile).sum(axis=1, keepdims=True))
    left, right = profile[:, :24].argmin(axis=1), 24 + profile[:, 24:].argmin(axis=1)
    between = (left[:, None] <= np.arange(len(x))) & (np.arange(len(x)) <= right[:, None])
    barrier = np.where(between, profile, -np.inf).max(axis=1) - profile.min(axis=1)
    return {"barrier": barrier.reshape(theta.shape[:2]), "profile": profile[:, 4::8].reshape(*theta.shape[:2], -1)}
