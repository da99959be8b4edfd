"""Each arm's rewards in a fixed number of bins."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from .backend import barrier, on_accelerator
from .tally import Sum, Tally


class Histogram(NamedTuple):
    """For each arm and bin, the sums of a few features of the rewards. The first feature is 1."""

    tally: Tally
    sums: Sum  # [K, features, bins]
    point: tuple[Array, Array]  # where each arm's last solve ended
    failures: Array

    @staticmethod
    def empty(n_arms: int, features: int, bins: int) -> "Histogram":
        point = (jnp.zeros(n_arms), jnp.zeros(n_arms))
        sums = Sum.zeros((n_arms, features, bins))
        return Histogram(Tally.empty(n_arms), sums, point, jnp.int32(0))

    @property
    def pulls(self) -> Array:
        return self.tally.pulls

    @property
    def size(self) -> Array:
        return self.tally.size

    @property
    def mean(self) -> Array:
        return self.tally.mean

    def record(self, arm: Array, reward: Array, place: Array, features: Array) -> "Histogram":
        """Add a reward's `features` to the bin at `place`."""
        sums = self._added(features[:, None], arm, place)
        return self._replace(tally=self.tally.record(arm, reward), sums=sums)

    def record_block(
        self, arm: Array, rewards: Array, count: Array, places: Array, features: Array
    ) -> "Histogram":
        """Record the first `count` of `rewards`, whose `features` are [features, rewards]."""
        used = jnp.arange(len(rewards), dtype=jnp.int32) < count
        block = jnp.zeros(self.sums.value.shape[1:])

        def add(index: Array, block: Array) -> Array:
            place = lax.dynamic_index_in_dim(places, index, keepdims=False)
            column = _column(block, place) + _column(features, index)
            return lax.dynamic_update_slice_in_dim(block, column, place, 1)

        if on_accelerator():  # where a scatter would add in no fixed order
            bins = jnp.arange(block.shape[1], dtype=jnp.int32)
            inside = used[None] & (bins[:, None] == places[None])
            block = jnp.sum(jnp.where(inside[None], features[:, None], 0), axis=-1)
        else:
            block = lax.fori_loop(jnp.int32(0), count, add, block)
        tally = self.tally.record_block(arm, rewards, count)
        return self._replace(tally=tally, sums=self._added(block, arm, jnp.int32(0)))

    def counting(self, converged: Array) -> "Histogram":
        """Add the solves that failed."""
        failures = self.failures + jnp.sum(~converged, dtype=jnp.int32)
        failures = jnp.where(failures < 0, self.failures, failures)  # never wrap round
        return self._replace(failures=failures)

    def _added(self, terms: Array, arm: Array, place: Array) -> Sum:
        corner, terms = (jnp.asarray(arm, jnp.int32), jnp.int32(0), place), terms[None]
        old = Sum(*(lax.dynamic_slice(part, corner, terms.shape) for part in self.sums))
        # Both parts are read before either is written, or XLA would copy the whole table.
        new = barrier(jnp.concatenate(old.add(terms)))
        value, residue = self.sums
        return Sum(
            lax.dynamic_update_slice(value, new[:1], corner),
            lax.dynamic_update_slice(residue, new[1:], corner),
        )


def _column(table: Array, index: Array) -> Array:
    return lax.dynamic_slice_in_dim(table, index, 1, 1)
