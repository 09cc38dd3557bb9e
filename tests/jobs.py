"""Run the command and scripts as real processes, alone or under the MPI library's own mpiexec."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from remcmpi.store.folder import RunReader, holds_run

COMMAND = [sys.executable, "-m", "remcmpi_launch"]
TESTS = Path(__file__).parent
PYTHONPATH = os.pathsep.join([str(TESTS), *filter(None, [os.environ.get("PYTHONPATH")])])
TIMEOUT = 150


@cache
def launcher(ranks):
    """The words and environment of mpiexec. MPI is loaded in a child, so that the tests' process stays without it."""
    script = f"import json, remcmpi_launch.mpiexec as m; print(json.dumps(m.mpiexec_command({ranks})))"
    found = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    if found.returncode and not os.environ.get("CI"):
        pytest.skip("there is no MPI library: install the mpich extra")
    return json.loads(found.stdout)


@contextmanager
def started(*words, ranks=None, env=None, **keywords):
    prefix, environment = launcher(ranks) if ranks else ([], os.environ)
    environment = {**environment, "PYTHONPATH": PYTHONPATH, **(env or {})}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL, "text": True}
    with subprocess.Popen([*prefix, *map(str, words)], env=environment, **pipes, **keywords) as process:
        try:
            yield process
        finally:
            process.kill()


def finished(*words, status=0, timeout=TIMEOUT, **keywords):
    with started(*words, **keywords) as process:
        out, err = process.communicate(timeout=timeout)
    assert process.returncode == status, out + err
    return subprocess.CompletedProcess(words, status, out, err)


def remcmpi(*words, **keywords):
    return finished(*COMMAND, *words, **keywords)


def wait_for(condition, process):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.01)


def sweeps_done(folder):
    """Warm-up included, as of the last checkpoint; -1 before there is a run."""
    return RunReader(folder).progress.get("status", {"sweep": 0})["sweep"] if holds_run(folder) else -1


def write_peptide(folder):
    """A turn of helix, with simulated NOEs. Returns the two files."""
    from remcmpi.molecule.kinematics import coordinates
    from remcmpi.molecule.sequence import from_letters
    from remcmpi.molecule.topology import build_molecule
    from remcmpi_launch.demo import simulate_noes

    molecule = build_molecule(from_letters("SAVDAGA"))
    torsions = np.radians([{"phi": -62, "psi": -42}.get(name, -60) for name in molecule.torsion_names])
    (folder / "peptide.tbl").write_text(
        simulate_noes(molecule, coordinates(molecule, torsions), np.random.default_rng(1))
    )
    (folder / "peptide.fasta").write_text(">peptide\nSAVDAGA\n")
    return [folder / "peptide.tbl", folder / "peptide.fasta"]
