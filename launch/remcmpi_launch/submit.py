"""Hand a long command to SLURM."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

from remcmpi.errors import InputError
from remcmpi.store.creation import needing_write_access
from remcmpi_launch.job import checked_job
from remcmpi_launch.job_script import directives, render


class Submitted(NamedTuple):
    id: str
    log: str  # in an array, %a stands for the seed


def job_script(command: Sequence[str | Path], **options: Any) -> str:
    """The script that `submit` would hand to sbatch, after the same checks."""
    return render(checked_job(command, options))


def submit(command: Sequence[str | Path], **options: Any) -> Submitted:
    """Queue a command, given as its words after `remcmpi`. The options are those of `remcmpi submit`::

        submit(["run", "protein.toml", "--out", "run"], time="12h", seeds=range(1, 9), sbatch=["mem=8G"])

    They win over the [slurm] table of the command's run file.
    """
    if not shutil.which("sbatch"):
        raise InputError("sbatch is not on PATH: submit on a cluster's login node, or use --print")
    job = checked_job(command, options)
    script = render(job)
    with ExitStack() as undo:
        for folder in job.runs:
            _make_folder(folder, undo)  # SLURM fails a job, without a word, if its log has no folder
        number = _sbatch(script)
        undo.pop_all()
    log = re.sub("%[%jA]", lambda found: "%" if found[0] == "%%" else number, directives(job)["output"])
    return Submitted(number, log)


def _make_folder(folder: Path, undo: ExitStack) -> None:
    with needing_write_access(folder):
        for path in reversed([folder, *folder.parents]):
            if not path.is_dir():
                path.mkdir()
                undo.callback(_remove_if_empty, path)
    if not os.access(folder, os.W_OK):
        raise InputError("cannot be written: Permission denied", folder)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _sbatch(script: str) -> str:
    """The job's id."""
    done = subprocess.run(["sbatch", "--parsable"], input=os.fsencode(script), capture_output=True)
    number = re.search(rb"^(\d+)(;.*)?$", done.stdout, re.MULTILINE)  # sites add lines of their own
    if done.returncode or not number:
        lines = (done.stderr or done.stdout).decode(errors="replace").splitlines()
        why = "; ".join(re.sub(r"^sbatch: (error: )?", "", line) for line in lines if line.strip())
        raise InputError(f"sbatch did not queue the job: {why or f'exit status {done.returncode}'}")
    return number[1].decode()
