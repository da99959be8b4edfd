"""Arms that resample observed rewards."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..numerics.selection import pick
from ..numerics.streams import Stream
from ..parameters import Spec, by_path, is_traced, parameter
from .base import Arms, Sampler, Support
from .quadrature import Atoms

_SHAPE_HINT = "Empirical: samples must hold one sequence of rewards for each arm"


def integers() -> Any:
    return eqx.field(metadata={"spec": Spec(ndim=1, floats=False)})


class Empirical(Arms, Sampler):
    """Draws with replacement from each arm's observations.

    `samples` holds one sequence for each arm, of any lengths. Nest them further for a batch of
    instances, each with the same number of arms. A masked array's masked entries are left out.
    """

    pool: Array = parameter(ndim=None)  # every observation, arm after arm
    start: Array = integers()
    size: Array = integers()
    mean: Array = parameter(ndim=1)
    least: Array = parameter(ndim=1)
    greatest: Array = parameter(ndim=1)

    def __init__(self, samples: Sequence[Any] | Array | np.ndarray) -> None:
        xp: Any = jnp if is_traced(samples) else np
        shape, rows = _rows(samples, xp)
        if not shape:
            raise ValueError(_SHAPE_HINT)
        sizes = np.array([len(row) for row in rows])
        if not sizes.all():
            raise ValueError(f"Empirical: samples has no reward for arm {sizes.argmin()}")
        if xp is np and not all(np.isfinite(row).all() for row in rows):
            raise ValueError("Empirical: samples must be finite, and one is nan or inf")
        self.pool = xp.concatenate(rows)
        self.start = jnp.asarray((np.cumsum(sizes) - sizes).reshape(shape), jnp.int32)
        self.size = jnp.asarray(sizes.reshape(shape), jnp.int32)
        self.mean, self.least, self.greatest = (
            xp.stack([reduce(row.astype(float)).astype(row.dtype) for row in rows]).reshape(shape)
            for reduce in (xp.mean, xp.min, xp.max)
        )

    @property
    def samples(self) -> list[Any]:
        """The observations, nested as they were given."""

        def nest(start: np.ndarray, size: np.ndarray) -> Any:
            return list(map(nest, start, size)) if start.ndim else self.pool[start : start + size]

        return nest(np.asarray(self.start), np.asarray(self.size))

    @property
    def means(self) -> Array:
        return self.mean

    @property
    def support(self) -> Support:
        return self._between(self.least, self.greatest, discrete=True)

    def sampler(self) -> Sampler:
        return self

    def sample_arm(self, arm: Array, stream: Stream) -> Array:
        return self.pool[pick(self.start, arm) + stream.integer(pick(self.size, arm))]

    def atoms(self) -> Atoms:
        if not self._draws_as(Empirical):
            return super().atoms()
        longest = self.pool.size if is_traced(self.size) else np.max(np.asarray(self.size))
        start, size = self.start[..., None], self.size[..., None]
        offsets = jnp.expand_dims(jnp.arange(longest, dtype=jnp.int32), range(self.size.ndim))
        return Atoms.normalised(self.pool[start + jnp.minimum(offsets, size - 1)], offsets < size)

    def observed_paths(self) -> set[str]:
        return set(by_path(self))

    def __repr__(self) -> str:
        return f"Empirical({self.pool.size:,} rewards of arms with shape {self.size.shape})"


def _rows(samples: Any, xp: Any) -> tuple[tuple[int, ...], list[Any]]:
    """The shape of the nesting, and its innermost sequences in row-major order."""
    if not _is_sequence(samples):
        raise TypeError(f"{_SHAPE_HINT}, not {samples!r:.80}")
    items: Any = np.asarray(samples) if isinstance(samples, jax.Array) and xp is np else samples
    if len(items) == 0 or not _is_sequence(next(iter(items))):
        try:
            row = items.compressed() if np.ma.isMA(items) else items
            is_single = getattr(row, "dtype", None) == np.float32  # its mean has no more digits
            return (), [xp.asarray(row, np.float32 if is_single else float)]
        except (TypeError, ValueError) as error:
            raise TypeError(f"Empirical: samples must be numbers: {error}") from None
    shapes, rows = zip(*(_rows(item, xp) for item in items), strict=True)
    if len(set(shapes)) > 1:
        raise ValueError(f"{_SHAPE_HINT}, and the same number of arms for each instance")
    return (len(rows), *shapes[0]), [row for group in rows for row in group]


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0
