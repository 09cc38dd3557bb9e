"""Try `remcmpi submit` on a real SLURM, with the MPI library of the Python that runs this. It takes minutes.

    slurm/test-cluster.sh python slurm/check.py

On a cluster of your own, run it in a shared folder, and add submit's options: `check.py --account=ours`.
"""

import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from remcmpi.store.folder import RunReader, holds_run
from remcmpi_launch.demo import answer, simulate_noes
from remcmpi_launch.mpiexec import PROGRAM

PATIENCE = 900  # seconds
ENDLESS = "--sweeps=100000000"


def output(*words: str) -> str:
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def run_words(out: Path, *options: str) -> list[str]:
    inputs = [str(out.parent / name) for name in ("noe.tbl", "sequence.fasta")]
    return ["run", *inputs, f"--out={out}", "--replicas=8", "--warmup=20", *options]


def submit(*words: str) -> str:
    return output(*PROGRAM, "submit", "--tasks=2", *sys.argv[1:], *words)


def field(job: str, name: str) -> str:
    return re.findall(rf"\b{name}=(\S+)", output("scontrol", "show", "job", job))[0]


def wait_for(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(1)


def has_ended(job: str) -> bool:
    return not output("squeue", "--noheader", f"--jobs={job}")


def ending(job: str) -> tuple[str, str]:
    """The job's state, and how often it was requeued."""
    wait_for(lambda: has_ended(job), f"the end of job {job}")
    return field(job, "JobState"), field(job, "Restarts")


def log(folder: Path, job: str) -> str:
    path = folder / f"slurm-{job}.log"
    return path.read_text() if path.exists() else ""


def assert_as_uninterrupted(folder: Path, reference: Path, seed: int) -> None:
    run = RunReader(folder)
    assert run.layout and run.length, f"{folder} has no samples"
    words = run_words(reference, f"--seed={seed}", f"--sweeps={run.length}", "--ranks=2")
    subprocess.run([*PROGRAM, *words], check=True, capture_output=True)
    for name in run.layout.columns:
        assert run.read(name).tobytes() == RunReader(reference).read(name).tobytes(), f"{name} differs"
    print(f"  {run.length} sweeps of {len(run.layout.columns)} columns are identical")


def check_array(home: Path) -> None:
    """Each seed gets a folder and a log. The last task, warned before its ranks start, requeues alone."""
    out = home / """an "array's" 100%j $HOME #1"""
    warn = "if [[ $SLURM_ARRAY_TASK_ID == 5 && ! $SLURM_RESTART_COUNT ]]; then kill -USR1 $$; fi"
    job = submit("--seeds=3,5", f"--job-name={out.name}", f"--setup={warn}", *run_words(out, "--sweeps=20"))
    wait_for(lambda: has_ended(job), "the array")
    assert output("squeue", "--noheader", "--states=all", f"--jobs={job}_3", "--format=%j") == out.name
    for seed, restarts in (3, "0"), (5, "1"):
        assert ending(f"{job}_{seed}") == ("COMPLETED", restarts)
        assert f"with seed {seed}" in log(out / f"seed-{seed}", job)
        assert_as_uninterrupted(out / f"seed-{seed}", home / f"seed-{seed}", seed)


def check_requeue(home: Path) -> None:
    """SLURM's warning brings a checkpoint and a requeue; scancel brings a checkpoint alone."""
    out = home / "requeued"
    job = submit("--time=1m", *run_words(out, "--seed=1", ENDLESS))
    wait_for(lambda: field(job, "Restarts") != "0" or has_ended(job), "the requeue")
    wait_for(lambda: holds_run(out) and not RunReader(out).running, "the checkpoint")
    before = RunReader(out).length
    assert "stopped by a signal" in log(out, job), log(out, job)
    wait_for(lambda: "sweep" in log(out, job).partition("requeueing")[2], "the restart")
    output("scancel", job)
    assert ending(job) == ("CANCELLED", "1")
    assert RunReader(out).length > before
    goal = RunReader(out).length + 10
    assert ending(submit("--tasks=1", "resume", str(out), f"--sweeps={goal}")) == ("COMPLETED", "0")
    assert RunReader(out).length == goal
    assert_as_uninterrupted(out, home / "uninterrupted", 1)


def check_wrong_plugin(home: Path) -> None:
    """Tasks that cannot find each other fail, and do not run as separate copies."""
    out = home / "wrong plugin"
    job = submit("--mpi=none", *run_words(out, "--sweeps=20"))
    assert ending(job) == ("FAILED", "0")
    assert not holds_run(out)
    print(" ", log(out, job).splitlines()[0])


def write_inputs(home: Path) -> None:
    letters, molecule, points = answer()
    (home / "sequence.fasta").write_text(f">demo\n{letters}\n")
    (home / "noe.tbl").write_text(simulate_noes(molecule, points, np.random.default_rng(0)))


def main() -> None:
    home = Path(tempfile.mkdtemp(prefix="slurm-check-", dir=Path.cwd()))
    write_inputs(home)
    for check in check_wrong_plugin, check_array, check_requeue:
        print(check.__doc__, flush=True)
        check(home)
    shutil.rmtree(home)  # after a failure, the logs stay
    print("All passed.")


if __name__ == "__main__":
    main()
