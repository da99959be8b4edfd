"""Arm families with a density whose tail is heavier than any exponential's."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import betaln

from ..numerics import densities
from ..numerics.streams import Stream
from ..parameters import NON_NEGATIVE, POSITIVE, Domain, Parameter, parameter
from .base import Support
from .family import Family
from .quadrature import Atoms, exponential_rule, mean_power, normal_rule, stretched

_HAS_MEAN = Domain(1, open=True)


class Pareto(Family):
    """P(X > x) = (scale / x)^alpha from `scale` on. The mean is finite for `alpha` above 1."""

    alpha: Parameter = parameter(_HAS_MEAN, ndim=1)
    scale: Parameter = parameter(POSITIVE, default=1.0, ndim=1)

    moves_support = ("scale",)

    @property
    def means(self) -> Array:
        return self.scale * (self.alpha / (self.alpha - 1))

    @property
    def support(self) -> Support:
        return Support(self.scale, math.inf)

    def sample(self, stream: Stream) -> Array:
        return self._from_exponential(-jnp.log(stream.uniform()))

    def _from_exponential(self, e: Array) -> Array:
        return self.scale * jnp.exp(e / self.alpha)

    def log_density(self, reward: Array) -> Array:
        return jnp.log(self.alpha / reward) - self.alpha * jnp.log(reward / self.scale)

    def _atoms(self) -> Atoms:
        return exponential_rule().mapped(self._from_exponential)

    def moment(self, order: Array) -> Array:
        finite = self.scale**order * self.alpha / (self.alpha - order)
        return jnp.where(order < self.alpha, finite, jnp.inf)

    def _variance(self) -> Array:
        return _over_positive(self.alpha * (self.scale / (self.alpha - 1)) ** 2, self.alpha - 2)


class GeneralizedPareto(Family):
    """P(X > x) = (1 + xi (x - loc) / scale)^(-1/xi). The mean is finite for `xi` below 1."""

    loc: Parameter = parameter(ndim=1)
    scale: Parameter = parameter(POSITIVE, ndim=1)
    xi: Parameter = parameter(Domain(high=1, open=True), ndim=1)

    @property
    def means(self) -> Array:
        return self.loc + self.scale / (1 - self.xi)

    @property
    def support(self) -> Support:
        return Support(self.loc, jnp.where(self.xi < 0, self.loc - self.scale / self.xi, jnp.inf))

    def sample(self, stream: Stream) -> Array:
        return self._from_exponential(-jnp.log(stream.uniform()))

    def _from_exponential(self, e: Array) -> Array:
        return self.loc + self.scale * _stretch(self.xi, e)

    def _atoms(self) -> Atoms:
        return exponential_rule().mapped(self._from_exponential)

    def moment(self, order: Array) -> Array:
        # The tail's growth moves into the exponential's rate, which leaves a bounded integrand.
        (e, weights), growth = exponential_rule(), jnp.maximum(self.xi, 0)
        finite = order * growth < 1
        rate = jnp.where(finite, 1 - order * growth, 1)
        damped = self.loc * jnp.exp(-growth * e / rate)
        damped += self.scale * _stretch(-jnp.abs(self.xi), e / rate)
        return jnp.where(finite, mean_power(damped, jnp.log(weights), order) / rate, jnp.inf)

    def _variance(self) -> Array:
        return _over_positive((self.scale / (1 - self.xi)) ** 2, 1 - 2 * self.xi)


class StudentT(Family):
    """Student's t, shifted and scaled. The mean exists for `df` above 1."""

    df: Parameter = parameter(_HAS_MEAN, ndim=1)
    loc: Parameter = parameter(default=0.0, ndim=1)
    scale: Parameter = parameter(POSITIVE, default=1.0, ndim=1)

    moves_support = ()

    @property
    def means(self) -> Array:
        return self.loc

    @property
    def support(self) -> Support:
        return Support(-math.inf, math.inf)

    def sample(self, stream: Stream) -> Array:
        # Bailey's polar form (1994), which needs no rejection.
        radial, angular = (part.uniform() for part in stream.split())
        radius = jnp.sqrt(self.df * jnp.expm1(-2 * jnp.log(radial) / self.df))
        return self.loc + self.scale * radius * jnp.cos(jnp.pi * angular)

    def log_density(self, reward: Array) -> Array:
        return densities.student(reward, self.df, self.loc, self.scale)

    def _centred_rule(self) -> tuple[Array, Array]:
        """Nodes of the law less `loc`, and the logs of their weights."""
        t, width = stretched(-40, 40)
        nodes, log_widths = (
            jnp.asarray(x, float) for x in (np.sinh(t), np.log(width * np.cosh(t)))
        )
        log_density = -(self.df + 1) / 2 * jnp.log1p(nodes**2 / self.df)
        return self.scale * nodes, jax.nn.log_softmax(log_density + log_widths)

    def _atoms(self) -> Atoms:
        nodes, log_weights = self._centred_rule()
        return Atoms.normalised(self.loc + nodes, jnp.exp(log_weights))

    def moment(self, order: Array) -> Array:
        # The centred law has a closed form, and what the shift adds has a light tail.
        (nodes, log_weights), df, finite = self._centred_rule(), self.df, order < self.df
        order = jnp.where(finite, order, 1)
        ratio = jnp.exp(betaln((order + 1) / 2, (df - order) / 2) - betaln(0.5, df / 2))
        shifted, centred = (mean_power(x + nodes, log_weights, order) for x in (self.loc, 0))
        value = (self.scale * jnp.sqrt(df)) ** order * ratio + shifted - centred
        return jnp.where(finite, value, jnp.inf)

    def _variance(self) -> Array:
        return _over_positive(self.scale**2 * self.df, self.df - 2)


class LogNormal(Family):
    """The exponential of a normal with mean `mu` and standard deviation `sigma`."""

    mu: Parameter = parameter(ndim=1)
    sigma: Parameter = parameter(NON_NEGATIVE, ndim=1)

    moves_support = ()

    @property
    def means(self) -> Array:
        return jnp.exp(self.mu + self.sigma**2 / 2)

    @property
    def support(self) -> Support:
        return Support(0, math.inf)

    def sample(self, stream: Stream) -> Array:
        return jnp.exp(self.mu + self.sigma * stream.normal())

    def log_density(self, reward: Array) -> Array:
        return densities.normal(jnp.log(reward), self.mu, self.sigma) - jnp.log(reward)

    def _atoms(self) -> Atoms:
        return normal_rule().mapped(lambda z: jnp.exp(self.mu + self.sigma * z))

    def moment(self, order: Array) -> Array:
        return jnp.exp(order * self.mu + (order * self.sigma) ** 2 / 2)

    def _variance(self) -> Array:
        return jnp.expm1(self.sigma**2) * jnp.exp(2 * self.mu + self.sigma**2)


def _stretch(xi: Array, e: Array) -> Array:
    """(exp(xi e) - 1) / xi, with its limit and its derivative at xi = 0."""
    flat = xi == 0
    return jnp.where(flat, e + xi * e**2 / 2, jnp.expm1(xi * e) / jnp.where(flat, 1, xi))


def _over_positive(top: Array, bottom: Array) -> Array:
    """The ratio, which is infinite once `bottom` has fallen to 0."""
    return jnp.where(bottom > 0, top / jnp.where(bottom > 0, bottom, 1), jnp.inf)
