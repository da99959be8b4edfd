"""The digits that a parameter was given with, which its float32 array has lost.

They are kept beside the array and not in the pytree. So JAX sees plain arrays, and an array that is
computed from a parameter cannot carry digits that are no longer its own.
"""

import weakref
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

_given: dict[int, np.ndarray] = {}  # by the identity of a living array


def is_concrete_float(leaf: Any) -> bool:
    concrete = eqx.is_array(leaf) and not isinstance(leaf, jax.core.Tracer)
    return concrete and jnp.issubdtype(leaf.dtype, jnp.floating)


def with_digits(array: Any, given: Any) -> Any:
    """`array`, which from now on is known to be `given` rounded. Integers count as float64."""
    if is_concrete_float(array) and not isinstance(array, np.generic):
        given = np.asarray(given)
        is_narrow = is_concrete_float(given) and given.dtype.itemsize <= 4
        _given[id(array)] = given.astype(np.float32 if is_narrow else np.float64)
        weakref.finalize(array, _given.pop, id(array), None)
    return array


def as_given(leaf: Any) -> Any:
    """A concrete array of floats in NumPy, in the type that it came in. Other leaves stay."""
    if id(leaf) in _given:
        return _given[id(leaf)]
    return np.asarray(leaf) if is_concrete_float(leaf) else leaf


def keeping_digits(function: Callable[[Any], Any], tree: Any) -> Any:
    """`function(tree)`, whose leaves have the digits that it makes of the given ones."""
    return jax.tree.map(with_digits, function(tree), function(jax.tree.map(as_given, tree)))


def widened(tree: Any) -> Any:
    """`tree` with each concrete array of floats in NumPy's float64, with all its digits."""

    def wide(leaf: Any) -> Any:
        if not is_concrete_float(leaf):
            return leaf
        return with_digits(np.array(as_given(leaf), np.float64), as_given(leaf))

    return jax.tree.map(wide, tree)
