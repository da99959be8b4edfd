"""Bayes-optimal play."""

import jax.numpy as jnp
from jax import Array

from ..numerics import induction
from ..numerics.backend import divide
from .base import Round
from .tabulated import Record, Tabulated, beta_prior, prior_field


class BayesOptimal(Tabulated):
    """The policy with the least regret at the horizon, on average over arms from a Beta prior.

    Its table reaches horizon 398 on two arms, 104 on three and 58 on four. Actions whose values are
    within a relative 1e-13 tie. With late feedback it plays as if only the recorded rounds were
    gone, and past the horizon it pulls the largest posterior mean.

    Attributes:
        prior: Beta's (a, b), for every arm. It is one pair, and takes no grid or gradient.

    Examples:
        >>> arms = jb.Bernoulli([0.3, 0.5])
        >>> print(f"{jb.exact_regret(jb.BayesOptimal(), arms, horizon=60):.3f}")
        2.332
    """

    prior: tuple[float, float] = prior_field()

    def __post_init__(self) -> None:
        self.prior = beta_prior(self.prior, "BayesOptimal")

    def _tabulate(self, n_arms: int, horizon: int) -> induction.Decisions:
        induction.require_reach("BayesOptimal", horizon, n_arms, table=True)
        return induction.decisions(horizon, n_arms, self.prior)

    def scores(self, memory: Record, now: Round) -> tuple[Record, Array]:
        table, (a, b), tally = self._table_for(memory), self.prior, memory.tally
        is_listed = tally.pulls.sum() < table.horizon
        pulls, wins = (jnp.where(is_listed, x, 0) for x in (tally.pulls, tally.total.value))
        mean = divide(a + tally.total.value, a + b + tally.pulls.astype(float))
        best = table.best(pulls, wins.astype(pulls.dtype)).astype(float)
        return memory, jnp.where(is_listed, best, mean)
