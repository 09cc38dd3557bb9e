"""A long command and its SLURM options. What can be checked is checked now, and not after the wait in the queue."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from remcmpi.errors import InputError
from remcmpi.formats.records import read_text
from remcmpi.runs.opening import Opening, Provenance
from remcmpi.sampler.settings import Settings
from remcmpi.store.folder import RunReader
from remcmpi.structure.archive import stored_account
from remcmpi_launch.methods import METHODS, function, resumable
from remcmpi_launch.options import COMMANDS, SUBMIT
from remcmpi_launch.parsing import parse_job
from remcmpi_launch.runfile import convert_value
from remcmpi_launch.vocabulary import seed_list


@dataclass(frozen=True)
class Job:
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


def checked_job(command: Sequence[str | Path], keywords: Mapping[str, Any]) -> Job:
    name, values, from_files = parse_job(list(map(str, command)))
    options = {key: value for key, value in (from_files | _converted(keywords)).items() if value != []}
    if "seeds" in options and "seed" in values:
        raise InputError("--seeds and --seed contradict each other; leave one out")
    if (ranks := values.pop("ranks", None)) and options.setdefault("tasks", ranks) != ranks:
        raise InputError(f"--ranks {ranks} contradicts --tasks {options['tasks']}; leave one out")
    folder = values.pop("folder", None) or values.pop("out", None) or _demo_folder()
    job = Job(name, values, options, folder.absolute())
    for run, seed in job.runs.items():
        _check_run(job, run, seed)
    if not COMMANDS[name].neural:
        _check_restraints(values)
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


def _check_run(job: Job, folder: Path, seed: int | None) -> None:
    """Open the folder as the job will, but go no further."""
    if method := COMMANDS[job.name].method:
        function(METHODS[method].check)(folder, **job.values | ({} if seed is None else {"seed": seed}))
    elif job.name != "resume" or not resumable(folder, **job.values):
        _check_sampling(job, folder, seed)


def _check_sampling(job: Job, folder: Path, seed: int | None) -> None:
    given = {field.name: job.values[field.name] for field in fields(Settings) if field.name in job.values}
    given["seed"] = seed
    settings = Settings(**given)
    with closing(Opening(folder, job.values.get("store"), Provenance())) as opening:
        if job.name == "resume" or (job.values.get("resume") and opening.exists()):
            stored_account(folder, RunReader(folder).description)
            opening.take_up(given)
        else:
            opening.check(settings)


def _check_restraints(values: Mapping[str, Any]) -> None:
    if "inputs" in values:
        from remcmpi import check_data
        from remcmpi.structure.options import DataOptions

        options = {field.name: values[field.name] for field in fields(DataOptions) if field.name in values}
        if "reference" in values:
            read_text(values["reference"])
        check_data(values["inputs"], start=values.get("start"), **options)
