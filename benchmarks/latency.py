"""What a user waits for: `--help`, `status`, and the compiling in the first run after installing."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import common
from jobs import remcmpi, write_peptide


def seconds(*words, **keywords):
    start = time.monotonic()
    said = remcmpi(*words, **keywords).stderr
    return time.monotonic() - start, said


with TemporaryDirectory() as name:
    folder, cold = Path(name), {"NUMBA_CACHE_DIR": f"{name}/cache"}
    run = "run", *write_peptide(folder), "--seed", 1, "--warmup", 20, "--sweeps", 20, "--ranks", 1
    (first, said), (second, _) = (seconds(*run, "--out", folder / out, env=cold) for out in "ab")
    common.target(f"under 40 s of compiling: {first - second:.0f} s", first - second < 40)
    common.target("the first run says that it compiles", "compil" in said)
    for words, limit in (["--help"], 0.3), (["status", folder / "a"], 1):
        best = min(seconds(*words)[0] for _ in range(5))
        common.target(f"{words[0]} under {limit} s: {best:.2f} s", best < limit)
common.finish()
