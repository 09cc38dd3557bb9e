"""The processes of a job. The only module that imports mpi4py; one process alone never does."""

import os
import sys
import traceback
from collections.abc import Callable
from functools import cache
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from remcmpi.errors import InputError
from remcmpi.sampler.launcher import check_launcher, launched, usable_cores


class Ranks:
    """A communicator, or one process where `comm` is None. Every method is collective unless it says otherwise."""

    def __init__(self, comm: Any = None) -> None:
        self.comm: Any = comm if comm is not None and comm.size > 1 else None
        self.rank: int = comm.rank if self.comm else 0
        self.size: int = comm.size if self.comm else 1
        self.root = self.rank == 0

    def shares(self, count: int) -> NDArray[np.int64]:
        """(size + 1,) rank r holds items shares[r] to shares[r + 1] - 1. Rank 0, which also decides, has fewest."""
        return np.arange(self.size + 1) * count // self.size

    def gatherer(self, part: NDArray[np.float64], whole: NDArray[np.float64]) -> Callable[[], None]:
        """A function that joins every rank's `part` into rank 0's `whole`."""
        if not self.comm:
            return lambda: np.copyto(whole, part)
        counts = self.comm.gather(part.size)
        receive = (whole, counts) if self.root else None
        return lambda: self.comm.Gatherv(part, receive)

    def broadcast(self, values: NDArray[np.float64]) -> None:
        if self.comm:
            self.comm.Bcast(values)

    def add(self, values: NDArray[np.floating]) -> None:
        """Replace an array by its sum over the ranks."""
        if self.comm:
            self.comm.Allreduce(values.copy(), values)

    def swap(self, values: NDArray[np.float64], partner: int) -> None:
        """Trade an array in place with one other rank."""
        self.comm.Sendrecv_replace(values, partner, source=partner)

    def collect[T](self, value: T) -> list[T]:
        """Every rank's value on rank 0, and an empty list elsewhere."""
        return (self.comm.gather(value) or []) if self.comm else [value]

    def deal[T](self, values: list[T] | None) -> T:
        """Rank r gets rank 0's values[r]."""
        return self.comm.scatter(values) if self.comm else values[0]  # type: ignore[index]

    def on_root[T](self, function: Callable[[], T]) -> T:
        """Call a function on rank 0 alone. Every rank gets its result, or raises its InputError."""
        result = self.agree(lambda: function() if self.root else None)
        return self.comm.bcast(result) if self.comm else result  # type: ignore[return-value]

    def agree[T](self, function: Callable[[], T]) -> T:
        """Call a function on every rank. If any raises InputError, all do, so that none is left waiting."""
        if not self.comm:
            return function()
        try:
            result, causes = function(), []
        except InputError as error:
            causes = [str(error)]
        except Exception as error:
            self.abort(error)
        if causes := self.comm.allreduce(causes):
            raise SharedInputError(causes[0])
        return result

    def abort(self, error: BaseException) -> NoReturn:
        """End the whole job from one rank, saying why. Not collective."""
        if isinstance(error, InputError | OSError):
            print(f"remcmpi: rank {self.rank}: {error}", file=sys.stderr, flush=True)
        else:
            print(f"remcmpi: rank {self.rank} failed:\n", *traceback.format_exception(error), sep="", file=sys.stderr)
        sys.stderr.flush()
        self.comm.Abort(2 if isinstance(error, InputError) else 1)
        raise SystemExit(1)


class SharedInputError(InputError):
    """One that every rank raises at the same point."""


def mpi_library() -> tuple[str, str] | None:
    """The MPI library's vendor, and the file of the module that links it; or None. This does not start MPI."""
    import mpi4py

    mpi4py.rc.initialize, mpi4py.rc.finalize = False, True
    try:
        from mpi4py import MPI
    except ImportError, RuntimeError:
        return None
    return MPI.get_vendor()[0], MPI.__file__


@cache
def world() -> Ranks:
    """The job that this process belongs to: all the ranks under mpiexec or srun, or else itself."""
    tasks = (launched() or (1, 0))[0]
    unknown_count = not launched() and "PMIX_RANK" in os.environ
    if tasks == 1 and not unknown_count and "mpi4py.MPI" not in sys.modules:
        return Ranks()
    if int(os.environ.get("MPI_LOCALNRANKS", 1)) > usable_cores():
        os.environ.setdefault("MPIR_CVAR_ENABLE_HEAVY_YIELD", "1")  # or MPICH's waiting ranks starve the busy ones
    if not (library := mpi_library()):
        if tasks == 1:
            return Ranks()
        raise InputError(
            f"{tasks} tasks were launched, but there is no MPI library: load one, or install the mpich extra"
        )
    from mpi4py import MPI

    if not MPI.Is_initialized():
        if tasks == 1 and not unknown_count:
            return Ranks()
        check_launcher(*library)
        MPI.Init()
    if launched() and MPI.COMM_WORLD.size != tasks:
        raise InputError(
            f"{tasks} tasks were launched, but {MPI.get_vendor()[0]} sees {MPI.COMM_WORLD.size}: use this library's"
            " own mpiexec, or srun with --mpi=pmi2 for MPICH and --mpi=pmix for Open MPI"
        )
    ranks = Ranks(MPI.COMM_WORLD.Dup())
    if ranks.comm:
        # An uncaught exception would leave the other ranks waiting for ever.
        sys.excepthook = lambda _kind, error, _trace: ranks.abort(error)
    return ranks
