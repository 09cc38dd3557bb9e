"""`remcmpi submit` and its script, with stand-ins for SLURM. slurm/check.py tries the real one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from remcmpi import InputError, determine_structure
from remcmpi_launch import job_script as rendering
from remcmpi_launch.main import main
from remcmpi_launch.parsing import parse, unparse
from remcmpi_launch.submit import job_script, submit

RUN = ["run", "noe.tbl", "peptide.fasta", "--out", "out"]
WARN = "kill -USR1 $$"

# Starts as the ranks do: a signal would kill it until it removes the file.
SRUN = f"""#!{sys.executable}
import os, signal, sys, time
from pathlib import Path

Path("srun.words").write_bytes(b"\\0".join(map(os.fsencode, sys.argv[1:])))
act = os.environ["ACT"]
if act.isdigit():
    sys.exit(int(act))
time.sleep(0.6)
signal.signal(signal.SIGUSR1, lambda *_: sys.exit(75))
if act == "stuck":
    while not Path("scontrol.words").exists():
        time.sleep(0.05)
    sys.exit(143)
os.unlink(os.environ["REMCMPI_STARTING"])
if act == "cancelled":
    os.kill(os.getppid(), signal.SIGTERM)
time.sleep(60)
"""
STAND_INS = {
    "srun": SRUN,
    "sbatch": "#!/bin/sh\ncat > submitted; echo 'a banner'; echo '42;cluster'",
    "scontrol": '#!/bin/sh\necho "$@" >> scontrol.words',
    "squeue": '#!/bin/sh\necho "${STATE:-RUNNING}"',
}


@pytest.fixture(autouse=True)
def cluster(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("bin").mkdir()
    for name, text in STAND_INS.items():
        Path("bin", name).write_text(text)
        Path("bin", name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(rendering, "mpi_library", lambda: ("MPICH", ""))
    Path("peptide.fasta").write_text(">peptide\nAGSAV\n")
    Path("noe.tbl").write_text("assign (resid 1 and name HA) (resid 4 and name HA) 4.0 1.0 1.0\n")


def directives(script):
    lines = [line.removeprefix("#SBATCH --") for line in script.splitlines() if line.startswith("#SBATCH")]
    return dict(line.partition("=")[::2] for line in lines)


def execute(script, act="0", **environment):
    """The job's exit status, srun's words, and what scontrol was told."""
    Path("job").write_text(script)
    environment = os.environ | {"ACT": act, "SLURM_JOB_ID": "42"} | environment
    status = subprocess.run(["bash", "job"], env=environment, timeout=50).returncode
    words = list(map(os.fsdecode, Path("srun.words").read_bytes().split(b"\0")))
    return status, words, Path("scontrol.words").read_text() if Path("scontrol.words").exists() else ""


def inner(words):
    return parse(words[words.index("remcmpi_launch") + 1 :])


def test_print_shows_every_option_and_submits_nothing(capsys):
    options = "--account a --partition p --time 1-00:00:00 --nodes 2 --gpus a100:2 --job-name fold"
    others = "--sbatch --mem=4G --sbatch exclusive --print"
    assert main(["submit", *options.split(), *others.split(), *RUN, "--time", "5m"]) == 0
    script = capsys.readouterr().out
    expected = {"account": "a", "partition": "p", "time": "1440", "nodes": "2", "gpus": "a100:2"}
    assert directives(script).items() >= (expected | {"job-name": "fold", "mem": "4G", "exclusive": ""}).items()
    assert inner(execute(script)[1])[1]["time"] == 300
    assert not Path("submitted").exists() and not Path("out").exists()


def test_submitting_prints_the_id_and_makes_the_folder_of_the_log(capsys):
    assert main(["submit", *RUN]) == 0
    printed = capsys.readouterr()
    assert printed.out == "42\n" and str(Path("out/slurm-42.log").absolute()) in printed.err
    assert Path("submitted").read_text() == job_script(RUN) and Path("out").is_dir()


@pytest.mark.parametrize(
    ("words", "options", "tasks"),
    [
        ([], {}, "12"),
        (["--ladders=5"], {}, "15"),
        (["--replicas=32"], {}, "32"),
        (["--replicas=32", "--ranks=4"], {}, "4"),
        ([], {"tasks": 3}, "3"),
        ([], {"nodes": 2, "sbatch": ["ntasks-per-node=8"]}, None),
    ],
)
def test_tasks(words, options, tasks):
    script = job_script(RUN + words, **options)
    assert directives(script).get("ntasks") == tasks and "--ranks" not in script


@pytest.mark.parametrize(("limit", "lead"), [("1m", 20), ("30m", 120), ("2h", 360), ("3d", 900)])
def test_the_warning_suits_the_limit(limit, lead):
    assert directives(job_script(RUN, time=limit))["signal"] == f"B:USR1@{lead}"


@pytest.mark.parametrize(
    ("library", "options", "plugin"),
    [
        (("MPICH", ""), {}, "pmi2"),
        (("Open MPI", ""), {}, "pmix"),
        (("MPICH", ""), {"mpi": "cray_shasta"}, "cray_shasta"),
        (None, {}, "none"),
    ],
)
def test_the_plugin_follows_the_library(monkeypatch, library, options, plugin):
    monkeypatch.setattr(rendering, "mpi_library", lambda: library)
    assert f"--mpi={plugin}" in execute(job_script(RUN, **options))[1]


def test_the_plugin_is_chosen_after_the_setup():
    assert "--mpi=none" in execute(job_script(RUN, setup=["export MPI4PY_LIBMPI=/absent/libmpi.so"]))[1]


def test_several_tasks_need_a_library(monkeypatch):
    monkeypatch.setattr(rendering, "mpi_library", lambda: None)
    assert directives(job_script(RUN))["ntasks"] == "1"
    with pytest.raises(InputError, match="need an MPI library"):
        job_script(RUN, tasks=2)


@pytest.mark.parametrize("name", ["""a "b" 'c' $(touch x) `touch x` %j @setup""", "a\r\n#SBATCH --x\ntouch x\\"])
def test_paths_stay_text(name):
    Path("noe.tbl").rename(name + ".tbl")
    script = job_script(["run", name + ".tbl", "peptide.fasta", "--out", name])
    values = inner(execute(script)[1])[1]
    assert (values["inputs"][0], values["out"]) == (Path(name + ".tbl").absolute(), Path(name).absolute())
    assert "x" not in directives(script) and "\r" not in script and not Path("x").exists()


def test_directives_stay_text():
    found = directives(job_script([*RUN[:-1], "100% #1"], job_name='a "b" \\ $c'))
    assert found["job-name"] == r'"a \"b\" \\ $c"' and found["output"].endswith('/100%% #1/slurm-%j.log"')


def test_each_seed_has_its_own_folder_and_log():
    submit(RUN, seeds=range(3, 6))
    script = Path("submitted").read_text()
    assert directives(script)["array"] == "3,4,5" and "/out/seed-%a/" in directives(script)["output"]
    assert sorted(path.name for path in Path("out").iterdir()) == ["seed-3", "seed-4", "seed-5"]
    values = inner(execute(script, SLURM_ARRAY_TASK_ID="4")[1])[1]
    assert (values["seed"], values["out"]) == (4, Path("out/seed-4").absolute())


def test_a_run_file_is_read_now_and_yields_to_the_command_line(capsys):
    Path("run.toml").write_text(
        'inputs = ["noe.tbl", "peptide.fasta"]\nout = "out"\ntime = "5m"\n'
        '[slurm]\naccount = "a"\ntime = "2h"\nsetup = ["touch one", "touch two"]\n'
    )
    assert main(["submit", "--account=b", "--print", "run", "run.toml"]) == 0
    script = capsys.readouterr().out
    Path("run.toml").unlink()
    assert (directives(script)["account"], directives(script)["time"]) == ("b", "120")
    assert inner(execute(script)[1])[1]["time"] == 300 and Path("one").exists() and Path("two").exists()


def test_a_mistake_in_the_slurm_table_names_its_line():
    Path("run.toml").write_text('time = "5m"\n[slurm]\ntime = 90\n')
    with pytest.raises(InputError, match=r"run.toml:3: time must be a time with its unit"):
        job_script([*RUN, "run.toml"])


def test_words_survive_the_round_trip():
    words = ["run", "/a", "/b", "--out=/c", "--use=noe,hbond", "--keep-hot", "--sweeps=0", "--weights=2.5"]
    assert parse(unparse(*parse(words))) == parse(words)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "followed by one of"),
        (["status", "out"], "not 'status'"),
        (["--time", "90", *RUN], "with its unit"),
        (["--job-name", "a\nb", *RUN], "one line"),
        (["--sbatch", "mem=1\ntouch x", *RUN], "one line"),
        (["--sbatch", "--array=1-3", *RUN], "--seeds"),
        (["--seeds", "5-1", *RUN], "such as 1-8"),
        (["--seeds", "1-2", *RUN, "--seed", "1"], "contradict"),
        (["--tasks", "2", *RUN, "--ranks", "3"], "contradicts"),
        (["--tasks", "2", "--nodes", "3", *RUN], "cannot fill"),
        ([*RUN, "--replicas", "2"], "replicas must be"),
        ([*RUN, "--store", "tape"], "unknown store"),
        ([*RUN, "--sequence", "absent.fasta"], "absent.fasta"),
        ([*RUN[:-1], "noe.tbl/out"], "is a file"),
        (["resume", "out"], "not a remcmpi run"),
    ],
)
def test_mistakes_show_before_the_queue(capsys, words, cause):
    assert main(["submit", *words]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line and not Path("submitted").exists() and not Path("out").exists()


def test_a_stored_run_goes_on_only_when_asked():
    determine_structure(["noe.tbl", "peptide.fasta"], "out", seed=1, replicas=10, warmup=0, sweeps=1)
    with pytest.raises(InputError, match="already holds a run"):
        job_script(RUN)
    with pytest.raises(InputError, match="began with seed = 1"):
        job_script([*RUN, "--resume", "--seed=2"])
    assert inner(execute(job_script([*RUN, "--resume"]))[1])[1]["resume"]
    script = job_script(["resume", "out"])
    assert directives(script)["ntasks"] == "10"
    assert inner(execute(script, SLURM_RESTART_COUNT="1")[1]) == ("resume", {"folder": Path("out").absolute()})


def test_without_sbatch(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match="sbatch is not on PATH"):
        submit(RUN)


def test_a_refusal_is_one_line_and_leaves_no_folders():
    Path("bin/sbatch").write_text("#!/bin/sh\nprintf 'sbatch: error: no such account\\nask us\\n' >&2; exit 1")
    with pytest.raises(InputError, match=r"job: no such account; ask us$"):
        submit(RUN, seeds="1-2")
    assert not Path("out").exists()


@pytest.mark.parametrize("command", [RUN, ["demo"]])
def test_only_a_requeued_job_resumes(command):
    script = job_script(command)
    assert "resume" not in inner(execute(script)[1])[1]
    assert inner(execute(script, SLURM_RESTART_COUNT="1")[1])[1]["resume"]


@pytest.mark.parametrize(
    ("act", "environment", "status", "told"),
    [
        ("sample", {}, 75, "requeue 42\n"),
        ("sample", {"SLURM_ARRAY_JOB_ID": "42", "SLURM_ARRAY_TASK_ID": "7"}, 75, "requeue 42_7\n"),
        ("sample", {"SLURM_RESTART_COUNT": "10"}, 75, ""),
        ("sample", {"STATE": "COMPLETING"}, 75, ""),
        ("cancelled", {}, 75, ""),
        ("0", {}, 0, ""),
        ("1", {}, 1, ""),
    ],
)
def test_after_a_warning_that_comes_before_the_ranks(act, environment, status, told):
    script = job_script(RUN, mpi="pmi2", setup=["set -eu", WARN])
    assert execute(script, act, **environment)[::2] == (status, told)


def test_ranks_that_were_stopped_by_hand_are_not_requeued():
    assert execute(job_script(RUN), "75")[::2] == (75, "")


def test_ranks_that_cannot_stop_in_time_are_requeued_all_the_same():
    script = job_script(RUN, mpi="pmi2", setup=[WARN, "SECONDS=1000"])
    assert execute(script, "stuck")[2] == "requeue 42\n"
