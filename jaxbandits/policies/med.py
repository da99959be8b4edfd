"""Minimum empirical divergence."""

import jax.numpy as jnp

from ..choices import Proportional
from ..models.base import Summary
from .base import Round
from .modelled import Modelled


class MED(Modelled):
    """Pull each arm once, then draw arms ∝ exp(-pulls × KL_inf(its data, best mean)).

    Honda and Takemura (2011). It is also known as Maillard sampling.
    """

    def choice(self, memory: Summary, now: Round) -> tuple[Summary, Proportional]:
        memory, divergence = self.model.klinf(memory, jnp.max(memory.mean))
        cost = jnp.minimum(memory.size * divergence, jnp.finfo(divergence.dtype).max)
        weights, unpulled = jnp.exp(cost.min() - cost), memory.pulls == 0
        return memory, Proportional(jnp.where(unpulled.any(), unpulled.astype(float), weights))
