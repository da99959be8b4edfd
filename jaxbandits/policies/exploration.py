"""Exploration sampling."""

import jax.numpy as jnp
from jax import lax

from ..choices import Choice, Weighted
from ..models.base import Summary
from ..models.unknown_variance import UnknownVariance
from ..models.upsets import runner_up_chances
from ..numerics.selection import first_largest, one_hot
from .base import Round
from .thompson import Thompson

_RARE = 1e-4  # below it, the chance that the leader is not best is split by its own integral


class ExplorationSampling(Thompson):
    """Play each arm in proportion to p (1 - p), with p its probability of being best.

    It aims to find the best arm, and not to earn (Kasy and Sautmann, 2021). As one arm becomes
    certain, it gets half of the rounds, and its nearest rivals the rest.

    Attributes:
        model: The likelihood, with a posterior that gives `probability_best`.
        prior: As for `Thompson`.
    """

    def _check_structure(self) -> None:
        super()._check_structure()
        if isinstance(self.model, UnknownVariance):
            raise ValueError(
                "ExplorationSampling does not take models.Gaussian(std=None), whose probabilities "
                "are not resolved in the far tails; state the std"
            )

    def choice(self, memory: Summary, now: Round) -> tuple[Summary, Choice]:
        posterior = self.model.posterior(memory, self.prior)
        best = posterior.probability_best()
        leader = first_largest(best)
        leads = one_hot(leader, len(best))
        doubt = jnp.sum(jnp.where(leads, 0, best))  # 1 - p of the leader, with no cancellation
        rivals = lax.cond(
            doubt < _RARE, lambda: runner_up_chances(posterior, best, leader), lambda: best / doubt
        )
        return memory, Weighted(jnp.where(leads, best, rivals * (1 - best)))  # each over `doubt`
