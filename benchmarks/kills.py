"""kill -9 a run at random moments, resume it, and compare with an undisturbed one: kills.py [KILLS]

The runs checkpoint many times a second, so that kills also land inside commits. Each kill gets a new folder.
"""

import json
import random
import sys
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import common
from jobs import TESTS, remcmpi, started, sweeps_done, wait_for, write_peptide
from models import same_samples

from remcmpi import resume_structure
from remcmpi_analysis import status

KILLS = int(sys.argv[1]) if len(sys.argv) > 1 else 50
RESTLESS = sys.executable, TESTS / "restless.py"

with TemporaryDirectory() as name:
    scratch, rng = Path(name), random.Random(0)
    words = "run", *write_peptide(scratch), "--seed", 1, "--replicas", 8, "--warmup", 100, "--sweeps", 250
    remcmpi(*words, "--out", scratch / "whole")
    for store in "zarr", "hdf5":
        stages, same = Counter(), 0
        while stages.total() < KILLS:
            folder, ranks = scratch / f"{store}{rng.getrandbits(64)}", rng.choice([None, 2])
            with started(
                *RESTLESS, *words, "--out", folder, "--store", store, "--ranks", ranks or 1, ranks=ranks
            ) as job:
                passed = rng.randrange(-20, 300)
                wait_for(lambda folder=folder, passed=passed: sweeps_done(folder) >= max(passed, 0), job)
                time.sleep(rng.uniform(0, 0.05))
                job.kill()
                job.communicate()
            while (state := status(folder))["running"]:
                time.sleep(0.01)
            if not state["ending"]:  # or the kill came too late to count
                stages["sampling" if state["warm"] else "warm-up" if state["warmup_sweeps"] else "start"] += 1
                same += same_samples(scratch / "whole", resume_structure(folder))
        common.target(
            f"{store}: {same} of {KILLS} resumed to identical samples; killed in {json.dumps(stages)}", same == KILLS
        )
common.finish()
