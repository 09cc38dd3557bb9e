"""A model, compiled and checked: its target, and starts for its ladders."""

from collections.abc import Callable
from typing import Any

import numpy as np

from remcmpi.compiled.kernels import Doubles, Kernel
from remcmpi.errors import InputError
from remcmpi.sampler.functions import UserFunction
from remcmpi.sampler.model import CustomDataSet, DataSet, Function, Model, Start
from remcmpi.sampler.settings import Settings, Weight
from remcmpi.sampler.space import build_space, free_coordinates
from remcmpi.sampler.streams import START
from remcmpi.sampler.target import Evaluation, build_target, evaluate_at
from remcmpi.sampler.tempering import Terms

_TRIES = 200
_PINNED = 1e-6  # a fixed log weight is a parameter with bounds this close


class Posterior:
    """The terms are the data sets, in order, and then the other densities."""

    def __init__(self, model: Model, settings: Settings = Settings()) -> None:  # noqa: B008
        strategy = model.strategy.unfolding if settings.unfold else model.strategy
        if strategy is None:
            raise InputError("only a protein's ladders can unfold")
        self.model, self.strategy, self.labels = model, strategy, model.labels()
        rows = [(p.low, p.high, p.periodic) for p in model.parameters for _ in p.element_labels()]
        low, high, periodic = np.array(rows, np.float64).T.copy()
        for dataset in model.datasets:
            if isinstance(dataset, CustomDataSet) and isinstance(settings.weights, float | int):
                k = self.labels.index(dataset.parameter)
                low[k], high[k] = np.log(settings.weights) - _PINNED, np.log(settings.weights) + _PINNED
        self.space = build_space(low, high, periodic > 0)
        if settings.hottest == 0 and not model.log_prior and not np.isfinite(high - low).all():
            raise InputError("a flat prior on unbounded parameters cannot be reached: give a log_prior, or bounds")
        self.functions: list[UserFunction] = []
        self.dataset_names = [dataset.name for dataset in model.datasets]
        self.term_names = [*self.dataset_names, *model.densities()]
        # The evidence is measured against the whole prior.
        self._powers = {"log_likelihood": 1.0, **(self.strategy.softened if settings.hottest != 0 else {})}
        self._bounds = np.where(periodic > 0, [[-np.inf], [np.inf]], [low, high])
        terms = [self._data_term(dataset, settings.weights) for dataset in model.datasets]
        terms += [self._density_term(name, function) for name, function in model.densities().items()]
        self._kernels = [kernel for kernel, _ in terms]
        self.terms = Terms(*np.array([(*numbers, settings.unfold) for _, numbers in terms], np.float64).T.copy())
        self.target = build_target(self.space, self.terms, self._kernels, model.before, model.after)
        if self.functions:
            self._check_derivatives()

    def evaluate(self, free: Doubles) -> Evaluation:
        evaluation = evaluate_at(self.target, free)
        self.raise_failure()
        return evaluation

    def raise_failure(self) -> None:
        for function in self.functions:
            function.raise_failure()

    def start(self, seed: int, *keys: int, effort: int = 0, earlier: Doubles | None = None) -> Start:
        """One that owes nothing to any start with other keys, except an `earlier` one that it is to improve."""
        rng, anneal = np.random.default_rng([seed, START, *keys]), self.strategy.anneal
        return anneal(self.target, rng, effort, earlier) if anneal else self._finite_start(rng)

    def _finite_start(self, rng: np.random.Generator) -> Start:
        for tries in range(1, _TRIES + 1):
            free = self._draw(rng)
            energy, gradient, *_ = self.evaluate(free)
            if np.isfinite(energy) and np.isfinite(gradient).all():
                return Start(free, energy, tries)
        raise InputError(
            f"the posterior or its gradient is not finite at any of {_TRIES} starts: give the model a better start"
        )

    def periods(self) -> Doubles:
        """(parameters,) 0 unless periodic."""
        periods, k = np.zeros(len(self.labels)), self.space.periodic
        periods[k] = self.space.high[k] - self.space.low[k]
        return periods

    def mass_floor(self) -> Doubles:
        """(parameters,) A periodic coordinate that feels no force should still move only about a radian at a time."""
        periods = self.periods()
        return np.divide(2 * np.pi, periods, out=np.zeros(len(periods)), where=periods > 0) ** 2

    def _draw(self, rng: np.random.Generator) -> Doubles:
        space = self.space
        if self.model.start is None:
            free = rng.uniform(-2.0, 2.0, len(self.labels))
            free[space.periodic] = rng.uniform(space.low[space.periodic], space.high[space.periodic])
            return free
        values = np.atleast_1d(np.asarray(self.model.start(rng), np.float64))
        if values.shape != space.low.shape:
            raise InputError(f"start must return {len(space.low)} numbers, not shape {values.shape}")
        free = free_coordinates(space, values)
        if not np.isfinite(free).all():
            raise InputError(f"start put {self.labels[np.isfinite(free).argmin()]} on or beyond its bounds")
        return free

    def _probe(self, function: Callable[..., Any], dataset: DataSet | None) -> Doubles:
        """A start at which the function shows what it returns: within its support, if one can be found."""
        rng, empty = (
            np.random.default_rng(0),
            build_target(self.space, Terms(*np.zeros((len(Terms._fields), 0))), [], [], []),
        )
        for _ in range(_TRIES):
            x = evaluate_at(empty, self._draw(rng)).values
            if dataset:  # residuals have the same form everywhere
                break
            with np.errstate(all="ignore"):
                result = function(x.copy())
            if not isinstance(result, float) or np.isfinite(result):
                break
        return x

    def _kernel(self, name: str, function: Function, dataset: DataSet | None) -> tuple[Kernel, int]:
        if isinstance(function, Kernel):
            if dataset and not dataset.size:
                raise InputError(f"data set {name}: a kernel needs its size")
            return function, (dataset and dataset.size) or 0
        user = UserFunction(
            name,
            function,
            dataset.args if dataset else (),
            dataset is not None,
            self._probe(function, dataset),
            self._bounds,
        )
        self.functions.append(user)
        return user.kernel, user.size

    def _data_term(self, dataset: DataSet | CustomDataSet, weight: Weight | None) -> tuple[Kernel, tuple[float, ...]]:
        power = self._powers.get(dataset.name, 1.0)
        if isinstance(dataset, CustomDataSet):
            return dataset.kernel, (power, 0.0, 1.0, 0.0, 0.0, 0.0, self.labels.index(dataset.parameter))
        kernel, size = self._kernel(dataset.name, dataset.residuals, dataset)
        weight = weight or dataset.weight
        fixed = 0.0 if isinstance(weight, str) else weight
        return kernel, (power, size, fixed, weight == "marginal", 1.0, dataset.smallest_error**2, -1.0)

    def _density_term(self, name: str, function: Function) -> tuple[Kernel, tuple[float, ...]]:
        return self._kernel(name, function, None)[0], (self._powers.get(name, 0.0), 0.0, 1.0, 0.0, 0.0, 0.0, -1.0)

    def _check_derivatives(self) -> None:
        x = self.evaluate(self._finite_start(np.random.default_rng(0)).position).values
        for function in self.functions:
            if function.has_derivative:
                function.check_derivative(x)
