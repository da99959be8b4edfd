"""Arms as a policy sees them after its rewards are rescaled."""

import jax.numpy as jnp
from jax import Array

from ..parameters import parameter
from .base import Arms, Sampler, Support
from .quadrature import Atoms


class Standardised(Arms):
    """The laws of (reward - low) / width, for checking an assumption about them."""

    arms: Arms
    low: Array = parameter()
    width: Array = parameter()

    @property
    def n_arms(self) -> int:
        return self.arms.n_arms

    def scaled(self, values: Array, axes: int = 1) -> Array:
        low, width = (end.reshape(end.shape + (1,) * axes) for end in (self.low, self.width))
        values, low, width = jnp.broadcast_arrays(values, low, width)
        return (values - low) / width

    @property
    def means(self) -> Array:
        return self.scaled(self.arms.means)

    @property
    def support(self) -> Support:
        low, high, discrete = self.arms.support
        return Support(self.scaled(low), self.scaled(high), self._full(discrete, bool))

    def sampler(self) -> Sampler:
        raise NotImplementedError("these laws are never played")

    def atoms(self) -> Atoms:
        values, weights = self.arms.atoms()
        return Atoms(*jnp.broadcast_arrays(self.scaled(values, axes=2), weights))

    def moments(self, order: Array) -> Array:
        own, scaled = jnp.broadcast_arrays(self.arms.moments(order), super().moments(order))
        return jnp.where(jnp.isfinite(own), scaled, own)

    @property
    def variances(self) -> Array:
        return self._full(self.arms.variances) / self._full(self.width[..., None] ** 2)

    def observed_paths(self) -> set[str]:
        return {f"arms.{path}" for path in self.arms.observed_paths()}
