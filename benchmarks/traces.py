"""Fit force-spectroscopy traces with the real command, on two ranks. Usage: traces.py FOLDER [CASE ...] [OPTION ...]

The cases are low, high, default, reference, riboswitch14, riboswitch15 and drift. A fit takes up to 10 minutes, and a
finished one in FOLDER/CASE is reused. Any options, such as --simulations 600, go to `smfs fit`.
"""

import json
import shutil
import sys
import time
from functools import partial
from itertools import takewhile
from pathlib import Path

import common
import numpy as np
from euler import euler_trace
from jobs import remcmpi

SMFS = common.SHARED / "data" / "smfs"
FRAMES, RATE, STEPS = 200_000, 20, 100  # as in the references
STIFFNESS, HALF_DISTANCE = 3.0, 1.5


def quartic(u):
    return 3 * (u * u - 1) ** 2


def parabolas(u):
    return 6 * np.where(abs(u) <= 0.5, -2 * u * u, 2 * (abs(u) - 1) ** 2 - 1)


def shared(name):
    if not (SMFS / name).exists():
        sys.exit(f"This case needs {SMFS / name}")
    return SMFS / name


def saved(name, values):
    np.save(path := FOLDER / f"{name}.npy", values)
    return path


def by_euler(knots, heights, seed):
    return euler_trace(knots, heights, STIFFNESS, 1, 1, FRAMES, 1 / RATE, STEPS, np.random.default_rng(seed))


def summary(out):
    return json.loads(remcmpi("summary", out, "--json").stdout)


def timed(*words):
    start = time.monotonic()
    remcmpi(*words, timeout=3600)
    return time.monotonic() - start


def fit(case, trace, *rate):
    """The summary, and the whole command's wall time, which is kept beside the fit."""
    out, record = FOLDER / case, FOLDER / f"{case}.seconds"
    if not (out / "result.npz").exists():
        record.unlink(missing_ok=True)
        resumed = out.exists()
        seconds = timed("smfs", "fit", trace, *rate, "--out", out, "--ranks", 2, "--seed", 1, "--resume", *OPTIONS)
        if not resumed:
            record.write_text(f"{seconds:.1f}\n")
    figures = summary(out)
    return figures, float(record.read_text()) if record.exists() else figures["seconds"]


def infer(case, values):
    shutil.rmtree(out := FOLDER / case, ignore_errors=True)
    seconds = timed("smfs", "infer", FOLDER / "reference", saved(case, values), "--out", out, "--seed", 1)
    return summary(out), seconds


def interval(value):
    return f"{value['mean']:.3g} ({value['low']:.3g} to {value['high']:.3g})"


def show(case, figures, seconds):
    print(f"\n{case}: {seconds:.1f} s. {figures['verdict']}")
    print(*(f"  {line}\n" for key in ("failures", "warnings", "notes") for line in figures[key]), sep="", end="")
    print("  p-values:", ", ".join(f"{name} {p:.2g}" for name, p in figures["aspects"].items()))
    for barrier in figures["barriers"]:
        counts = f"{barrier['transitions']} transitions, {interval(barrier['expected_transitions'])} expected"
        print(f"  barrier at {barrier['position']['mean']:.4g}: {interval(barrier['height'])} kT; {counts}")
    print(f"  stiffness {interval(figures['linker_stiffness'])}")
    print("  diffusion:", ", ".join(f"{name} {interval(value)}" for name, value in figures["diffusion"].items()))


def check_training(case, figures, seconds):
    coverage = figures["coverage"]
    shares = {name: each[coverage["levels"].index(0.9)] for name, each in coverage["shares"].items()}
    listed = ", ".join(f"{name} {share:.1%}" for name, share in shares.items())
    common.target(f"{case}: under 10 minutes: {seconds:.0f} s, {figures['simulations']:,} simulations", seconds < 600)
    common.target(
        f"{case}: 90% intervals cover 85 to 95% of {coverage['simulations']} simulations: {listed}",
        all(0.85 <= share <= 0.95 for share in shares.values()),
    )


def check_barrier(case, figures, truth):
    highest = max((barrier["height"] for barrier in figures["barriers"]), key=lambda each: each["mean"], default=None)
    common.target(f"{case}: the model fits", figures["fits_data"])
    common.target(
        f"{case}: barrier within 1 kT of {truth:g}: {interval(highest) if highest else 'none'}",
        bool(highest) and abs(highest["mean"] - truth) <= 1,
    )


def known(case, trace, barrier, stiffness, *rate):
    figures, seconds = fit(case, trace, *rate)
    show(case, figures, seconds)
    check_training(case, figures, seconds)
    check_barrier(case, figures, barrier)
    found = figures["linker_stiffness"]
    common.target(
        f"{case}: stiffness within 20% of {stiffness:g}: {interval(found)}", abs(found["mean"] / stiffness - 1) <= 0.2
    )


def double_well(case, profile, barrier):
    x = np.linspace(-3, 3, 601) * HALF_DISTANCE  # so dense that the spline is the profile
    known(case, saved(case, by_euler(x, profile(x / HALF_DISTANCE), seed=1)), barrier, STIFFNESS, "--rate", RATE)


def default():
    if not (trace := FOLDER / "default.csv").exists():
        remcmpi("smfs", "simulate", "--out", trace, "--seed", 1)
    known("default", trace, 4.0, 0.32)


def reference_trace():
    return np.load(shared("reference/doublewell.npz"))["q_first200k"]


def reference():
    known("reference", saved("reference", reference_trace()), 4.0, STIFFNESS, "--rate", RATE)


def riboswitch(case, name):
    figures, seconds = fit(case, shared(name), "--rate", 10_000)
    show(case, figures, seconds)
    check_training(case, figures, seconds)
    remcmpi("report", FOLDER / case)
    common.target(f"{case}: a report in {FOLDER / case}", (FOLDER / case / "report.html").exists())


def drift():
    fit("reference", saved("reference", values := reference_trace()), "--rate", RATE)
    drifting = saved("drift", values + np.linspace(0, 2 * values.std(), len(values)))
    figures, seconds = fit("drift", drifting, "--rate", RATE, "--time", "1m")
    show("drift, by two standard deviations", figures, seconds)
    common.target("drift: flagged as not fitting", not figures["fits_data"])

    model = json.loads(shared("reference/params.json").read_text())["cases"]["doublewell"]
    figures, seconds = infer("clean", by_euler(np.array(model["knot_x"]), np.array(model["knot_G"]), seed=2))
    show("clean, another trace of the reference's model", figures, seconds)
    check_barrier("clean", figures, 4.0)


CASES = {
    "low": partial(double_well, "low", quartic, 3.0),
    "high": partial(double_well, "high", parabolas, 6.0),
    "default": default,
    "reference": reference,
    "riboswitch14": partial(riboswitch, "riboswitch14", "woodside_Mol3_8_Ext_14.txt"),
    "riboswitch15": partial(riboswitch, "riboswitch15", "woodside_Mol3_9_Ext_15.txt"),
    "drift": drift,
}

WORDS = list(takewhile(lambda word: not word.startswith("-"), sys.argv[1:]))
if not WORDS or set(WORDS[1:]) - set(CASES):
    sys.exit(__doc__)
FOLDER, OPTIONS = Path(WORDS[0]), sys.argv[1 + len(WORDS) :]
FOLDER.mkdir(parents=True, exist_ok=True)
for case in WORDS[1:] or CASES:
    CASES[case]()
common.finish()
