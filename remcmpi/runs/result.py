"""The samples of a run of any model, and what they say of the sampling."""

from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from remcmpi.errors import InputError
from remcmpi.runs.evidence import Estimate, log_evidence
from remcmpi.sampler.convergence import (
    FEWEST_DRAWS,
    RHAT,
    Array,
    Check,
    Draws,
    Judge,
    Limits,
    cold_draws,
    diagnose,
    judge,
    judge_parameters,
    thinning,
    unwrap,
)
from remcmpi.sampler.settings import Settings, Status
from remcmpi.sampler.tempering import Terms
from remcmpi.store.damage import reading
from remcmpi.store.description import DESCRIPTION
from remcmpi.store.folder import RunReader
from remcmpi.store.memory import MemoryRun

if TYPE_CHECKING:
    import xarray

#: A weight is the prior's more than the data's where the prior gives this share of its conditional's rate.
_PRIOR_SHARE = 0.2
_BATCHES, _BATCH_VALUES = 8, 4_000_000


class Result:
    """A run as of its last commit: `Result(folder)`, or what `sample` returns.

    `result["name"]` gives a parameter's posterior draws, of shape (chains, draws) or (chains, draws, size).
    A chain is rung 0 of one ladder.
    """

    def __init__(self, run: str | Path | RunReader | MemoryRun, judge: Judge | None = None) -> None:
        self.store = run if isinstance(run, RunReader | MemoryRun) else RunReader(run)
        self._judge = judge
        description, progress = self.store.description, self.store.progress
        if method := description.get("method"):
            raise InputError(
                f"holds the outcome of `{method}`, not posterior samples", getattr(self.store, "folder", None)
            )
        with reading(Path(getattr(self.store, "folder", ""), DESCRIPTION)):
            self.settings = Settings(**description["settings"])
            self.status = Status.stored(description, progress)
            self.sweeps: int = self.store.length
            self.datasets: list[str] = description["model"]["datasets"]
            self._sizes: dict[str, int | None] = description["model"]["parameters"]
            self._terms = Terms(**{name: np.array(values) for name, values in description["model"]["terms"].items()})

    def __getitem__(self, name: str) -> Array:
        return np.swapaxes(self.read("position")[:, :, self.columns[name]], 0, 1)

    def weight(self, dataset: str) -> Array:
        """(chains, draws) of a data set's weight, 1 / sigma^2."""
        return self.read("weight")[:, :, 0, self.datasets.index(dataset)].T

    def require_samples(self) -> None:
        if not self.sweeps:
            raise InputError("the run has no samples yet", getattr(self.store, "folder", None))

    def read(self, column: str, start: int = 0, stop: int | None = None, step: int = 1) -> Array:
        """Rows of a stored column, draws first."""
        self.require_samples()
        return self.store.read(column, start, stop, step)

    @cached_property
    def draws(self) -> Draws:
        """From rung 0, thinned if the run is long."""
        periods = np.array(self.store.description["model"]["periods"])
        return cold_draws(lambda name: self.read(name, step=self.step), self.datasets, periods)

    @cached_property
    def checks(self) -> list[Check]:
        """The tests for convergence, as the run itself applies them."""
        if self.status.checks:
            return [Check(*check) for check in self.status.checks]
        if self.sweeps < FEWEST_DRAWS:
            return []
        if not self._can_judge:
            cause = "a protein's convergence is judged on its structure: open it with remcmpi_analysis.Ensemble"
            raise InputError(cause, getattr(self.store, "folder", None))
        return judge(self.draws, Limits(RHAT, self.settings.ess), self._judge or judge_parameters)

    @property
    def converged(self) -> bool:
        return bool(self.checks) and all(check.passed for check in self.checks)

    @cached_property
    def log_evidence(self) -> Estimate:
        """log p(data), with its standard error. Needs `hottest=0`, and a prior that can be normalised."""
        if self.status.betas[-1] != 0 or self.sweeps < _BATCHES:
            raise InputError("the evidence needs samples from ladders that reach the prior: set hottest to 0")
        step = 1 + self.sweeps * self.status.replicas * len(self._terms.size) // (_BATCHES * _BATCH_VALUES)
        ends = np.linspace(0, self.sweeps, _BATCHES + 1).astype(int).tolist()
        return log_evidence(
            self._terms, self.status.betas, (self.read("misfit", a, b, step) for a, b in pairwise(ends))
        )

    def summary(self) -> dict[str, Any]:
        """The figures of the sampling and of the weights, as plain data. What is not known yet is None."""
        status, progress = self.status, self.store.progress
        evidence = self.log_evidence._asdict() if status.betas[-1] == 0 and self.sweeps >= _BATCHES else None
        figures = {
            "converged": self.converged if self._can_judge else None,
            "running": self.store.running,
            "ending": status.ending,
            "seed": self.settings.seed,
            "sweeps": self.sweeps,
            "warmup_sweeps": status.sweep - status.sweeps,
            "warmup_events": status.events,
            "ladders": status.ladders,
            "replicas": status.replicas,
            "betas": status.betas,
            "swap_rejection": progress.get("rejection", []),
            "barrier": sum(progress.get("rejection", [])),
            "acceptance": progress.get("acceptance", []),
            **{name: progress.get(name, 0) for name in ("round_trips", "gradients", "seconds")},
            "limits": {"rhat": RHAT, "ess": self.settings.ess},
            "checks": [check._asdict() for check in self.checks] if self._can_judge else [],
            "datasets": [self.dataset_summary(k) for k in range(len(self.datasets))],
            "log_evidence": evidence,
        }
        return _without_nan(figures)

    def parameter_summary(self) -> list[dict[str, Any]]:
        """Each element's mean, sd, central 90% interval, R-hat and ESS. Periodic ones are taken around their mean."""
        if not self.sweeps or not self.store.layout:
            return []
        values = unwrap(self.draws.positions, self.draws.periods)
        columns = (
            values.mean((0, 1)),
            values.std((0, 1)),
            *np.quantile(values, [0.05, 0.95], (0, 1)),
            *diagnose(values),
        )
        rows = zip(self.store.layout.labels["parameter"], *columns, strict=True)
        keys = "name", "mean", "sd", "low", "high", "rhat", "ess"
        return [_without_nan(dict(zip(keys, row, strict=True))) for row in rows]

    def to_xarray(self) -> xarray.Dataset:
        """The posterior: a variable for each parameter, and `weight`, over `chain` and `draw`."""
        self.require_samples()
        return self._posterior(self.store.to_xarray())

    def _posterior(self, stored: xarray.Dataset, step: int = 1) -> xarray.Dataset:
        import xarray

        stored = stored.transpose("chain", "draw", ...)
        variables = {"weight": stored["weight"].isel(rung=0)} if self.datasets else {}
        for name, columns in self.columns.items():
            values = stored["position"].isel(parameter=columns, drop=True)
            variables[name] = values.rename(parameter=f"{name}_dim") if isinstance(columns, slice) else values
        return xarray.Dataset(variables, {"chain": range(self.status.ladders), "draw": range(0, self.sweeps, step)})

    def to_datatree(self, step: int = 1) -> xarray.DataTree:
        """Every `step`-th draw in memory, in ArviZ's groups `posterior` and `sample_stats`."""
        import xarray

        self.require_samples()
        # Loaded first: xarray transposes a lazy array by indexing every element, and reads it again for each variable.
        stored = self.store.to_xarray()[["position", "weight"]].isel(draw=slice(None, None, step)).load()
        posterior = self._posterior(stored, step)
        lp = ("chain", "draw"), self.read("log_density", step=step)[:, :, 0].T
        stats = xarray.Dataset({"lp": lp}, {name: posterior[name] for name in ("chain", "draw")})
        return xarray.DataTree.from_dict({"posterior": posterior, "sample_stats": stats})

    @property
    def step(self) -> int:
        """The sweeps between two rows of `draws`: 1, unless the run is long."""
        return thinning(self.sweeps, self.status.ladders, self.settings.ess)

    @property
    def columns(self) -> dict[str, int | slice]:
        """Where each parameter lies along the stored positions."""
        columns: dict[str, int | slice] = {}
        start = 0
        for name, size in self._sizes.items():
            columns[name] = start if size is None else slice(start, start + size)
            start += size or 1
        return columns

    @property
    def _can_judge(self) -> bool:
        """A protein's checks need its molecule, and the general ones could give another verdict."""
        settled = self.status.checks or self.sweeps < FEWEST_DRAWS
        return bool(settled or self._judge or "structure" not in self.store.description)

    @cached_property
    def _cold_misfits(self) -> Array:
        return self.read("misfit", step=self.step)[:, :, 0]

    def dataset_summary(self, k: int) -> dict[str, Any]:
        custom = self.store.description["model"]["custom"].get(self.datasets[k])
        fixed = isinstance(self.settings.weights, float | int) if custom else bool(self._terms.fixed[k])
        weight: dict[str, Any] = dict.fromkeys(("mean", "sd", "low", "high", "rhat", "ess", "set_by_prior"))
        if self.sweeps:
            values = self.draws.weights[..., k]
            (rhat,), (ess,) = diagnose(values[..., None])
            low, high = np.quantile(values, [0.05, 0.95])
            weight.update(mean=values.mean(), sd=values.std(), low=low, high=high, rhat=rhat, ess=ess)
            by_prior = _crowds(np.log(values), *custom["log_weight"]) if custom else self._leans_on_prior(k)
            weight.update(set_by_prior=by_prior and not fixed)
        used = custom["size"] if custom else int(self._terms.size[k])
        return {"name": self.datasets[k], "kind": "residuals", "used": used, "weight": weight | {"fixed": fixed}}

    def _leans_on_prior(self, k: int) -> bool:
        terms, chi2 = self._terms, self._cold_misfits[..., k].mean()
        shares = terms.rate[k] / (terms.rate[k] + chi2 / 2), terms.shape[k] / (terms.shape[k] + terms.size[k] / 2)
        return bool(max(shares) > _PRIOR_SHARE)


def _crowds(values: Array, low: float, high: float) -> bool:
    """Whether a bound cuts off the distribution: it lies within two standard deviations of the mean."""
    return bool(min(values.mean() - low, high - values.mean()) < 2 * values.std())


def _without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_nan(item) for item in value]
    return (float(value) if np.isfinite(value) else None) if isinstance(value, float) else value
