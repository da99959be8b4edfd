"""Computing in float64 whatever depends on gaps that float32 would blur."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from ..numerics.backend import float64_on_host
from ..parameters import is_traced, widened
from .base import Arms
from .gaps import exact_gaps, exact_means, is_near_best

_Arguments = ParamSpec("_Arguments")
_Value = TypeVar("_Value")


def is_blurred(arms: Arms, finest: float) -> bool:
    """Whether float32 is in use, and would misjudge a tie, a gap or the room left below 1.

    A gap or such room counts if it is below the share `finest` of its mean.
    """
    if jax.enable_x64.value or is_traced(means := exact_means(arms)):
        return False
    with jax.ensure_compile_time_eval():
        gaps, rounded = exact_gaps(arms), np.asarray(arms.means)
    fine = (gaps > 0) & (gaps < finest * abs(means))
    near_one = (abs(1 - means) < finest) & (rounded != means)
    return bool(np.any(fine | near_one | (is_near_best(rounded) != (gaps == 0))))


def in_float64(function: Callable[..., _Value], *arguments: Any, **named: Any) -> _Value:
    """Call it on the host, with all the digits of its concrete arguments, and round the result."""
    with float64_on_host():
        found = jax.device_get(function(*widened(arguments), **widened(named)))
    return jax.tree.map(jnp.asarray, found)


def precise(function: Callable[_Arguments, _Value]) -> Callable[_Arguments, _Value]:
    """Let a formula of concrete arms go to float64 where float32 would keep under four digits."""

    @functools.wraps(function)
    def call(*arguments: _Arguments.args, **named: _Arguments.kwargs) -> _Value:
        given = (*arguments, *named.values())
        if not is_traced(given) and any(is_blurred(x, 1e-3) for x in given if isinstance(x, Arms)):
            return in_float64(function, *arguments, **named)
        return function(*arguments, **named)

    return call
