"""Counter-based random numbers: Threefry-2x32 with 20 rounds (Salmon et al., SC 2011).

The cipher is written out in `uint32` operations, because JAX's own lowers to a loop on the CPU.
"""

import dataclasses
import functools
import math
import numbers
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtri
from jax.typing import ArrayLike

from . import counts, samplers
from .backend import barrier, on_accelerator

Words = tuple[Array, Array]

_ROTATIONS = (13, 15, 26, 6, 17, 29, 16, 24)
_CELL_BITS = 24


@functools.partial(jax.jit, static_argnums=2)  # so that its hundred operations are traced once
def threefry(key: Words, counter: Words, rounds: int = 20) -> Words:
    schedule = (key[0], key[1], key[0] ^ key[1] ^ np.uint32(0x1BD11BDA))
    left, right = counter[0] + key[0], counter[1] + key[1]
    for number in range(rounds):
        left, rotation = left + right, _ROTATIONS[number % 8]
        right = ((right << rotation) | (right >> (32 - rotation))) ^ left
        if number % 4 == 3:
            block = number // 4 + 1
            left, right = left + schedule[block % 3], right + schedule[(block + 1) % 3] + block
    return left, right


def word(value: ArrayLike) -> Array:
    return jnp.asarray(value, jnp.uint32)


def key_words(key: Any) -> Words:
    """The 64 bits of an integer seed or a JAX key. `0` and `jax.random.key(0)` agree."""
    if isinstance(key, numbers.Integral) and not isinstance(key, bool):
        if not 0 <= int(key) < 2**64:
            raise ValueError(f"key must be in [0, 2**64), not {key}")
        high, low = divmod(int(key), 2**32)
        return word(np.uint32(high)), word(np.uint32(low))
    if isinstance(key, jax.Array | np.ndarray):
        if jnp.issubdtype(key.dtype, jax.dtypes.prng_key) and key.shape == ():
            data = jax.random.key_data(key)
            data = data if data.shape == (2,) else jax.random.bits(key, (2,), jnp.uint32)
            return data[0], data[1]
        if key.dtype == jnp.uint32 and key.shape == (2,):
            return word(key[0]), word(key[1])
        if jnp.issubdtype(key.dtype, jnp.integer) and key.shape == ():
            return word(jnp.asarray(key) >> 16 >> 16), word(key)
    raise TypeError(f"key must be an integer or a single JAX key, not {key!r}")


