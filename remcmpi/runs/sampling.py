"""Sample any model, alone or on every rank of an MPI job."""

import math
import time as clock
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any, cast

from remcmpi.compiled.cache import is_cached
from remcmpi.errors import InputError
from remcmpi.runs.interrupts import Interrupted
from remcmpi.runs.jobs import as_job
from remcmpi.runs.opening import Opening, Provenance
from remcmpi.runs.recorder import Progress, Recorder
from remcmpi.runs.result import Result
from remcmpi.sampler.loop import Run, first_status
from remcmpi.sampler.model import Model
from remcmpi.sampler.posterior import Posterior
from remcmpi.sampler.ranks import world
from remcmpi.sampler.replicas import explore
from remcmpi.sampler.settings import Settings
from remcmpi.store.memory import MemoryRun


def sample(
    model: Model,
    out: str | Path | None = None,
    *,
    store: str | None = None,
    time: float | None = None,
    resume: bool = False,
    progress: Callable[[Progress], None] | None = None,
    provenance: Provenance = Provenance(),  # noqa: B008
    **settings: Any,
) -> Result:
    """Sample a model's posterior until it has converged, or for `sweeps`, or for `time` seconds.

    Under mpiexec every rank calls this, and every rank gets the result. The samples go to the folder `out`,
    in a "zarr" (the default) or "hdf5" `store`, or else stay in memory. With `resume`, a run that is already
    in `out` goes on. The other keywords are the fields of `Settings`.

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
    with as_job() as signalled, closing(Opening(out, store, provenance)) as opening:
        chosen, status = ranks.on_root(
            lambda: opening.take_up(settings) if resume and opening.exists() else opening.check(chosen)
        )
        posterior = ranks.agree(lambda: Posterior(model, chosen))
        status = ranks.on_root(
            lambda: opening.enter(posterior, chosen, status or first_status(posterior, chosen, ranks.size))
        )
        recorder: Any = Recorder(opening.writer, chosen, progress) if ranks.root else None
        if progress and ranks.root:
            progress(Progress(status, status.sweeps, None, {}, compiling=not is_cached(explore)))
        Run(posterior, ranks, chosen, status, recorder, opening.checkpoint).finish(deadline, signalled)
    if out is None:
        return Result(ranks.on_root(lambda: cast(MemoryRun, opening.writer)), model.strategy.judge)
    ranks.on_root(lambda: None)  # the others wait for rank 0's last commit
    if status.ending == "signal":
        raise Interrupted
    return Result(out, model.strategy.judge)
