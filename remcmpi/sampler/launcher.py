"""What mpiexec or srun has told this process, read without loading MPI."""

import os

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


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _in_job_shell() -> bool:
    """A shell from sbatch, salloc or `srun --pty` has an allocation, but its commands are no tasks of a step."""
    step = int(os.environ.get("SLURM_STEP_ID", 0))
    return "SLURM_PTY_PORT" in os.environ or not 0 <= step < _FIRST_SPECIAL_STEP
