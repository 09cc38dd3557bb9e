"""Effective samples a CPU second beside Eryn and nutpie, on one core. Warm-up counts; compilation stands apart."""

import logging
import time

import common

common.on_one_core()

import numpy as np
import nutpie
import pymc
from eryn.ensemble import EnsembleSampler
from eryn.prior import ProbDistContainer, uniform_dist
from models import ess
from numba import njit

from remcmpi import Model, Parameter, sample

SEEDS = 1, 2, 3
SIZE, BOX = 32, 10.0  # Eryn needs a prior; this box leaves the mixture whole
WIDTHS = np.geomspace(0.01, 1.0, 100)
CURVATURES = -(WIDTHS**-2)


def timed(function, *args, **keywords):
    start = time.process_time()
    return function(*args, **keywords), time.process_time() - start


def mode_ess(upper):
    """From which mode each chain is in (chains, draws). Their mean is judged, since Eryn's walkers are coupled."""
    share = upper.mean(0)
    return 0.21 * ess(share.reshape(2, -1))[0] / share.var() if share.var() else 0.0


def worst_ess(x):
    """Of the means, which antithetic trajectories flatter, and of the variances."""
    return np.array([ess(x).min(), ess(x**2).min()])


@njit
def mixture(x):
    low, high = np.log(0.3) - 0.5 * np.sum((x + 1) ** 2), np.log(0.7) - 0.5 * np.sum((x - 1) ** 2)
    total = np.logaddexp(low, high)
    return total, (1 - 2 * np.exp(low - total)) - x


def many_mixtures(x):
    return np.logaddexp(np.log(0.3) - 0.5 * ((x + 1) ** 2).sum(1), np.log(0.7) - 0.5 * ((x - 1) ** 2).sum(1))


@njit
def gaussian(x):
    gradient = x * CURVATURES
    return 0.5 * (x @ gradient), gradient


def ours(model, sweeps, measure):
    """With default settings. The first call compiles the model; later ones find it compiled."""
    compiling = timed(sample, model, warmup=0, sweeps=1)[1]
    rates = []
    for seed in SEEDS:
        result, seconds = timed(sample, model, seed=seed, sweeps=sweeps)
        rates.append(measure(result["x"]) / seconds)
    return np.median(rates, 0), compiling


np.in1d = np.isin  # noqa: NPY201 - Eryn still calls it


def eryn(walkers, temperatures, hottest, seed, burn=1000, steps=4000):
    np.random.seed(seed)  # noqa: NPY002
    prior = ProbDistContainer({k: uniform_dist(-BOX, BOX) for k in range(SIZE)})
    betas = np.geomspace(1, 1 / hottest, temperatures)
    sampler = EnsembleSampler(walkers, SIZE, many_mixtures, prior, tempering_kwargs={"betas": betas}, vectorize=True)
    start = np.random.default_rng(seed).uniform(-2, 2, (temperatures, walkers, SIZE))
    seconds = timed(sampler.run_mcmc, start, steps // 4, burn=burn, thin_by=4)[1]
    return mode_ess(sampler.get_chain()["model_0"][:, 0, :, 0].mean(-1).T > 0) / seconds


def with_nutpie():
    logging.getLogger("pymc").setLevel(logging.ERROR)
    with pymc.Model() as model:
        pymc.Normal("x", 0.0, WIDTHS)
    compiled, compiling = timed(nutpie.compile_pymc_model, model)
    rates = []
    for seed in SEEDS:
        options = {"draws": 40_000, "chains": 4, "cores": 1, "seed": seed, "progress_bar": False, "save_warmup": False}
        trace, seconds = timed(nutpie.sample, compiled, **options)
        rates.append(worst_ess(trace.posterior["x"].values) / seconds)
    return np.median(rates, 0), compiling


def report(name, rates, compiling):
    shown = ", and of squares ".join(f"{rate:,.0f}" for rate in np.atleast_1d(rates))
    print(f"  {name:8} {shown} effective samples a second; {compiling:.1f} s to compile", flush=True)
    return np.atleast_1d(rates)[0]


print("0.3 N(-1, I) + 0.7 N(+1, I) in 32 dimensions: the mode")
model = Model([Parameter("x", SIZE)], log_likelihood=mixture)
mine = report("remcmpi", *ours(model, 80_000, lambda x: mode_ess(x.mean(-1) > 0)))
best = max([(66, 8, 16), (256, 6, 8), (256, 8, 16), (256, 12, 16)], key=lambda setup: eryn(*setup, seed=0))
theirs = report("Eryn", np.median([eryn(*best, seed) for seed in SEEDS]), 0)
print("  Eryn's best walkers, temperatures and hottest:", best)
common.target(f"at least 5 times Eryn: {mine / theirs:.1f}", mine >= 5 * theirs)

print("A normal in 100 dimensions, of widths 0.01 to 1: the worst coordinate")
mine = report("remcmpi", *ours(Model([Parameter("x", 100)], log_prior=gaussian), 20_000, worst_ess))
theirs = report("nutpie", *with_nutpie())
common.target(f"at least twice nutpie: {mine / theirs:.1f}", mine >= 2 * theirs)
common.finish()
