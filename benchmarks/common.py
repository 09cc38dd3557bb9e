"""What the benchmarks share: the real data, the tests' models, and a verdict on each target."""

import json
import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
NMR = SHARED / "data" / "nmr"
UBIQUITIN = NMR / "1d3z"
PAPER_DATA = [UBIQUITIN / "1D3Z.mr", "--sequence", UBIQUITIN / "1D3Z.pdb", "--use", "noe", "--unambiguous"]
PAPER_MODEL = ["--prior", "repulsion", "--outliers", "off"]

sys.path.insert(0, str(ROOT / "tests"))
_missed = []


def on_one_core():
    """Call before NumPy or a peer starts its threads."""
    for name in "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENMM_CPU_THREADS":
        os.environ[name] = "1"
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def need_ubiquitin():
    if not UBIQUITIN.is_dir():
        sys.exit(f"This needs PDB entry 1D3Z, its restraints and 1UBQ in {UBIQUITIN}")


def solve(words, folder, reference, residues, time="10m", seed=1):
    """Run the command on two ranks. Gives its summary, and the independent score of 100 exported models."""
    from jobs import finished, remcmpi

    remcmpi("run", *words, "--out", folder, "--seed", seed, "--time", time, ranks=2, timeout=7200)
    remcmpi("export", folder, models := Path(folder, "models.pdb"), "--models", 100)
    scorer = SHARED / "tools" / "score_ensemble.py", models, reference, *(["--residues", residues] if residues else [])
    return json.loads(remcmpi("summary", folder, "--json").stdout), json.loads(finished(sys.executable, *scorer).stdout)


def lengthen(folder, draws):
    """Append the run's rows again and again, through the real writer."""
    import numpy as np

    from remcmpi.store.folder import RunReader, RunWriter

    run = RunReader(folder)
    rows = {name: run.read(name, 0, 2000) for name in run.layout.columns}
    sweeps, progress = -(-draws // rows["position"].shape[1]), run.progress
    rows = {name: np.resize(values, (2000, *values.shape[1:])) for name, values in rows.items()}
    progress["status"]["checks"] = []  # so that the summary judges afresh
    with RunWriter.reopen(folder) as writer:
        while writer.length < sweeps:
            writer.commit(rows, {"unused": np.zeros(1)}, progress)


def target(description, met):
    print(f"{'met   ' if met else 'MISSED'} {description}", flush=True)
    _missed.append(not met)


def finish():
    sys.exit(any(_missed))
