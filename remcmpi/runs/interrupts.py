"""Turn SIGTERM, SIGUSR1 and Ctrl-C into a flag, which the sampler reads between sweeps."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

CHECKPOINTED = 75
SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR1") if hasattr(signal, name)]

_flags: list[threading.Event] = []


class Interrupted(SystemExit):
    """A signal stopped the run, which is checkpointed. Uncaught, this ends the program with status 75."""

    def __init__(self) -> None:
        super().__init__(CHECKPOINTED)


@contextmanager
def deferred_signals() -> Iterator[Callable[[], bool]]:
    """Gives a function that says whether a signal has come. Nested uses share one flag."""
    if _flags or threading.current_thread() is not threading.main_thread():
        yield _flags[0].is_set if _flags else lambda: False
        return
    flag = threading.Event()
    previous = [signal.signal(number, lambda *_: flag.set()) for number in SIGNALS]
    _flags.append(flag)
    try:
        yield flag.is_set
    finally:
        _flags.clear()
        for number, handler in zip(SIGNALS, previous, strict=True):
            signal.signal(number, handler or signal.SIG_DFL)
