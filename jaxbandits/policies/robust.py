"""Robust UCB with a truncated mean."""

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from ..arms.assumptions import Assumptions
from ..models.nonparametric import EPSILONS, MomentBound, as_bins
from ..numerics.histogram import Histogram
from ..numerics.streams import Stream
from ..parameters import POSITIVE, Parameter, parameter
from .base import Round
from .index import Ranking, unpulled_first


class RobustUCB(Ranking):
    """A truncated mean + 4 B^(1/p) (L / pulls)^(ε/p), for rewards with E|X|^p ≤ B.

    Here B is `bound`, p = 1 + `epsilon` and L = 2 log t. The mean counts as 0 each bin of
    `models.MomentBound`'s summary whose mean is beyond ±(B pulls / L)^(1/p). The original policy
    cuts an arm's j-th reward at (B j / L)^(1/p) instead, and so has to keep every reward.
    """

    bound: Parameter = parameter(POSITIVE, assumption=True)
    epsilon: Parameter = parameter(EPSILONS, assumption=True)
    bins: int = eqx.field(default=128, static=True, kw_only=True)

    def _check_structure(self) -> None:
        object.__setattr__(self, "bins", as_bins(self.bins, "RobustUCB"))

    @property
    def _model(self) -> MomentBound:
        return MomentBound(bound=self.bound, epsilon=self.epsilon, bins=self.bins)

    @property
    def assumptions(self) -> Assumptions:
        return Assumptions(check=self._model.assumptions.check)

    def start(self, n_arms: int) -> Histogram:
        return self._model.empty(n_arms)

    def update(self, memory: Histogram, arm: Array, reward: Array, stream: Stream) -> Histogram:
        return self._model.record(memory, arm, reward)

    def interval(self, memory: Histogram, now: Round) -> tuple[Array, Array]:
        rate = 2 * jnp.log(jnp.maximum(now.t, 2).astype(float)) / memory.size
        cut = jnp.exp(-jnp.log(rate) / (1 + self.epsilon))  # in units of B^(1/p)
        mean = memory.total_within(cut) / memory.size
        unit, bonus = self._model.frame[1], 4 * rate * cut
        return unit * (mean - bonus), unit * (mean + bonus)

    def scores(self, memory: Histogram, now: Round) -> tuple[Histogram, Array]:
        return memory, unpulled_first(memory.pulls, self.interval(memory, now)[1])
