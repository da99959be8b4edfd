"""What a policy would do after some wins and losses, for features that play no single rounds."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from ..choices import Argmax
from ..models import priors, summaries
from ..numerics.tally import Spread, Sum, Tally
from ..parameters import plays_as
from .base import NO_DRAWS, Round, choice_of, plays_by
from .bayes_optimal import BayesOptimal
from .exploration import ExplorationSampling
from .gittins import Gittins
from .thompson import Thompson
from .unwrapping import Unwrapped, keeps_tally


class BernoulliCounts(NamedTuple):
    """Each arm's pulls and wins, and the rewards that the policy sees for a loss and a win."""

    pulls: Array
    wins: Array
    loss: Array | float = 0.0
    win: Array | float = 1.0

    @property
    def tally(self) -> Tally:
        step, zeros = self.win - self.loss, jnp.zeros_like(self.wins)
        total = self.pulls.astype(float) * self.loss + self.wins * step
        spread = Spread(zeros + self.loss, *(Sum(self.wins * step**n, zeros) for n in (1, 2)))
        return Tally(self.pulls, Sum(total, zeros), spread)

    @property
    def worst(self) -> Array:
        return jnp.minimum(self.loss, self.win)

    @property
    def are_whole(self) -> Array:
        """Whether a Beta posterior follows from them. A coin is tossed for other rewards."""
        return jnp.asarray((self.loss % 1 == 0) & (self.win % 1 == 0))

    def seen_by(self, inner: Unwrapped) -> "BernoulliCounts":
        return self._replace(loss=inner.translate(self.loss), win=inner.translate(self.win))


def chances_after(policy: Any, counts: BernoulliCounts, t: Array, horizon: Array) -> Array | None:
    """The probabilities of a policy with no wrapper, if these rewards in any order settle them."""
    if plays_as(policy, [BayesOptimal, Gittins]):
        scores = policy.scores(policy.holding(counts.tally), Round(t, horizon, NO_DRAWS))[1]
        return jnp.where(counts.are_whole, Argmax(scores).probabilities, jnp.nan)
    if plays_as(policy, [Thompson, ExplorationSampling]) and summaries.keeps_tally(policy.model):
        if priors.tosses_rewards(policy.model):
            counts = counts._replace(wins=jnp.where(counts.are_whole, counts.wins, jnp.nan))
    elif not (keeps_tally(policy) and plays_by(policy, "choice")) or policy.assumptions.schedule:
        return None
    after, choice = choice_of(policy, tally := counts.tally, Round(t, horizon, NO_DRAWS))
    return choice.probabilities if after is tally else None