def as_key(words: Words) -> Array:
    return jax.random.wrap_key_data(jnp.stack(words, axis=-1), impl="threefry2x32")


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Stream:
    """The random numbers of one event, such as an arm's n-th reward or a round's choice.

    The counter's first word is `position`. Its second holds a cell (24 bits) and one of 256
    draws, of which this stream owns `span`. Like a JAX key, a stream repeats itself: `split` it.
    """

    key: Words
    position: Array
    cell: Array | int = 0
    span: int = dataclasses.field(default=256, metadata={"static": True})
    crowded: bool = dataclasses.field(default=False, metadata={"static": True})  # its next cells

    @staticmethod
    def of_arm(key: Words, position: ArrayLike, arm: ArrayLike) -> "Stream":
        """For an arm's draw number `position`."""
        return Stream(key, word(position), word(arm), crowded=True)

    def split(self) -> tuple["Stream", "Stream"]:
        """Two independent streams."""
        if self.span < 2:
            raise ValueError("a stream can be split at most 8 times over; use spread for more")
        half = dataclasses.replace(self, span=self.span // 2)
        return half, half.skip(half.span)

    def skip(self, draws: Array | int) -> "Stream":
        """The stream `draws` further on, which must be below `span`."""
        return dataclasses.replace(self, cell=word(self.cell) + (word(draws) << _CELL_BITS))

    def spread(self, shape: tuple[int, ...]) -> "Stream":
        """A stream whose draws are arrays of this shape, with independent entries."""
        if math.prod(shape) > 2**_CELL_BITS:
            raise ValueError(f"a stream holds at most 2**{_CELL_BITS} cells, not {shape}")
        if self.crowded:  # the next cells are another arm's, or another entry's
            return Stream(self.bits(), word(0)).spread(shape)
        cells = jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape)
        return dataclasses.replace(self, cell=word(self.cell) + cells, crowded=True)

    def bits(self) -> Words:
        return threefry(self.key, (word(self.position), word(self.cell)))

    def uniform(self) -> Array:
        """Uniform on (0, 1). It resolves 2**-64 near 0, so map rare events to small values."""
        return _unit(*self.bits())

    def normal(self) -> Array:
        """A standard normal, with both tails out to nine standard deviations."""
        high, low = self.bits()
        draws = jnp.where(low & 1 == 0, 1.0, -1.0) * ndtri(_unit(high, low) / 2)
        # XLA's GPU compiler would copy the long quantile into each comparison of two arms' draws.
        return barrier(draws) if on_accelerator() and draws.ndim else draws

    def integer(self, count: Array | int) -> Array:
        """Uniform on 0, ..., count - 1: the top word of 64 random bits times `count`."""
        high, low, count = jnp.broadcast_arrays(*self.bits(), word(count))
        carry = high * count > ~_top_word(low, count)
        return (_top_word(high, count) + word(carry)).astype(jnp.int32)

    def gamma(self, shape: ArrayLike) -> Array:
        """Gamma numbers with scale 1, independent for each entry. NaN for a shape below 0."""
        stream, (shapes,) = self._for_entries(shape)
        scale, exponent = samplers.gamma_parts(shapes, stream)
        return jnp.where(shapes >= 0, scale * jnp.exp(exponent), jnp.nan)

    def beta(self, a: ArrayLike, b: ArrayLike) -> Array:
        """Beta numbers, independent for each entry. NaN for a shape below 0."""
        stream, shapes = self._for_entries(a, b)
        logit = samplers.logit_of_beta(shapes[0], shapes[1], stream)
        return jnp.where(jnp.minimum(*shapes) >= 0, jax.nn.sigmoid(logit), jnp.nan)

    def binomial(self, trials: ArrayLike, p: ArrayLike) -> Array:
        """Counts as floats, independent for each entry. NaN for arguments out of range."""
        stream, (n, chance) = self._for_entries(trials, p)
        valid = (n >= 0) & (n == jnp.floor(n)) & (chance >= 0) & (chance <= 1)
        return jnp.where(valid, counts.binomial(n, chance, stream), jnp.nan)

    def jax_key(self) -> Array:
        """A key for `jax.random`, or an array of them if the stream was spread."""
        return as_key(self.bits())

    def _for_entries(self, *arguments: ArrayLike) -> tuple["Stream", list[Array]]:
        """The arguments broadcast, and a stream with room for rejections in each of the entries."""
        floats = (jnp.asarray(argument, float) for argument in arguments)
        high, low, *broadcast = jnp.broadcast_arrays(*self.bits(), *floats)
        return Stream((high, low), word(0)).spread(high.shape), broadcast


def _top_word(a: Array, b: Array) -> Array:
    """The high 32 bits of a product. On JAX 0.10 `lax.mulhi` fails to compile under sharding."""
    (a_high, a_low), (b_high, b_low) = ((x >> 16, x & 0xFFFF) for x in (a, b))
    middle = a_high * b_low + (a_low * b_low >> 16)
    return a_high * b_high + (middle >> 16) + ((middle & 0xFFFF) + a_low * b_high >> 16)


def _unit(high: Array, low: Array) -> Array:
    value = high.astype(float) * 2.0**-32 + (low.astype(float) + 0.5) * 2.0**-64
    return jnp.minimum(value, 1 - float(jnp.finfo(value.dtype).epsneg))
