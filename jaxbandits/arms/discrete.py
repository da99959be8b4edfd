"""Arm families whose rewards take separate values."""

import math
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..numerics import densities, kl, samplers
from ..numerics.selection import only_at
from ..numerics.streams import Stream
from ..parameters import PROBABILITY, Constraint, Domain, Parameter, parameter
from ..parameters.inheritance import overrides
from .base import DRAWING, Arms, Sampler, Support, least_into
from .family import Family
from .quadrature import NODES, Atoms


class Bernoulli(Family):
    """1 with probability `p`, else 0."""

    p: Parameter = parameter(PROBABILITY, ndim=1)

    moves_support = ()

    @property
    def means(self) -> Array:
        return self.p

    @property
    def support(self) -> Support:
        return Support(0, 1, discrete=True)

    @property
    def hull(self) -> Support:
        if overrides(self, Bernoulli, "support"):
            return super().hull
        ones = np.ones(self.shape[:-1], jnp.result_type(float))  # so that nothing is compiled
        return Support(0 * ones, ones, ones > 0)

    def sample(self, stream: Stream) -> Array:
        return (stream.uniform() < self.p).astype(float)

    def log_density(self, reward: Array) -> Array:
        return jnp.log(jnp.where(reward != 0, self.p, 1 - self.p))

    @property
    def are_coins(self) -> bool:
        return not overrides(self, Bernoulli, "means", *DRAWING)

    def _atoms(self) -> Atoms:
        return Atoms(jnp.array([0.0, 1.0]), jnp.stack([1 - self.p, self.p]))

    def _variance(self) -> Array:
        return self.p * (1 - self.p)


class ScaledBernoulli(Family):
    """`value` with probability `p`, else 0."""

    p: Parameter = parameter(PROBABILITY, ndim=1)
    value: Parameter = parameter(ndim=1)

    moves_support = ("value",)

    @property
    def means(self) -> Array:
        return self.p * self.value

    @property
    def support(self) -> Support:
        return Support(jnp.minimum(self.value, 0), jnp.maximum(self.value, 0), discrete=True)

    def sample(self, stream: Stream) -> Array:
        return jnp.where(stream.uniform() < self.p, self.value, 0)

    def log_density(self, reward: Array) -> Array:
        return jnp.log(jnp.where(reward != 0, self.p, 1 - self.p))

    def _rarest(self) -> Array:
        return jnp.where(self.value == 0, 0, super()._rarest())

    def _atoms(self) -> Atoms:
        return Atoms(jnp.stack([0 * self.value, self.value]), jnp.stack([1 - self.p, self.p]))

    def _variance(self) -> Array:
        return self.p * (1 - self.p) * self.value**2


class Poisson(Family):
    """Poisson counts. The limit on the mean keeps every count exact in float32."""

    mean: Parameter = parameter(Domain(0, 1e7), ndim=1)

    moves_support = ()

    @property
    def means(self) -> Array:
        return self.mean

    @property
    def support(self) -> Support:
        return Support(0, math.inf, discrete=True)

    def sample(self, stream: Stream) -> Array:
        return samplers.poisson(self.mean, stream)

    def log_density(self, reward: Array) -> Array:
        return reward * jnp.log(self.mean) - self.mean - densities.log_gamma_function(reward + 1)

    def _rarest(self) -> Array:
        return self.mean

    def _atoms(self) -> Atoms:
        centre = jax.lax.stop_gradient(self.mean)
        spread = 12 * jnp.sqrt(centre) + 40
        stride, first = jnp.ceil(2 * spread / NODES), jnp.floor(jnp.maximum(centre - spread, 0))
        counts = first + stride * jnp.arange(NODES, dtype=float)
        log_mass = -kl.poisson(counts, self.mean) - samplers.log_factorial_excess(counts)
        return Atoms.normalised(counts, jnp.exp(log_mass))

    def _variance(self) -> Array:
        return self.mean


class Discrete(Arms):
    """`values` with probabilities `probs`. Both broadcast to [*batch, K, outcomes]."""

    values: Parameter = parameter(ndim=2)
    probs: Parameter = parameter(PROBABILITY, ndim=2)

    def _check_structure(self) -> None:
        super()._check_structure()
        if not {self.values.shape[-1:], self.probs.shape[-1:]} <= {(), (1,), (self._outcomes,)}:
            shapes = f"{self.values.shape} and {self.probs.shape}"
            raise ValueError(f"Discrete: values and probs have different outcomes: {shapes}")

    def constraints(self) -> Iterator[Constraint]:
        total = self._table(self.probs).sum(axis=-1)
        message = "Discrete: each arm's probs must sum to 1, not {}"
        yield Constraint(jnp.abs(total - 1) <= 1e-5, message, (total,))
        yield from super().constraints()

    @property
    def _outcomes(self) -> int:
        return max(self.values.shape[-1:] + self.probs.shape[-1:])

    def _table(self, array: Array) -> Array:
        return jnp.broadcast_to(array, (*self.shape, self._outcomes))

    @property
    def outcomes(self) -> tuple[Array, Array]:
        """Values and probabilities, each [*batch, K, outcomes], with the sum made exactly 1."""
        probs = self._table(self.probs)
        return self._table(self.values), probs / probs.sum(axis=-1, keepdims=True)

    @property
    def means(self) -> Array:
        values, probs = self.outcomes
        return (values * probs).sum(axis=-1)

    @property
    def support(self) -> Support:
        values, probs = self.outcomes
        low = values.min(axis=-1, where=probs > 0, initial=jnp.inf)
        high = values.max(axis=-1, where=probs > 0, initial=-jnp.inf)
        return self._between(low, high, discrete=True)

    def sampler(self) -> Sampler:
        # Rare outcomes go first, where uniforms are finest.
        probs, values = jax.lax.sort(self.outcomes[::-1], num_keys=1)
        return _Cumulative(values, jnp.cumsum(probs, axis=-1).at[..., -1].set(1))

    def atoms(self) -> Atoms:
        return Atoms(*self.outcomes) if self._draws_as(Discrete) else super().atoms()

    def scored_paths(self) -> set[str]:
        return {"probs"} if self._draws_as(Discrete) else set()

    def scores(self, arm: Array, reward: Array) -> dict[str, Array]:
        def chances_of_reward(arms: Discrete) -> Array:
            values, probs = arms.outcomes
            return jnp.sum(jnp.where(values == reward, probs, 0), axis=-1)

        chances, pull_back = jax.vjp(chances_of_reward, self)
        score = pull_back(only_at(arm, 1 / chances, chances))[0].probs
        return dict.fromkeys(self.scored_paths(), score)

    def sightings(self, draws: Array) -> dict[str, Array]:
        seen = jnp.maximum(draws, 1)[:, None] * self.outcomes[1]
        return dict.fromkeys(self.scored_paths(), least_into(seen, self.probs.shape))


class _Cumulative(Sampler):
    values: Array = parameter(ndim=2)
    ends: Array = parameter(ndim=2)

    def sample_arm(self, arm: Array, stream: Stream) -> Array:
        return self.values[arm, samplers.outcome(self.ends, arm, stream)]
