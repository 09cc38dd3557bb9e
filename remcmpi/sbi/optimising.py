"""Fit a network's weights. Every rank takes a part of each batch, and all add up their gradients."""

import copy
import math
from collections.abc import Callable

import numpy as np
import torch
from torch.nn.utils import parameters_to_vector

from remcmpi.errors import InputError
from remcmpi.sbi.batches import Stored, Streamed
from remcmpi.sbi.journal import Arrays, Journal
from remcmpi.sbi.networks import Network, arrays_of, tensors_of
from remcmpi.sbi.plan import WEIGHTS, Plan
from remcmpi.sbi.simulations import Pairs

_VALIDATIONS, _PATIENCE = 40, 10  # in a round; and those without a gain that end it
_WARM_STEPS = 50
_CHECKPOINT_SECONDS = 20.0


class Learner:
    """A network, the running average of its weights, and the best such average so far."""

    def __init__(self, network: Network, plan: Plan) -> None:
        self.average, self.best = copy.deepcopy(network).eval(), copy.deepcopy(network).eval()
        self.network = network.train()
        self.weights, self._averaged = (
            [w for w in each.parameters() if w.requires_grad] for each in (network, self.average)
        )
        self.optimiser = torch.optim.AdamW(
            self.weights, plan.learning_rate, (0.9, 0.99), weight_decay=plan.weight_decay, fused=True
        )
        self._rate = plan.learning_rate

    def step(self, journal: Journal, batch: Pairs) -> None:
        standing, ranks = journal.standing, journal.ranks
        self.optimiser.zero_grad()
        if len(batch[0]):
            self.network.loss(*map(self.network.tensor, batch)).backward()
        gradient = parameters_to_vector(torch.zeros_like(w) if w.grad is None else w.grad for w in self.weights)
        if ranks.comm:
            ranks.add((summed := gradient.cpu()).numpy())
            gradient = summed.to(gradient.device)
        standing.step += 1
        if not 0 < (norm := float(gradient.norm())) < math.inf:
            return
        gradient *= min(1 / ranks.size, 2 / norm)
        for weight, part in zip(self.weights, gradient.split([w.numel() for w in self.weights]), strict=True):
            weight.grad = part.view_as(weight)
        self.optimiser.param_groups[0]["lr"] = self._rate * min(standing.step / _WARM_STEPS, 1.01 - standing.share, 1)
        self.optimiser.step()
        with torch.no_grad():
            rate = 1 / min(1 + standing.step / 20, 200)
            torch._foreach_lerp_(self._averaged, self.weights, rate)

    @torch.no_grad()
    def information(self, held_out: Pairs) -> float:
        """What the average has learnt, in nats."""
        for ours, theirs in zip(self.average.buffers(), self.network.buffers(), strict=True):
            ours.copy_(theirs)
        free, x = (self.average.tensor(each).split(256) for each in held_out)
        total = sum(float(self.average.loss(*pair)) * len(pair[0]) for pair in zip(free, x, strict=True))
        if math.isnan(total):
            raise InputError("the network gives NaN: lower learning_rate, or look at the embedding")
        return -total / len(held_out[0])

    def state(self) -> Arrays:
        state: dict[str, np.ndarray] = {}
        for name in "network", "average", "best":
            state |= arrays_of(getattr(self, name).state_dict(), f"{name}/")
        for k, moments in self.optimiser.state_dict()["state"].items():
            state |= arrays_of(moments, f"moments/{k}/")
        return state

    def restore(self, state: Arrays) -> None:
        for name in "network", "average", "best":
            getattr(self, name).load_state_dict(tensors_of(state, f"{name}/"))
        moments = {k: found for k in range(len(self.weights)) if (found := tensors_of(state, f"moments/{k}/"))}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})


def optimise(journal: Journal, network: Network, source: Stored | Streamed, time_share: Callable[[], float]) -> None:
    """Leave in `network` the weights that did best on held-out simulations, the same on every rank."""
    standing, ranks, learner = journal.standing, journal.ranks, Learner(network, journal.plan)
    if standing.step:
        learner.restore(journal.state)
    seed = int(journal.plan.rng(WEIGHTS, standing.round, ranks.rank).integers(2**62))
    batches, committed = source.batches(standing.step), standing.seconds
    while standing.stage == "training":
        torch.default_generator.manual_seed(seed + standing.step)  # for any dropout
        learner.step(journal, next(batches))
        journal.tick()
        # The clock counts only from a tenth of the time on, so that an ample budget leaves the result repeatable.
        before, late = standing.share, (time_share() - 0.1) / 0.9
        standing.share = min(max(standing.step / source.steps, late if standing.step > _WARM_STEPS else 0), 1.0)
        stale = int(standing.share * _VALIDATIONS) > int(before * _VALIDATIONS) and _validate(journal, learner, source)
        journal.report()
        if standing.share == 1 or stale:
            journal.enter("checking")
        if journal.stopping or standing.stage != "training" or standing.seconds > committed + _CHECKPOINT_SECONDS:
            journal.commit(state=learner.state() if ranks.root else None)
            committed = standing.seconds
    network.load_state_dict(tensors_of(ranks.on_root(lambda: arrays_of(learner.best.state_dict(), "")), ""))


def _validate(journal: Journal, learner: Learner, source: Stored | Streamed) -> bool:
    """Note what has been learnt. True if the network has long been learning its simulations by heart."""
    standing = journal.standing
    learnt = journal.ranks.on_root(lambda: learner.information(source.held_out))
    standing.history.append([standing.round, standing.step, max(learnt, -1e30)])
    scores = [score for number, _, score in standing.history if number == standing.round]
    since_best = 0 if isinstance(source, Streamed) else len(scores) - 1 - int(np.argmax(scores))
    if not since_best:
        learner.best.load_state_dict(learner.average.state_dict())
    return since_best >= _PATIENCE
