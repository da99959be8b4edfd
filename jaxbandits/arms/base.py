"""What every arm family provides."""

import abc
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..numerics import programs
from ..numerics.estimates import numpy_for
from ..numerics.streams import Stream, Words, key_words
from ..parameters import (
    Constraint,
    Parametrised,
    as_floats,
    batch_shape,
    is_traced,
    is_valid,
    leaf_specs,
)
from ..parameters.inheritance import overrides
from .gaps import exact_gaps, exact_means
from .quadrature import Atoms

MAX_ARMS = 100_000

# What a class knows of its law holds only while these methods stay as that class has them.
DRAWING = ("sampler", "sample_arm", "at", "sample")


class Support(NamedTuple):
    """The least interval that holds each arm's rewards. The fields are [*batch, K].

    Attributes:
        low: The lower end, or NaN if the family does not say.
        high: The upper end, likewise.
        discrete: Whether some rewards, such as `low`, have a probability of their own.
    """

    low: Any
    high: Any
    discrete: Any = False

    def known_to(self, reader: str) -> Constraint:
        return Constraint(
            (self.low == self.low) & (self.high == self.high),
            f"{reader} needs to know where the rewards lie, and the arms do not say. Give their "
            "family a property `support` that returns Support(low, high, discrete).",
        )


class Sampler(Parametrised):
    """What the engine keeps of the arms while it plays."""

    @abc.abstractmethod
    def sample_arm(self, arm: Array, stream: Stream) -> Array:
        """One reward of one arm, for a single instance."""


class Arms(Parametrised):
    """The reward laws of K arms. The last axis is the arms, and leading axes are instances."""

    @property
    @abc.abstractmethod
    def means(self) -> Float[Array, "*batch K"]:
        """Each arm's exact mean."""

    @property
    def support(self) -> Support:
        """Where each arm's rewards lie."""
        unknown = jnp.full_like(self.means, jnp.nan)
        return Support(unknown, unknown, jnp.zeros_like(unknown, bool))

    @abc.abstractmethod
    def sampler(self) -> Sampler:
        """These laws, with the work that all draws share done beforehand."""

    def draw(self, key: Any, arm: Any) -> Float[Array, ""]:
        """One reward of one arm, for a loop of your own. It works under `jit`, `scan` and `vmap`.

        Where nothing can raise, a traced arm that does not exist or a traced parameter that is
        invalid gives NaN. The arms must be a single instance.

        Args:
            key: A JAX key or an integer. The same key and arm give the same reward, and other arms
                get independent ones.
            arm: Its number, from 0. `draw(arm, stream)` takes a `Stream` in place of the key.

        Examples:
            >>> float(jb.Bernoulli([0, 1]).draw(key=0, arm=1))
            1.0
        """
        if isinstance(arm, Stream):
            return self.sampler().sample_arm(key, arm)
        if batch := batch_shape(self):
            raise ValueError(
                f"draw takes one instance, and these arms have a batch of shape {batch}; "
                "make each instance's arms inside jax.vmap"
            )
        number = arm if is_traced(arm) else np.asarray(arm)
        if getattr(number, "shape", None) != () or number.dtype.kind not in "iu":
            raise TypeError(f"draw: arm must be one integer, not {arm!r:.80}; for many, use vmap")
        if not (is_traced(arm) or 0 <= number < self.n_arms):
            raise ValueError(f"draw: arm must be from 0 to {self.n_arms - 1}, not {number}")
        _require_resolved_noise(self)
        reward = _draw(self, key_words(key), number)
        return jnp.where(is_valid(self), reward, jnp.nan) if is_traced(self) else reward

    @property
    def gaps(self) -> Float[Array, "*batch K"]:
        """The best mean less each arm's. It is exactly 0 where only rounding parts the two."""
        gaps = exact_gaps(self)
        with jax.ensure_compile_time_eval():
            return as_floats(gaps, "gaps")

    def regret(self, pulls: Array) -> Array:
        """Σ gap × pulls for one instance, in a form whose gradient survives long horizons.

        Pulls that all the best arms have add nothing, but their huge terms would cancel badly.
        """
        gaps, pulls = self.gaps, jnp.asarray(pulls, float)
        shared = jax.lax.stop_gradient(pulls.min(where=gaps == 0, initial=jnp.inf))
        return jnp.sum(gaps * jnp.where(gaps == 0, pulls - shared, pulls))

    def atoms(self) -> Atoms:
        """Each arm's law: [*batch, K, outcomes]."""
        raise NotImplementedError(
            f"the laws of {type(self).__name__} are not known beyond their means; "
            "describe them with Discrete, Empirical or a Family that gives quantile(u)"
        )

    def moments(self, order: Array) -> Float[Array, "*batch K"]:
        """E|X|^order, for orders that broadcast with the batch."""
        return self.atoms().moment(order[..., None])

    @property
    def variances(self) -> Float[Array, "*batch K"]:
        """Each arm's variance, which is infinite if its tail is too heavy."""
        values, weights = self.atoms()
        return jnp.sum(weights * (values - self.means[..., None]) ** 2, axis=-1)

    @property
    def are_coins(self) -> bool:
        """Whether the rewards have the laws of `Bernoulli(means)`."""
        return False

    @property
    def normal_std(self) -> Array | None:
        """Each arm's standard deviation if all the laws are normal, and otherwise None."""
        return None

    def scored_paths(self) -> set[str]:
        """The parameters by which the log density of a reward has an unbiased slope."""
        return set()

    def scores(self, arm: Array, reward: Array) -> dict[str, Array]:
        """Those slopes at one reward of one instance, each shaped like its parameter."""
        return {}

    def sightings(self, draws: Array) -> dict[str, Array]:
        """How often the rarest outcome behind each entry's score comes up in each arm's `draws`.

        It is 0 at the edge of a range, where a change would bring in an outcome never seen.
        """
        return {}

    def observed_paths(self) -> set[str]:
        """The parameters that are resampled data, which has no gradient."""
        return set()

    @property
    def hull(self) -> Support:
        """The support of all the arms together: [*batch]. It is discrete if its low end is."""
        return _hull(self)

    @property
    def _arm_counts(self) -> set[int]:
        leaves = zip(jax.tree.leaves(self), leaf_specs(self), strict=True)
        return {leaf.shape[-s.ndim] for leaf, s in leaves if s.ndim and leaf.ndim >= s.ndim}

    @property
    def n_arms(self) -> int:
        sizes, name = self._arm_counts, type(self).__name__
        if not any(spec.ndim for spec in leaf_specs(self)):
            raise TypeError(f"{name} needs a field with a value for each arm: parameter(ndim=1)")
        if not sizes:
            raise ValueError(f"{name} needs a value for each arm, as in [0.9, 0.6], not {self!r}")
        if len(sizes - {1}) > 1:
            raise ValueError(f"{name}: the parameters give {sorted(sizes)} arms, and must agree")
        return max(sizes - {1}, default=1)

    @property
    def shape(self) -> tuple[int, ...]:
        """The batch shape, then the number of arms."""
        return (*batch_shape(self), self.n_arms)

    def constraints(self) -> Iterator[Constraint]:
        means = self.means
        message = f"{type(self).__name__}: every mean must be finite, not {{}}"
        yield Constraint(numpy_for(means).isfinite(means), message, (means,))

    def _check_structure(self) -> None:
        name = type(self).__name__
        if overrides(self, Arms, "draw"):
            raise TypeError(f"{name}: simulations never call draw, so override sample(stream)")
        if math.prod(self.shape) == 0:
            raise ValueError(f"{name} has no arms: {self!r}")
        if self.n_arms > MAX_ARMS:
            raise ValueError(f"{name} has {self.n_arms:,} arms; the limit is {MAX_ARMS:,}")

    def _draws_as(self, kind: type) -> bool:
        """Whether the rewards are still drawn as this ancestor draws them."""
        return not overrides(self, kind, *(name for name in DRAWING if hasattr(kind, name)))

    def _full(self, value: Any, dtype: type = float) -> Array:
        return jnp.broadcast_to(jnp.asarray(value, dtype), self.shape)

    def _between(self, low: Any, high: Any, discrete: bool = False) -> Support:
        return Support(self._full(low), self._full(high), self._full(discrete, bool))


