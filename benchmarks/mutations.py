"""Break the sampler on purpose, in a copy, and show that the tests against exact answers notice."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import common

TESTS = "mixture_weights or two_data_sets or calibration or analytic or its_own_distribution"
MUTATIONS = {
    "the swap rule is too lenient": ("np.exp(min(gain, 0.0))", "np.exp(min(0.5 * gain, 0.0))"),
    "the gamma shape is off by a half": ("gamma(board.stream, shape)", "gamma(board.stream, shape + 0.5)"),
    "a swap ignores the partner's rung": ("other[2 * len(board.terms.size) :]", "other"),
    "weights are drawn before the swaps": ("            swap_rows(board.reports, a, a + 1)\n", ""),
}

for name, (right, wrong) in MUTATIONS.items():
    with TemporaryDirectory() as folder:
        for part in "remcmpi", "tests":
            shutil.copytree(common.ROOT / part, Path(folder, part))
        source = Path(folder, "remcmpi/sampler/exchange.py")
        assert source.read_text().count(right) == 1
        source.write_text(source.read_text().replace(right, wrong))
        environment = os.environ | {"PYTHONPATH": "tests", "NUMBA_CACHE_DIR": folder}
        words = (
            sys.executable,
            "-m",
            "pytest",
            "-q",
            "-rf",
            "tests/sampler",
            "tests/structure/test_unfolding.py",
            "-k",
            TESTS,
        )
        out = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True).stdout
    failed = re.findall(r"^FAILED \S+::(\S+)", out, re.MULTILINE)
    common.target(f"{name}: caught by {', '.join(failed)}", bool(failed) and "AssertionError" in out)
common.finish()
