"""What mpiexec or srun has told this process, read without starting MPI."""

import ctypes
import os
import re

from remcmpi.errors import InputError

OPEN_MPI = "Open MPI"

# The task count and the rank. An mpiexec may itself run under srun, so SLURM comes last.
_VARIABLES = [
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),
    ("PMI_SIZE", "PMI_RANK"),
    ("MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_RANK"),
    ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID"),
]
_FIRST_SPECIAL_STEP = 0xFFFFFFF0  # SLURM numbers a job's batch and interactive shells from here


def launched() -> tuple[int, int] | None:
    """The task count and this task's rank, if a launcher started this process."""
    for size, rank in _VARIABLES:
        if size in os.environ and not (size.startswith("SLURM") and _in_job_shell()):
            return int(os.environ[size]), int(os.environ.get(rank, 0))
    return None


def check_launcher(vendor: str, module: str) -> None:
    """Refuse a launcher that this library cannot talk to. MPI_Init would abort, or print a page."""
    build, pmix = _build_of(module), "PMIX_RANK" in os.environ
    if vendor == OPEN_MPI:
        # Before version 5 it can be built for srun's PMI, though never for MPICH's mpiexec.
        wrong = not pmix and ("MPI_LOCALNRANKS" in os.environ or not re.match(r"Open MPI v[1-4]\.", build))
    else:
        # Makers' own builds, such as Cray's, do not list their options, and are left to try.
        lacks_pmix = "MPICH configure" in build and "pmix" not in build.lower()
        wrong = pmix and lacks_pmix and "PMI_RANK" not in os.environ
    if wrong:
        raise InputError(
            f"the launcher does not match {vendor}, the MPI library in use:"
            f" use that library's own mpiexec, or srun --mpi={srun_plugin(vendor)}"
        )


def srun_plugin(vendor: str) -> str:
    return "pmix" if vendor == OPEN_MPI else "pmi2"


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _build_of(module: str) -> str:
    """How the MPI library that this module links describes itself."""
    text = ctypes.create_string_buffer(1 << 16)
    ctypes.CDLL(module).MPI_Get_library_version(text, ctypes.byref(ctypes.c_int()))
    return text.value.decode(errors="replace")


def _in_job_shell() -> bool:
    """A shell from sbatch, salloc or `srun --pty` has an allocation, but its commands are no tasks."""
    step = int(os.environ.get("SLURM_STEP_ID", 0))
    return "SLURM_PTY_PORT" in os.environ or not 0 <= step < _FIRST_SPECIAL_STEP
