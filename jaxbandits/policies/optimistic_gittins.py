"""Optimistic Gittins indices."""

import equinox as eqx
from jax import Array

from .. import models
from ..models.base import Model, Summary
from ..parameters import NON_NEGATIVE, Parameter, Spec, overrides, parameter
from .base import Round
from .conjugate import Conjugate
from .index import Ranking, unpulled_first


class OptimisticGittins(Ranking, Conjugate):
    """Pull the arm with the largest λ = mean + γ E (λ - θ)⁺, where θ follows its posterior.

    That is its Gittins index at the discount γ = 1 - 1/(t + 1 + alpha), if one pull revealed θ
    (Gutin and Farias, 2016). It needs no horizon.

    Attributes:
        alpha: How far it looks ahead in the first round.
        model: `models.Bernoulli()`, or `models.Gaussian(std)`.
        prior: As for `Thompson`.
    """

    alpha: Parameter = parameter(NON_NEGATIVE, default=100.0)
    model: Model = eqx.field(default_factory=models.Bernoulli, kw_only=True)
    prior: Parameter = eqx.field(
        default=None, kw_only=True, metadata={"spec": Spec(), "group": True}
    )

    def _check_structure(self) -> None:
        if isinstance(self.alpha, Model):
            raise TypeError(f"OptimisticGittins takes its model by name: model={self.alpha!r}")
        super()._check_structure()

    def odds(self, now: Round) -> Array:
        """γ / (1 - γ)."""
        return now.t.astype(float) + self.alpha

    def scores(self, memory: Summary, now: Round) -> tuple[Summary, Array]:
        belief = self.belief(memory)
        return memory, unpulled_first(belief.count, belief.expectile(self.odds(now)))

    def _ranks(self, memory: Summary, now: Round) -> tuple[Summary, Array]:
        if overrides(self, OptimisticGittins, "scores"):
            return self.scores(memory, now)
        belief = self.belief(memory)
        return memory, unpulled_first(belief.count, belief.expectile_rank(self.odds(now)))
