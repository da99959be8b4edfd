"""What policies that look ahead ask of a Beta or a normal posterior, beyond a draw."""

import equinox as eqx
import jax.numpy as jnp
from jax import Array, lax

from ..numerics import expectiles, information, largest
from ..numerics.backend import divide, fence
from ..numerics.information import Information
from .posteriors import BetaPosterior, NormalPosterior, Posterior


class BetaBelief(eqx.Module):
    """Each arm's mean θ is Beta(a, b), and a pull pays 1 with the chance θ."""

    a: Array
    b: Array

    @property
    def count(self) -> Array:
        """How many rewards it is worth, the prior's included."""
        return self.a + self.b

    @property
    def mean(self) -> Array:
        return divide(self.a, self.count)

    def expectile(self, odds: Array) -> Array:
        """The x with x - mean = odds × E (θ - x)⁺."""
        return -jnp.expm1(-self.expectile_rank(odds))

    def expectile_rank(self, odds: Array) -> Array:
        """That x on a scale that keeps its order, and on which none rounds to the top."""
        return expectiles.rank_of_beta(self.a, self.b, odds)

    def rise(self, rival: Array) -> Array:
        """The expected rise in the larger of its mean and the rival's, from one pull."""
        behind = self.mean <= rival
        moved = jnp.where(behind, self.a + 1, self.a) / (self.count + 1)
        past = jnp.where(behind, moved - rival, rival - moved)
        # Often a pull only draws level, and a long horizon would magnify the rounding of that 0.
        past = jnp.where(past > 2 * jnp.finfo(past.dtype).eps * rival, past, 0)
        return jnp.where(behind, self.mean, 1 - self.mean) * past

    def information(self) -> Information:
        odds = fence(self.a / self.b)  # whose differences are precise near 1 as well
        gaps = (odds.max() - odds) / (1 + odds.max()) * (self.b / self.count)
        return information.of_laws(largest.logit_of_beta(self.a, self.b), gaps, 1 / self.count)


class NormalBelief(eqx.Module):
    """Each arm's mean θ is normal with the variance std² / count, and a pull's noise is `std`.

    An arm whose count is 0 has no posterior yet, and the figures for it mean nothing.
    """

    total: Array
    count: Array
    std: Array

    @property
    def _size(self) -> Array:
        return jnp.where(self.count > 0, self.count, 1)

    @property
    def mean(self) -> Array:
        return divide(self.total, self._size)

    def expectile(self, odds: Array) -> Array:
        return self.mean + self.std * lax.rsqrt(self._size) * expectiles.of_normal(odds)

    def expectile_rank(self, odds: Array) -> Array:
        return self.expectile(odds)

    def rise(self, rival: Array) -> Array:
        move = self.std * lax.rsqrt(self._size * (self._size + 1))
        return move * expectiles.normal_excess(jnp.minimum(abs(self.mean - rival) / move, 40))

    def information(self) -> Information:
        """In units of `std`."""
        mean = fence(self.mean)
        gaps = (mean.max() - mean) / self.std
        laws = largest.normal(-gaps, lax.rsqrt(self._size))
        return information.of_laws(laws, gaps, 1 / self._size)


Belief = BetaBelief | NormalBelief


def belief_of(posterior: Posterior) -> Belief:
    if type(posterior) is BetaPosterior:
        return BetaBelief(posterior.a, posterior.b)
    if type(posterior) is NormalPosterior:
        return NormalBelief(posterior.total, posterior.count, posterior.std)
    raise TypeError(f"the posterior must be a Beta or a normal one, not {type(posterior).__name__}")
