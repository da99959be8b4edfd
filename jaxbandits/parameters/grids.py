"""Taking single cells out of parameters that broadcast into a grid."""

import math
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from .declaring import batch_shape, is_traced, leaf_batch, leaf_specs


def split_cells(tree: Any, shape: tuple[int, ...], cells: Any) -> tuple[Any, Any]:
    """Split `tree` into the leaves that vary over a grid, and the rest.

    The first part gets one leading axis, for the row-major positions `cells` in a grid of this
    shape. `equinox.combine` joins one entry of it with the second part.
    """
    leaves, structure = jax.tree.flatten(tree)
    own: list[Any] = []
    shared: list[Any] = []
    for leaf, spec in zip(leaves, leaf_specs(tree), strict=True):
        batch = leaf_batch(leaf, spec)
        shared.append(None if batch else leaf)
        if not batch:
            own.append(None)
            continue
        xp: Any = jnp if is_traced((leaf, cells)) else np
        flat = xp.asarray(leaf).reshape(-1, *leaf.shape[len(batch) :])
        own.append(flat[position_in(batch, shape, cells)])
    return jax.tree.unflatten(structure, own), jax.tree.unflatten(structure, shared)


def position_in(batch: tuple[int, ...], shape: tuple[int, ...], cells: Any) -> Any:
    """Where the `cells` of a grid lie in a smaller batch that broadcasts to it, row-major."""
    position, stride = cells * 0, 1
    for own, size in zip(batch[::-1], shape[::-1], strict=False):
        cells, index = cells // size, cells % size
        position, stride = position + index % own * stride, stride * own
    return position


def map_cells(function: Callable[..., Any], *trees: Any) -> Any:
    """Call a function written for one cell on each cell of the grid that `trees` broadcast to."""
    shape = batch_shape(trees)
    if not shape:
        return function(*trees)
    own, shared = split_cells(trees, shape, np.arange(math.prod(shape)))
    results = jax.vmap(lambda cell: function(*eqx.combine(cell, shared)))(own)
    return jax.tree.map(lambda result: result.reshape(shape + result.shape[1:]), results)
