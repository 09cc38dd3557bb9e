"""Rank 0 opens a run: a new one, or a stored one that is to go on."""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from remcmpi.errors import InputError
from remcmpi.runs.jobs import chosen_seed
from remcmpi.sampler.ladders import Arrays
from remcmpi.sampler.model import CustomDataSet
from remcmpi.sampler.posterior import Posterior
from remcmpi.sampler.settings import Settings, Status
from remcmpi.store.folder import RunWriter, check_new, holds_run
from remcmpi.store.memory import MemoryRun

_GOALS = ("sweeps", "ess")  # the settings that a resumed run may change


class Provenance(NamedTuple):
    """What else a run's folder is to hold, so that it is complete in itself."""

    description: Mapping[str, Any] = {}
    files: Mapping[str, bytes] = {}


class Opening:
    """First `check` or `take_up`, which refuse before anything is compiled; then `enter`."""

    def __init__(self, out: str | Path | None, store: str | None, provenance: Provenance) -> None:
        self.out, self.store, self.provenance = out, store, provenance
        self.checkpoint: Arrays = {}
        self._writer: RunWriter | MemoryRun | None = None

    @property
    def writer(self) -> RunWriter | MemoryRun:
        assert self._writer
        return self._writer

    def exists(self) -> bool:
        return self.out is not None and holds_run(self.out)

    def check(self, settings: Settings) -> tuple[Settings, Status | None]:
        """A new run's settings, with a seed."""
        if self.out is not None:
            check_new(self.out, self.store or "zarr", self.provenance.files)
        return replace(settings, seed=chosen_seed(settings.seed)), None

    def take_up(self, keywords: Mapping[str, Any]) -> tuple[Settings, Status | None]:
        """A stored run's settings with any new goal, and where it stands."""
        self._writer = writer = RunWriter.reopen(self.out or "")
        reader = writer.reader()
        stored = reader.description["settings"]
        given = {name: value for name, value in keywords.items() if value is not None}
        if self.store not in (None, kind := reader.description["store"]):
            raise InputError(f"this run began with store = {kind}, and cannot go on with {self.store}", self.out)
        for name, value in given.items():
            if name not in _GOALS and value != stored[name]:
                raise InputError(
                    f"this run began with {name} = {stored[name]}, and cannot go on with {value}", self.out
                )
        if given.get("sweeps", reader.length) < reader.length:
            raise InputError(f"this run already has {reader.length} sweeps, and sweeps counts them all", self.out)
        if "ess" in given:
            stored = stored | {"sweeps": None}
        self.checkpoint.update(reader.checkpoint() or {})
        return Settings(**stored | given), Status.stored(reader.description, reader.progress)

    def enter(self, posterior: Posterior, settings: Settings, status: Status) -> Status:
        """Write down a new run, or make sure that a stored one is of this posterior."""
        if isinstance(self._writer, RunWriter):
            if not self._is_same(posterior):
                raise InputError(
                    "the model or its data have changed since this run began, so it cannot go on", self.out
                )
            self._writer.describe({"settings": asdict(settings)})
            return status
        description = {"model": _describe(posterior), "settings": asdict(settings), "first_status": asdict(status)}
        description.update(self.provenance.description)
        if self.out is None:
            self._writer = MemoryRun(description)
        else:
            self._writer = RunWriter.create(self.out, self.store or "zarr", description, self.provenance.files)
        return status

    def close(self) -> None:
        if self._writer:
            self._writer.close()

    def _is_same(self, posterior: Posterior) -> bool:
        if self.writer.reader().description["model"] != _describe(posterior):
            return False
        if "misfits" not in self.checkpoint:
            return True
        now = posterior.evaluate(self.checkpoint["position"][0]).misfits
        # This sees data that a function keeps to itself. Another processor rounds float32 kernels differently.
        rtol, atol = (1e-9, 0.0) if posterior.functions else (1e-4, 0.05)
        return np.allclose(now, self.checkpoint["misfits"], rtol, atol, equal_nan=True)


def _fingerprint(posterior: Posterior) -> str:
    """Of the parameters' names and the data sets' numeric args, without the last digits of floats."""
    digest = hashlib.sha256(repr(posterior.labels).encode())
    for arg in (arg for dataset in posterior.model.datasets for arg in dataset.args):
        if isinstance(arg, np.ndarray | int | float) and np.asarray(arg).dtype.kind in "biuf":
            digest.update(np.asarray(arg, "<f4").tobytes())
    return digest.hexdigest()


def _describe(posterior: Posterior) -> dict[str, Any]:
    """What analysis needs to know of the model, as JSON."""
    return {
        "parameters": {p.name: p.size and int(p.size) for p in posterior.model.parameters},
        "fingerprint": _fingerprint(posterior),
        "periods": posterior.periods().tolist(),
        "datasets": posterior.dataset_names,
        "custom": {d.name: _custom(posterior, d) for d in posterior.model.datasets if isinstance(d, CustomDataSet)},
        "terms": {name: values.tolist() for name, values in posterior.terms._asdict().items()},
    }


def _custom(posterior: Posterior, dataset: CustomDataSet) -> dict[str, Any]:
    k = posterior.labels.index(dataset.parameter)
    return {"size": dataset.size, "log_weight": [float(posterior.space.low[k]), float(posterior.space.high[k])]}
