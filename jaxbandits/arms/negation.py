"""Outcomes of which less is better, turned into rewards with the same gaps."""

from collections.abc import Sequence

import equinox as eqx
import jax
import numpy as np
from jax import Array

from ..numerics.streams import Stream
from ..parameters import as_given, with_digits
from .base import Arms, Sampler, Support
from .concatenation import Concatenation
from .discrete import Bernoulli
from .empirical import Empirical
from .gaps import level_means
from .quadrature import Atoms


class Negated(Arms):
    """The laws of `pivot` less each outcome of `arms`."""

    arms: Arms
    pivot: int = eqx.field(static=True)

    @property
    def n_arms(self) -> int:
        return self.arms.n_arms

    @property
    def means(self) -> Array:
        return self.pivot - self.arms.means

    @property
    def support(self) -> Support:
        low, high, discrete = self.arms.support
        return Support(self.pivot - high, self.pivot - low, discrete)

    def sampler(self) -> Sampler:
        return _Negating(self.arms.sampler(), self.pivot)

    def atoms(self) -> Atoms:
        values, weights = self.arms.atoms()
        return Atoms(self.pivot - values, weights)

    def moments(self, order: Array) -> Array:
        return super().moments(order) if self.pivot else self.arms.moments(order)

    @property
    def variances(self) -> Array:
        return self.arms.variances

    @property
    def are_coins(self) -> bool:
        return self.pivot == 1 and self.arms.are_coins

    @property
    def normal_std(self) -> Array | None:
        return self.arms.normal_std

    @property
    def _is_exact(self) -> bool:
        """Whether a reward gives its outcome back. After rounding, a score could be far off."""
        return self.pivot == 0 or self.are_coins

    def scored_paths(self) -> set[str]:
        return {f"arms.{path}" for path in self.arms.scored_paths() if self._is_exact}

    def scores(self, arm: Array, reward: Array) -> dict[str, Array]:
        return self._by_own_paths(self.arms.scores(arm, self.pivot - reward))

    def sightings(self, draws: Array) -> dict[str, Array]:
        return self._by_own_paths(self.arms.sightings(draws))

    def _by_own_paths(self, inner: dict[str, Array]) -> dict[str, Array]:
        return {f"arms.{path}": value for path, value in inner.items() if self._is_exact}

    def observed_paths(self) -> set[str]:
        return {f"arms.{path}" for path in self.arms.observed_paths()}


class _Negating(Sampler):
    sampler: Sampler
    pivot: int = eqx.field(static=True)

    def sample_arm(self, arm: Array, stream: Stream) -> Array:
        return self.pivot - self.sampler.sample_arm(arm, stream)


def pivot_for(outcomes: Sequence[Arms]) -> int:
    """1 if all outcomes lie in [0, 1], so that the rewards do too. Otherwise 0, which is exact."""
    hulls = [arms.hull for arms in outcomes]
    return int(all(np.min(hull.low) >= 0 and np.max(hull.high) <= 1 for hull in hulls))


def minimized(outcomes: Sequence[Arms]) -> list[Arms]:
    """Arms that pay the pivot less each outcome. Coins stay coins, and observations stay so."""
    pivot = pivot_for(outcomes)
    return [_flipped(x) if x.are_coins and pivot else _negated(x, pivot) for x in outcomes]


def _flipped(coins: Arms) -> Arms:
    # In float32 it is 1 less the rounded rate, on which the rewards of stored sweeps depend.
    rounded = 1 - np.asarray(coins.means)
    return Bernoulli(with_digits(rounded, 1 - level_means(coins, least=True)))


def _negated(arms: Arms, pivot: int) -> Arms:
    if isinstance(arms, Concatenation):
        return Concatenation(tuple(_negated(part, pivot) for part in arms.parts))
    if type(arms) is Empirical:
        samples = jax.tree.map(as_given, arms).samples
        return Empirical(jax.tree.map(lambda row: pivot - row.astype(float), samples))
    return Negated(arms, pivot)
