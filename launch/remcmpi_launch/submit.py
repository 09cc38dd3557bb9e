"""A long command as a SLURM job. What can be checked is checked now, and not after the wait in the queue."""

import math
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, fields
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from remcmpi.errors import InputError
from remcmpi.runs.opening import Opening, Provenance
from remcmpi.sampler.launcher import srun_plugin
from remcmpi.sampler.ranks import mpi_library
from remcmpi.sampler.settings import FEWEST_LADDERS, Settings
from remcmpi.store.creation import needing_write_access
from remcmpi.store.folder import RunReader, holds_run
from remcmpi.structure.archive import stored_structure
from remcmpi_launch.mpiexec import PROGRAM, START_SECONDS, STARTING
from remcmpi_launch.options import SUBMIT, seconds, seed_list
from remcmpi_launch.parsing import parse_job, unparse
from remcmpi_launch.runfile import convert_value

_RUNGS = 3  # of a protein's ladder, before it grows
_REQUEUES = 10
# The script relies on these options of sbatch, so they are set through ours.
_RESERVED = {
    "array": "seeds",
    "ntasks": "tasks",
    "time": "time",
    "signal": "time",
    "no-requeue": "requeues",
    "wrap": "setup",
}


class Submitted(NamedTuple):
    id: str
    log: str  # in an array, %a stands for the seed


@dataclass(frozen=True)
class _Job:
    name: str
    values: dict[str, Any]  # of the command, without its folder and ranks
    options: dict[str, Any]  # of submit
    folder: Path

    @property
    def runs(self) -> dict[Path, int | None]:
        """Each run's folder and seed."""
        if "seeds" not in self.options:
            return {self.folder: self.values.get("seed")}
        return {self.folder / f"seed-{seed}": seed for seed in seed_list(self.options["seeds"])}


def job_script(command: Sequence[str | Path], **options: Any) -> str:
    """The script that `submit` would hand to sbatch, after the same checks."""
    return _script(_checked_job(command, options))


def submit(command: Sequence[str | Path], **options: Any) -> Submitted:
    """Queue a command, given as its words after `remcmpi`. The options are those of `remcmpi submit`::

        submit(["run", "protein.toml", "--out", "run"], time="12h", seeds=range(1, 9), sbatch=["mem=8G"])

    They win over the [slurm] table of the command's run file.
    """
    if not shutil.which("sbatch"):
        raise InputError("sbatch is not on PATH: submit on a cluster's login node, or use --print")
    job = _checked_job(command, options)
    script = _script(job)
    with ExitStack() as undo:
        for folder in job.runs:
            _make_folder(folder, undo)  # SLURM fails a job, without a word, if its log has no folder
        number = _sbatch(script)
        undo.pop_all()
    log = re.sub("%[%jA]", lambda found: "%" if found[0] == "%%" else number, _directives(job)["output"])
    return Submitted(number, log)


def default_plugin() -> str:
    """For srun's --mpi."""
    library = mpi_library()
    return srun_plugin(library[0]) if library else "none"


def _checked_job(command: Sequence[str | Path], keywords: Mapping[str, Any]) -> _Job:
    name, values, from_files = parse_job(list(map(str, command)))
    options = {key: value for key, value in (from_files | _converted(keywords)).items() if value != []}
    if "seeds" in options and "seed" in values:
        raise InputError("--seeds and --seed contradict each other; leave one out")
    if (ranks := values.pop("ranks", None)) and options.setdefault("tasks", ranks) != ranks:
        raise InputError(f"--ranks {ranks} contradicts --tasks {options['tasks']}; leave one out")
    folder = values.pop("folder", None) or values.pop("out", None) or _demo_folder()
    job = _Job(name, values, options, folder.absolute())
    for run, seed in job.runs.items():
        _check_run(job, run, seed)
    _check_inputs(values)
    return job


def _converted(keywords: Mapping[str, Any]) -> dict[str, Any]:
    known, options = {option.key: option for option in SUBMIT.options if option.convert}, {}
    for key, value in keywords.items():
        if key not in known:
            raise InputError(f"submit has no option {key!r}")
        try:
            if value is not None:
                options[key] = convert_value(known[key], value)
        except ValueError as error:
            raise InputError(f"{key} must be {error}, not {value!r}") from None
    return options


def _demo_folder() -> Path:
    from remcmpi_launch.demo import free_folder

    return free_folder()


