"""What is differentiated, and for each parameter a coordinate in which it can move freely."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ..arms.base import Arms
from ..parameters import Domain, by_path, leaf_batch, specs_by_path
from ..policies.base import Policy

Values = dict[str, Array]
"""Arrays by the paths of the parameters that they belong to."""


class Problem(NamedTuple):
    """Its paths are such as "policy.alpha" and "arms.p"."""

    policy: Policy
    arms: Arms


def prefixed(owner: str, values: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{owner}.{path}": value for path, value in values.items()}


def within(owner: str, paths: Iterable[str]) -> tuple[str, ...]:
    """Those of a problem's paths that lead into "policy" or "arms", from there."""
    return tuple(path.partition(".")[2] for path in paths if path.startswith(f"{owner}."))


def own_shape(problem: Problem, path: str) -> tuple[int, ...]:
    """A parameter's shape, less the axes that belong to the grid."""
    leaf = by_path(problem)[path]
    return leaf.shape[len(leaf_batch(leaf, specs_by_path(problem)[path])) :]


def own_unit(value: Array) -> Array:
    """The scale of a parameter that has no ends to measure it by."""
    return jnp.where(value == 0, 1, jnp.abs(value))


def moved(value: Array, step: Array, domain: Domain, unit: Array) -> Array:
    """`value` after a step in its free coordinate.

    That is the logit between two ends, the log of the distance to one, and else value / unit.
    """
    low, high = domain.low, domain.high
    if math.isfinite(low) and math.isfinite(high):
        above, below = (value - low) * jnp.exp(step), high - value
        return low + (high - low) * above / (above + below)
    if math.isfinite(low) or math.isfinite(high):
        end = low if math.isfinite(low) else high
        return end + (value - end) * jnp.exp(step)
    return value + unit * step


def pace(value: Array, domain: Domain, unit: Array) -> Array:
    """The derivative of `moved` by its step, at no step. It is 0 at an end of the domain."""
    zeros, ones = jnp.zeros_like(value), jnp.ones_like(value)
    return jax.jvp(lambda step: moved(value, step, domain, unit), (zeros,), (ones,))[1]
