"""The cost of a gradient over a whole real run of ubiquitin, beside steps of OpenMM and GROMACS, on one core."""

import time
from tempfile import TemporaryDirectory

import common

common.on_one_core()
common.need_ubiquitin()

import gromacs_peer
import openmm
import openmm_peer
from openmm_peer import INPUTS, MODEL

from remcmpi import determine_structure, resume_structure
from remcmpi.structure.problem import DataOptions, read_problem
from remcmpi_analysis import Ensemble


def ours(folder):
    """Microseconds a gradient: from the files to convergence, and then in sampling alone."""
    with TemporaryDirectory() as scratch:  # fills numba's cache
        determine_structure(INPUTS, scratch, seed=0, warmup=40, sweeps=10, **MODEL).summary()
    start = time.process_time()
    run = determine_structure(INPUTS, folder, seed=1, **MODEL)
    middle, gradients = time.process_time(), run.store.progress["gradients"]
    more = resume_structure(folder, sweeps=run.sweeps + 1000).store.progress["gradients"] - gradients
    return 1e6 * (middle - start) / gradients, 1e6 * (time.process_time() - middle) / more


def compare(name, step, gradient, times):
    print(f"{name:23} {step:6.1f} us a step")
    common.target(f"at least {times} times {name}: {step / gradient:.1f}", step / gradient >= times)


with TemporaryDirectory() as folder:
    whole, sampling = ours(folder)
    problem, points = read_problem(INPUTS, DataOptions(**MODEL)), Ensemble(folder).models(1)[0]
print(f"remcmpi, whole run      {whole:6.1f} us a gradient")
print(f"remcmpi, sampling alone {sampling:6.1f} us a gradient")
slower = max(whole, sampling)
compare(f"OpenMM {openmm.__version__}", openmm_peer.step_microseconds(problem, points), slower, times=9)
if gromacs_peer.GMX:
    compare(f"GROMACS {gromacs_peer.version()}", gromacs_peer.step_microseconds(problem, points), slower, times=5)
else:
    print(gromacs_peer.SKIPPED)
common.finish()
