"""Arms whose law has a few numbers, so that its formulas are written for one arm."""

import abc
import functools
import math
import re
from collections.abc import Callable
from typing import Any, ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from ..numerics.selection import one_hot, pick
from ..numerics.streams import Stream
from ..parameters import PROBABILITY, by_path, leaf_specs, specs_by_path, with_values
from ..parameters.inheritance import defining_class
from .base import DRAWING, Arms, Sampler, Support, least_into
from .quadrature import Atoms, moment_by_quantiles, quantile_rule


class Family(Arms, Sampler):
    """Arms whose law has a few numbers. Only `means` and `sample` are required.

    `means` and `support` see every parameter broadcast to [*batch, K]. The other methods see one
    arm, whose parameters are scalars. If a subclass draws differently, nothing that its parent
    knew of the law is used, apart from `means` and `support`.

    Attributes:
        moves_support: Stated beside `log_density`: the parameters that move an end of the support,
            an outcome with a probability of its own, or a jump in the density. Their scores would
            be biased, so their gradients are smoothed instead.

    Examples:
        >>> class Noisy(jb.Family):
        ...     centre: jb.Parameter = jb.parameter(ndim=1)
        ...
        ...     @property
        ...     def means(self):
        ...         return self.centre
        ...
        ...     def sample(self, stream):
        ...         return self.centre + stream.normal()
        >>> Noisy([1, 0.25]).gaps.tolist()
        [0.0, 0.75]
    """

    moves_support: ClassVar[tuple[str, ...] | None] = None

    def __init_subclass__(cls, **options: Any) -> None:
        for name in ("means", "support"):
            if callable(given := vars(cls).get(name)):
                raise TypeError(
                    f"{cls.__name__}: {name} must be a property; put @property above it"
                )
            if isinstance(given, property) and given.fget:
                setattr(cls, name, property(_for_all_arms(given.fget, name)))
        super().__init_subclass__(**options)

    @abc.abstractmethod
    def sample(self, stream: Stream) -> Array:
        """One reward."""

    def log_density(self, reward: Array) -> Array:
        """The log density or mass of a reward, up to terms that are free of the parameters."""
        raise NotImplementedError(f"{type(self).__name__} gives no log_density(reward)")

    def quantile(self, u: Array) -> Array:
        """The least reward x with P(X ≤ x) ≥ u."""
        raise NotImplementedError(
            f"the laws of {type(self).__name__} are not known beyond their means; "
            "give the family a method quantile(u)"
        )

    def moment(self, order: Array) -> Array:
        """E|X|^order."""
        return self._moment_of(self._valid("_atoms")(self), order)

    def _variance(self) -> Array:
        law = self._valid("_atoms")(self)
        return self._moment_of(law._replace(values=law.values - self.means), jnp.array(2.0))

    def _atoms(self) -> Atoms:
        if self._valid("quantile") is Family.quantile:
            Family.quantile(self, jnp.array(0.5))  # which refuses
        return quantile_rule(self)

    def _valid(self, name: str) -> Callable[..., Any]:
        """A method that describes the law, or the general one if its class drew differently."""
        owner = defining_class(self, name)
        is_general = not set(DRAWING).isdisjoint(getattr(owner, "__abstractmethods__", ()))
        return getattr(type(self) if is_general or self._draws_as(owner) else Family, name)

    def _moment_of(self, law: Atoms, order: Array) -> Array:
        by_quantiles = self._valid("_atoms") is Family._atoms
        return moment_by_quantiles(law, order) if by_quantiles else law.moment(order)

    def _rarest(self) -> Array:
        """The chance of the rarest outcome. At the end of a range one may have vanished."""
        chance, leaves, specs = jnp.array(jnp.inf), by_path(self), specs_by_path(self)
        for path in sorted(self.scored_paths()):
            domain = specs[path].domain
            room = jnp.min(jnp.minimum(leaves[path] - domain.low, domain.high - leaves[path]))
            is_chance = (domain.low, domain.high) == (PROBABILITY.low, PROBABILITY.high)
            chance = jnp.where(is_chance | (room == 0), jnp.minimum(chance, room), chance)
        return chance

    def sampler(self) -> Sampler:
        return self

    def at(self, arm: Array) -> Self:
        """One arm of a single instance, with scalar parameters."""

        def own(leaf: Array, ndim: int) -> Array:
            if not 0 < ndim <= leaf.ndim:
                return leaf
            if len(leaf) == 1:
                return leaf.reshape(leaf.shape[1:])
            return pick(leaf, arm) if ndim == 1 else leaf[arm]

        return _map_parameters(own, self)

    def sample_arm(self, arm: Array, stream: Stream) -> Array:
        reward = jnp.asarray(self.at(arm).sample(stream), float)
        if reward.size != 1:
            name = type(self).__name__
            raise ValueError(f"{name}: sample must return one reward, not shape {reward.shape}")
        return reward.reshape(())

    def atoms(self) -> Atoms:
        return self._each(self._valid("_atoms"))

    def moments(self, order: Array) -> Array:
        return self._each(self._valid("moment"), order[..., None])

    @property
    def variances(self) -> Array:
        return self._each(self._valid("_variance"))

    def scored_paths(self) -> set[str]:
        if self._valid("log_density") is Family.log_density:
            return set()
        moving, fields = self.moves_support, list(self.__dataclass_fields__)
        depth = type(self).__mro__.index
        if depth(defining_class(self, "moves_support")) > depth(
            defining_class(self, "log_density")
        ):
            moving = None  # a parent's list is for the parent's density
        if not isinstance(moving, tuple | list) or not set(moving) <= set(fields):
            raise TypeError(
                f"{type(self).__name__} gives log_density, so beside it moves_support must name "
                "the parameters that move an end of the support, an outcome with a probability of "
                f'its own or a jump in the density, as in ("shift",) or (), not {moving!r}'
            )
        specs = specs_by_path(self)
        return {
            path
            for path, leaf in by_path(self).items()
            if eqx.is_inexact_array(leaf) and not specs[path].domain.whole
            if re.split(r"[.\[]", path)[0] not in moving
        }

    def scores(self, arm: Array, reward: Array) -> dict[str, Array]:
        own, leaves, specs = self.at(arm), by_path(self), specs_by_path(self)

        def score(path: str) -> Array:
            def log_density(value: Array) -> Array:
                return with_values(own, {path: value}).log_density(reward)

            # Forward mode, in which the NaN of a branch not taken stays out of the slope.
            value, leaf = by_path(own)[path], leaves[path]
            if value.ndim:
                slope = jax.jacfwd(log_density)(value)
            else:
                slope = jax.jvp(log_density, (value,), (jnp.ones_like(value),))[1]
            if not specs[path].ndim or leaf.size == value.size:
                return slope.reshape(leaf.shape)
            at_arm = jnp.expand_dims(one_hot(arm, len(leaf)), range(1, leaf.ndim))
            return jnp.where(at_arm, jnp.broadcast_to(slope, leaf.shape), 0)

        return {path: score(path) for path in sorted(self.scored_paths())}

    def sightings(self, draws: Array) -> dict[str, Array]:
        if not (paths := sorted(self.scored_paths())):
            return {}
        seen, leaves = jnp.maximum(draws, 1) * self._each(self._valid("_rarest")), by_path(self)
        ndims = {path: specs_by_path(self)[path].ndim for path in paths}
        return {
            path: least_into(
                seen.reshape(-1, *(1,) * (n - 1)) if n else seen.min(), leaves[path].shape
            )
            for path, n in ndims.items()
        }

    def _broadcast(self, shape: tuple[int, ...]) -> Self:
        """The same arms, with every parameter's leading axes broadcast to `shape`."""

        def full(leaf: Array, ndim: int) -> Array:
            leaf = leaf[..., None] if ndim == 0 else leaf
            own = leaf.shape[max(leaf.ndim - ndim + 1, 0) :]
            return leaf if leaf.shape == shape + own else jnp.broadcast_to(leaf, shape + own)

        return _map_parameters(full, self)

    def _each(self, function: Callable[..., Any], *arguments: Array) -> Any:
        """Call a function of one arm on all. The arguments broadcast with [*batch, K]."""
        shape = jnp.broadcast_shapes(self.shape, *(argument.shape for argument in arguments))
        specs, leaves = specs_by_path(self), by_path(self._broadcast(shape))
        own = {p: x for p, x in leaves.items() if eqx.is_array(x) and specs[p].ndim is not None}
        inputs = own, [jnp.broadcast_to(argument, shape) for argument in arguments]
        flat = jax.tree.map(lambda x: x.reshape(math.prod(shape), *x.shape[len(shape) :]), inputs)
        results = jax.vmap(lambda own, rest: function(with_values(self, own), *rest))(*flat)
        return jax.tree.map(lambda x: x.reshape(shape + x.shape[1:]), results)


def _map_parameters(function: Callable[[Array, int], Array], family: Any) -> Any:
    """Apply a function of a leaf and its `ndim` to all but what every run sees whole."""
    leaves, structure = jax.tree.flatten(family)
    changed = (
        function(leaf, spec.ndim) if eqx.is_array(leaf) and spec.ndim is not None else leaf
        for leaf, spec in zip(leaves, leaf_specs(family), strict=True)
    )
    return jax.tree.unflatten(structure, changed)


def _for_all_arms(formula: Callable[[Any], Any], name: str) -> Callable[[Family], Any]:
    """Let a formula ignore shapes: its parameters, and then its result, are broadcast."""

    @functools.wraps(formula)
    def broadcast(family: Family) -> Any:
        shape = family.shape if family._arm_counts else ()

        def full(value: Any, dtype: type = float) -> Array:
            return jnp.broadcast_to(jnp.asarray(value, dtype), shape)

        value = formula(family._broadcast(shape) if shape else family)
        if name == "means":
            return full(value)
        low, high, discrete = Support(*value)
        return Support(full(low), full(high), full(discrete, bool))

    return broadcast
