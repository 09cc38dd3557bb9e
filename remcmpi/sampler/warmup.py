"""Warm-up: rounds of tuning, repeated while starts are trapped or the ladders are too short.

Everything happens at fixed sweep numbers, so a run that is stopped and resumed decides the same.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import convolve1d

from remcmpi.sampler import hmc, metric, spacing
from remcmpi.sampler.convergence import Draws, Limits, cold_draws, judge, thinning
from remcmpi.sampler.drags import MOST_MEMBERS, new_drags
from remcmpi.sampler.drags import STEPS as DRAG_STEPS
from remcmpi.sampler.exchange import ALL_GRADIENTS
from remcmpi.sampler.ladders import MOMENT_FIELDS, Ladders
from remcmpi.sampler.metric import Metric, Moments
from remcmpi.sampler.settings import Drag, Settings, Status
from remcmpi.sampler.trace import Trace

# Where windows end, as shares of a round. The rough ones find the scales, and come in the first round only.
_ROUGH = (0.005, 0.01, 0.02, 0.035, 0.05)
_FINE = (0.1, 0.2, 0.4, 0.8)
_FIRST_REVIEW = 0.4
_FEWEST_ROWS = 20  # of a trace that says anything
_MOST_ROUNDS = 20
_MOST_GROWTHS = 8
_MOST_ATTEMPTS = 4
#: A ladder is trapped if its mean log posterior lies this far below the best ladder's, beyond its error.
_TRAPPED = 4.0


class Review(NamedTuple):
    """What is to change. An event calls for another round."""

    drags: list[Drag]
    event: str = ""
    trapped: tuple[int, ...] = ()
    betas: list[float] | None = None


class Warmup:
    """Every method is collective."""

    def __init__(self, ladders: Ladders, status: Status, settings: Settings) -> None:
        self.ladders, self.status, self.settings = ladders, status, settings
        self.strategy = ladders.posterior.strategy
        self._plan_round()

    def try_starts(self, each: int) -> None:
        """Every rank makes `each` of the pending tries. After the last, ladders that lag are given more."""
        status = self.status
        self.ladders.try_starts(status, each)
        if not status.tries and status.sweep == 0:
            status.try_again(self.ladders.ranks.on_root(self._lagging))

    def _lagging(self) -> list[int]:
        """A start that no other comes close to may be a poor one too. Each attempt about doubles the work."""
        energies = np.array(self.status.best_tries)
        behind = energies > energies.min() + self.strategy.tolerance
        if (
            not self._can_afford(self.ladders.board.totals[ALL_GRADIENTS])
            or max(self.status.attempts) >= _MOST_ATTEMPTS
        ):
            return []
        return np.flatnonzero(behind | (behind.sum() == len(behind) - 1)).tolist()

    def _can_afford(self, gradients: float) -> bool:
        """Whoever asks for shorter or longer rounds wants that of all warm-up."""
        share = 1.0 if self.settings.warmup is None else max(self.settings.warmup, 1) / self.strategy.warmup
        return self.ladders.board.totals[ALL_GRADIENTS] + gradients <= share * self.strategy.patience

    def next_stop(self) -> int:
        return min(stop for stop in self._stops if stop > self.status.sweep)

    def record(self) -> None:
        if (self.status.sweep - self.status.round_start) % self._stride == 0:
            self.ladders.gather_kept()
            if self.ladders.ranks.root:
                self.trace.add()

    def end_window(self) -> None:
        """Tune, and at the end of a round either start another or set `status.warm`."""
        share = self._stops[self.status.sweep]
        review = None
        if share == 1.0 or share == _FIRST_REVIEW:
            review = self.ladders.ranks.on_root(lambda: self._review(final=share == 1.0))
        if share in (*_FINE, 1.0) and self.ladders.ranks.on_root(lambda: self.trace.length >= _FEWEST_ROWS):
            self.status.leaps = self.ladders.learn_leaps(lambda: self._draws(0))
        if share < 1.0:
            self._tune(share)
        self.ladders.reset_tallies()
        if review and (review.event or share == 1.0):
            self.status.new_drags, self.status.drags = len(review.drags) - len(self.status.drags), review.drags
        if review and review.event:
            self._repeat(review)
        elif share == 1.0:
            self.status.warm = True

    def _plan_round(self) -> None:
        status, given = self.status, self.settings.warmup
        # States need time to cross a long ladder.
        self.length = (
            max(self.strategy.warmup, self.strategy.warmup * len(status.betas) // 8) if given is None else given
        )
        shares = (*(_ROUGH if status.round == 0 else ()), *_FINE, 1.0)
        self._stops = {status.round_start + int(share * self.length): share for share in shares}
        self._stride = thinning(self.length, 2 * status.ladders)
        self.trace = Trace(self.ladders, self.length // self._stride if self.ladders.ranks.root else 0)

    def _tune(self, share: float) -> None:
        ladders = self.ladders
        rungs, floor = ladders.replicas.rungs, ladders.posterior.mass_floor()
        if self.strategy.pooled:
            ladders.restore({name: self._pool(sums) for name, sums in ladders.snapshot(MOMENT_FIELDS).items()})
        for i in range(len(ladders.mine)):
            moments = Moments(*(getattr(rungs, name)[i] for name in MOMENT_FIELDS))
            (metric.fit_rough if share in _ROUGH else metric.fit)(
                Metric(rungs.scale[i], rungs.factor[i]), moments, floor
            )
            for values in moments:
                values[...] = 0.0
        rungs.pace[:, [hmc.REVERSALS, hmc.LAST_ERROR]] = 0.0
        if self.status.round == 0 and share < _FIRST_REVIEW:  # until now, a poor metric explains any divergence
            rungs.pace[:, hmc.WARY] = 0.0
        betas = ladders.ranks.on_root(lambda: spacing.equalise(ladders.betas, ladders.rates()[0], len(ladders.betas)))
        ladders.betas[:], self.status.betas = betas, betas.tolist()
        self.status.epoch += 1

    def _pool(self, sums: np.ndarray) -> np.ndarray:
        """(replicas, ...) Masses that suit only the few states which a rung has had would fail the next to come."""
        by_rung = sums.reshape(self.status.ladders, -1, *sums.shape[1:]).sum(0)
        return np.concatenate([convolve1d(by_rung, np.ones(3), axis=0, mode="constant")] * self.status.ladders)

    def _draws(self, start: int) -> Draws:
        columns, posterior = self.trace.columns(start), self.ladders.posterior
        return cold_draws(lambda name: columns[name], posterior.dataset_names, posterior.periods())

    def _review(self, final: bool) -> Review | None:
        """New differences are dragged first; then lagging ladders get new starts; and last the ladders grow."""
        if self.trace.length < _FEWEST_ROWS or self.strategy.hottest:
            return None
        status, draws = self.status, self._draws(self.trace.length // 2)
        differences = self.strategy.differences(draws) if self.strategy.differences else []
        new = new_drags(differences, status.drags)
        drags = [*new, *status.drags]
        cost = status.replicas * (self.length * self.strategy.steps + 2 * len(new) * DRAG_STEPS)
        if status.round + 1 >= _MOST_ROUNDS or not self._can_afford(cost):
            return Review(drags)
        if new:
            return Review(drags, f"the ladders differed in {len(new)} more place(s), which are dragged both ways")
        # Ladders that differ beyond the reach of drags need less proof that one is the worse.
        errors = 0.5 if final and any(len(drag) > MOST_MEMBERS for drag in differences) else 2.0
        behind = find_trapped(draws.log_posterior, errors) if self.strategy.anneal else ()
        if trapped := tuple(ladder for ladder in behind if status.attempts[ladder] < _MOST_ATTEMPTS):
            names = ", ".join(map(str, trapped))
            return Review(drags, f"ladder {names}: trapped below the best log posterior, so annealed again", trapped)
        may_grow = final and self.settings.replicas is None and self.settings.warmup is None and not differences
        return (may_grow and status.growths < _MOST_GROWTHS and self._grow(draws, drags)) or Review(drags)

    def _grow(self, draws: Draws, drags: list[Drag]) -> Review | None:
        betas, rejection = self.ladders.betas, self.ladders.rates()[0]
        needed = max(spacing.rungs_needed(rejection), min(len(betas), 2))
        if needed > 1.25 * len(betas):
            betas, why = spacing.equalise(betas, rejection, needed), "swaps were too rare"
        elif self.settings.hottest is None and self.ladders.posterior.terms.power.any() and self._disagree(draws):
            betas, why = spacing.extend(betas, draws.positions.shape[-1]), "the ladders disagreed"
        elif needed < 0.6 * len(betas):
            betas, why = spacing.equalise(betas, rejection, needed), "swaps were too easy"
        else:
            return None
        return Review(drags, f"{why}: now {len(betas)} rungs, down to a power of {betas[-1]:.3g}", betas=betas.tolist())

    def _disagree(self, draws: Draws) -> bool:
        limits = Limits(self.strategy.disagreement, 0)
        return not all(check.passed for check in judge(draws, limits, self.strategy.judge, stop_early=True))

    def _repeat(self, review: Review) -> None:
        status = self.status
        status.try_again(review.trapped)
        if review.betas:
            self.ladders = self.ladders.resized(np.array(review.betas))
            status.betas, status.growths = review.betas, status.growths + 1
        status.events.append(review.event)
        status.round, status.round_start, status.epoch = status.round + 1, status.sweep, status.epoch + 1
        self._plan_round()


def find_trapped(log_posterior: np.ndarray, errors: float = 2.0) -> tuple[int, ...]:
    """From a trace (draws, ladders), allowing for so many standard errors."""
    means = log_posterior.mean(0)
    batches = np.array([batch.mean(0) for batch in np.array_split(log_posterior, 5)])
    error = np.sqrt(2 * np.median(batches.var(0, ddof=1)) / len(batches))  # of a difference
    return tuple(np.flatnonzero(means < means.max() - _TRAPPED - errors * error).tolist())
