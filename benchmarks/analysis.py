"""The time of `summary` and `report` on ubiquitin, and the memory that a million draws take to analyse.

    python benchmarks/analysis.py [RUN] [--only time|memory]

Without RUN it samples ubiquitin first. The million draws repeat the run's own, and take about 3 GB of disk.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from common import PAPER_DATA, finish, lengthen, need_ubiquitin, on_one_core, target

DRAWS = 1_000_000
ANALYSIS = """
import sys
from remcmpi_analysis import Ensemble, export, summary

folder = sys.argv[1]
summary(folder)
export(folder, reference := f"{folder}/models.pdb")
run = Ensemble(folder)
run.secondary_structure, run.clashes, run.restraint_table(), run.leave_one_out()
run.traces(), run.replica_paths(), run.diagnostics()
assert run.rmsd_to(reference, step=1).size >= int(sys.argv[2])
"""


def measure(*words):
    """Seconds, and the peak of resident memory in GB."""
    began = time.perf_counter()
    with subprocess.Popen([sys.executable, *map(str, words)], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {words}")
    return time.perf_counter() - began, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", nargs="?", type=Path)
    parser.add_argument("--only", choices=["time", "memory"])
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        folder = Path(scratch, "run")
        if options.run:
            shutil.copytree(options.run, folder, ignore=shutil.ignore_patterns("*.pdb", "*.html"))
        else:
            need_ubiquitin()
            measure("-m", "remcmpi_launch", "run", *PAPER_DATA, "--out", folder, "--seed", 1, "--time", "5m")
        on_one_core()
        for command, limit in () if options.only == "memory" else (("summary", 3), ("report", 20)):
            seconds = min(measure("-m", "remcmpi_launch", command, folder)[0] for _ in range(2))
            target(f"{command} takes {seconds:.1f} s (under {limit})", seconds < limit)
        if options.only != "time":
            lengthen(folder, DRAWS)
            seconds, peak = measure("-c", ANALYSIS, folder, DRAWS)
            target(f"a million draws are analysed in {peak:.2f} GB (under 2), and {seconds:.0f} s", peak < 2)
    finish()


if __name__ == "__main__":
    main()
