"""The `remcmpi` command. Exit status: 0 done, 2 bad input or usage, 75 checkpointed on a signal, 1 anything else."""

import os
import sys
from collections.abc import Sequence

from remcmpi.errors import InputError
from remcmpi.runs.interrupts import Interrupted, deferred_signals
from remcmpi.sampler.launcher import launched
from remcmpi_launch import commands
from remcmpi_launch.options import COMMANDS
from remcmpi_launch.parsing import parse
from remcmpi_launch.text import printable


def main(words: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if words is None else list(words)
    speaks = (launched() or (1, 0))[1] == 0
    try:
        return _dispatch(words, speaks)
    except InputError as error:
        status, message = 2, str(error)
    except Interrupted:
        status, message = 75, "stopped by a signal, with a checkpoint; `remcmpi resume` goes on"
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        status, message = 1, str(error)
    if speaks:
        print(f"remcmpi: {printable(message)}", file=sys.stderr, flush=True)
    return status


def _dispatch(words: Sequence[str], speaks: bool) -> int:
    name, values = parse(words)
    if not COMMANDS[name].long:
        if speaks:
            getattr(commands, name)(**values)
        return 0
    for variable in "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS":
        os.environ.setdefault(variable, "1")  # before NumPy starts a thread for every core, on every rank
    with deferred_signals() as signalled:
        from remcmpi_launch import mpiexec

        if (ranks := mpiexec.ranks_to_start(values.pop("ranks", None))) > 1:
            return mpiexec.start(ranks, words, signalled)
        getattr(commands, name)(**values)
    return 0
