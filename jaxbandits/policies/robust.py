"""Robust UCB with a truncated mean."""

import math

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from ..arms.assumptions import Assumptions
from ..models.nonparametric import EPSILONS, MomentBound, as_bins
from ..numerics.selection import pick
from ..numerics.streams import Stream
from ..numerics.truncation import Truncated
from ..parameters import POSITIVE, Parameter, parameter
from .base import Round
from .index import Ranking, unpulled_first

_LEVELS = 2 * math.log(2), 2 * math.log(2**31)  # the least and the most that L can be


class RobustUCB(Ranking):
    """A truncated mean + 4 B^(1/p) (L / pulls)^(ε/p), for rewards with E|X|^p ≤ B.

    Here B is `bound`, p = 1 + `epsilon` and L = 2 log t. The mean counts an arm's j-th reward as 0
    if it is beyond ±(B j / L)^(1/p) (Bubeck, Cesa-Bianchi and Lugosi, 2013).

    Attributes:
        bins: How many rewards an arm keeps apart, of those that a later round may cut. If the
            bound holds, at most 43 are expected. Any more are merged with the nearest.
    """

    bound: Parameter = parameter(POSITIVE, assumption=True)
    epsilon: Parameter = parameter(EPSILONS, assumption=True)
    bins: int = eqx.field(default=128, static=True, kw_only=True)

    def _check_structure(self) -> None:
        object.__setattr__(self, "bins", as_bins(self.bins, "RobustUCB"))

    @property
    def _model(self) -> MomentBound:
        return MomentBound(bound=self.bound, epsilon=self.epsilon)

    @property
    def assumptions(self) -> Assumptions:
        return Assumptions(check=self._model.assumptions.check)

    def start(self, n_arms: int) -> Truncated:
        return Truncated.empty(n_arms, self.bins)

    def update(self, memory: Truncated, arm: Array, reward: Array, stream: Stream) -> Truncated:
        j, size = pick(memory.pulls, arm).astype(float) + 1, abs(self._model.to_units(reward))
        last_level = j * jnp.exp(-(1 + self.epsilon) * jnp.log(size))  # B j / |X|^p
        return memory.record(arm, reward, last_level, _LEVELS)

    def interval(self, memory: Truncated, now: Round) -> tuple[Array, Array]:
        level = 2 * jnp.log(jnp.maximum(now.t, 2).astype(float))
        mean, power = memory.total(level) / memory.size, self.epsilon / (1 + self.epsilon)
        bonus = 4 * self._model.frame[1] * jnp.exp(power * jnp.log(level / memory.size))
        return mean - bonus, mean + bonus

    def scores(self, memory: Truncated, now: Round) -> tuple[Truncated, Array]:
        return memory, unpulled_first(memory.pulls, self.interval(memory, now)[1])
