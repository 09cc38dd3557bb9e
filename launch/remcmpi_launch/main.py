"""The `remcmpi` command.

Exit status: 0 done, 2 bad input or usage, 75 checkpointed on a signal, 1 anything else.
"""

import atexit
import os
import signal
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

from remcmpi.errors import InputError
from remcmpi.runs.interrupts import SIGNALS, Interrupted, deferred_signals
from remcmpi.sampler.launcher import launched
from remcmpi.sbi.extra import require_extra
from remcmpi_launch import commands, instruments
from remcmpi_launch.options import COMMANDS, LONG_COMMANDS
from remcmpi_launch.parsing import named, parse, parse_submit
from remcmpi_launch.text import printable


def main(words: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if words is None else list(words)
    speaks = (launched() or (1, 0))[1] == 0
    shared = True  # whether all ranks end alike
    try:
        return _dispatch(words, speaks)
    except InputError as error:
        status, message = 2, str(error)
    except Interrupted:
        status, message = 75, "stopped by a signal, with a checkpoint; `remcmpi resume` goes on"
        if named(words)[0] not in LONG_COMMANDS:
            status, message = 1, "stopped by a signal; nothing was written"
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        status, message, shared = 1, str(error), False
    if speaks:
        print(f"remcmpi: {printable(message)}", file=sys.stderr, flush=True)
    elif shared and status != 75:
        time.sleep(1)  # some launchers kill rank 0, before it has spoken, as soon as another rank fails
    if not shared or not launched():
        return status
    from remcmpi_launch.mpiexec import hand_back

    return hand_back(status)


def _dispatch(words: Sequence[str], speaks: bool) -> int:
    if (name := named(words)[0]) in COMMANDS and COMMANDS[name].parallel:
        return _on_ranks(words)
    if words and words[0] == "submit":
        command, values = parse_submit(words[1:])
        if speaks:
            _submit(command, values)
        return 0
    name, values = parse(words)
    if speaks:
        _function(name)(**values)
    return 0


def _on_ranks(words: Sequence[str]) -> int:
    with deferred_signals() as signalled:
        name, values = parse(words)
        for variable in "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS":
            os.environ.setdefault(variable, "1")  # before NumPy starts a thread for every core, on every rank
        for number in SIGNALS:
            atexit.register(signal.signal, number, signal.SIG_IGN)  # a late one must not change the status
        from remcmpi_launch import methods, mpiexec

        function, asked = _function(name), values.pop("ranks", None)
        if name == "resume" and not launched():  # so that no ranks are started in vain
            methods.resumable(**values)
        if (ranks := mpiexec.ranks_to_start(asked)) > 1:
            return mpiexec.start(ranks, words, signalled)
        mpiexec.join()
        function(**values)
    return 0


def _function(name: str) -> Callable[..., None]:
    if COMMANDS[name].neural:
        require_extra()
    return getattr(instruments, name.replace(" ", "_")) if " " in name else getattr(commands, name)


def _submit(command: Sequence[str], values: dict[str, Any]) -> None:
    from remcmpi_launch.submit import job_script, submit

    if values.pop("print", False):
        print(job_script(command, **values), end="", flush=True)
        return
    job = submit(command, **values)
    print(job.id, flush=True)
    print(printable(f"Submitted job {job.id}. Its log is {job.log}"), file=sys.stderr)
