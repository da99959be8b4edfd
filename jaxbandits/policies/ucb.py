"""Upper confidence bounds in closed form."""

import jax.numpy as jnp
from jax import Array

from ..arms.assumptions import Assumptions
from ..parameters import NON_NEGATIVE, Parameter, parameter
from .index import IndexPolicy, Stats


class UnitIndex(IndexPolicy):
    """An index whose bonus is made for rewards in [0, 1]."""

    @property
    def assumptions(self) -> Assumptions:
        return Assumptions(unit_range=True)


class UCB(UnitIndex):
    """mean + √(alpha log t / pulls), for rewards in [0, 1].

    The default is UCB1 of Auer, Cesa-Bianchi and Fischer (2002).
    """

    alpha: Parameter = parameter(NON_NEGATIVE, default=2.0)

    def index(self, stats: Stats) -> Array:
        return stats.mean + jnp.sqrt(self.alpha * jnp.log(stats.t) / stats.pulls)


class MOSS(UnitIndex):
    """mean + √(max(0, log(T / (K pulls))) / pulls), for rewards in [0, 1].

    An arm that has had its share of the horizon, T / K pulls, gets no bonus.
    """

    def index(self, stats: Stats) -> Array:
        share = stats.horizon / len(stats.pulls)
        bonus = jnp.sqrt(jnp.maximum(0, jnp.log(share / stats.pulls)) / stats.pulls)
        # A GPU's a / a may exceed 1.
        return stats.mean + jnp.where(len(stats.pulls) * stats.pulls < stats.horizon, bonus, 0)


class UCBTuned(UnitIndex):
    """mean + √(L min(1/4, variance + √(2L))) with L = log t / pulls, for rewards in [0, 1]."""

    def index(self, stats: Stats) -> Array:
        level = jnp.log(stats.t) / stats.pulls
        variance = jnp.minimum(1 / 4, stats.variance + jnp.sqrt(2 * level))
        return stats.mean + jnp.sqrt(level * variance)


class UCBV(UnitIndex):
    """mean + √(2 L variance) + 3L with L = log t / pulls, for rewards in [0, 1]."""

    def index(self, stats: Stats) -> Array:
        level = jnp.log(stats.t) / stats.pulls
        return stats.mean + jnp.sqrt(2 * level * stats.variance) + 3 * level
