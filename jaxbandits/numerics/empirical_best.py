"""The arm with the largest mean, and what it would cost each other arm to draw level with it."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from .selection import first_largest, one_hot


class EmpiricalBest(NamedTuple):
    leader: Array  # the first of the largest means
    behind: Array  # [K]: the arms that have a smaller one

    @staticmethod
    def of(mean: Array, known: Array | bool = True) -> "EmpiricalBest":
        """Among the arms whose mean is `known`."""
        mean = jnp.where(known, mean, -jnp.inf)
        return EmpiricalBest(first_largest(mean), known & (mean < mean.max()))

    @property
    def leads(self) -> Array:
        return one_hot(self.leader, len(self.behind))


class Costs(NamedTuple):
    """For each arm b that is behind, the two terms at the u that makes their weighted sum least.

    They are 0 for any other arm.
    """

    leader: Array  # [K]: KL_inf⁻(the leader, u)
    rival: Array  # [K]: KL_inf(b, u)

    def only(self, arms: Array) -> "Costs":
        # Fused with a reduction over arms, the divergences would not vectorise across runs.
        return Costs(*(jnp.where(arms, cost, 0) for cost in self))

    def total(self, ratios: Array) -> Array:
        """W, if the leader weighs 1 and the others `ratios`."""
        return self.leader + ratios * self.rival
