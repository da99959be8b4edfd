"""Arm families with a density."""

import math
from collections.abc import Iterator

import jax
import jax.numpy as jnp
from jax import Array

from ..numerics import samplers
from ..numerics.streams import Stream
from ..parameters import NON_NEGATIVE, POSITIVE, Constraint, Domain, Parameter, parameter
from .base import Family, Support

_HAS_MEAN = Domain(1, open=True)


class Beta(Family):
    """Beta(a, b) on [0, 1]."""

    a: Parameter = parameter(POSITIVE, ndim=1)
    b: Parameter = parameter(POSITIVE, ndim=1)

    @property
    def means(self) -> Array:
        return self._full(self.a) / (self._full(self.a) + self._full(self.b))

    @property
    def support(self) -> Support:
        return self._between(0, 1)

    def sample(self, stream: Stream) -> Array:
        return jax.nn.sigmoid(samplers.logit_of_beta(self.a, self.b, stream))


class Uniform(Family):
    """Uniform from `low` to `high`."""

    low: Parameter = parameter(ndim=1)
    high: Parameter = parameter(ndim=1)

    def constraints(self) -> Iterator[Constraint]:
        low, high, _ = self.support
        yield Constraint(low <= high, "Uniform: low, {}, must not exceed high, {}", (low, high))
        yield from super().constraints()

    @property
    def means(self) -> Array:
        return (self._full(self.low) + self._full(self.high)) / 2

    @property
    def support(self) -> Support:
        return self._between(self.low, self.high)

    def sample(self, stream: Stream) -> Array:
        return jnp.minimum(self.low + (self.high - self.low) * stream.uniform(), self.high)


class Gaussian(Family):
    """Normal rewards."""

    mean: Parameter = parameter(ndim=1)
    std: Parameter = parameter(NON_NEGATIVE, default=1.0, ndim=1)

    @property
    def means(self) -> Array:
        return self._full(self.mean)

    @property
    def support(self) -> Support:
        return self._between(-math.inf, math.inf)

    def sample(self, stream: Stream) -> Array:
        return self.mean + self.std * stream.normal()


class Exponential(Family):
    """Exponential rewards, by their mean and not their rate."""

    mean: Parameter = parameter(POSITIVE, ndim=1)

    @property
    def means(self) -> Array:
        return self.mean

    @property
    def support(self) -> Support:
        return self._between(0, math.inf)

    def sample(self, stream: Stream) -> Array:
        return -self.mean * jnp.log(stream.uniform())


class Pareto(Family):
    """P(X > x) = (scale / x)^alpha from `scale` on. The mean is finite for `alpha` above 1."""

    alpha: Parameter = parameter(_HAS_MEAN, ndim=1)
    scale: Parameter = parameter(POSITIVE, default=1.0, ndim=1)

    @property
    def means(self) -> Array:
        return self._full(self.scale) * self._full(self.alpha / (self.alpha - 1))

    @property
    def support(self) -> Support:
        return self._between(self.scale, math.inf)

    def sample(self, stream: Stream) -> Array:
        return self.scale * jnp.exp(-jnp.log(stream.uniform()) / self.alpha)


class GeneralizedPareto(Family):
    """P(X > x) = (1 + xi (x - loc) / scale)^(-1/xi). The mean is finite for `xi` below 1."""

    loc: Parameter = parameter(ndim=1)
    scale: Parameter = parameter(POSITIVE, ndim=1)
    xi: Parameter = parameter(Domain(high=1, open=True), ndim=1)

    @property
    def means(self) -> Array:
        return self._full(self.loc) + self._full(self.scale) / self._full(1 - self.xi)

    @property
    def support(self) -> Support:
        loc, scale, xi = map(self._full, (self.loc, self.scale, self.xi))
        return self._between(loc, jnp.where(xi < 0, loc - scale / xi, jnp.inf))

    def sample(self, stream: Stream) -> Array:
        exponential = -jnp.log(stream.uniform())
        stretched = jnp.where(self.xi == 0, exponential, jnp.expm1(self.xi * exponential) / self.xi)
        return self.loc + self.scale * stretched


class StudentT(Family):
    """Student's t, shifted and scaled. The mean exists for `df` above 1."""

    df: Parameter = parameter(_HAS_MEAN, ndim=1)
    loc: Parameter = parameter(default=0.0, ndim=1)
    scale: Parameter = parameter(POSITIVE, default=1.0, ndim=1)

    @property
    def means(self) -> Array:
        return self._full(self.loc)

    @property
    def support(self) -> Support:
        return self._between(-math.inf, math.inf)

    def sample(self, stream: Stream) -> Array:
        # Bailey's polar form (1994), which needs no rejection.
        radial, angular = (part.uniform() for part in stream.split())
        radius = jnp.sqrt(self.df * jnp.expm1(-2 * jnp.log(radial) / self.df))
        return self.loc + self.scale * radius * jnp.cos(jnp.pi * angular)


class LogNormal(Family):
    """The exponential of a normal with mean `mu` and standard deviation `sigma`."""

    mu: Parameter = parameter(ndim=1)
    sigma: Parameter = parameter(NON_NEGATIVE, ndim=1)

    @property
    def means(self) -> Array:
        return jnp.exp(self._full(self.mu) + self._full(self.sigma) ** 2 / 2)

    @property
    def support(self) -> Support:
        return self._between(0, math.inf)

    def sample(self, stream: Stream) -> Array:
        return jnp.exp(self.mu + self.sigma * stream.normal())