def _require_resolved_noise(arms: Arms) -> None:
    """`simulate` goes to float64 by itself, but a caller's loop has the caller's precision."""
    from .spread import spreads  # which imports this module

    if jax.enable_x64.value or is_traced(arms) or is_traced(means := exact_means(arms)):
        return
    spread = spreads(arms)
    if np.any((spread > 1e-14 * abs(means)) & (spread < 1e-6 * abs(means))):  # under ten floats
        raise ValueError(
            "draw: float32 would round away these arms' noise, which is under a millionth of a "
            "mean; call it within jax.enable_x64(), or subtract the rewards' offset"
        )


@programs.jit
def _draw(arms: Arms, key: Words, arm: Any) -> Array:
    own = jnp.clip(arm.astype(int), 0, arms.n_arms - 1).astype(jnp.int32)
    reward = arms.sampler().sample_arm(own, Stream.of_arm(key, 0, own))
    return jnp.where(own.astype(int) == arm.astype(int), reward, jnp.nan)


@programs.jit
def _hull(arms: Arms) -> Support:
    # XLA would reduce constant ends while it compiles, which is very slow for many instances.
    low, high, discrete = jax.lax.optimization_barrier(arms.support)
    lowest = low == low.min(axis=-1, keepdims=True)
    return Support(low.min(axis=-1), high.max(axis=-1), (discrete & lowest).any(axis=-1))


def require_arms(arms: Any) -> None:
    if not isinstance(arms, Arms):
        raise TypeError(f"arms must be an arm family such as Bernoulli([0.9, 0.6]), not {arms!r}")


def least_into(values: Array, shape: tuple[int, ...]) -> Array:
    """The least of the values that each entry of an array of this shape broadcasts with."""
    values = numpy_for(values).broadcast_to(values, jnp.broadcast_shapes(values.shape, shape))
    padded = (1,) * (values.ndim - len(shape)) + shape
    axes = tuple(axis for axis, size in enumerate(padded) if size == 1)
    return values.min(axes, keepdims=True).reshape(shape)
