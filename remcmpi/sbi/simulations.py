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
    x = as_numbers(simulator(theta.copy(), rng), "what the simulator gives")
    if x.shape[:1] != (count,) or not x.size:
        raise InputError(f"the simulator gave shape {x.shape} for {count} rows of parameters; it must give a row each")
    return theta, x if x.ndim > 1 else x[:, None]


def as_numbers(values: ArrayLike, what: str) -> np.ndarray:
    """In float32, where whatever is too large becomes infinite."""
    try:
        with np.errstate(over="ignore"):
            return np.asarray(values, np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be an array of numbers: {error}") from None


def held_to(shape: tuple[int, ...], simulator: Simulator) -> Simulator:
    """The same simulator, but it raises an error if a simulation has another shape."""

    def held(theta: Values, rng: np.random.Generator) -> np.ndarray:
        x = as_numbers(simulator(theta, rng), "what the simulator gives")
        if (x.shape[1:] or (1,)) != shape:
            raise InputError(f"the simulator must always give one shape, but gave {shape} and {x.shape[1:]}")
        return x

    return held


def valid(x: np.ndarray) -> np.ndarray:
    return np.isfinite(x).all(axis=tuple(range(1, x.ndim)))


def usable(prior: Prior, theta: Values, x: np.ndarray) -> np.ndarray:
    """Which pairs can be learnt from. Rounding may put a draw on its truncation's edge, which is infinitely far."""
    return valid(x) & valid(prior.free(theta))


def fresh(simulator: Simulator, prior: Prior, plan: Plan, count: int, *keys: int) -> Pairs:
    """On every rank: the valid ones of `count` simulations that are not stored."""
    pairs = _shared(simulator, prior, plan, count, range(-(-count // plan.block)), keys)
    theta, x = world().on_root(lambda: _enough(prior, *pairs))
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
        late = time_share() if blocks.stop * plan.block >= 4 * FEWEST else 0
        standing.share = min(max(blocks.stop / total, late), 1.0)
        journal.report()
        if standing.share == 1:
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
    if not ranks.root:
        return np.empty((0, len(prior.names))), np.empty((0, 1), np.float32)
    return np.concatenate([made[k][0] for k in blocks]), np.concatenate([made[k][1] for k in blocks])


def _enough(prior: Prior, theta: Values, x: np.ndarray) -> Pairs:
    kept = usable(prior, theta, x)
    require_usable(int(kept.sum()), len(x))
    return theta[kept], x[kept]


def require_usable(kept: int, count: int) -> None:
    if kept < FEWEST:
        raise InputError(f"only {kept} of {count:,} simulations are free of NaN and infinity; narrow the prior")
