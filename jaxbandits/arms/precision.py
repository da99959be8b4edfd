"""Computing in float64 whatever depends on gaps that float32 would blur."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from ..numerics import backend
from ..parameters import is_traced, widened
from .base import Arms
from .gaps import can_widen, exact_gaps, exact_means

_Arguments = ParamSpec("_Arguments")
_Value = TypeVar("_Value")


def is_blurred(arms: Arms, error: float) -> bool:
    """Whether float32 is in use, and would have this relative error in a gap of concrete arms.

    The room left between a mean and 1 counts as a gap, since divergences are steep there.
    """
    if jax.enable_x64.value or is_traced(arms) or not can_widen(arms):
        return False
    means, gaps = exact_means(arms), exact_gaps(arms)
    with jax.ensure_compile_time_eval():
        lost = abs(np.asarray(arms.means) - means)
    resolution = np.maximum(lost, 1e-7 * abs(means))
    return bool(np.any((gaps > 0) & (resolution > error * gaps) | (lost > error * abs(1 - means))))


def in_float64(function: Callable[..., _Value], *arguments: Any, **named: Any) -> _Value:
    """Call it with all the digits of its arguments, on the host if it can, and round the result."""
    if not is_traced((arguments, named)):
        return jax.tree.map(jnp.asarray, as_float64(function, *arguments, **named))
    backend.require_float64("this formula")
    with jax.enable_x64(True):
        arguments, named = _cast(widened((arguments, named)), jnp.float64)
        return _cast(function(*arguments, **named), jnp.float32)


def as_float64(function: Callable[..., _Value], *arguments: Any, **named: Any) -> _Value:
    """The same for concrete arguments, with the result left in NumPy's float64."""
    with backend.float64_on_host():
        return jax.device_get(function(*widened(arguments), **widened(named)))


def _cast(tree: Any, dtype: Any) -> Any:
    return jax.tree.map(lambda x: x.astype(dtype) if eqx.is_inexact_array(x) else x, tree)


def precise(function: Callable[_Arguments, _Value]) -> Callable[_Arguments, _Value]:
    """Let a formula of concrete arms go to float64 where float32 would keep under four digits.

    Under a trace, which is less kind to a change of types, that is two digits.
    """

    @functools.wraps(function)
    def call(*arguments: _Arguments.args, **named: _Arguments.kwargs) -> _Value:
        given = (*arguments, *named.values())
        error = 1e-2 if is_traced(given) else 1e-4
        if any(is_blurred(each, error) for each in given if isinstance(each, Arms)):
            return in_float64(function, *arguments, **named)
        return function(*arguments, **named)

    return call
