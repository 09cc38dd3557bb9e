"""Peak memory of a short run and of one ten times as long, in each store."""

import sys
from tempfile import TemporaryDirectory

import common
from jobs import finished

SCRIPT = """
import resource, sys, remcmpi
from models import unit_normal
model = remcmpi.Model([remcmpi.Parameter("x", 100)], log_prior=unit_normal)
remcmpi.sample(model, sys.argv[1], store=sys.argv[2], sweeps=int(sys.argv[3]), seed=1).summary()
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
"""


def megabytes(store, sweeps):
    with TemporaryDirectory() as folder:
        return float(finished(sys.executable, "-c", SCRIPT, folder, store, sweeps, timeout=600).stdout)


megabytes("zarr", 10)  # fills numba's cache
for store in "zarr", "hdf5":
    short, long = megabytes(store, 25_000), megabytes(store, 250_000)
    common.target(f"{store}: {short:.0f} MB for 160 MB of samples, {long:.0f} MB for 1,600", long < 1.1 * short)
common.finish()
