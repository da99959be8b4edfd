"""Policies that follow the best mean so far, and explore blindly or not at all."""

import abc

import jax.numpy as jnp
from jax import Array

from ..choices import Choice, EpsilonGreedyChoice
from ..numerics.tally import Tally
from ..parameters import NON_NEGATIVE, PROBABILITY, Parameter, parameter
from .base import Round
from .index import IndexPolicy, Stats, TallyLearner, unpulled_first


class Greedy(IndexPolicy):
    """Pull each arm once, then the one with the largest mean."""

    def index(self, stats: Stats) -> Array:
        return stats.mean


class UniformExploration(TallyLearner):
    """With some probability pull any arm uniformly, and otherwise act as `Greedy`."""

    @abc.abstractmethod
    def exploration(self, n_arms: int, now: Round) -> Array:
        """That probability."""

    def choice(self, memory: Tally, now: Round) -> tuple[Tally, Choice]:
        epsilon = self.exploration(len(memory.pulls), now)
        return memory, EpsilonGreedyChoice(unpulled_first(memory.pulls, memory.mean), epsilon)


class EpsilonGreedy(UniformExploration):
    """Explore uniformly with probability `epsilon`, and otherwise act as `Greedy`."""

    epsilon: Parameter = parameter(PROBABILITY, default=0.1)

    def exploration(self, n_arms: int, now: Round) -> Array:
        return self.epsilon


class DecayingEpsilonGreedy(UniformExploration):
    """`EpsilonGreedy` with epsilon = min(1, scale (K log n / n)^(1/3)) in round n."""

    scale: Parameter = parameter(NON_NEGATIVE, default=1.0)

    def exploration(self, n_arms: int, now: Round) -> Array:
        n = now.t.astype(float) + 1
        cube_root = jnp.exp(jnp.log(n_arms * jnp.log(n) / n) / 3)  # cbrt does not vectorise
        return jnp.minimum(1, self.scale * cube_root)
