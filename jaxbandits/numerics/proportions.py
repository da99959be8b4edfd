"""The shares of pulls that tell the leader from all its rivals soonest.

With the leader's weight as the unit, rival b at the ratio x has the evidence g = A + x B, in its
`Costs` A and B. It is concave in x. The best ratios give every rival the same g, at the level where
Σ A / B = 1 (Garivier and Kaufmann, 2016, Theorem 5).

Each step solves that for Gaussian arms of unequal variances, 1 / g = α + β / x, that have the same
costs at the present ratios. Every step also brackets the level, which guards the next.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from .descent import Pair
from .empirical_best import Costs, EmpiricalBest

_STEPS = 100
_PATIENCE = 8  # steps, after which every other one bisects the level
_STRIDE = 32  # the most that a ratio is multiplied or divided by in one step
_TINY = 1e-12


class Proportions(NamedTuple):
    ratios: Array  # [K]: each arm's weight over the leader's
    converged: Array
    carry: Any

    @property
    def weights(self) -> Array:
        return self.ratios / self.ratios.sum()


def best_proportions(
    costs_at: Callable[[Any, Array], tuple[Any, Costs]],
    carry: Any,
    best: EmpiricalBest,
    start: Array,
    skip: Array,
) -> Proportions:
    """Improve the ratios `start`. `costs_at(carry, ratios)` may keep what it likes in `carry`.

    Rivals that give no evidence, as they tie within rounding, share evenly with the leader.
    """
    rivals, tolerance = ~best.leads, max(float(jnp.finfo(start.dtype).eps) ** 0.5, 1e-7)

    def improve(search: tuple[Proportions, Pair, Array]) -> tuple[Proportions, Pair, Array]:
        (ratios, _, carry), bracket, taken = search
        carry, costs = costs_at(carry, ratios)
        stubborn = taken >= _PATIENCE
        better, bracket, slack = _step(costs, ratios, rivals, bracket, stubborn & (taken & 1 == 1))
        # The best weights may be 0, or not unique. A bracket that has crossed is down to noise.
        near_best = stubborn & (slack <= jnp.where(bracket[0] < bracket[1], tolerance, 0.01))
        better = jnp.where(near_best, ratios, better)
        settled = jnp.all(jnp.abs(better - ratios) <= tolerance * ratios)
        tied = rivals & (costs.total(ratios) <= 0)
        better = jnp.where(tied.any(), (tied | ~rivals).astype(float), better)
        return Proportions(better, settled | tied.any(), carry), bracket, taken + 1

    unbounded = jnp.zeros(()), jnp.full((), jnp.inf, float)
    first = Proportions(start, skip | (len(start) == 1), carry), unbounded, jnp.int32(0)
    return lax.while_loop(lambda x: ~x[0].converged & (x[2] < _STEPS), improve, first)[0]


def _step(
    costs: Costs, ratios: Array, rivals: Array, bracket: Pair, bisect: Array
) -> tuple[Array, Pair, Array]:
    """Better ratios, a narrower bracket, and the most by which the present ones fall short."""

    def least(values: Array, among: Array = rivals) -> Array:
        return jnp.min(jnp.where(among, values, jnp.inf))

    evidence = jnp.where(rivals, costs.total(ratios), 1)
    unit, inverse = least(evidence), 1 / evidence
    own, other = (jnp.maximum(x * inverse, _TINY) for x in (costs.leader, ratios * costs.rival))
    alpha, beta = (jnp.where(rivals, x * (unit * inverse), 0) for x in (own, ratios * other))

    # Both g and A / B grow with x, so Σ A / B says on which side the level lies.
    odds = jnp.where(rivals, ratios * own / other, 0)
    rising = odds.sum() <= 1
    above = jnp.minimum(-least(-evidence), least(evidence, odds > 1))
    low = jnp.where(rising, jnp.maximum(bracket[0], unit), bracket[0])
    high = jnp.where(rising, bracket[1], jnp.minimum(bracket[1], above))
    middle = jnp.sqrt(low) * jnp.sqrt(high)
    level = jnp.where(bisect, middle, unit / _gaussian_root(alpha, beta))
    level = jnp.clip(level, jnp.where(rising, low, middle), jnp.where(rising, middle, high))

    level = jnp.minimum(level, high * (1 - 8 * jnp.finfo(high.dtype).eps))  # g may be flat there
    better = beta / jnp.maximum(unit / level - alpha, beta / (_STRIDE * ratios))
    better = jnp.where(rivals, jnp.maximum(better, jnp.maximum(ratios / _STRIDE, _TINY**2)), 1)

    # No weights beat a mixture of the rivals' tangents, nor the level itself.
    prices = jnp.sum(jnp.where(rivals, ratios * (unit * inverse) / other, 0))
    most = jnp.minimum(jnp.maximum(odds.sum(), 1) / prices, high / unit)
    return better, (low, high), most * ratios.sum() - 1


def _gaussian_root(alpha: Array, beta: Array) -> Array:
    """The z near 1 with Σ αβ / (z - α)² = 1, by Newton's method on that sum to the power -1/2."""
    reach = jnp.sqrt(alpha) * jnp.sqrt(beta)
    floor = jnp.max(alpha + reach)
    root = jnp.maximum(floor, 1)
    for _ in range(2):
        inverse = 1 / jnp.maximum(root - alpha, reach)
        terms = (reach * inverse) ** 2
        total = terms.sum()
        root = jnp.maximum(root + (jnp.sqrt(total) - 1) * total / jnp.sum(terms * inverse), floor)
    return root
