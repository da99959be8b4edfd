"""Arms among which there is no winner to find."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from ..numerics.streams import Stream
from ..parameters import Domain, Parameter, parameter
from .base import Arms, Sampler, Support
from .discrete import Bernoulli
from .gaps import exact_means


def pooled(arms: Arms) -> Arms:
    """As many arms, each with the even mixture of the laws of `arms` and with draws of its own."""
    means = exact_means(arms)
    if not arms.are_coins:
        return _Mixture(arms, np.argsort(means, axis=-1))
    return Bernoulli(np.broadcast_to(np.sort(means).mean(axis=-1, keepdims=True), means.shape))


class _Mixture(Arms):
    arms: Arms
    # The arms by their means, so that even the draws do not depend on how they were listed.
    order: Parameter = parameter(Domain(0, whole=True), ndim=1)

    @property
    def n_arms(self) -> int:
        return self.arms.n_arms

    def _averaged(self, values: Array) -> Array:
        return self._full(jnp.mean(values, axis=-1, keepdims=True))

    @property
    def means(self) -> Array:
        return self._averaged(self.arms.means)

    @property
    def variances(self) -> Array:
        return self._averaged(self.arms.variances + (self.arms.means - self.means) ** 2)

    @property
    def support(self) -> Support:
        low, high, discrete = (jnp.asarray(x)[..., None] for x in self.arms.hull)
        return Support(self._full(low), self._full(high), self._full(discrete, bool))

    def sampler(self) -> Sampler:
        return _AnyArm(self.arms.sampler(), self.order)

    def observed_paths(self) -> set[str]:
        return {f"arms.{path}" for path in self.arms.observed_paths()}


class _AnyArm(Sampler):
    sampler: Sampler
    order: Array = parameter(ndim=1)

    def sample_arm(self, arm: Array, stream: Stream) -> Array:
        choice, rest = stream.split()
        source = self.order[choice.integer(len(self.order))].astype(jnp.int32)
        return self.sampler.sample_arm(
            source, Stream.of_arm(rest.bits(), 0, 0)
        )  # a whole stream again
