"""What a user says about a problem: its parameters, prior and data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from remcmpi.compiled.kernels import Doubles, Kernel
from remcmpi.errors import InputError
from remcmpi.sampler.convergence import Array, Draws, Judge, judge_parameters
from remcmpi.sampler.settings import Drag, Leap, Weight, check_weight
from remcmpi.sampler.target import Target

Function = Callable[..., Any] | Kernel


@dataclass(frozen=True)
class Parameter:
    """A number, or a vector of `size` numbers, between `low` and `high`.

    A periodic parameter wraps around from `high` to `low`. `labels` name a vector's elements.
    """

    name: str
    size: int | None = None
    low: float = -np.inf
    high: float = np.inf
    periodic: bool = False
    labels: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if not self.low < self.high:
            raise InputError(f"parameter {self.name}: low must be below high")
        if self.periodic and not np.isfinite(self.high - self.low):
            raise InputError(f"parameter {self.name}: a periodic parameter needs both low and high")
        if self.size is not None and self.size < 1:
            raise InputError(f"parameter {self.name}: size must be at least 1")
        if self.labels is not None and len(self.labels) != self.size:
            raise InputError(f"parameter {self.name}: there must be one label for each of its elements")

    def element_labels(self) -> list[str]:
        if self.size is None:
            return [self.name]
        return list(self.labels or (f"{self.name}[{k}]" for k in range(self.size)))


@dataclass(frozen=True)
class DataSet:
    """Measurements whose residuals are normal, with one unknown error sigma and the weight w = 1 / sigma^2.

    `residuals(x, *args)` returns the residuals r (n,), or r and their Jacobian J (n, parameters), or r and J' r.
    The weight's prior is Gamma(1, smallest_error^2): it says only that sigma is hardly below `smallest_error`.
    `weight` is "gibbs" to sample it, "marginal" to integrate it out, or a fixed number.
    A `Kernel` returns chi2 instead, and needs n as `size`; its `args` only tell a resumed run of changed data.
    """

    name: str
    residuals: Function
    smallest_error: float
    args: tuple[Any, ...] = ()
    weight: Weight = "gibbs"
    size: int | None = None

    def __post_init__(self) -> None:
        if not 0 < self.smallest_error < np.inf:
            raise InputError(f"data set {self.name}: smallest_error must be positive")
        if not isinstance(self.args, tuple | list):
            raise InputError(f"data set {self.name}: args must be a tuple, such as (y,)")
        check_weight(self.weight)


@dataclass(frozen=True)
class CustomDataSet:
    """Measurements whose weight has no gamma conditional, such as bounds. HMC moves it with the other parameters.

    The kernel gives -2 log p(data), normalised. `parameter` names the logarithm of the weight, which must be
    bounded, and whose prior is flat. `args` only tell a resumed run of changed data.
    """

    name: str
    kernel: Kernel
    size: int
    parameter: str
    args: tuple[Any, ...] = ()


class Start(NamedTuple):
    position: Doubles  # free coordinates
    energy: float  # to choose among tries
    gradients: int  # that it took


@dataclass(frozen=True)
class Strategy:
    """How a kind of problem is best sampled. None of it changes the posterior. The defaults suit small models."""

    ladders: int = 8
    rungs: int = 1
    hottest: float | None = None  # the last rung's beta. With it, warm-up has one round, and the rungs are as given
    #: Terms that are raised to this power of beta, instead of 1 for data and 0 for the prior.
    softened: Mapping[str, float] = field(default_factory=dict)
    first_gaps: Sequence[float] = ()  # between rungs, as shares of those that suit a normal posterior
    warmup: int = 1000  # sweeps in a round of warm-up
    steps: int = 0  # in a sweep's trajectory, the same on every rung so that no rank waits; 0 to tune each one's length
    acceptance: float = 0.92  # of trajectories; small steps cost a cheap model little, and get into corners
    banded: bool = False  # only parameters that stand close together need share a mass
    pooled: bool = False  # a rung's masses are fitted to all ladders, and to the rungs beside it
    jumps: int = 0  # tried in a sweep
    jump_groups: Sequence[Sequence[int]] = ()  # periodic parameters that may jump together, by index
    leaps: int = 0  # tried in a sweep
    find_leaps: Callable[[Array], list[Leap]] | None = None  # from positions (draws, chains, parameters)
    glimpses: int = 0  # with any, those chains are rungs, seen so many times; or else the ladders' rung 0
    #: Searches for a start, given (target, rng, effort, an earlier start to improve or None).
    #: A ladder takes the best of its own `tries`. If it then lags, or proves trapped, it tries with more effort.
    anneal: Callable[[Target, np.random.Generator, int, Doubles | None], Start] | None = None
    tries: int = 1
    tolerance: float = np.inf  # the energy by which a start may lag behind the best
    patience: float = np.inf  # the gradients within which warm-up should end, if it can choose
    differences: Callable[[Draws], list[Drag]] | None = None  # finds where ladders have settled in different modes
    drag_every: int = 50  # sweeps
    precision: str = "float64"  # of the stored positions
    judge: Judge = judge_parameters
    disagreement: float = 1.05  # the R-hat at the end of warm-up beyond which the ladders grow
    unfolding: Strategy | None = None  # takes this one's place under the setting `unfold`

    @property
    def learns_moves(self) -> bool:
        return bool(self.find_leaps or self.differences)


@dataclass(frozen=True)
class Model:
    """A posterior: a prior, times any data sets, times any plain likelihood.

    Every function takes x, all parameters in one array in the order given. `log_prior(x)` and
    `log_likelihood(x)` return a number, or a number and its gradient. Functions compiled with
    `numba.njit` run inside the sampler at full speed. Without `log_prior` the prior is flat.
    `start(rng)` draws an x to start a ladder from, ideally from the prior.

    >>> Model([Parameter("mean"), Parameter("width", 2, low=0)], log_prior=lambda x: -x @ x).labels()
    ['mean', 'width[0]', 'width[1]']
    """

    parameters: Sequence[Parameter]
    datasets: Sequence[DataSet | CustomDataSet] = ()
    log_prior: Function | dict[str, Function] | None = None
    log_likelihood: Function | None = None
    start: Callable[[np.random.Generator], ArrayLike] | None = None
    before: Sequence[Kernel] = ()  # work that the kernels share, such as building coordinates
    after: Sequence[Kernel] = ()
    strategy: Strategy = field(default_factory=Strategy)

    def __post_init__(self) -> None:
        if not self.parameters:
            raise InputError("a model needs at least one parameter")
        names = (
            [p.name for p in self.parameters] + ["chain", "draw"] + ["weight", "dataset"] * bool(self.datasets),
            self.labels(),
            [*self.densities(), *(d.name for d in self.datasets)],
        )
        for group in names:
            if len(set(group)) < len(group):
                twice = next(name for name in group if group.count(name) > 1)
                raise InputError(f"the name {twice!r} is used twice, or is taken by the results")
        if not names[2]:
            raise InputError("a model needs a data set, a log_prior or a log_likelihood")

    def labels(self) -> list[str]:
        return [label for parameter in self.parameters for label in parameter.element_labels()]

    def densities(self) -> dict[str, Function]:
        """The terms that are not data sets, by name."""
        priors = self.log_prior if isinstance(self.log_prior, dict) else {"log_prior": self.log_prior}
        return {name: f for name, f in {**priors, "log_likelihood": self.log_likelihood}.items() if f is not None}
