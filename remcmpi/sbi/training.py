"""Train an estimator, alone or on every rank of an MPI job."""

import copy
import json
import time as clock
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import nn

from remcmpi.errors import InputError
from remcmpi.runs.jobs import as_job, chosen_seed
from remcmpi.runs.opening import Provenance
from remcmpi.sampler.ranks import world
from remcmpi.sbi.batches import Stored, Streamed
from remcmpi.sbi.checks import central, coverage, ranks_among
from remcmpi.sbi.estimator import LEVEL, Estimator, Round, checked_observation
from remcmpi.sbi.folder import ESTIMATOR, VERSION
from remcmpi.sbi.journal import Journal, Report
from remcmpi.sbi.networks import Network, arrays_of, best_device, tensors_of
from remcmpi.sbi.optimising import optimise
from remcmpi.sbi.plan import CHECK, WEIGHTS, Plan
from remcmpi.sbi.prior import Box, Prior, Values
from remcmpi.sbi.simulations import Simulator, fresh, held_to, simulated, store_round
from remcmpi.store.archives import write_archive
from remcmpi.store.description import read_description, to_json
from remcmpi.store.folder import RunWriter, holds_run

Quantities = Callable[[Values], Mapping[str, np.ndarray]]

_TIME_WEIGHTS = {"simulating": 0.55, "training": 0.41, "checking": 0.04}
_CHECK_DRAWS = 199


class Problem(NamedTuple):
    simulator: Simulator
    prior: Prior
    observation: ArrayLike | None
    embedding: nn.Module | None
    quantities: Quantities | None


def train(
    simulator: Simulator,
    prior: Prior,
    out: str | Path | None = None,
    *,
    observation: ArrayLike | None = None,
    embedding: nn.Module | None = None,
    quantities: Quantities | None = None,
    resume: bool = False,
    progress: Report | None = None,
    provenance: Provenance = Provenance(),  # noqa: B008
    began: float | None = None,
    **choices: Any,
) -> Estimator:
    """Estimate the posterior of the prior's parameters, given what `simulator(theta, rng)` makes of (n, P) of them.

    Under mpiexec every rank calls this, and every rank gets the estimator. The other keywords are the fields of `Plan`.
    More than one of its `rounds` needs the `observation` to close in on. The coverage check takes in any derived
    `quantities(theta)`. With `resume`, a training that is already in the folder `out` goes on. SIGTERM, SIGUSR1 and
    Ctrl-C write a checkpoint and raise `Interrupted`. The `time` counts from `began`, on the monotonic clock.

    >>> from scipy import stats
    >>> noisy = lambda theta, rng: rng.normal(theta, 1)
    >>> estimator = train(noisy, Prior({"mean": stats.norm()}), simulations=2000, density="mixture", epochs=20, seed=1)
    >>> round(float(estimator.sample([2.0], seed=1).mean()))
    1
    """
    began, ranks, plan = began or clock.monotonic(), world(), Plan(**choices)
    problem = Problem(simulator, prior, observation, embedding, quantities)
    threads = torch.get_num_threads()
    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, threads)
        stack.enter_context(torch.random.fork_rng([]))
        signalled = stack.enter_context(as_job())
        torch.set_num_threads(1 if ranks.comm else threads)
        shape = ranks.on_root(lambda: _rehearse(problem, plan))
        problem = problem._replace(simulator=held_to(shape, simulator))
        facts = {
            "prior": prior.settings(),
            "shape": shape,
            "observation": np.asarray(observation) if plan.rounds > 1 else None,
            "embedding": None if embedding is None else sum(each.numel() for each in embedding.parameters()),
        }
        folder = ranks.on_root(lambda: Path(out or stack.enter_context(TemporaryDirectory())))
        writer = ranks.agree(
            lambda: stack.enter_context(_open(folder, choices, facts, provenance, resume)) if ranks.root else None
        )
        plan = Plan(**ranks.on_root(lambda: read_description(folder)["plan"]))
        estimator = _finish(Journal(writer, plan, signalled, progress, began), problem, shape, provenance)
    ranks.on_root(lambda: None)  # the others wait for the lock's release
    return estimator


def _rehearse(problem: Problem, plan: Plan) -> tuple[int, ...]:
    """Find what is wrong before a folder is made. Gives the shape of a simulation."""
    if not isinstance(problem.prior, Prior):
        raise InputError('the prior must be a Prior, such as Prior({"mean": scipy.stats.norm(0, 1)})')
    if not isinstance(problem.embedding, nn.Module | None):
        raise InputError("the embedding must be a torch.nn.Module")
    if plan.rounds > 1 and problem.observation is None:
        raise InputError("sequential rounds need the observation that they are to close in on")
    if plan.density == "histogram" and (len(problem.prior.names) > 1 or plan.rounds > 1):
        raise InputError("a histogram is for one parameter, and one round")
    shape = simulated(problem.simulator, problem.prior, 2, np.random.default_rng(0))[1].shape[1:]
    if problem.observation is not None:
        checked_observation(problem.observation, shape)
    if problem.quantities:
        theta = problem.prior.sample(np.random.default_rng(0), 6).reshape(3, 2, -1)
        for name, values in problem.quantities(theta).items():
            if np.shape(values)[:2] != (3, 2):
                raise InputError(f"quantity {name} must keep the leading axes of its (draws, n, P) parameters")
    Network(len(problem.prior.names), shape, plan.architecture(), copy.deepcopy(problem.embedding))
    return shape


