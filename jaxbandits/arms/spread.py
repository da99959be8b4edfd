"""The standard deviation of each arm's rewards, for any family."""

import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..numerics.backend import float64_on_host
from ..numerics.estimates import numpy_for
from ..numerics.streams import Stream, key_words
from ..parameters import batch_shape, is_traced, map_cells, split_cells, widened
from .base import Arms
from .gaps import exact_means
from .moments import over_laws

_DRAWS = 4096
_LOG_ODDS = 20  # against normal samples that seem noisier than they are
_AT_ONCE = 256  # instances, as each may take a quadrature


def spreads(arms: Arms, wanted: Any = True) -> Any:
    """[*batch, K], for the instances that `wanted` marks. Those of the others may be 0.

    A family that does not know its variance is drawn from, and its figure errs on the low side.
    """
    means, batch = exact_means(arms), batch_shape(arms)
    if arms.are_coins:
        return (means * (1 - means)) ** 0.5
    if is_traced((means, wanted)):
        return _in_trace(arms, jnp.broadcast_to(wanted, batch).ravel()).reshape(arms.shape)
    try:
        with float64_on_host():
            return _concrete(widened(arms), wanted)
    except TypeError:  # a user's sampler may mix types that 64-bit mode rejects
        with jax.ensure_compile_time_eval():
            return _concrete(arms, wanted)


def _concrete(arms: Arms, wanted: Any) -> np.ndarray:
    batch = batch_shape(arms)
    found = np.zeros((math.prod(batch), arms.n_arms))
    instances = np.flatnonzero(np.broadcast_to(wanted, batch))
    for first in range(0, len(instances), _AT_ONCE):
        some = instances[first : first + _AT_ONCE]
        some = np.resize(some, 1 << (len(some) - 1).bit_length())  # few sizes to compile
        found[some] = over_laws(_spreads, eqx.combine(*split_cells(arms, batch, some)))
    return found.reshape(arms.shape)


def least_spread(samples: Any) -> Any:
    """The least plausible for [..., n] samples, by Laurent and Massart's (2000) bound on χ²."""
    size = samples.shape[-1]
    most = size + 2 * math.sqrt(size * _LOG_ODDS) + 2 * _LOG_ODDS
    samples = numpy_for(samples).asarray(samples)
    return (samples - samples[..., :1]).std(axis=-1) * math.sqrt(size / most)  # 0 if all are equal


def _in_trace(arms: Arms, wanted: Array) -> Array:
    zeros = jnp.zeros((len(wanted), arms.n_arms))

    def of(instance: Array) -> Array:
        one = eqx.combine(*split_cells(arms, batch_shape(arms), instance))
        return lax.cond(wanted[instance], lambda: _spreads(one).astype(float), lambda: zeros[0])

    return lax.cond(wanted.any(), lambda: lax.map(of, jnp.arange(len(wanted))), lambda: zeros)


def _spreads(arms: Arms) -> Array:
    try:
        return jnp.sqrt(arms.variances)
    except NotImplementedError:
        return map_cells(_sampled, arms)


def _sampled(arms: Arms) -> Array:
    sampler, key = arms.sampler(), key_words(0)

    def of(arm: Array) -> Array:
        draw = jax.vmap(lambda position: sampler.sample_arm(arm, Stream.of_arm(key, position, arm)))
        return least_spread(draw(jnp.arange(_DRAWS, dtype=jnp.uint32)))

    return lax.map(of, jnp.arange(arms.n_arms, dtype=jnp.int32))
