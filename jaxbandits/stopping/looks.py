"""Thresholds that change from look to look."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..parameters import Parameter, Parametrised, as_given, parameter


class ByLook(Parametrised):
    """One value for each look, in place of a threshold of a stopping rule or a `Trial`.

    A plain list would be a grid of designs, each with one value at all its looks.

    Examples:
        >>> jb.stopping.ZTest(jb.ByLook([3.471, 2.454, 2.004]))
        ZTest(z=ByLook([3.471, 2.454, 2.004]))
    """

    values: Parameter = parameter(ndim=1)

    def _check_structure(self) -> None:
        if not (self.values.ndim and self.values.shape[-1]):
            raise ValueError("ByLook takes a list with one value for each look")

    def __repr__(self) -> str:
        return super().__repr__().replace("values=", "")


def _is_by_look(node: Any) -> bool:
    return isinstance(node, ByLook)


def lengths_by_look(tree: Any) -> set[int]:
    """Of each `ByLook` in it."""
    nodes = jax.tree.leaves(tree, _is_by_look)
    return {node.values.shape[-1] for node in nodes if _is_by_look(node)}


def at_look(tree: Any, look: Array | int) -> Any:
    """With each `ByLook` replaced by its value at a look, numbered from 0, or else its last."""

    def value(node: Any) -> Any:
        return jnp.asarray(node.values).at[look].get(mode="clip") if _is_by_look(node) else node

    return jax.tree.map(value, tree, is_leaf=_is_by_look)


def over_looks(threshold: Any) -> Any:
    """Its values as they were given, with a last axis for the looks."""
    return as_given(threshold.values) if _is_by_look(threshold) else as_given(threshold)[..., None]


def relative(name: str, statistic: Array, bar: Array) -> Array:
    """A rule's statistic on a scale that all looks share, on which `moved` takes a threshold."""
    if name == "level":
        return (statistic - 1) / (1 - bar)
    return statistic - bar if name == "offset" else statistic / bar


def moved(name: str, bars: ByLook, threshold: np.ndarray) -> ByLook:
    """The bars that are passed just when the `relative` statistic is above this threshold."""
    values, threshold = over_looks(bars), np.asarray(threshold, float)[..., None]
    if name == "level":
        return ByLook(np.clip(1 + threshold * (1 - values), 0, 1))
    return ByLook(values + threshold if name == "offset" else values * threshold)
