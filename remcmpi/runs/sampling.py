"""Sample any model, alone or on every rank of an MPI job."""

import math
import secrets
import time as clock
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

from remcmpi.errors import InputError
from remcmpi.runs.interrupts import Interrupted, deferred_signals
from remcmpi.runs.recorder import Progress, Recorder
from remcmpi.runs.result import Result
from remcmpi.sampler.loop import Run, first_status
from remcmpi.sampler.model import Model
from remcmpi.sampler.posterior import Posterior
from remcmpi.sampler.ranks import Ranks, SharedInputError, world
from remcmpi.sampler.settings import Settings, Status
from remcmpi.store.folder import RunReader, RunWriter
from remcmpi.store.memory import MemoryRun

_GOALS = ("sweeps", "ess")  # the settings that a resumed run may change


class Provenance(NamedTuple):
    """What else a run's folder is to hold, so that it is complete in itself."""

    description: Mapping[str, Any] = {}
    files: Mapping[str, bytes] = {}


def sample(
    model: Model,
    out: str | Path | None = None,
    *,
    store: str = "zarr",
    time: float | None = None,
    resume: bool = False,
    progress: Callable[[Progress], None] | None = None,
    provenance: Provenance = Provenance(),  # noqa: B008
    **settings: Any,
) -> Result:
    """Sample a model's posterior until it has converged, or for `sweeps`, or for `time` seconds.

    Under mpiexec every rank calls this, and every rank gets the result. The samples go to the folder `out`,
    in a "zarr" or "hdf5" `store`, or else stay in memory. With `resume`, a run that is already in `out` goes on.
    The other keywords are the fields of `Settings`.

    SIGTERM, SIGUSR1 and Ctrl-C checkpoint the run and raise `Interrupted`. Without `out`, they end
    the sampling early and return what there is.

    >>> from remcmpi import Model, Parameter
    >>> result = sample(Model([Parameter("x")], log_prior=lambda x: (-0.5 * x @ x, -x)), seed=1, warmup=200)
    >>> result.converged, round(float(result["x"].std()))
    (True, 1)
    """
    chosen, ranks = Settings(**settings), world()
    if time is not None and not time > 0:
        raise InputError(f"time must be a positive number of seconds, not {time}")
    deadline = clock.monotonic() + (time or math.inf)
    # BLAS gives other bits with another number of threads, and the ranks already fill the cores.
    with _failing_together(ranks), deferred_signals() as signalled, threadpool_limits(1), ExitStack() as stack:
        writers: list[RunWriter | MemoryRun] = []
        resuming = ranks.on_root(lambda: out is not None and resume and (Path(out) / "run.json").exists())
        if resuming:
            ranks.on_root(lambda: writers.append(stack.enter_context(closing(RunWriter.reopen(out or "")))))
            chosen, status = ranks.on_root(lambda: _take_up(writers[0], chosen, settings))
        posterior = ranks.agree(lambda: Posterior(model, chosen.weights))
        if not resuming:
            chosen = replace(chosen, seed=ranks.on_root(lambda: secrets.randbits(31) if chosen.seed is None else chosen.seed))
            status = ranks.agree(lambda: first_status(posterior, chosen, ranks.size))
            description = {**provenance.description, "model": _describe(posterior), "settings": asdict(chosen), "first_status": asdict(status)}
            ranks.on_root(lambda: writers.append(stack.enter_context(closing(_create(out, store, description, provenance.files)))))
        recorder: Any = Recorder(writers[0], chosen, progress) if ranks.root else None
        ranks.on_root(lambda: _check_model(writers[0], posterior))
        checkpoint: dict[str, Any] = {}
        ranks.on_root(lambda: checkpoint.update(writers[0].reader().checkpoint() or {}) if resuming else None)
        run = Run(posterior, ranks, chosen, status, recorder, checkpoint)
        checkpoint.clear()
        run.finish(deadline, signalled)
        stack.close()
        in_memory = ranks.on_root(lambda: writers[0] if out is None else None)
    if out is not None and status.ending == "signal":
        raise Interrupted
    return Result(in_memory if isinstance(in_memory, MemoryRun) else Path(out or ""), model.strategy.judge)


@contextmanager
def _failing_together(ranks: Ranks) -> Iterator[None]:
    """An error on some ranks only must end them all, even in a script that would catch it."""
    try:
        yield
    except SharedInputError:
        raise
    except Exception as error:
        if ranks.comm:
            ranks.abort(error)
        raise


def _create(out: str | Path | None, store: str, description: dict[str, Any], files: Mapping[str, bytes]) -> RunWriter | MemoryRun:
    return MemoryRun(description) if out is None else RunWriter.create(out, store, description, files)


def _take_up(writer: Any, chosen: Settings, given: Mapping[str, Any]) -> tuple[Settings, Status]:
    """A stored run's settings, with any new goal, and where it stands."""
    reader: RunReader = writer.reader()
    stored = reader.description["settings"]
    given = {name: getattr(chosen, name) for name, value in given.items() if value is not None}
    for name, value in given.items():
        if name not in _GOALS and value != stored[name]:
            raise InputError(f"this run began with {name} = {stored[name]}, and cannot go on with {value}", writer.folder)
    if given.get("sweeps", math.inf) < reader.length:
        raise InputError(f"this run already has {reader.length} sweeps, and sweeps is its total", writer.folder)
    settings = Settings(**stored | ({"sweeps": None} if "ess" in given else {}) | given)
    writer.describe({"settings": asdict(settings)})
    return settings, Status(**reader.progress.get("status", reader.description["first_status"]))


def _check_model(writer: Any, posterior: Posterior) -> None:
    if writer.reader().description["model"] != _describe(posterior):
        raise InputError("the model or its data have changed since this run began, so it cannot go on", writer.folder)


def _describe(posterior: Posterior) -> dict[str, Any]:
    """What analysis needs to know of the model, as JSON."""
    return {
        "parameters": {p.name: p.size and int(p.size) for p in posterior.model.parameters},
        "periods": posterior.periods().tolist(),
        "datasets": [dataset.name for dataset in posterior.model.datasets],
        "terms": {name: values.tolist() for name, values in posterior.terms._asdict().items()},
    }
