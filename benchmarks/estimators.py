"""Two moons and SLCP at 10,000 simulations, beside the sbi package and, for SLCP, our own exact sampler.

The score is sbi's classifier two-sample test against the reference posterior: 0.5 is perfect and 1 is worst.
Usage: estimators.py [SEED] [PICTURE.png]
"""

from common import SHARED, finish, on_one_core, target

on_one_core()

import contextlib
import io
import sys
import tempfile
import time

import numpy as np
import torch
from matplotlib.figure import Figure
from sbi.inference import NPE
from sbi.neural_nets import MAFConfig, NSFConfig
from sbi.utils import BoxUniform
from sbi.utils.metrics import c2st
from simulators import TASKS, exact_slcp, known, uniform_prior

from remcmpi.sbi import train

SIMULATIONS, DRAWS = 10_000, 5_000
SEED = int(sys.argv[1]) if sys.argv[1:] else 1


def ours(task, observation):
    simulator, size, bound = TASKS[task]
    estimator = train(simulator, uniform_prior(size, bound), simulations=SIMULATIONS, seed=SEED)
    return estimator.sample(observation, DRAWS, SEED)


def peer(task, observation, density):
    simulator, size, bound = TASKS[task]
    torch.manual_seed(SEED)
    prior = BoxUniform(-bound * torch.ones(size), bound * torch.ones(size))
    theta = prior.sample((SIMULATIONS,))
    x = torch.tensor(simulator(theta.numpy(), np.random.default_rng(SEED)), dtype=torch.float32)
    with tempfile.TemporaryDirectory() as logs, contextlib.chdir(logs), contextlib.redirect_stdout(io.StringIO()):
        inference = NPE(prior, density, show_progress_bars=False)
        inference.append_simulations(theta, x).train()
    observed = torch.tensor(observation, dtype=torch.float32)
    return inference.build_posterior().sample((DRAWS,), observed, show_progress_bars=False).numpy()


def exact(task, observation):
    return np.random.default_rng(SEED).permutation(exact_slcp(observation, seed=SEED, ess=10_000))[:DRAWS]


def draw(picture, panels):
    figure = Figure((11, 2.5), layout="constrained")
    for axes, (name, draws) in zip(figure.subplots(1, len(panels), sharey=True), panels.items(), strict=True):
        axes.plot(draws[:, 2], draws[:, 3], ".", ms=1, alpha=0.3, color="#24608f")
        axes.set(title=name, xlabel="θ3", xlim=(-3, 3), ylim=(-3, 3))
    figure.axes[0].set_ylabel("θ4")
    figure.savefig(picture, dpi=80)


for task in TASKS:
    observation, reference = known(SHARED / "data" / "sbibm", task)
    methods = {
        "remcmpi, flow": ours,
        "sbi, spline flow": lambda *given: peer(*given, NSFConfig()),
        "sbi, default": lambda *given: peer(*given, MAFConfig()),
    } | ({"remcmpi, exact": exact} if task == "slcp" else {})
    panels, scores, seconds = {"reference": reference[:DRAWS]}, {}, {}
    for name, method in methods.items():
        began = time.process_time()
        panels[name] = method(task, observation)
        seconds[name] = time.process_time() - began
        scores[name] = float(c2st(*(torch.tensor(panels[key], dtype=torch.float32) for key in ("reference", name))))
        print(f"{task:10} {name:17} score {scores[name]:.3f}  {seconds[name]:6.1f} CPU s", flush=True)
    best = min("sbi, spline flow", "sbi, default", key=scores.get)
    target(f"{task}: as good as the better of sbi's, within 0.01", scores["remcmpi, flow"] <= scores[best] + 0.01)
    target(f"{task}: in half its time", seconds["remcmpi, flow"] <= seconds[best] / 2)
target("replica exchange reproduces SLCP's reference", scores["remcmpi, exact"] < 0.53)
if sys.argv[2:]:
    draw(sys.argv[2], panels)
finish()
