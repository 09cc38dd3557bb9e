"""What a user may choose about a run, and where a run stands. Both are plain data."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from remcmpi.errors import InputError

Weight = Literal["gibbs", "marginal"] | float

Drag = list[list[float]]  # for each of its parameters: the index, its value in one mode, and the shift to the other
Leap = tuple[int, list[list[float]]]  # a weight; and rows as a drag's, with the further columns of `leaps` and `hinges`

FEWEST_LADDERS = 4
MOST_REPLICAS = 100_000


@dataclass(frozen=True)
class Settings:
    """Everything that decides the samples, and when there are enough. None leaves the choice to the problem."""

    seed: int | None = None  # None draws one, which the run records
    replicas: int | None = None  # of all ladders together; switches their growth off
    ladders: int | None = None
    warmup: int | None = None  # sweeps in a round of warm-up; switches growth off
    hottest: float | None = None  # the likelihood's power on the last rung; 0 reaches the prior, for the evidence
    unfold: bool = False  # long ladders, on which a protein's long-range terms fade until the chain unfolds
    weights: Weight | None = None  # for every data set
    keep_hot: bool = False  # store the hot rungs' positions too
    sweeps: int | None = None  # after warm-up; None runs until converged
    ess: int = 200  # the effective sample size that convergence needs

    def __post_init__(self) -> None:
        ranges = {
            "seed": (0, 2**63 - 1),
            "replicas": (FEWEST_LADDERS, MOST_REPLICAS),
            "ladders": (FEWEST_LADDERS, MOST_REPLICAS),
            "warmup": (0, 10**12),
            "sweeps": (0, 10**12),
            "ess": (1, 10**6),
        }
        for name, (low, high) in ranges.items():
            value = getattr(self, name)
            if value is not None and not (low <= value <= high and value == int(value)):
                why = ", since only independent ladders can expose a trapped run" * (value < low == FEWEST_LADDERS)
                raise InputError(f"{name} must be a whole number from {low} to {high:,}, not {value}{why}")
            object.__setattr__(self, name, None if value is None else int(value))
        if self.hottest is not None and not 0 <= self.hottest < 1:
            raise InputError(f"hottest must be at least 0 and below 1, not {self.hottest}")
        if self.unfold and self.hottest == 0:
            raise InputError("ladders that unfold keep the local data, so hottest cannot be 0")
        if self.replicas and self.ladders and self.replicas % self.ladders:
            raise InputError(f"{self.replicas} replicas do not divide among {self.ladders} ladders")
        if self.weights is not None:
            check_weight(self.weights)


@dataclass
class Status:
    """The same on every rank, and saved with each checkpoint."""

    ladders: int
    betas: list[float]
    attempts: list[int]  # for each ladder, how often it has searched for a better start
    tries: list[list[int]] = field(default_factory=list)  # (ladder, number) of those still to be made for starts
    best_tries: list[float | None] = field(default_factory=list)  # for each ladder, the least energy so far
    drags: list[Drag] = field(default_factory=list)  # between the modes in which the ladders were last found
    new_drags: int = 0  # how many of those, standing first, are new in this round
    leaps: list[Leap] = field(default_factory=list)
    sweep: int = 0  # since the very start
    round: int = 0  # of warm-up
    round_start: int = 0
    growths: int = 0
    epoch: int = 0  # counts changes of the metrics
    warm: bool = False
    sweeps: int = 0  # after warm-up
    events: list[str] = field(default_factory=list)  # what warm-up decided, in words
    checks: list[Any] = field(default_factory=list)  # of the last test for convergence
    ending: Literal["converged", "sweeps", "time", "signal"] | None = None

    @classmethod
    def stored(cls, description: Mapping[str, Any], progress: Mapping[str, Any]) -> Self:
        """As of a run's last commit, or of its beginning if there has been none."""
        return cls(**progress.get("status", description["first_status"]))

    def plan_starts(self, ladders: Iterable[int], tries: int) -> None:
        self.tries = [[ladder, number] for ladder in ladders for number in range(tries)]
        self.best_tries = self.best_tries or [None] * self.ladders

    def try_again(self, ladders: Sequence[int]) -> None:
        """Each is to improve its own start, and to make a fresh one."""
        for ladder in ladders:
            self.attempts[ladder] += 1
        self.plan_starts(ladders, 2)

    def drag_due(self, every: int) -> Drag:
        """What this sweep is to drag, if anything: each new one twice as a round begins, and then all in turn."""
        age = self.sweep - self.round_start
        if age < 2 * self.new_drags and not self.warm:
            return self.drags[age % self.new_drags]
        return self.drags[age // every % len(self.drags)] if self.drags and age % every == 0 else []

    @property
    def replicas(self) -> int:
        return self.ladders * len(self.betas)


def check_weight(weight: Any) -> None:
    if weight not in ("gibbs", "marginal") and (isinstance(weight, str) or not 0 < weight < float("inf")):
        raise InputError(f"a weight is gibbs, marginal or a positive number, not {weight}")
