"""`remcmpi demo` outside the checkout: from a wheel with MPICH, and from a git URL without MPI. installs.py [PYTHON]"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import common

PYTHON = sys.argv[1] if len(sys.argv) > 1 else sys.executable

with TemporaryDirectory() as name:
    scratch, url = Path(name), f"git+{common.ROOT.as_uri()}"
    subprocess.run([PYTHON, "-m", "pip", "wheel", "--quiet", "--no-deps", url], cwd=scratch, check=True)
    cases = {
        "a wheel, with MPICH": (f"{next(scratch.glob('*.whl'))}[mpich]", {}, "on 2 ranks"),
        "a git URL, without MPI": (url, {"MPI4PY_LIBMPI": str(scratch / "absent.so")}, "on 1 rank"),
    }
    for number, (case, (requirement, settings, expected)) in enumerate(cases.items()):
        programs = scratch / str(number) / "bin"
        subprocess.run([PYTHON, "-m", "venv", programs.parent], check=True)
        subprocess.run([programs / "pip", "install", "--quiet", requirement], check=True)
        words = [programs / "remcmpi", "demo", *([] if settings else ["--ranks", "2"])]
        done = subprocess.run(words, cwd=scratch, env=os.environ | settings, capture_output=True, text=True)
        met = done.returncode == 0 and "Converged:" in done.stdout and expected in done.stderr
        common.target(case if met else f"{case}: {done.stderr}", met)
common.finish()
