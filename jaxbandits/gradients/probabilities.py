"""For `exact_regret`, a policy's probabilities as a function of each arm's wins and losses."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from .. import models
from ..numerics.selection import chance_of_largest
from ..parameters import plays_as
from ..policies.allocation import Allocation
from ..policies.base import Policy, refuse
from ..policies.counts import BernoulliCounts, chances_after
from ..policies.explore_first import ExploreThenCommit, RoundRobin
from ..policies.thompson import Thompson
from ..policies.unwrapping import unwrapped
from ..policies.wrapper import Wrapper

_TABLE_NODES = 128


def probabilities(policy: Policy, counts: BernoulliCounts, t: Array, horizon: int) -> Array:
    inner = unwrapped(policy)
    own, counts = inner.policy, counts.seen_by(inner)
    if plays_as(own, [Allocation]):
        return own.chances_in(t, probabilities(own.policy, counts, t, horizon))
    if not isinstance(own, Thompson):
        chances = chances_after(own, counts, t, jnp.int32(horizon))
    elif plays_as(own, [Thompson]) and plays_as(own.model, [models.Bernoulli]):
        chances = _thompson(own, counts, horizon)
    else:
        chances = None
    if chances is None:
        wanted = "a policy whose choice is a known function of each arm's wins and losses"
        refuse(own, TypeError, f"exact_regret needs {wanted}", "; use expected_regret")
    return chances


def relative_cost(policy: Policy) -> int:
    """The work of `probabilities`, against an index's."""
    if isinstance(policy, Wrapper):
        return relative_cost(policy.policy)
    return 16 if isinstance(policy, Thompson) else 1


def passes_in_turn(policy: Policy, n_arms: int, horizon: Array) -> Any:
    """For how many passes it takes the arms in turn, if it then keeps the largest mean."""
    inner = unwrapped(policy)
    if inner.step is None:
        return None
    if plays_as(inner.policy, [ExploreThenCommit]):
        return inner.policy.passes(n_arms, horizon)
    return math.inf if plays_as(inner.policy, [RoundRobin]) else None


def _thompson(policy: Thompson, counts: BernoulliCounts, horizon: int) -> Array:
    """Short records give posteriors of like widths, so one table on one grid serves all."""
    a, b = lax.stop_gradient(policy.prior)
    scale = jnp.minimum(1, 2 * jnp.sqrt(1 / a + 1 / b))
    reach = jnp.minimum(8 * scale + 16 / jnp.minimum(a, b), 1e30)
    u = jnp.linspace(-1, 1, _TABLE_NODES).reshape(1, 1, -1) * jnp.arcsinh(reach / scale)
    wins, losses, _ = jnp.indices((horizon, horizon, _TABLE_NODES))
    records = BernoulliCounts(wins + losses, wins.astype(float))
    every = policy.model.posterior(records.tally, policy.prior)
    logit = jnp.broadcast_to(jnp.log(a / b) + scale * jnp.sinh(u), wins.shape)
    mass = jax.nn.softmax(every.log_density(logit) + jnp.log(jnp.cosh(u)))
    padded = jnp.pad(mass, ((0, 0), (0, 0), (1, 1)))
    # The trapezoid rule, with Euler and Maclaurin's first correction.
    below = jnp.cumsum(mass, axis=-1) - mass / 2 - (padded[..., 2:] - padded[..., :-2]) / 24

    won = counts.tally.total.value.astype(jnp.int32)
    own = won, counts.pulls - won
    chances = chance_of_largest(mass[own], below[own]).sum(axis=-1)
    return jnp.where(counts.are_whole, chances / chances.sum(), jnp.nan)
