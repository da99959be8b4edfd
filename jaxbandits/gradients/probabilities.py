"""For `exact_regret`, a policy's probabilities as a function of each arm's wins and losses."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .. import models
from ..numerics.selection import chance_of_largest
from ..parameters import plays_as
from ..policies.allocation import Allocation
from ..policies.base import Policy, refuse
from ..policies.counts import BernoulliCounts, chances_after
from ..policies.exploration import ExplorationSampling
from ..policies.explore_first import ExploreThenCommit, RoundRobin
from ..policies.ids import IDS
from ..policies.thompson import Thompson
from ..policies.unwrapping import unwrapped
from ..policies.wrapper import Wrapper


class Posteriors(NamedTuple):
    """Thompson's posterior after each record, on one grid. Both are [wins, losses, nodes]."""

    mass: Array
    below: Array

    def chances(self, pulls: Array, wins: Array) -> Array:
        own = wins, pulls - wins
        return chance_of_largest(self.mass[own], self.below[own]).sum(axis=-1)


class Duels(NamedTuple):
    """For two arms with so many pulls in all, the chance that one's draw beats the other's."""

    starts: Any  # by its pulls
    table: Any  # from there on, [its wins, the other's wins]

    @staticmethod
    def of(posteriors: Posteriors, t: int, size: int) -> "Duels":
        """Matrix products on the host, which are many times quicker than a sum for each state."""
        (mass, below), steps = map(np.asarray, posteriors), np.arange(t + 1)

        def rows(table: np.ndarray, pulls: int) -> np.ndarray:
            found = table[steps[: pulls + 1], steps[pulls::-1]]
            return np.where(found > 1e-18, found, 0)  # or else slow subnormal numbers arise

        starts = np.zeros(len(mass) + 1, np.int32)
        starts[1 : t + 2] = np.cumsum((steps + 1) * (t - steps + 1))
        table = np.zeros(size, mass.dtype)
        for pulls in range(t + 1):
            block = table[starts[pulls] : starts[pulls + 1]].reshape(pulls + 1, -1)
            np.matmul(rows(mass, pulls), rows(below, t - pulls).T, out=block)
        return Duels(starts, table)

    def chances(self, pulls: Array, wins: Array) -> Array:
        return self.table[self.starts[pulls] + wins * (pulls[::-1] + 1) + wins[::-1]]


def probabilities(
    policy: Policy, posteriors: Any, counts: BernoulliCounts, t: Array, horizon: int
) -> Array:
    """`posteriors` are those that `posteriors_of` gives for the policy, or their `Duels`."""
    inner = unwrapped(policy)
    own, counts = inner.policy, counts.seen_by(inner)
    if plays_as(own, [Allocation]):
        return own.chances_in(t, probabilities(own.policy, posteriors, counts, t, horizon))
    if not isinstance(own, Thompson):
        chances = chances_after(own, counts, t, jnp.int32(horizon))
    else:
        chances = posteriors and _thompson(posteriors, counts)
    if chances is None:
        wanted = "a policy whose choice is a known function of each arm's wins and losses"
        refuse(own, TypeError, f"exact_regret needs {wanted}", "; use expected_regret")
    return chances


def relative_cost(policy: Policy) -> int:
    """The work of `probabilities`, against an index's."""
    if isinstance(policy, Wrapper):
        return relative_cost(policy.policy)
    return 16 if isinstance(policy, Thompson | ExplorationSampling | IDS) else 1


def passes_in_turn(policy: Policy, n_arms: int, horizon: Array) -> Any:
    """For how many passes it takes the arms in turn, if it then keeps the largest mean."""
    inner = unwrapped(policy)
    if inner.step is None:
        return None
    if plays_as(inner.policy, [ExploreThenCommit]):
        return inner.policy.passes(n_arms, horizon)
    return math.inf if plays_as(inner.policy, [RoundRobin]) else None


def posteriors_of(policy: Any, horizon: int) -> Posteriors | None:
    """Short records give posteriors of like widths, so one table on one grid serves all."""
    if isinstance(policy, Wrapper):
        return posteriors_of(policy.policy, horizon)
    if not (plays_as(policy, [Thompson]) and plays_as(policy.model, [models.Bernoulli])):
        return None
    nodes = 16 * max(math.isqrt(horizon), 8)  # as the narrowest posterior needs
    a, b = lax.stop_gradient(policy.prior)
    scale = jnp.minimum(1, 2 * jnp.sqrt(1 / a + 1 / b))
    reach = jnp.minimum(8 * scale + 16 / jnp.minimum(a, b), 1e30)
    u = jnp.linspace(-1, 1, nodes).reshape(1, 1, -1) * jnp.arcsinh(reach / scale)
    wins, losses, _ = jnp.indices((horizon, horizon, nodes))
    records = BernoulliCounts(wins + losses, wins.astype(float))
    every = policy.model.posterior(records.tally, policy.prior)
    logit = jnp.broadcast_to(jnp.log(a / b) + scale * jnp.sinh(u), wins.shape)
    mass = jax.nn.softmax(every.log_density(logit) + jnp.log(jnp.cosh(u)))
    padded = jnp.pad(mass, ((0, 0), (0, 0), (1, 1)))
    # The trapezoid rule, with Euler and Maclaurin's first correction.
    below = jnp.cumsum(mass, axis=-1) - mass / 2 - (padded[..., 2:] - padded[..., :-2]) / 24
    return Posteriors(mass, below)


def _thompson(posteriors: Posteriors | Duels, counts: BernoulliCounts) -> Array:
    chances = posteriors.chances(counts.pulls, counts.tally.total.value.astype(jnp.int32))
    return jnp.where(counts.are_whole, chances / chances.sum(), jnp.nan)
