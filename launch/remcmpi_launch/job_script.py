"""Fill in job.sbatch for a job. Every word of the user's is quoted."""

import math
import os
import re
import shlex
from importlib.resources import files
from typing import Any

from remcmpi.errors import InputError
from remcmpi.sampler.launcher import srun_plugin
from remcmpi.sampler.ranks import mpi_library
from remcmpi.sampler.settings import FEWEST_LADDERS
from remcmpi.store.folder import holds_run
from remcmpi.structure.protein import RUNGS
from remcmpi_launch.job import Job
from remcmpi_launch.mpiexec import PROGRAM, START_SECONDS, STARTING
from remcmpi_launch.options import COMMANDS
from remcmpi_launch.parsing import unparse
from remcmpi_launch.vocabulary import seconds

_REQUEUES = 10
_TRAINING_TASKS = 8
# The script relies on these options of sbatch, so they are set through ours.
_RESERVED = {
    "array": "seeds",
    "ntasks": "tasks",
    "time": "time",
    "signal": "time",
    "no-requeue": "requeues",
    "wrap": "setup",
}


def default_plugin() -> str:
    """For srun's --mpi."""
    library = mpi_library()
    return srun_plugin(library[0]) if library else "none"


def render(job: Job) -> str:
    given = directives(job)
    parts = {
        "directives": "\n".join(_directive(name, value) for name, value in given.items()),
        "setup": "".join(f"{line}\n" for line in job.options.get("setup", [])),
        "command": "\n".join([f"plugin={_plugin(job, given.get('ntasks'))}", *_command_lines(job)]),
        "requeues": job.options.get("requeues", _REQUEUES),
        "grace": _lead(job) * 9 // 10,
        "starting": STARTING,
        "start_seconds": START_SECONDS,
    }
    template = files(__package__).joinpath("job.sbatch").read_text()
    return re.sub(r"@(\w+)", lambda found: str(parts[found[1]]), template)


def directives(job: Job) -> dict[str, Any]:
    """sbatch's options. A switch has the value True."""
    options, others = job.options, _other_directives(job)
    ours = {
        "job-name": options.get("job_name", f"remcmpi-{job.name}".replace(" ", "-")),
        **{name: options.get(name) for name in ("account", "partition", "nodes", "gpus")},
        "ntasks": _tasks(job, spread=any(name.startswith("ntasks-per-") for name in others)),
        "time": _minutes(job),
        "array": options.get("seeds"),
        "output": _log_pattern(job),
        "open-mode": "append",
        "signal": f"B:USR1@{_lead(job)}",
        "requeue": True if options.get("requeues", _REQUEUES) else None,
    }
    return {name: value for name, value in (ours | others).items() if value is not None}


def _other_directives(job: Job) -> dict[str, Any]:
    others = {}
    for text in job.options.get("sbatch", []):
        name, equals, value = text.partition("=")
        if name in _RESERVED:
            raise InputError(f"the script sets sbatch's --{name} itself; use submit's --{_RESERVED[name]}")
        others[name] = value if equals else True
    return others


def _tasks(job: Job, spread: bool) -> int | None:
    """None leaves the count to sbatch, where the user has `spread` the tasks by node, socket or GPU."""
    tasks, nodes = job.options.get("tasks"), job.options.get("nodes", 1)
    if tasks and tasks < nodes:
        raise InputError(f"{tasks} tasks cannot fill {nodes} nodes")
    if "setup" not in job.options and not mpi_library():  # a set-up line may load one
        if (tasks or nodes) > 1:
            raise InputError("several tasks need an MPI library: load one with --setup, or install the mpich extra")
        return 1
    return tasks if tasks or spread else max(nodes, _usual_tasks(job))


def _usual_tasks(job: Job) -> int:
    if holds_run(folder := next(iter(job.runs))):
        from remcmpi_analysis import status

        figures = status(folder)
        return figures.get("replicas") or figures.get("tasks", _TRAINING_TASKS)
    if COMMANDS[job.name].neural:
        return _TRAINING_TASKS
    return job.values.get("replicas") or job.values.get("ladders", FEWEST_LADDERS) * RUNGS


def _minutes(job: Job) -> int | None:
    return math.ceil(seconds(job.options["time"]) / 60) if "time" in job.options else None


def _lead(job: Job) -> int:
    """Seconds from the warning to the limit: a twentieth of it, from 2 to 15 minutes, but at most a third."""
    limit = 60 * (_minutes(job) or 100)
    return min(max(limit // 20, 120), 900, limit // 3)


def _log_pattern(job: Job) -> str:
    array, folder = "seeds" in job.options, str(job.folder)
    if "\\" in folder or not folder.isprintable():  # SLURM cannot be told of such a folder
        return "slurm-%A_%a.log" if array else "slurm-%j.log"
    return folder.replace("%", "%%") + ("/seed-%a/slurm-%A.log" if array else "/slurm-%j.log")


def _plugin(job: Job, tasks: int | None) -> str:
    if "mpi" in job.options or tasks == 1:
        return _quote(job.options.get("mpi", "none"))
    if "setup" not in job.options:
        return default_plugin()
    ask = f"from {__name__} import default_plugin; print(default_plugin())"
    return f"$({_quote(PROGRAM[0])} -P -c {_quote(ask)})  # the set-up may have changed the MPI library"


def _command_lines(job: Job) -> list[str]:
    words = list(map(_quote, [*PROGRAM, *unparse(job.name, job.values)]))
    folder = _quote(str(job.folder)) + '/seed-"$SLURM_ARRAY_TASK_ID"' * ("seeds" in job.options)
    if job.name == "resume":
        return [f"command=({' '.join(words)} {folder})"]
    seed = ' --seed="$SLURM_ARRAY_TASK_ID"' * ("seeds" in job.options)
    return [
        f"command=({' '.join(words)} --out={folder}{seed})",
        "if ((restarts > 0)); then command+=(--resume); fi  # not at first: the run might be another job's",
    ]


def _directive(name: str, value: Any) -> str:
    """sbatch reads these lines itself: it knows quotes and backslashes, and expands nothing."""
    if value is True:
        return f"#SBATCH --{name}"
    text = re.sub(r'["\\]', r"\\\g<0>", str(value))
    return f"#SBATCH --{name}={text}" if shlex.quote(text) == text else f'#SBATCH --{name}="{text}"'


def _quote(word: str) -> str:
    """For bash, and on one line, since sbatch scans all lines for carriage returns and directives."""
    if word.isprintable():
        return shlex.quote(word)
    return "$'" + "".join(f"\\x{byte:02x}" for byte in os.fsencode(word)) + "'"
