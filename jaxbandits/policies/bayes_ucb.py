"""Bayes-UCB."""

import warnings

import jax.numpy as jnp
import numpy as np
from jax import Array

from ..arms.base import Arms
from ..numerics.beta import upper_quantile
from ..numerics.tally import Tally
from .base import Interval, Round
from .index import Stats
from .ucb import UnitIndex


class BayesUCB(UnitIndex):
    """The 1 - 1/(t + 1) quantile of the posterior, Beta(1 + wins, 1 + losses).

    A reward r in [0, 1] counts as r wins and 1 - r losses. Other rewards have no such posterior:
    the policy warns, and clips each arm's mean to [0, 1].
    """

    def index(self, stats: Stats) -> Array:
        mean = jnp.clip(stats.mean, 0, 1)
        wins, losses = stats.pulls * mean, stats.pulls * (1 - mean)
        return upper_quantile(1 + wins, 1 + losses, 1 / (stats.t + 1))

    def index_interval(self, memory: Tally, now: Round) -> Interval:
        stats = Stats.of(memory, now)
        return Interval(
            1 - self.index(stats._replace(mean=1 - stats.mean)), self._scores(memory, now)
        )

    def review(self, arms: Arms) -> None:
        low, high, _ = map(np.asarray, arms.hull)
        if low.min() < 0 or high.max() > 1 + 1e-6:  # rescaling can round the top end up
            warnings.warn(
                f"BayesUCB assumes rewards in [0, 1], but the arms' support runs from "
                f"{low.min():.7g} to {high.max():.7g}, so it clips their means. If the rewards "
                "are bounded, wrap the policy in Rescaled(policy, low, high).",
                stacklevel=3,
            )
