"""Absolute moments of the arms' laws."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..numerics import backend, programs
from ..parameters import Constraint, Domain, as_floats, in_trace, is_traced, is_valid
from .base import Arms, require_arms
from .quadrature import UNRESOLVED

_ORDERS = Domain(0, 20, open=True)


def moment(arms: Arms, order: Any) -> Float[Array, "*batch K"]:
    """E|X|^order for each arm, which is infinite if its tail is too heavy.

    `models.MomentBound(bound, epsilon)` holds when `bound` is at least the largest moment of
    order 1 + epsilon. An array of orders broadcasts with the arms' batch shape.

    Examples:
        >>> [round(x, 3) for x in jb.moment(jb.Pareto([3, 1.5]), 2).tolist()]
        [3.0, inf]
    """
    require_arms(arms)
    order = as_floats(order, "moment: order")
    allowed = _ORDERS.contains(order)
    Constraint(allowed, f"moment: order must be {_ORDERS}, not {{}}", (order,)).enforce()
    value = over_laws(type(arms).moments, arms, order)
    if not is_traced((arms, order)):
        if np.isnan(value).any():
            raise NotImplementedError(f"moment: {UNRESOLVED}")
        return value
    allowed = jnp.broadcast_to(allowed[..., None], value.shape)
    return jnp.where(allowed & is_valid(arms), value, jnp.nan)


def over_laws(function: Callable[..., Any], arms: Arms, *arguments: Any) -> Any:
    """Call a function that needs `atoms`, compiled unless the sizes of samples set its shapes."""
    call = function if arms.observed_paths() else _compiled(function)
    if backend.target() != "tpu" or in_trace((arms, arguments)):
        return call(arms, *arguments)
    with backend.on_host():  # a quadrature may need float64
        return call(*jax.device_get((arms, *arguments)))


_compiled = functools.cache(programs.jit)
