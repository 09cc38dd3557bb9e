"""Run a simulator on all ranks. Each block has a stream of its own, so the ranks' number changes nothing."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from remcmpi.errors import InputError
from remcmpi.sampler.ranks import world
from remcmpi.sbi.journal import Journal
from remcmpi.sbi.plan import SIMULATE, Plan
from remcmpi.sbi.prior import Prior, Values
from remcmpi.store.folder import Column, Layout

Simulator = Callable[[Values, np.random.Generator], ArrayLike]
Pairs = tuple[Values, np.ndarray]  # parameters (n, P), and what was simulated from them (n, ...)

_COMMIT_SECONDS, _COMMIT_BYTES = 2.0, 2**28
FEWEST = 50  # usable simulations


def simulated(simulator: Simulator, prior: Prior, count: int, rng: np.random.Generator) -> Pairs:
    theta = prior.sample(rng, count)
    with np.errstate(over="ignore"):
        x = np.asarray(simulator(theta.copy(), rng), np.float32)
    if x.shape[:1] != (count,) or not x.size:
        raise InputError(f"the simulator gave shape {x.shape} for {count} rows of parameters; it must give a row each")
    return theta, x if x.ndim > 1 else x[:, None]


def valid(x: np.ndarray) -> np.ndarray:
    return np.isfinite(x).all(axis=tuple(range(1, x.ndim)))


def fresh(simulator: Simulator, prior: Prior, plan: Plan, count: int, *keys: int) -> Pairs:
    """On every rank: the valid ones of `count` simulations that are not stored."""
    pairs = _shared(simulator, prior, plan, count, range(-(-count // plan.block)), keys)
    theta, x = world().on_root(lambda: _enough(*pairs))
    return theta, x


def store_round(journal: Journal, simulator: Simulator, prior: Prior, time_share: Callable[[], float]) -> None:
    """Simulate this round's share, or as much of it as its time allows."""
    plan, standing, ranks = journal.plan, journal.standing, journal.ranks
    count = len(range(standing.round, plan.simulations, plan.rounds))
    total, at_once = -(-count // plan.block), ranks.size
    while standing.stage == "simulating":
        before, blocks = standing.seconds, range(standing.blocks, min(standing.blocks + at_once, total))
        theta, x = _shared(simulator, prior, plan, count, blocks, (SIMULATE, standing.round))
        rows = {"theta": theta, "x": x, "valid": valid(x), "round": np.full(len(x), standing.round, np.int16)}
        made, failed, size = ranks.on_root(lambda: _begin(journal, rows, prior.names))  # noqa: B023
        standing.blocks = blocks.stop
        standing.simulations, standing.failed = standing.simulations + made, standing.failed + failed
        journal.tick()
        growth = min(_COMMIT_SECONDS / max(standing.seconds - before, 1e-6), _COMMIT_BYTES / size, 16)
        at_once = ranks.size * max(1, math.floor(at_once / ranks.size * growth))
        standing.share = max(blocks.stop / total, time_share() if blocks.stop * plan.block >= 4 * FEWEST else 0)
        if standing.share >= 1:
            journal.enter("training")
        journal.commit(rows)


def _begin(journal: Journal, rows: dict[str, np.ndarray], names: list[str]) -> tuple[int, int, int]:
    dims = {"theta": ("parameter",), "x": tuple(f"x_{k}" for k in range(rows["x"].ndim - 1))}
    columns = {name: Column(dims.get(name, ()), each.shape[1:], each.dtype.name) for name, each in rows.items()}
    journal.writer.begin(Layout(columns, {"parameter": names}))
    return len(rows["x"]), int((~rows["valid"]).sum()), rows["x"].nbytes


def _shared(simulator: Simulator, prior: Prior, plan: Plan, count: int, blocks: range, keys: Sequence[int]) -> Pairs:
    """These blocks of `count` simulations, in order, on rank 0. The other ranks get none."""
    ranks = world()

    def mine() -> dict[int, Pairs]:
        sizes = {k: min(plan.block, count - k * plan.block) for k in blocks[ranks.rank :: ranks.size]}
        return {k: simulated(simulator, prior, size, plan.rng(*keys, k)) for k, size in sizes.items()}

    made = {k: pairs for part in ranks.collect(ranks.agree(mine)) for k, pairs in part.items()}
    shapes = ranks.on_root(lambda: sorted({x.shape[1:] for _, x in made.values()}))
    if len(shapes) > 1:
        raise InputError(f"the simulator must always give one shape, but gave {shapes[0]} and {shapes[1]}")
    if not ranks.root:
        return np.empty((0, len(prior.names))), np.empty((0, 1), np.float32)
    return np.concatenate([made[k][0] for k in blocks]), np.concatenate([made[k][1] for k in blocks])


def _enough(theta: Values, x: np.ndarray) -> Pairs:
    kept = valid(x)
    require_usable(int(kept.sum()), len(x))
    return theta[kept], x[kept]


def require_usable(usable: int, count: int) -> None:
    if usable < FEWEST:
        raise InputError(f"only {usable} of {count:,} simulations are free of NaN and infinity; narrow the prior")
