"""A Beta number for each arm in each round, which is most of the work of Thompson sampling.

It is Marsaglia and Tsang's method (2000) for both gammas at once, so one block of the cipher makes
a proposal: 26 bits for the radius of two normals, 18 for their angle, and 20 to accept them by.
"""

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from . import samplers
from .elementary import polynomial
from .shortcuts import only_where
from .streams import Stream, threefry, word

_ATTEMPTS = 19  # each fails at most 1 time in 10
_ROUNDS = 13  # Threefry-2x32-13, in which its authors' tests found no flaw

# `with as_first_released(True):` gives the draws that stored runs were played with.
as_first_released = jax.make_user_context(False)


class _Proposal(NamedTuple):
    """Gamma(d + 1/3) is d (1 + y)³, for each of the two shapes."""

    y_a: Array
    y_b: Array
    chance: Array  # uniform


def logit_of_beta(a: Array, b: Array, stream: Stream) -> Array:
    """log(X / (1 - X)) for X ~ Beta(a, b), from a stream that is spread over the entries."""
    if as_first_released.value:
        return samplers.logit_of_beta(a, b, stream)
    if stream.span <= _ATTEMPTS:
        raise ValueError("this stream has been split too often to sample from")
    a, b, cell = jnp.broadcast_arrays(a, b, stream.cell)
    d_a, d_b = (jnp.where(shape < 1, shape + 1, shape) - 1 / 3 for shape in (a, b))

    # The remainder is above -y⁴ / (4 min(1, 1 + y)), which accepts most with no logarithm.
    y_a, y_b, chance = first = _propose(d_a, d_b, stream)
    least = jnp.minimum(1 + jnp.where(y_a < y_b, y_a, y_b), 1)
    doubtful = ~(chance * least > 0.75 * (d_a * y_a**4 + d_b * y_b**4))
    y_a, y_b = only_where(
        doubtful,
        lambda d_a, d_b, cell, *x: _settled(d_a, d_b, dataclasses.replace(stream, cell=cell), x),
        (d_a, d_b, cell, *first),
        (y_a, y_b),
    )
    logit = jnp.log(((1 + y_a) / (1 + y_b)) ** 3 * (d_a / d_b))

    def boosted() -> Array:
        """Gamma(shape) is Gamma(shape + 1) times a uniform to the power 1 / shape."""
        on_a, on_b = (
            jnp.where(shape < 1, jnp.log(_unit(bits >> 1, 31)) / shape, 0)
            for shape, bits in zip((a, b), stream.skip(_ATTEMPTS).bits(), strict=True)
        )
        return logit + (on_a - on_b)

    return lax.cond(((a < 1) | (b < 1)).any(), boosted, lambda: logit)


@jax.jit  # so that every number of arms shares one trace
def _settled(d_a: Array, d_b: Array, stream: Stream, first: Any) -> tuple[Array, Array]:
    """The first proposal that the exact test accepts."""

    def is_rejected(x: _Proposal) -> Array:
        height = d_a * samplers.log_remainder(x.y_a) + d_b * samplers.log_remainder(x.y_b)
        return ~(jnp.log(1 - x.chance) < 3 * height)

    def retry(carry: tuple[Array, Array, _Proposal]) -> tuple[Array, Array, _Proposal]:
        number, rejected, old = carry
        new = _propose(d_a, d_b, stream.skip(number))
        new = jax.tree.map(lambda x, y: jnp.where(rejected, x, y), new, old)
        return number + 1, is_rejected(new), new

    start = jnp.int32(1), is_rejected(_Proposal(*first)), _Proposal(*first)
    return lax.while_loop(lambda x: x[1].any() & (x[0] < _ATTEMPTS), retry, start)[2][:2]


def _unit(bits: Array, count: int) -> Array:
    return bits.astype(float) * 2.0**-count + 2.0 ** -(count + 1)


def _propose(d_a: Array, d_b: Array, stream: Stream) -> _Proposal:
    """By Box and Muller's method, on a quarter of the circle and with two random signs."""
    high, low = threefry(stream.key, (word(stream.position), word(stream.cell)), _ROUNDS)
    radius = jnp.sqrt(-jnp.log(_unit(high >> 6, 26)))
    angle = (_unit((high & 15) << 12 | low >> 20, 16) - 0.5) * (math.pi / 2)
    taylor = [(-1) ** (n // 2) / math.factorial(n) for n in range(10)]
    cosine, sine = polynomial(angle**2, taylor[::2]), angle * polynomial(angle**2, taylor[1::2])
    y_a, y_b = (
        jnp.where(high & sign == 0, radius, -radius) * part / jnp.sqrt(9 * d)
        for sign, part, d in ((16, cosine + sine, d_a), (32, cosine - sine, d_b))
    )
    return _Proposal(y_a, y_b, _unit(low & 2**20 - 1, 20))
