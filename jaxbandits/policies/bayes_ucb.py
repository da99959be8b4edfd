"""Bayes-UCB."""

from collections.abc import Iterator

import jax.numpy as jnp
from jax import Array

from ..arms.assumptions import Assumptions
from ..arms.base import Support
from ..numerics.beta import upper_rank
from ..numerics.tally import Tally
from ..parameters import Constraint, overrides
from .base import Round
from .index import IndexPolicy, Stats, unpulled_first


def quantile_rank(stats: Stats, losses: Array | None = None) -> Array:
    """-log(1 - index). Pass the `losses` if they are more exact than the mean makes them."""
    losses = stats.pulls * (1 - stats.mean) if losses is None else losses
    a, b = (1 + jnp.clip(count, 0, stats.pulls) for count in (stats.pulls * stats.mean, losses))
    return upper_rank(a, b, 1 / (stats.t + 1))


class BayesUCB(IndexPolicy):
    """The 1 - 1/(t + 1) quantile of the posterior, Beta(1 + wins, 1 + losses).

    A reward r in [0, 1] counts as r wins and 1 - r losses. Other rewards have no such posterior,
    and are refused.
    """

    def index(self, stats: Stats) -> Array:
        return -jnp.expm1(-quantile_rank(stats))

    def _ranks(self, memory: Tally, now: Round) -> tuple[Tally, Array]:
        if overrides(self, BayesUCB, "scores", "index"):
            return self.scores(memory, now)
        return memory, unpulled_first(
            memory.pulls, quantile_rank(Stats.of(memory, now), memory.losses)
        )

    @property
    def assumptions(self) -> Assumptions:
        return Assumptions(_in_unit_range, unit_range=True)


def _in_unit_range(support: Support) -> Iterator[Constraint]:
    outside = (support.low < 0) | (support.high > 1 + 1e-6)  # rescaling can round the top up
    yield Constraint(
        ~outside,
        "BayesUCB needs rewards in [0, 1], but the arms' support runs from {} to {}. If the "
        "rewards are bounded, wrap the policy in Rescaled(policy, low, high).",
        (support.low, support.high),
    )
