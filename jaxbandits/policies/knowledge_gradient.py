"""The knowledge gradient."""

import jax.numpy as jnp
from jax import Array

from ..models.base import Summary
from ..numerics.selection import largest_of_others
from .base import Round
from .conjugate import Conjugate
from .index import Ranking, unpulled_first


class KnowledgeGradient(Ranking, Conjugate):
    """Pull the arm that would be best if this were the last pull to learn from.

    Its index is its posterior mean, plus the rounds left after this one × the expected rise in the
    largest posterior mean (Ryzhov, Powell and Frazier, 2012). On coins it may stop exploring for
    good, so it suits short horizons.

    Attributes:
        model: `models.Bernoulli()`, or `models.Gaussian(std)`.
        prior: As for `Thompson`.
    """

    def scores(self, memory: Summary, now: Round) -> tuple[Summary, Array]:
        belief, left = self.belief(memory), jnp.maximum(now.horizon - now.t - 1, 0).astype(float)
        index = belief.mean + left * belief.rise(largest_of_others(belief.mean))
        return memory, unpulled_first(belief.count, index)
