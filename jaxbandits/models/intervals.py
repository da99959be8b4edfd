"""How large N KL_inf(data, true mean) may get, under any allocation and at all times at once."""

import math
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from ..numerics.samplers import log_factorial_excess
from ..parameters import overrides
from .base import Model
from .evidence import pair_threshold
from .nonparametric import Bounded, MomentBound
from .one_parameter import Bernoulli, Exponential, Poisson


def bets_on_coins(model: Model) -> bool:
    """Whether its intervals come from the wealth of `mixture_cost`."""
    return isinstance(model, Bernoulli) and not overrides(model, Bernoulli, "kl")


def mixture_cost(pulls: Array, wins: Array) -> Array:
    """N kl(m, p) - log M(p), which does not depend on p. With s wins and f losses, the wealth is

        M(p) = B(s + 1/2, f + 1/2) / (B(1/2, 1/2) p^s (1 - p)^f)

    At the true mean of any rewards in [0, 1], it ever reaches 1/δ with probability at most δ.
    """

    def excess(count: Array) -> Array:
        """log Γ(count + 1/2) - count log(count) + count, less its value at 0."""
        few, many = jnp.clip(count, 1e-30, 8), jnp.maximum(count, 8)
        exact = lax.lgamma(few + 0.5) - few * jnp.log(few) + few - math.log(math.pi) / 2
        stirling = math.log(2) / 2 - (1 / 24 - (7 / 2880 - 31 / 40320 / many**2) / many**2) / many
        return jnp.where(count < 8, exact, stirling)

    return log_factorial_excess(pulls) - excess(wins) - excess(pulls - wins)


def arm_threshold(model: Model, log_odds: Array, pulls: Array, total: Array) -> Array:
    """For each arm's interval, which ever misses with probability at most exp(-log_odds)."""
    if bets_on_coins(model):
        return log_odds + mixture_cost(pulls, total)
    return model.anytime_threshold(log_odds + math.log(2), pulls)


def joint_threshold(
    model: Model, log_odds: Array, pulls: Array, total: Array, arm: Array, count: Array
) -> Array:
    """For one end of each arm's difference from `arm`, with at most `count` rewards between them.

    With `bets_on_coins` it holds for both ends at once.
    """
    if bets_on_coins(model):
        costs = mixture_cost(pulls, total)
        return log_odds + costs + costs[arm]
    return jnp.broadcast_to(pair_threshold(model, log_odds, count), pulls.shape)


def mean_range(model: Model) -> tuple[Any, Any]:
    """The least and the greatest mean that the model is known to allow."""
    if isinstance(model, Bounded):
        return model.low, model.high
    if isinstance(model, MomentBound):
        return -model.frame[1], model.frame[1]
    least = 0.0 if isinstance(model, Bernoulli | Poisson | Exponential) else -math.inf
    return least, 1.0 if isinstance(model, Bernoulli) else math.inf
