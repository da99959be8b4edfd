"""Outcomes of which less is better, turned into rewards with the same gaps."""

import warnings
from collections.abc import Sequence

import equinox as eqx
import jax
import numpy as np
from jax import Array

from ..numerics.streams import Stream
from .base import Arms, Sampler, Support
from .concatenation import Concatenation
from .discrete import Bernoulli
from .empirical import Empirical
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

    def draw(self, arm: Array, stream: Stream) -> Array:
        return self.pivot - self.sampler.draw(arm, stream)


def pivot_for(outcomes: Sequence[Arms]) -> int:
    """1 if all outcomes lie in [0, 1], so that the rewards do too. Otherwise 0, which is exact."""
    hulls = [arms.hull for arms in outcomes]
    return int(all(np.min(hull.low) >= 0 and np.max(hull.high) <= 1 for hull in hulls))


def minimized(outcomes: Sequence[Arms]) -> list[Arms]:
    """Arms that pay the pivot less each outcome. Coins stay coins, and observations stay so."""
    pivot = pivot_for(outcomes)
    rewards = [
        Bernoulli(1 - np.asarray(arms.means)) if arms.are_coins and pivot else _negated(arms, pivot)
        for arms in outcomes
    ]
    means = [np.asarray(arms.means, float) for arms in outcomes]
    gaps = [each - each.min(axis=-1, keepdims=True) for each in means]
    error = sum(abs(np.asarray(a.gaps) - each).sum() for a, each in zip(rewards, gaps, strict=True))
    if (share := error / (sum(each.sum() for each in gaps) or 1)) > 1e-3:
        warnings.warn(
            f"rounding 1 - outcome changes the gaps between arms by {share:.1%}; "
            "enable float64, as with JAX_ENABLE_X64=1",
            stacklevel=2,
        )
    return rewards


def _negated(arms: Arms, pivot: int) -> Arms:
    if isinstance(arms, Concatenation):
        return Concatenation(tuple(_negated(part, pivot) for part in arms.parts))
    if type(arms) is Empirical:
        samples = jax.tree.map(np.asarray, arms).samples
        return Empirical(jax.tree.map(lambda row: pivot - row.astype(float), samples))
    return Negated(arms, pivot)
