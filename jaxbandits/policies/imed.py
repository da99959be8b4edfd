"""Indexed minimum empirical divergence."""

import jax.numpy as jnp
from jax import Array

from ..models.base import Summary
from ..models.unknown_variance import UnknownVariance, refuse_unknown_variance
from .base import Round
from .index import Ranking, unpulled_first
from .modelled import Modelled


class IMED(Ranking, Modelled):
    """Pull the arm with the smallest pulls × KL_inf(its data, best mean) + log pulls.

    Honda and Takemura (2015).
    """

    def _check_structure(self) -> None:
        super()._check_structure()
        if isinstance(self.model, UnknownVariance):
            refuse_unknown_variance(type(self).__name__)

    def divergence_index(self, summary: Summary, pulls: Array) -> tuple[Summary, Array]:
        summary, divergence = self.model.klinf(summary, jnp.max(summary.mean))
        return summary, pulls * divergence + jnp.log(pulls)

    def scores(self, memory: Summary, now: Round) -> tuple[Summary, Array]:
        memory, index = self.divergence_index(memory, memory.size)
        return memory, unpulled_first(memory.pulls, -index)
