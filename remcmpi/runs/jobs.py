"""What all long work on the ranks needs around it."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
from threadpoolctl import threadpool_limits

from remcmpi.runs.interrupts import Interrupted, deferred_signals
from remcmpi.sampler.ranks import SharedInputError, world
from remcmpi.sampler.settings import Settings


def chosen_seed(seed: int | None) -> int:
    """The user's if it is a valid one, or a random one for None."""
    return secrets.randbits(31) if (checked := Settings(seed).seed) is None else checked


def stop_together(signalled: bool) -> None:
    """Raise `Interrupted` on every rank if any has had a signal."""
    world().add(stopping := np.array([float(signalled)]))
    if stopping[0]:
        raise Interrupted


@contextmanager
def as_job() -> Iterator[Callable[[], bool]]:
    """Gives a function that says whether a signal has come.

    An error on some ranks only ends them all, even in a script that would catch it.
    """
    ranks = world()
    try:
        # BLAS gives other bits with another number of threads, and the ranks already fill the cores.
        with deferred_signals() as signalled, threadpool_limits(1):
            yield signalled
    except SharedInputError:
        raise
    except Exception as error:
        if ranks.comm:
            ranks.abort(error)
        raise
