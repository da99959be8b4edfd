"""Track-and-Stop's rule for choosing arms."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from ..choices import Argmax
from ..models.base import Summary
from ..models.evidence import costs
from ..numerics.empirical_best import Costs, EmpiricalBest
from ..numerics.proportions import best_proportions
from ..numerics.selection import pick
from ..numerics.streams import Stream
from .base import Round, State
from .modelled import Modelled


class Tracking(NamedTuple):
    summary: Summary
    failures: Array  # of the search for the weights


class TrackAndStop(Modelled):
    """Track the weights w* of `characteristic_time`, as if the data were the arms' laws.

    With n rewards recorded: if some arm has under √n - K/2 pulls, the least pulled. If the best
    means tie, one of them. Otherwise the largest n w* - pulls. This is the D-tracking of Garivier
    and Kaufmann (2016), who stop it by `stopping.GLR`.
    """

    def start(self, n_arms: int) -> Tracking:
        return Tracking(super().start(n_arms), jnp.int32(0))

    def update(self, memory: Tracking, arm: Array, reward: Array, stream: Stream) -> Tracking:
        return memory._replace(summary=super().update(memory.summary, arm, reward, stream))

    def unconverged(self, state: State) -> Array:
        return self.model.unconverged(state.memory.summary) + state.memory.failures

    def choice(self, memory: Tracking, now: Round) -> tuple[Tracking, Argmax]:
        summary, leaders = memory.summary, EmpiricalBest.of(memory.summary.mean)
        pulls = summary.pulls.astype(float)
        n, best = pulls.sum(), ~leaders.behind
        forced = pulls.min() < jnp.maximum(jnp.sqrt(n) - len(pulls) / 2, 1)
        tied = jnp.any(best & ~leaders.leads)

        def costs_at(summary: Summary, ratios: Array) -> tuple[Summary, Costs]:
            return costs(self.model, summary, leaders, ratios)

        # The pulls have tracked the earlier weights, so the search starts from them.
        start = summary.size / pick(summary.size, leaders.leader)
        found = best_proportions(costs_at, summary, leaders, start, forced | tied)
        scores = jnp.where(tied, best.astype(float), n * found.weights - pulls)
        failures = memory.failures + (~found.converged).astype(jnp.int32)
        return Tracking(found.carry, failures), Argmax(jnp.where(forced, -pulls, scores))