def _check_run(job: _Job, folder: Path, seed: int | None) -> None:
    """Open the folder as the job will, but go no further."""
    given = {field.name: job.values[field.name] for field in fields(Settings) if field.name in job.values}
    given["seed"] = seed
    settings = Settings(**given)
    with closing(Opening(folder, job.values.get("store", "zarr"), Provenance())) as opening:
        if job.name == "resume" or (job.values.get("resume") and opening.exists()):
            stored_structure(folder, RunReader(folder).description)
            opening.take_up(given)
        else:
            opening.check(settings)


def _check_inputs(values: Mapping[str, Any]) -> None:
    if "inputs" in values:
        from remcmpi import check_data

        check_data(
            **{key: values[key] for key in ("inputs", "sequence", "use", "unambiguous") if key in values}
        )


def _script(job: _Job) -> str:
    directives = _directives(job)
    parts = {
        "directives": "\n".join(_directive(name, value) for name, value in directives.items()),
        "setup": "".join(f"{line}\n" for line in job.options.get("setup", [])),
        "command": "\n".join([f"plugin={_plugin(job, directives.get('ntasks'))}", *_command_lines(job)]),
        "requeues": job.options.get("requeues", _REQUEUES),
        "grace": _lead(job) * 9 // 10,
        "starting": STARTING,
        "start_seconds": START_SECONDS,
    }
    template = files(__package__).joinpath("job.sbatch").read_text()
    return re.sub(r"@(\w+)", lambda found: str(parts[found[1]]), template)


def _directives(job: _Job) -> dict[str, Any]:
    """sbatch's options. A switch has the value True."""
    options, others = job.options, _other_directives(job)
    ours = {
        "job-name": options.get("job_name", f"remcmpi-{job.name}"),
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


def _other_directives(job: _Job) -> dict[str, Any]:
    others = {}
    for text in job.options.get("sbatch", []):
        name, equals, value = text.partition("=")
        if name in _RESERVED:
            raise InputError(f"the script sets sbatch's --{name} itself; use submit's --{_RESERVED[name]}")
        others[name] = value if equals else True
    return others


def _tasks(job: _Job, spread: bool) -> int | None:
    """None leaves the count to sbatch, where the user has `spread` the tasks by node, socket or GPU."""
    tasks, nodes = job.options.get("tasks"), job.options.get("nodes", 1)
    if tasks and tasks < nodes:
        raise InputError(f"{tasks} tasks cannot fill {nodes} nodes")
    if "setup" not in job.options and not mpi_library():  # a set-up line may load one
        if (tasks or nodes) > 1:
            raise InputError(
                "several tasks need an MPI library: load one with --setup, or install the mpich extra"
            )
        return 1
    return tasks if tasks or spread else max(nodes, _replicas(job))


def _replicas(job: _Job) -> int:
    if holds_run(folder := next(iter(job.runs))):
        from remcmpi_analysis import status

        return status(folder)["replicas"]
    return job.values.get("replicas") or job.values.get("ladders", FEWEST_LADDERS) * _RUNGS


def _minutes(job: _Job) -> int | None:
    return math.ceil(seconds(job.options["time"]) / 60) if "time" in job.options else None


def _lead(job: _Job) -> int:
    """Seconds from the warning to the limit: a twentieth of it, from 2 to 15 minutes, but at most a third."""
    limit = 60 * (_minutes(job) or 100)
    return min(max(limit // 20, 120), 900, limit // 3)


def _log_pattern(job: _Job) -> str:
    array, folder = "seeds" in job.options, str(job.folder)
    if "\\" in folder or not folder.isprintable():  # SLURM cannot be told of such a folder
        return "slurm-%A_%a.log" if array else "slurm-%j.log"
    return folder.replace("%", "%%") + ("/seed-%a/slurm-%A.log" if array else "/slurm-%j.log")


def _plugin(job: _Job, tasks: int | None) -> str:
    if "mpi" in job.options or tasks == 1:
        return _quote(job.options.get("mpi", "none"))
    if "setup" not in job.options:
        return default_plugin()
    ask = f"from {__name__} import default_plugin; print(default_plugin())"
    return f"$({_quote(PROGRAM[0])} -P -c {_quote(ask)})  # the set-up may have changed the MPI library"


def _command_lines(job: _Job) -> list[str]:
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
