"""Information-directed sampling."""

from typing import Self

import jax.numpy as jnp
from jax import lax

from ..choices import Weighted
from ..models.base import Summary
from ..numerics.information import least_ratio
from .base import Round
from .conjugate import Conjugate

MAX_ARMS = 256


class IDS(Conjugate):
    """Draw the arm from the law π with the least (π · Δ)² / (π · v).

    Under the posterior, Δ is each arm's expected regret, and v the variance of its expected mean
    given which arm is best. This is the variance form of Russo and Van Roy (2018).

    Attributes:
        model: `models.Bernoulli()`, or `models.Gaussian(std)`.
        prior: As for `Thompson`.
    """

    def prepare(self, n_arms: int, horizon: int) -> Self:
        if n_arms > MAX_ARMS:
            raise ValueError(
                f"IDS integrates over every pair of arms in every round, so it takes at most "
                f"{MAX_ARMS} arms, not {n_arms:,}. Use OptimisticGittins."
            )
        return self

    def choice(self, memory: Summary, now: Round) -> tuple[Summary, Weighted]:
        belief = lax.stop_gradient(self.belief(memory))
        chances, improper = least_ratio(*belief.information()), belief.count == 0
        # Arms with the same posterior tie, and so share their chances evenly.
        same_mean, same_count = (x[:, None] == x[None] for x in (belief.mean, belief.count))
        alike = (same_mean & same_count).astype(float)
        chances = jnp.sum(alike * chances[None], axis=1) / alike.sum(axis=1)
        return memory, Weighted(jnp.where(improper.any(), improper.astype(float), chances))
