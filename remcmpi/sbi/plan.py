"""What a user may choose about a training."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from remcmpi.errors import InputError
from remcmpi.sampler.settings import Settings

SIMULATE, SHUFFLE, VALIDATE, CHECK, WEIGHTS = range(5)  # what a random stream is for


@dataclass(frozen=True)
class Plan:
    seed: int | None = None  # None draws one, which the run records
    simulations: int = 10_000  # to train on, over all rounds
    time: float | None = None  # seconds, over all jobs; the simulations and the training shrink to fit
    rounds: int = 1
    density: str = "flow"  # or "mixture", "student", or "histogram" with its `edges`
    components: int = 10  # of a mixture
    edges: Sequence[float] = ()
    width: int = 128  # of the perceptron that embeds summaries
    depth: int = 2
    stream: bool = False  # train on each simulation once, and store none
    block: int = 100  # simulations in one call of the simulator
    batch: int = 256  # simulations in a step; when streaming, on each rank
    epochs: int | None = None  # the most in a round; the default suits the number of simulations
    learning_rate: float = 3e-3
    weight_decay: float = 0.1
    checks: int = 400  # fresh simulations in each round

    def __post_init__(self) -> None:
        if not isinstance(self.seed, Integral | None):
            raise InputError(f"seed must be a whole number, not {self.seed!r}")
        Settings(self.seed)
        least = {"simulations": 100, "checks": 200, "depth": 0}
        for name in ("simulations", "rounds", "components", "width", "depth", "block", "batch", "epochs", "checks"):
            value, low = getattr(self, name), least.get(name, 1)
            if (name, value) != ("epochs", None) and not (isinstance(value, Integral) and low <= int(value) <= 10**12):
                raise InputError(f"{name} must be a whole number of at least {low}, not {value!r}")
        for name in "time", "learning_rate", "weight_decay":
            value = getattr(self, name)
            if (name, value) != ("time", None) and not (isinstance(value, Real) and 0 < float(value) < math.inf):
                raise InputError(f"{name} must be a positive number, not {value!r}")
        if self.simulations < 100 * self.rounds:
            raise InputError(f"{self.rounds} rounds need at least {100 * self.rounds} simulations")
        if self.density not in ("flow", "mixture", "student", "histogram"):
            raise InputError(f"density must be flow, mixture, student or histogram, not {self.density!r}")
        rising = len(self.edges) > 2 and (self.edges[0], self.edges[-1]) == (0, 1) and min(np.diff(self.edges)) > 0
        if self.density == "histogram" and not rising:
            raise InputError("a histogram needs edges that rise from 0 to 1")

    def architecture(self) -> dict[str, Any]:
        own: dict[str, dict[str, Any]] = {
            "flow": {},
            "student": {},
            "mixture": {"components": self.components},
            "histogram": {"edges": list(self.edges)},
        }
        return {"density": self.density, "width": self.width, "depth": self.depth, **own[self.density]}

    def rng(self, purpose: int, *keys: int) -> np.random.Generator:
        """A stream that follows from the seed and the keys, and never from the rank."""
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(purpose, *keys)))
