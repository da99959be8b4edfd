"""Sums of rewards, each of which counts only up to a level of its own."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from .selection import first_largest
from .tally import Tally


class Truncated(NamedTuple):
    """The rewards that always count, as a sum, and for each arm a short list of the doubtful ones.

    Once a list is full, the two entries with the nearest levels become one.
    """

    certain: Tally  # its pulls are those of all the rewards
    levels: Array  # [K, entries], ascending, with 0 for an unused entry
    totals: Array

    @staticmethod
    def empty(n_arms: int, entries: int) -> "Truncated":
        return Truncated(Tally.empty(n_arms), *jnp.zeros((2, n_arms, entries)))

    @property
    def pulls(self) -> Array:
        return self.certain.pulls

    @property
    def size(self) -> Array:
        return self.certain.size

    def total(self, level: Array) -> Array:
        """Of each arm's rewards that still count at this level."""
        doubtful = jnp.sum(jnp.where(level <= self.levels, self.totals, 0), axis=-1)
        return self.certain.total.value + doubtful

    def record(
        self, arm: Array, reward: Array, level: Array, asked: tuple[float, float]
    ) -> "Truncated":
        """Add a reward that counts up to `level`. `total` is only `asked` within that range."""

        def listed(*tables: Array) -> tuple[Array, ...]:
            levels, totals = (lax.dynamic_index_in_dim(x, arm, 0, False) for x in tables)
            rows = _inserted(levels, totals, level, reward)
            put = lax.dynamic_update_index_in_dim
            return tuple(put(x, row, arm, 0) for x, row in zip(tables, rows, strict=True))

        is_doubtful = (asked[0] <= level) & (level < asked[1])
        tables = lax.cond(is_doubtful, listed, lambda *tables: tables, self.levels, self.totals)
        return Truncated(self.certain.record(arm, jnp.where(level < asked[1], 0, reward)), *tables)


def _inserted(levels: Array, totals: Array, level: Array, reward: Array) -> tuple[Array, Array]:
    """An unused entry takes the level of the next, so it is the first to make room."""
    places = jnp.arange(len(levels) + 1, dtype=jnp.int32)
    place = jnp.sum(levels < level, dtype=jnp.int32)
    levels, totals = (
        jnp.select([places < place, places > place], [jnp.pad(x, (0, 1)), jnp.pad(x, (1, 0))], new)
        for x, new in ((levels, level), (totals, reward))
    )

    lower = jnp.where(levels[:-1] > 0, levels[:-1], levels[1:])
    pair = first_largest(lower - levels[1:])
    sides = [places[:-1] < pair, places[:-1] > pair]
    return (
        jnp.select(sides, [levels[:-1], levels[1:]], (lower + levels[1:]) / 2),
        jnp.select(sides, [totals[:-1], totals[1:]], totals[:-1] + totals[1:]),
    )
