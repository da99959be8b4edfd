"""Counts and sums that stay accurate in float32 over billions of rounds."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from .backend import divide
from .selection import one_hot, only_at, pick


class Sum(NamedTuple):
    """Kahan's compensated sum: `residue` is what rounding has left out of `value`."""

    value: Array
    residue: Array

    @staticmethod
    def zeros(shape: tuple[int, ...] = ()) -> "Sum":
        return Sum(jnp.zeros(shape), jnp.zeros(shape))

    def add(self, term: Array) -> "Sum":
        term = term + self.residue
        value = self.value + term
        return Sum(value, term - (value - self.value))


class Counts(NamedTuple):
    """A `Tally` that keeps the pulls alone."""

    pulls: Array

    def record(self, arm: Array, reward: Array) -> "Counts":
        return Counts(self.pulls + only_at(arm, 1, self.pulls))

    def record_block(self, arm: Array, rewards: Array, count: Array) -> "Counts":
        return Counts(self.pulls + only_at(arm, count, self.pulls))


class Spread(NamedTuple):
    """Sums about each arm's first reward, which do not cancel when the mean is far from 0."""

    origin: Array
    deviations: Sum
    squares: Sum


class Tally(NamedTuple):
    """Each arm's pulls and total reward, and on request what its variance needs. All are [K]."""

    pulls: Array
    total: Sum
    spread: Spread | None = None

    @staticmethod
    def empty(n_arms: int, variance: bool = False) -> "Tally":
        zeros = Sum.zeros((n_arms,))
        spread = Spread(jnp.zeros(n_arms), zeros, zeros) if variance else None
        return Tally(jnp.zeros(n_arms, jnp.int32), zeros, spread)

    def record(self, arm: Array, reward: Array) -> "Tally":
        return self._with(arm, 1, reward, reward, lambda origin, n: (reward - origin) ** n)

    def record_block(self, arm: Array, rewards: Array, count: Array) -> "Tally":
        """Record the first `count` of `rewards`."""
        used = jnp.arange(len(rewards), dtype=jnp.int32) < count

        def powers(origin: Array, n: int) -> Array:
            return jnp.sum((rewards - pick(origin, arm)) ** n, where=used)

        return self._with(arm, count, jnp.sum(rewards, where=used), rewards[0], powers)

    def record_repeats(self, arm: Array, reward: Array, count: Array) -> "Tally":
        """Record the same reward `count` times, for a count of at least 1."""
        times = count.astype(float)
        return self._with(
            arm, count, times * reward, reward, lambda origin, n: times * (reward - origin) ** n
        )

    def _with(
        self,
        arm: Array,
        count: Array | int,
        total: Array,
        first: Array,
        powers: Callable[[Array, int], Array],
    ) -> "Tally":
        spread = self.spread
        if spread is not None:
            pulled = one_hot(arm, len(self.pulls))
            origin = jnp.where(pulled & (self.pulls == 0), first, spread.origin)
            deviations, squares = (jnp.where(pulled, powers(origin, n), 0) for n in (1, 2))
            spread = Spread(origin, spread.deviations.add(deviations), spread.squares.add(squares))
        pulls = self.pulls + only_at(arm, count, self.pulls)
        return Tally(pulls, self.total.add(only_at(arm, total, self.total.value)), spread)

    @property
    def size(self) -> Array:
        """The pulls as floats, with 1 for an unpulled arm so that formulas stay finite."""
        return jnp.maximum(self.pulls, 1).astype(float)

    @property
    def mean(self) -> Array:
        return divide(self.total.value, self.size)

    @property
    def losses(self) -> Array:
        """The pulls less the total. It stays exact past 2**24 pulls, where floats round both."""
        low = self.pulls & 4095
        high = (self.pulls - low).astype(float)
        return (high - self.total.value) + low.astype(float) - self.total.residue

    @property
    def variance(self) -> Array:
        """NaN unless the tally keeps it. Exact on short 0/1 records, so ties stay ties."""
        if self.spread is None:
            return jnp.full(self.pulls.shape, jnp.nan, float)
        scaled = self.size * self.spread.squares.value - self.spread.deviations.value**2
        return divide(jnp.maximum(scaled, 0), self.size**2)
