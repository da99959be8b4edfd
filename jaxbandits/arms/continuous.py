"""Arm families with a density and light tails."""

import math
from collections.abc import Iterator

import jax
import jax.numpy as jnp
from jax import Array

from ..numerics import densities, samplers
from ..numerics.streams import Stream
from ..parameters import NON_NEGATIVE, POSITIVE, Constraint, Parameter, parameter
from ..parameters.inheritance import overrides
from .base import DRAWING, Support
from .family import Family
from .quadrature import Atoms, exponential_rule, normal_rule, stretched


class Beta(Family):
    """Beta(a, b) on [0, 1]."""

    a: Parameter = parameter(POSITIVE, ndim=1)
    b: Parameter = parameter(POSITIVE, ndim=1)

    moves_support = ()

    @property
    def means(self) -> Array:
        return self.a / (self.a + self.b)

    @property
    def support(self) -> Support:
        return Support(0, 1)

    def sample(self, stream: Stream) -> Array:
        return jax.nn.sigmoid(samplers.logit_of_beta(self.a, self.b, stream))

    def log_density(self, reward: Array) -> Array:
        # A reward that has rounded to an end stands for all beyond it, so it gets their mean log.
        (a, b), floats = jax.lax.stop_gradient((self.a, self.b)), jnp.finfo(self.a.dtype)
        log_x = jnp.where(reward > 0, jnp.log(reward), jnp.log(floats.tiny) - 1 / a)
        log_rest = jnp.where(reward < 1, jnp.log1p(-reward), jnp.log(floats.epsneg) - 1 / b)
        kernel = (self.a - 1) * log_x + (self.b - 1) * log_rest
        return kernel - densities.log_beta_function(self.a, self.b)

    def _atoms(self) -> Atoms:
        a, b, (t, width) = self.a, self.b, (jnp.asarray(x, float) for x in stretched(-1e6, 1e6))
        shift = jnp.minimum(jnp.sqrt(1 / a + 1 / b), 1) * t  # from the logit's mode

        def log_ratio(own: Array, other: Array, shift: Array) -> Array:
            near = jnp.log1p(other / (a + b) * jnp.expm1(jnp.clip(shift, -1, 1)))
            far = jnp.logaddexp(jnp.log(own / (a + b)), jnp.log(other / (a + b)) + shift)
            return jnp.where(jnp.abs(shift) < 1, near, far)

        heights = jnp.exp(-a * log_ratio(a, b, -shift) - b * log_ratio(b, a, shift))
        return Atoms.normalised(jax.nn.sigmoid(jnp.log(a / b) + shift), heights * width)

    def _variance(self) -> Array:
        total = self.a + self.b
        return self.a / total * (self.b / total) / (total + 1)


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
        return (self.low + self.high) / 2

    @property
    def support(self) -> Support:
        return Support(self.low, self.high)

    def sample(self, stream: Stream) -> Array:
        return jnp.minimum(self.low + (self.high - self.low) * stream.uniform(), self.high)

    def _atoms(self) -> Atoms:
        return exponential_rule().mapped(lambda e: self.high - (self.high - self.low) * jnp.exp(-e))

    def _variance(self) -> Array:
        return (self.high - self.low) ** 2 / 12


class Gaussian(Family):
    """Normal rewards, with mean `mean` and standard deviation `std`."""

    mean: Parameter = parameter(ndim=1)
    std: Parameter = parameter(NON_NEGATIVE, default=1.0, ndim=1)

    moves_support = ()

    @property
    def means(self) -> Array:
        return self.mean

    @property
    def support(self) -> Support:
        return Support(-math.inf, math.inf)

    def sample(self, stream: Stream) -> Array:
        return self.mean + self.std * stream.normal()

    def log_density(self, reward: Array) -> Array:
        return densities.normal(reward, self.mean, self.std)

    @property
    def normal_std(self) -> Array | None:
        return None if overrides(self, Gaussian, "means", *DRAWING) else self._full(self.std)

    def _atoms(self) -> Atoms:
        return normal_rule().mapped(lambda z: self.mean + self.std * z)

    def _variance(self) -> Array:
        return self.std**2


class Exponential(Family):
    """P(X > x) = exp(-x / mean). It takes the mean, and not the rate."""

    mean: Parameter = parameter(POSITIVE, ndim=1)

    moves_support = ()

    @property
    def means(self) -> Array:
        return self.mean

    @property
    def support(self) -> Support:
        return Support(0, math.inf)

    def sample(self, stream: Stream) -> Array:
        return -self.mean * jnp.log(stream.uniform())

    def log_density(self, reward: Array) -> Array:
        return -reward / self.mean - jnp.log(self.mean)

    def _atoms(self) -> Atoms:
        return exponential_rule().mapped(lambda e: self.mean * e)

    def _variance(self) -> Array:
        return self.mean**2
