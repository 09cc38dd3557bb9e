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
SIZE, BOX = 32, 10.0
WIDTHS = np.geomspace(0.01, 1.0, 100)


def timed(function, *args, **keywords):
    start = time.process_time()
    return function(*args, **keywords), time.process_time() - start


def mode_ess(upper):
    """From which mode each chain is in (chains, draws). Their mean is judged, since Eryn's walkers are coupled."""
    share = upper.mean(0)
    return 0.21 * ess(share.reshape(2, -1))[0] / share.var() if share.var() else 0.0


@njit
def mixture(x):
    low, high = np.log(0.3) - 0.5 * np.sum((x + 1) ** 2), np.log(0.7) - 0.5 * np.sum((x - 1) ** 2)
    total = np.logaddexp(low, high)
    return total, (1 - 2 * np.exp(low - total)) - x


def many_mixtures(x):
    return np.logaddexp(np.log(0.3) - 0.5 * ((x + 1) ** 2).sum(1), np.log(0.7) - 0.5 * ((x - 1) ** 2).sum(1))


@njit
def gaussian(x):
    gradient = -x / WIDTHS**2
    return 0.5 * (x @ gradient), gradient


def ours(model, sweeps, measure):
    """With default settings. The first call compiles the model; later ones find it compiled."""
    compiling = timed(sample, model, warmup=0, sweeps=1)[1]
    rates = []
    for seed in SEEDS:
        result, seconds = timed(sample, model, seed=seed, sweeps=sweeps)
        rates.append(measure(result["x"]) / seconds)
    return np.median(rates), compiling


def eryn(temperatures, hottest, seed, burn=1000, steps=4000):
    np.random.seed(seed)  # noqa: NPY002
    prior = ProbDistContainer({k: uniform_dist(-BOX, BOX) for k in range(SIZE)})
    betas = np.geomspace(1, 1 / hottest, temperatures)
    sampler = EnsembleSampler(
        2 * SIZE + 2, SIZE, many_mixtures, prior, tempering_kwargs={"betas": betas}, vectorize=True
    )
    start = np.random.default_rng(seed).uniform(-2, 2, (temperatures, 2 * SIZE + 2, SIZE))
    seconds = timed(sampler.run_mcmc, start, steps // 4, burn=burn, thin_by=4)[1]
    return mode_ess(sampler.get_chain()["model_0"][:, 0, :, 0].mean(-1).T > 0) / seconds


def with_nutpie():
    logging.getLogger("pymc").setLevel(logging.ERROR)
    with pymc.Model() as model:
        pymc.Normal("x", 0.0, WIDTHS)
    compiled, compiling = timed(nutpie.compile_pymc_model, model)
    rates = []
    for seed in SEEDS:
        options = {
            "draws": 20_000,
            "chains": 4,
            "cores": 1,
            "seed": seed,
            "progress_bar": False,
            "save_warmup": False,
        }
        trace, seconds = timed(nutpie.sample, compiled, **options)
        rates.append(ess(trace.posterior["x"].values).min() / seconds)
    return np.median(rates), compiling


def report(name, rate, compiling):
    print(f"  {name:8} {rate:9,.0f} effective samples a second; {compiling:4.1f} s to compile", flush=True)
    return rate


print("0.3 N(-1, I) + 0.7 N(+1, I) in 32 dimensions: the mode")
model = Model(
    [Parameter("x", SIZE, -BOX, BOX)], log_likelihood=mixture, start=lambda rng: rng.uniform(-2, 2, SIZE)
)
mine = report("remcmpi", *ours(model, 20_000, lambda x: mode_ess(x.mean(-1) > 0)))
best = max([(6, 8), (8, 16), (12, 32)], key=lambda ladder: eryn(*ladder, seed=0))
theirs = report("Eryn", np.median([eryn(*best, seed) for seed in SEEDS]), 0)
common.target(
    f"at least 5 times Eryn on the best of three ladders, {best}: {mine / theirs:.1f}", mine >= 5 * theirs
)

print("A normal in 100 dimensions, of widths 0.01 to 1: the worst coordinate")
mine = report(
    "remcmpi", *ours(Model([Parameter("x", 100)], log_prior=gaussian), 10_000, lambda x: ess(x).min())
)
theirs = report("nutpie", *with_nutpie())
common.target(f"at least twice nutpie: {mine / theirs:.1f}", mine >= 2 * theirs)
common.finish()
