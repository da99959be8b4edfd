"""Indexed minimum empirical divergence."""

import jax.numpy as jnp
from jax import Array

from ..models.base import Summary
from ..parameters import stands_for
from .base import RANKING, Interval, Round
from .index import Ranking, Stats, unpulled_first
from .modelled import Modelled


class IMED(Ranking, Modelled):
    """Pull the arm with the smallest pulls × KL_inf(its data, best mean) + log pulls.

    Honda and Takemura (2015).
    """

    def _index(self, summary: Summary, pulls: Array) -> tuple[Summary, Array]:
        summary, divergence = self.model.klinf(summary, jnp.max(summary.mean))
        return summary, pulls * divergence + jnp.log(pulls)

    def scores(self, memory: Summary, now: Round) -> tuple[Summary, Array]:
        memory, index = self._index(memory, memory.size)
        return memory, unpulled_first(memory.pulls, -index)

    def index_interval(self, memory: Summary, now: Round) -> Interval:
        index = -self._scores(memory, now)
        return Interval(jnp.full_like(index, jnp.nan), jnp.full_like(index, jnp.nan), index)

    @stands_for(*RANKING)
    def fluid_index(self, stats: Stats) -> Array:
        if not self.memory_is_tally:
            return super().fluid_index(stats)
        return -self._index(stats, stats.pulls)[1]
