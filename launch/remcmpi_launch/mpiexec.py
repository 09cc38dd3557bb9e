"""Start this command again on several ranks, with the launcher that belongs to the MPI library in use."""

import ctypes
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from remcmpi.errors import InputError
from remcmpi.sampler.launcher import OPEN_MPI, launched, usable_cores
from remcmpi.sampler.ranks import mpi_library, world

#: Tells rank 0, whose standard error is a pipe, the width of the terminal behind it.
TERMINAL = "REMCMPI_TERMINAL_COLUMNS"
#: Names a file that rank 0 removes once every rank can take a signal. Until then, a signal would kill them.
STARTING = "REMCMPI_STARTING"
#: How long a signal waits for that. Rank 0 may be on another node, out of the file's reach.
START_SECONDS = 60
#: This command, in this interpreter, whatever is on PATH or in the working folder.
PROGRAM = (sys.executable, "-P", "-m", "remcmpi_launch")
_STATUS = "REMCMPI_STATUS_FILE"
_PR_SET_PDEATHSIG = 1
_MOST_RANKS_A_CORE = 64


def ranks_to_start(asked: int | None) -> int:
    """1 where this process is to do the work itself, alone or as a rank of an outer job."""
    if job := launched():
        if asked not in (None, job[0]):
            raise InputError(f"--ranks {asked} contradicts the {job[0]} ranks that were launched; leave it out")
        return 1
    if asked is None:
        return usable_cores() if usable_cores() > 1 and "PMIX_RANK" not in os.environ and find_mpiexec() else 1
    if asked > 1 and not mpi_library():
        raise InputError(f"--ranks {asked} needs an MPI library: load one, or install remcmpi's mpich extra")
    if asked > _MOST_RANKS_A_CORE * usable_cores() and not _in_allocation():
        raise InputError(f"--ranks {asked} is too many for {usable_cores()} cores; start a larger job with mpiexec")
    return asked


def join() -> None:
    """Take this process's place in its job. Its signal handlers must be set already."""
    if world().root and STARTING in os.environ:  # world() returns only when all ranks have called it
        Path(os.environ[STARTING]).unlink(missing_ok=True)


def start(ranks: int, words: Sequence[str], signalled: Callable[[], bool]) -> int:
    """Run the job and return its exit status."""
    command, environment = mpiexec_command(ranks)
    if sys.stderr.isatty():
        environment[TERMINAL] = str(shutil.get_terminal_size().columns)
    with tempfile.TemporaryDirectory(prefix="remcmpi-") as scratch:
        starting, status = Path(scratch, "starting"), Path(scratch, "status")
        starting.touch()
        environment |= {STARTING: str(starting)} | ({} if _in_allocation() else {_STATUS: str(status)})
        # In a session of its own, Ctrl-C cannot reach the launcher, which would kill the ranks at once.
        job = subprocess.Popen(
            [*command, *PROGRAM, *words],
            env=environment,
            stdin=subprocess.DEVNULL,
            start_new_session=True,
            preexec_fn=_die_with_parent if sys.platform == "linux" else None,
        )
        return _wait(job, starting, signalled) or (int(status.read_text()) if status.exists() else 0)


def hand_back(status: int) -> int:
    """What to exit with, for a status that all ranks share. Open MPI would answer any but 0 with a banner."""
    if _STATUS not in os.environ:
        return status
    Path(os.environ[_STATUS]).write_text(str(status))
    return 0


def _wait(job: subprocess.Popen[bytes], starting: Path, signalled: Callable[[], bool]) -> int:
    deadline, told = time.monotonic() + START_SECONDS, False
    while True:
        with suppress(subprocess.TimeoutExpired):
            status = job.wait(0.1)
            return status if status in (0, 2, 75) else 1
        if signalled() and not told and (not starting.exists() or time.monotonic() > deadline):
            job.send_signal(signal.SIGUSR1)  # the one signal that every launcher just passes on
            told = True


def mpiexec_command(ranks: int) -> tuple[list[str], dict[str, str]]:
    """The words before the program's, and the environment."""
    library, path = mpi_library(), find_mpiexec()
    if not library or not path:
        raise InputError(
            "found no mpiexec that belongs to the MPI library in use; start the job with your own launcher"
        )
    words, settings = [str(path), "-n", str(ranks)], {}
    if library[0] == OPEN_MPI:
        words += ["--oversubscribe", "--bind-to", "none"]
        settings = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    if not _in_allocation():  # one machine needs no network
        settings |= {"OMPI_MCA_btl": "^tcp", "OMPI_MCA_oob_tcp_if_include": "127.0.0.1/8", "UCX_TLS": "self,sm"}
        settings |= {"FI_TCP_IFACE": "lo", "FI_SOCKETS_IFACE": "lo"} if sys.platform == "linux" else {}
        words += [] if library[0] == OPEN_MPI else ["-launcher", "fork", "-hosts", "127.0.0.1"]
    return words, settings | os.environ


def find_mpiexec() -> Path | None:
    """Near the library itself, or failing that on PATH; and of the same make."""
    if not (library := mpi_library()):
        return None
    return next((path for path in _candidates(*library) if _belongs(path, library[0])), None)


def _belongs(mpiexec: Path, vendor: str) -> bool:
    try:
        # In a session of its own, or an early Ctrl-C would make the right launcher look like a wrong one.
        version = subprocess.run(
            [mpiexec, "--version"], capture_output=True, text=True, timeout=20, start_new_session=True
        ).stdout
    except OSError, subprocess.TimeoutExpired:
        return False
    return bool(version) and (OPEN_MPI in version or "OpenRTE" in version) == (vendor == OPEN_MPI)


def _candidates(vendor: str, module: str) -> Iterator[Path]:
    names = ["mpiexec.openmpi"] if vendor == OPEN_MPI else ["mpiexec.mpich"]
    folders = [parent / "bin" for parent in _library_file(module).parents[1:5]]
    for folder in (*folders, *map(Path, os.get_exec_path())):
        yield from (folder / name for name in (*names, "mpiexec") if (folder / name).is_file())


def _library_file(module: str) -> Path:
    """The shared library in which mpi4py's module finds MPI_Init."""
    info = (ctypes.c_char_p * 4)()  # a Dl_info, which starts with the file's name
    ctypes.CDLL(None).dladdr(ctypes.cast(ctypes.CDLL(module).MPI_Init, ctypes.c_void_p), info)
    return Path(os.fsdecode(info[0] or module)).resolve()


def _in_allocation() -> bool:
    return any(name in os.environ for name in ("SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "PE_HOSTFILE"))


def _die_with_parent() -> None:
    """So that kill -9 of the command leaves no ranks behind to hold the run's lock."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