def _open(
    folder: Path, choices: dict[str, Any], facts: dict[str, Any], provenance: Provenance, resume: bool
) -> RunWriter:
    description = {"method": "npe", "training_version": VERSION, **facts, **provenance.description}
    if not (resume and holds_run(folder)):
        plan = Plan(**choices)
        plan = replace(plan, seed=chosen_seed(plan.seed))
        return RunWriter.create(folder, "zarr", description | {"plan": asdict(plan)}, provenance.files)
    stored = read_description(folder)
    if stored.get("training_version", 0) > VERSION:
        raise InputError("a later remcmpi wrote this run; upgrade remcmpi", folder)
    if changed := [key for key, value in json.loads(to_json(description)).items() if stored.get(key) != value]:
        raise InputError(f"the {changed[0]} has changed since this run began, so it cannot go on", folder)
    for name, value in json.loads(to_json(choices)).items():
        if value not in (None, stored["plan"][name]):
            raise InputError(
                f"this run began with {name} = {stored['plan'][name]}, and cannot go on with {value}", folder
            )
    return RunWriter.reopen(folder)


def _finish(journal: Journal, problem: Problem, shape: tuple[int, ...], provenance: Provenance) -> Estimator:
    plan, standing, ranks = journal.plan, journal.standing, journal.ranks
    estimator = Estimator(plan.architecture(), [], dict(provenance.description))
    if standing.round:
        record = json.loads(journal.state["record"].tobytes())
        estimator = Estimator.from_plain(
            record, journal.state, problem.prior, problem.embedding, best_device(ranks.rank)
        )
    while standing.stage != "done":
        box = ranks.on_root(lambda: _next_box(estimator, problem, plan))
        prior = estimator.rounds[-1].prior.truncated(box) if box else problem.prior
        if plan.stream and standing.stage == "simulating":
            journal.enter("training")
        if standing.stage == "simulating":
            journal.report()
            store_round(journal, problem.simulator, prior, lambda: _time_share(journal))
        if standing.stage == "training":
            journal.report()
        source = Streamed(journal, prior, problem.simulator) if plan.stream else Stored(journal, prior)
        network = _new_network(problem, plan, shape, standing.round, source.held_out[1])
        optimise(journal, network, source, lambda: _time_share(journal))
        journal.report()
        estimator.rounds.append(_checked(Round(prior, network), problem, plan, standing.round))
        _close_round(journal, estimator)
    return estimator


def _next_box(estimator: Estimator, problem: Problem, plan: Plan) -> Box | None:
    if not estimator.rounds or problem.observation is None:
        return None
    last, rng = estimator.rounds[-1], plan.rng(CHECK, len(estimator.rounds))
    return Box.around(last.free_draws(checked_observation(problem.observation, last.network.shape), 20_000, rng)[:, 0])


def _time_share(journal: Journal) -> float:
    plan, standing = journal.plan, journal.standing
    weights = _TIME_WEIGHTS | ({"simulating": 0.0, "training": 0.99, "checking": 0.01} if plan.stream else {})
    later = list(weights.values())[list(weights).index(standing.stage) + 1 :]
    return journal.time_share(weights[standing.stage], sum(later) + plan.rounds - standing.round - 1)


def _new_network(problem: Problem, plan: Plan, shape: tuple[int, ...], number: int, x: np.ndarray) -> Network:
    torch.default_generator.manual_seed(int(plan.rng(WEIGHTS, number).integers(2**62)))
    network = Network(len(problem.prior.names), shape, plan.architecture(), copy.deepcopy(problem.embedding))
    network.standardise_by(x)
    # A user's embedding was made on each rank, with random weights of its own.
    network.load_state_dict(tensors_of(world().on_root(lambda: arrays_of(network.state_dict(), "")), ""))
    return network.to(best_device(world().rank))


def _checked(new: Round, problem: Problem, plan: Plan, number: int) -> Round:
    theta, x = fresh(problem.simulator, new.prior, plan, plan.checks, CHECK, number)
    if len(x) < 2 / LEVEL:  # so many failed that no p-value could be as low as the level
        theta, x = fresh(problem.simulator, new.prior, plan, int(plan.checks * 3 / LEVEL / len(x)), CHECK, number)

    def check() -> tuple[np.ndarray, dict[str, Any]]:
        free = new.free_draws(x, _CHECK_DRAWS, plan.rng(CHECK, number))
        free = np.concatenate([new.prior.free(theta)[None], free])
        values = new.prior.natural(free)
        named = dict(zip(new.prior.names, np.moveaxis(values, -1, 0), strict=True))
        named |= problem.quantities(values) if problem.quantities else {}
        levels = {name: central(ranks_among(each[0], each[1:])).ravel() for name, each in named.items()}
        densities = new.free_log_prob(free, x)
        return new.features(x), coverage(levels | {"joint": 1 - ranks_among(densities[0], densities[1:])})

    new.reference, new.coverage = world().on_root(check)
    return new


def _close_round(journal: Journal, estimator: Estimator) -> None:
    standing = journal.standing
    standing.round, standing.blocks, standing.step = standing.round + 1, 0, 0
    journal.tick()
    journal.enter("done" if standing.round == standing.rounds else "simulating")
    record, arrays = estimator.plain()
    if standing.stage == "done":
        journal.ranks.on_root(lambda: write_archive(journal.writer.folder / ESTIMATOR, VERSION, record, arrays))
    journal.commit(frozen=arrays | {"record": np.frombuffer(to_json(record), np.uint8)})
