"""Top-two sampling."""

import jax.numpy as jnp
from jax import Array, lax

from ..choices import Argmax, Proportional
from ..models.base import Summary
from ..models.summaries import keeps_tally
from ..numerics.selection import argmax, first_largest, one_hot
from ..parameters import PROBABILITY, Parameter, parameter
from .base import NO_DRAWS, Round
from .modelled import Modelled


class TopTwo(Modelled):
    """With probability `beta` pull the leader, the largest mean, and otherwise its challenger.

    That is the other arm b with the least W(leader, b) + log pulls, where W is the model's
    `evidence`. This is EB-TCI (Jourdan, Degenne, Baudry, de Heide and Kaufmann, 2022).
    """

    beta: Parameter = parameter(PROBABILITY, default=0.5)

    def challengers(self, summary: Summary, leader: Array) -> tuple[Summary, Array]:
        """Each arm's chance to challenge this leader. An only arm challenges itself."""
        summary, evidence = self.model.evidence(summary, leader)
        index = jnp.minimum(evidence + jnp.log(summary.size), jnp.finfo(evidence.dtype).max)
        scores = jnp.where(one_hot(leader, len(index)), -jnp.inf, -index)
        return summary, Argmax(scores).probabilities

    def choice(self, memory: Summary, now: Round) -> tuple[Summary, Proportional]:
        unpulled = memory.pulls == 0
        means = jnp.where(unpulled, -jnp.inf, memory.mean)
        if now.stream is NO_DRAWS:
            leaders = Argmax(means).probabilities
            memory, challengers = self._over_leaders(memory, leaders)
        else:  # by numbers that the choice itself does not use
            leader = argmax(means, now.stream.split()[1])
            leaders = one_hot(leader, len(means)).astype(float)
            memory, challengers = self.challengers(memory, leader)
        chances = self.beta * leaders + (1 - self.beta) * challengers
        chances = jnp.where(unpulled.any(), unpulled.astype(float), chances)
        return memory, Proportional(jnp.where(chances == chances.max(), 1, chances / chances.max()))

    def _over_leaders(self, summary: Summary, leaders: Array) -> tuple[Summary, Array]:
        """`challengers`, averaged over the arms that tie for the lead."""

        def add(state: tuple[Summary, Array, Array]) -> tuple[Summary, Array, Array]:
            summary, total, left = state
            leader = first_largest(left)
            summary, chances = self.challengers(summary, leader)
            rest = jnp.where(one_hot(leader, len(left)), 0, left)
            return summary, total + left.max() * chances, rest

        start = summary, jnp.zeros_like(leaders), leaders
        after, total, _ = lax.while_loop(lambda state: state[2].max() > 0, add, start)
        return summary if keeps_tally(self.model) else after, total
