"""Arms among which there is no winner to find."""

import jax.numpy as jnp
from jax import Array

from ..numerics.streams import Stream
from .base import Arms, Sampler, Support


class LikeTheFirst(Arms):
    """As many arms as `arms` has, each with the law of its first and with luck of its own."""

    arms: Arms

    @property
    def n_arms(self) -> int:
        return self.arms.n_arms

    def _repeated(self, values: Array) -> Array:
        return jnp.broadcast_to(values[..., :1], values.shape)

    @property
    def means(self) -> Array:
        return self._repeated(self.arms.means)

    @property
    def support(self) -> Support:
        return Support(*map(self._repeated, self.arms.support))

    def sampler(self) -> Sampler:
        return _First(self.arms.sampler())


class _First(Sampler):
    sampler: Sampler

    def draw(self, arm: Array, stream: Stream) -> Array:
        return self.sampler.draw(jnp.zeros_like(arm), stream)
