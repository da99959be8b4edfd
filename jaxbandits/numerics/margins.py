"""The chances that independent draws lie within a margin of each other.

Each is an integral of distribution functions, at x and at x + margin, against another's. All 2K of
them are followed from left to right. Each law is integrated on its own scale, where its density is
smooth, so an end of its range or a pole there costs no accuracy.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from .largest import UnimodalDensities
from .selection import pick

_NODES = 0.5 - math.sqrt(1 / 12), 0.5 + math.sqrt(1 / 12)  # of Gauss's rule on [0, 1]


class Scale(NamedTuple):
    """An increasing map from the values compared to those that the densities describe."""

    forward: Callable[[Array], Array]
    inverse: Callable[[Array], Array]


class Margins(NamedTuple):
    not_above: Array  # [K]: P(X_a - X_control < margin)
    near: Array  # [K]: P(|X_a - X_control| < margin)
    all_near: Array  # P(largest X - least X < margin)


def margins(
    laws: UnimodalDensities, scale: Scale, margin: Array, control: Array, among: Array
) -> Margins:
    """Of the laws marked in `among`. The margin is above 0."""
    offsets = jnp.stack([jnp.zeros_like(margin), margin])[:, None]
    pace, total = 1 / (1 + math.log(len(among))), _total_mass(laws)

    def move(at: Array, levels: Array, share: float) -> tuple[Array, Array]:
        """On by a share of the longest step that all laws allow. `at` is from their centres."""
        goal = at + share * _step(laws, at, pace)
        reach = jnp.where(at < laws.above, scale.inverse(laws.centre + goal) - offsets, jnp.inf)
        level = scale.forward(reach.min() + offsets) - laws.centre
        # The law that sets the step takes all of it, even if rounding hides that from the others.
        after = jnp.where(reach == reach.min(), goal, jnp.clip(level, at, goal))
        return after, levels + _mass(laws, at, after) / total

    def integrands(levels: Array) -> tuple[Array, Array, Array]:
        between = jnp.where(among, jnp.maximum(levels[1] - levels[0], 1e-12), 1)
        return levels[1], pick(levels[1], control), jnp.prod(between) / between

    def trapezoid(first: Array, last: Array) -> Array:
        own, of_control, of_others = (
            (a + b) / 2 for a, b in zip(integrands(first), integrands(last), strict=True)
        )
        rise = last[0] - first[0]
        return jnp.stack([own * pick(rise, control), of_control * rise, of_others * rise])

    def advance(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        at, first, sums = state
        halfway, middle = move(at, first, 0.5)
        after, last = move(halfway, middle, 0.5)
        halves = trapezoid(first, middle) + trapezoid(middle, last)
        return after, last, sums + (4 * halves - trapezoid(first, last)) / 3  # Richardson's rule

    at = jnp.broadcast_to(jnp.where(among, -laws.below, laws.above), (2, len(among)))
    start = at, jnp.zeros_like(at), jnp.zeros((3, len(among)), at.dtype)
    sums = lax.while_loop(lambda state: (state[0][0] < laws.above).any(), advance, start)[2]
    return Margins(*(x.clip(0, 1) for x in (sums[0], sums[0] + sums[1] - 1, sums[2].sum())))


def _step(laws: UnimodalDensities, at: Array, pace: float) -> Array:
    return jnp.where(at < laws.above, pace * (laws.width + jnp.abs(at) / 4), 0)


def _mass(laws: UnimodalDensities, first: Array, last: Array) -> Array:
    heights = (jnp.exp(laws.log_height(first + node * (last - first))) for node in _NODES)
    return (last - first) / laws.width * sum(heights)


def _total_mass(laws: UnimodalDensities) -> Array:
    def advance(state: tuple[Array, Array]) -> tuple[Array, Array]:
        at, mass = state
        after = at + _step(laws, at, 0.25)
        return after, mass + _mass(laws, at, after)

    start = -laws.below, jnp.zeros_like(laws.below)
    return lax.while_loop(lambda state: (state[0] < laws.above).any(), advance, start)[1]
