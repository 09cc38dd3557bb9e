"""numba's cache, for a copy of the package."""

import shutil
import sys
from contextlib import ExitStack

import pytest
from jobs import TESTS, TIMEOUT, finished, started

SCRIPT = """
import numpy as np
from remcmpi.sampler import tempering as t
terms = t.Terms(*np.array([[1.0], [0], [1], [0], [0], [0], [-1], [0]]))
print(t.log_density(terms, 1, np.array([4.0])), sum(t._fill_log_density.stats.cache_hits.values()))
"""


@pytest.fixture
def copy(tmp_path):
    shutil.copytree(TESTS.parent / "remcmpi", tmp_path / "remcmpi", ignore=shutil.ignore_patterns("__pycache__"))
    return {"cwd": tmp_path, "env": {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}}


def run(copy):
    return finished(sys.executable, "-c", SCRIPT, **copy).stdout.split()


def test_many_fill_it_at_once_and_nothing_is_written_to_the_install(copy):
    before = set((copy["cwd"] / "remcmpi").rglob("*"))
    with ExitStack() as stack:
        jobs = [stack.enter_context(started(sys.executable, "-c", SCRIPT, **copy)) for _ in range(4)]
        assert [job.communicate(timeout=TIMEOUT)[0].split()[0] for job in jobs] == ["-2.0"] * 4
    assert run(copy) == ["-2.0", "1"]
    assert set((copy["cwd"] / "remcmpi").rglob("*")) == before


def test_a_change_to_another_file_is_never_stale(copy):
    assert run(copy) == ["-2.0", "0"]
    with (copy["cwd"] / "remcmpi" / "compiled" / "vectors.py").open("a") as file:
        file.write("# upgraded\n")
    assert run(copy) == ["-2.0", "0"]


def test_it_works_with_nowhere_to_write(copy):
    (copy["cwd"] / "cache").write_text("a file, so that not even root can make the folder")
    assert run(copy) == ["-2.0", "0"]
