"""The Gittins index policy."""

import math
from typing import Any, Self

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from ..numerics import retirement
from ..numerics.backend import divide
from ..parameters import Domain, replaced
from .base import Round
from .tabulated import Record, Tabulated, beta_prior, fixed_numbers, prior_field

MAX_HORIZON = 800
MAX_DISCOUNT = 0.999


class Gittins(Tabulated):
    """Pull the arm whose Beta posterior has the largest `gittins_index`, read from a table.

    Attributes:
        discount: With 1, the index is for the T - t rounds left, and T is at most 800. Otherwise it
            is at most 0.999, and gives the classical index (Gittins and Jones, 1974) at any T.
        prior: Beta's (a, b), for every arm. Neither setting takes a grid or a gradient.
    """

    discount: float = eqx.field(default=1.0, static=True)
    prior: tuple[float, float] = prior_field()

    def __post_init__(self) -> None:
        self.prior = beta_prior(self.prior, "Gittins")
        self.discount = fixed_numbers(self.discount, "Gittins: discount", Domain())
        if not (self.discount == 1 or 0 < round(self.discount, 7) <= MAX_DISCOUNT):
            raise ValueError(
                f"Gittins: discount must be 1, or above 0 and at most {MAX_DISCOUNT}, not "
                f"{self.discount}" + "; use OptimisticGittins" * (MAX_DISCOUNT < self.discount < 1)
            )

    def prepare(self, n_arms: int, horizon: int) -> Self:
        if self.discount == 1:
            return super().prepare(n_arms, horizon)
        return replaced(self, _table=retirement.discounted_bonuses(self.discount, self.prior))

    def _tabulate(self, n_arms: int, horizon: int) -> Any:
        if horizon > MAX_HORIZON:
            raise ValueError(
                f"Gittins reaches horizon {MAX_HORIZON}, not {horizon:,}, whose table would hold "
                f"{math.comb(horizon + 2, 3):.2g} indices; use OptimisticGittins, or a discount "
                "such as Gittins(0.99)"
            )
        return retirement.finite_bonuses(horizon, self.prior)

    def scores(self, memory: Record, now: Round) -> tuple[Record, Array]:
        tally = memory.tally
        a, b = self.prior[0] + tally.total.value, self.prior[1] + tally.losses
        pulls, wins = tally.pulls, tally.total.value.astype(tally.pulls.dtype)
        if self.discount < 1:
            table = self._table or retirement.discounted_bonuses(self.discount, self.prior)
            return memory, divide(a, a + b) + table.bonus(pulls, wins, a, b)
        bonuses, left = self._table_for(memory), memory.size.horizon - now.t.astype(pulls.dtype)
        place = jnp.where(left > 1, retirement.position(pulls, wins, left), 0)
        return memory, divide(a, a + b) + jnp.asarray(bonuses)[place]
