"""The paper's 1,444 NOEs to a converged ensemble on two ranks: ubiquitin.py [SEED...]. It needs OpenMM.

A seed such as paper1 uses the paper's model.
"""

import json
import resource
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import common
import numpy as np
import openmm_peer
from jobs import finished, remcmpi
from reference import chi2

from remcmpi.formats.coordinates import read_coordinates
from remcmpi.structure.problem import DataOptions, read_problem

common.need_ubiquitin()
problem = read_problem(
    [common.UBIQUITIN / "1D3Z.mr", common.UBIQUITIN / "1D3Z.pdb"], DataOptions(use=("noe",), unambiguous=True)
)
(data,) = problem.datasets
times, paper_times = [], []

for seed in sys.argv[1:] or [*"12345", "paper1"]:
    model = [*common.PAPER_MODEL * seed.startswith("paper"), "--seed", seed.removeprefix("paper")]
    with TemporaryDirectory() as folder:
        start = time.monotonic()
        remcmpi("run", *common.PAPER_DATA, *model, "--out", folder, "--time", "5m", ranks=2, timeout=400)
        seconds = time.monotonic() - start
        (paper_times if seed.startswith("paper") else times).append(seconds)
        summary = json.loads(remcmpi("summary", folder, "--json").stdout)
        remcmpi("export", folder, file := Path(folder, "ubq.pdb"), "--models", 50)
        scorer = common.SHARED / "tools" / "score_ensemble.py", file, common.UBIQUITIN / "1UBQ.pdb"
        score = json.loads(finished(sys.executable, *scorer, "--residues", "1-72").stdout)
        models = read_coordinates(file, problem.molecule)
    weight, scale = summary["datasets"][0]["weight"]["mean"], summary["datasets"][0]["scale"]
    scaled, unscaled = (np.mean([data.used / chi2(x, data, np.log(s)) for x in models]) for s in (scale, 1))
    megabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    common.target(
        f"seed {seed}: {seconds:.0f} s, {megabytes:.0f} MB, {summary['gradients'] / 1e6:.1f}M gradients,"
        f" {summary['replicas']} replicas, {len(summary['warmup_events'])} repeats, {summary['sweeps']} sweeps;"
        f" RMSD {score['model_rmsd']}, spread {score['spread']}, {score['clashes_per_model']} clashes;"
        f" weight {weight:.1f}, n/chi2 {scaled:.1f} ({unscaled:.1f} unscaled)",
        summary["converged"]
        and seconds < 300
        and megabytes < 1000
        and score["model_rmsd"] <= 0.7
        and score["spread"] > 0.15
        and score["geometry_faults"] == 0
        and score["clashes_per_model"] < 0.5
        and 35 < weight < 70
        and abs(scaled / weight - 1) < 0.02,
    )
times = times or paper_times  # the quicker model must not lower the default's median
steps = np.median(times) / (1e-6 * openmm_peer.step_microseconds(problem, models[0]))
common.target(
    f"the median run within 125,000 steps of OpenMM: {np.median(times):.0f} s, or {steps:,.0f}", steps <= 125_000
)
common.finish()
