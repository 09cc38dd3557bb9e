"""The linker model's integrator on one core: its speed beside a plain scalar loop, and its accuracy."""

import sys
import time

import common

common.on_one_core()

import numpy as np
from euler import euler_trace
from linkers import CASES, REFERENCE_EDGES, REFERENCES, beside_reference, exact_shares, reference

from remcmpi.smfs.integrator import ABREAST, simulate, steps_per_frame

STEPS = 400_000  # of each trace


def best(work, *arguments):
    """Seconds, the least of five repeats, of which the first compiles."""
    times = []
    for _ in range(5):
        start = time.process_time()
        traces = work(*arguments)
        times.append(time.process_time() - start)
    assert np.isfinite(traces).all()
    return min(times)


def speed(models, interval):
    """Both take the same steps. Ours fills a buffer, as it does in a fit, and the loop makes one long trace."""
    steps, rng = int(steps_per_frame(models, interval)[0]), np.random.default_rng(1)
    frames, one = STEPS // steps, [field[0] for field in models[1:]]
    ours = best(simulate, models, frames, interval, rng, np.empty(ABREAST * frames, np.float32)) / ABREAST
    plain = best(euler_trace, models.knots, *one, 8 * frames, interval, steps, rng) / 8
    millions = frames * steps / 1e6
    print(f"{steps:3} steps a frame: {millions / ours:4.0f} million steps a second; the loop, {millions / plain:.0f}")
    common.target(f"at least 8 times the scalar loop: {plain / ours:.1f}", plain / ours >= 8)


def agreement(case):
    found, exact = beside_reference(case), exact_shares(reference(case)[0].take(slice(1)), REFERENCE_EDGES)[0]
    ours, theirs = found["histogram"]
    pairs = {"ours to theory": ours.mean(0) - exact, "ours to reference": ours.mean(0) - theirs}
    pairs["reference to theory"] = theirs - exact
    print(f"\n{case}: total variation,", ", ".join(f"{name} {abs(gap).sum() / 2:.4f}" for name, gap in pairs.items()))
    ratios = found["displacements"][0] / found["displacements"][1]
    for lag, mean, scatter in zip(reference(case)[2]["msd_full"], ratios.mean(0), ratios.std(0), strict=True):
        print(f"  mean squared displacement at lag {lag:>6}: {mean:.4f} of the reference; a trace's sd {scatter:.4f}")
    for name, (ours, theirs) in found.items():
        filled = ours.mean(0) > 1e-4  # emptier bins do not scatter normally
        worst = (abs(theirs - ours.mean(0))[filled] / ours.std(0, ddof=1)[filled]).max()
        common.target(f"{case}: the reference's {name} within 4 sd of our traces': {worst:.1f}", worst < 4)


if not REFERENCES.is_dir():
    sys.exit(f"This needs the published simulator's traces in {REFERENCES}")
models, interval, _ = reference("doublewell")
for factor in 0.2, 1, 50:
    speed(models, factor * interval)
for case in CASES:
    agreement(case)
common.finish()
