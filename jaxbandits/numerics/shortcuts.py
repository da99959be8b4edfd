"""Plain array operations, in forms that spare work where each run has its own branches."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend import core
from jax.interpreters import batching, mlir

from .backend import KERNEL, target

_in_any_lane = core.Primitive("in_any_lane")
_in_any_lane.def_impl(lambda flag: flag)
_in_any_lane.def_abstract_eval(lambda flag: flag)
mlir.register_lowering(_in_any_lane, lambda _, flag: [flag])
batching.primitive_batchers[_in_any_lane] = lambda flags, _: (in_any_lane(flags[0].any()), None)


def in_any_lane(flag: Any) -> Any:
    """Whether it holds for any of the runs that move in step. For a run alone it is `flag`."""
    return _in_any_lane.bind(flag)


def only_where(needed: Array, function: Callable[..., Any], arguments: Any, otherwise: Any) -> Any:
    """`where(needed, function(*arguments), otherwise)`, for a costly function of single entries.

    The kernel visits each run's own entries in turn, so it pays only for those that are needed.
    """
    if target() != KERNEL or needed.ndim != 1:
        return jax.tree.map(functools.partial(jnp.where, needed), function(*arguments), otherwise)
    size = len(needed)
    first_from = lax.cummin(
        jnp.where(needed, jnp.arange(size, dtype=jnp.int32), size), reverse=True
    )

    def entry(array: Array, place: Array) -> Array:
        return lax.dynamic_index_in_dim(array, place, 0, False, allow_negative_indices=False)

    def visit(carry: tuple[Array, Any]) -> tuple[Array, Any]:
        place, found = carry
        values = function(*(entry(x, place) if jnp.ndim(x) else x for x in arguments))
        found = jax.tree.map(
            lambda x, value: lax.dynamic_update_index_in_dim(
                x, value, place, 0, allow_negative_indices=False
            ),
            found,
            values,
        )
        return jnp.where(place + 1 < size, entry(first_from, place + 1), size), found

    return lax.while_loop(lambda carry: carry[0] < size, visit, (first_from[0], otherwise))[1]


def _from_nothing(*arguments: Any, jaxpr: Any) -> Any:
    blank = (jnp.zeros(aval.shape, aval.dtype) for aval in jaxpr.out_avals)
    return core.jaxpr_as_fun(jaxpr)(*blank, *arguments)


def _batched(arguments: Any, axes: Any, *, jaxpr: Any) -> Any:
    results = jax.vmap(functools.partial(_from_nothing, jaxpr=jaxpr), tuple(axes))(*arguments)
    return results, [0] * len(results)


# Its program also takes its own last results, or zeros, and gives the same with either.
_remember = core.Primitive("remember")
_remember.multiple_results = True
_remember.def_impl(_from_nothing)
_remember.def_abstract_eval(lambda *_, jaxpr: jaxpr.out_avals)
batching.primitive_batchers[_remember] = _batched


def memoised(function: Callable[..., tuple[Array, ...]], *arguments: Array) -> tuple[Array, ...]:
    """A costly function of single entries, of which few have changed since the last round."""
    if target() != KERNEL:
        return function(*arguments)

    def update(last: Any, *arguments: Array) -> Any:
        started, seen, found = last
        changed = functools.reduce(jnp.logical_or, map(jnp.not_equal, seen, arguments), ~started)
        return np.True_, arguments, only_where(changed, function, arguments, found)

    like = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in arguments]
    program = jax.make_jaxpr(update)((np.False_, like, jax.eval_shape(function, *like)), *like)
    return tuple(_remember.bind(*arguments, jaxpr=program)[1 + len(arguments) :])
