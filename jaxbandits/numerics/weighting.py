"""Each arm's adaptively weighted mean (Hadad, Hirshberg, Zhan, Wager and Athey, PNAS 2021).

With e an arm's probability in a round, m the mean of its earlier rewards and X the reward, the
round's score is G = m + 1{played} (X - m) / e, and its weight is h = √e. Until the arm has an m,
h = 0, since any stand-in for m would tie the estimate to the rewards' origin.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from .tally import Sum, Tally


class Weighting(NamedTuple):
    """Running sums, each [K]. The scores' spread is kept about their mean under weights h²."""

    weights: Sum  # of h
    scores: Sum  # of h G
    squares: Sum  # of h²
    centre: Sum
    spread: Sum
    blind: Array  # whether e has been 0

    @staticmethod
    def empty(n_arms: int) -> "Weighting":
        zeros = Sum.zeros((n_arms,))
        return Weighting(zeros, zeros, zeros, zeros, zeros, jnp.zeros(n_arms, bool))

    def add(self, chances: Array, earlier: Tally, played: Array, reward: Array) -> "Weighting":
        score = earlier.mean + jnp.where(played, (reward - earlier.mean) / chances, 0)
        square = jnp.where(earlier.pulls > 0, chances, 0)
        weight, squares = jnp.sqrt(square), self.squares.add(square)
        shift, share = score - self.centre.value, jnp.where(square > 0, square / squares.value, 0)
        return Weighting(
            self.weights.add(weight),
            self.scores.add(weight * score),
            squares,
            self.centre.add(share * shift),
            self.spread.add(self.squares.value * share * shift * shift),
            self.blind | ~(chances > 0),
        )

    @property
    def mean(self) -> Array:
        """Σ h G / Σ h."""
        return jnp.where(self.blind, jnp.nan, self.scores.value / self.weights.value)

    @property
    def stderr(self) -> Array:
        """√(Σ h² (G - mean)²) / Σ h."""
        offset = self.squares.value * (self.centre.value - self.mean) ** 2
        return jnp.sqrt(self.spread.value + offset) / self.weights.value
