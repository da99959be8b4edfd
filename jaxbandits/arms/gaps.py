"""The gaps between the arms' means, in which rounding neither makes a gap nor hides one."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..numerics.backend import barrier, float64_on_host
from ..numerics.estimates import numpy_for
from ..numerics.programs import has_users_code
from ..parameters import as_given, is_concrete_float, is_traced, leaf_specs, widened

if TYPE_CHECKING:  # whose gaps these are
    from .base import Arms

_ARITHMETIC = 8 * float(np.finfo(np.float64).eps)  # the error that a formula in float64 may add


def can_widen(arms: Arms) -> bool:
    """Whether concrete arms have the same means in 64-bit mode.

    A user's formula may mix types that it then rejects, or draw other constants from `jax.random`.
    """
    if jax.enable_x64.value or not has_users_code(arms):
        return True
    with jax.ensure_compile_time_eval():
        if is_traced(narrow := arms.means):  # it reads a caller's traced value
            return False
    try:
        wide = _wide_means(arms)
    except TypeError:
        return False
    return bool(np.all(abs(wide - np.asarray(narrow)) <= 1e-3 * (abs(wide) + np.ptp(wide))))


def _wide_means(arms: Arms) -> Any:
    with float64_on_host():
        means = widened(arms).means
    return means if is_traced(means) else np.asarray(means, float)


def exact_means(arms: Arms) -> Any:
    """In NumPy's float64, from the digits that were given, unless the arms are traced."""
    if not is_traced(arms) and can_widen(arms):
        return _wide_means(arms)
    return _concretely(arms, lambda: arms.means)


def exact_gaps(arms: Arms, least: bool = False) -> Any:
    """Likewise, from the greatest mean or from the `least`.

    Means that differ by no more than the rounding of their parameters are tied.
    """
    if is_traced(arms) or not can_widen(arms) or is_traced(means := _wide_means(arms)):
        return _concretely(arms, lambda: _narrow_gaps(arms, least))
    gaps = abs(means - (np.min if least else np.max)(means, axis=-1, keepdims=True))
    given = [as_given(leaf) for leaf in jax.tree.leaves(arms) if is_concrete_float(leaf)]
    largest = max(np.abs(each).max(initial=0) for each in (means, *given))
    is_single = has_users_code(arms) or any(each.dtype == np.float32 for each in given)
    if not np.any((gaps > 0) & (gaps < (1e-4 if is_single else 1e-10) * largest)):  # no near tie
        return gaps
    with float64_on_host(), np.errstate(all="ignore"):
        return np.where(gaps <= _rounding(widened(arms), means, gaps), 0, gaps)


def level_means(arms: Arms, least: bool = False) -> np.ndarray:
    """`exact_means`, with those that tie for the greatest, or the `least`, made equal."""
    means = exact_means(arms)
    best = (np.min if least else np.max)(means, axis=-1, keepdims=True)
    return np.where(exact_gaps(arms, least) == 0, best, means)


def _concretely(arms: Arms, compute: Any) -> Any:
    if is_traced(arms):
        return compute()
    with jax.ensure_compile_time_eval():
        values = compute()
    return values if is_traced(values) else np.asarray(values, float)


def _narrow_gaps(arms: Arms, least: bool) -> Array:
    """In JAX's own type, and with derivatives."""
    # Computed anew inside the subtraction, a mean could round otherwise than its own maximum.
    means = barrier(arms.means)
    rewards = -means if least else means
    gaps = lax.stop_gradient(rewards.max(axis=-1, keepdims=True) - rewards)
    arrays, rest = eqx.partition(arms, eqx.is_inexact_array)
    fixed = eqx.combine(lax.stop_gradient(arrays), rest)
    is_tied = gaps <= _rounding(fixed, lax.stop_gradient(means), gaps)
    level = rewards + jnp.where(is_tied, gaps, 0)
    return level.max(axis=-1, keepdims=True) - level  # tied arms share the best mean's slope


def _rounding(arms: Arms, means: Any, gaps: Any) -> Any:
    """How far each gap can have been moved by rounding the parameters, and then the means."""
    xp, (leaves, structure) = numpy_for((arms, means)), jax.tree.flatten(arms)
    eps = float(np.finfo(means.dtype).eps)

    def at_best(values: Any) -> Any:
        return xp.where(gaps == 0, values, -xp.inf).max(axis=-1, keepdims=True)

    def slope(place: int, step: float) -> Any:
        nudged = [x + step * abs(x) if n == place else x for n, x in enumerate(leaves)]
        return (xp.asarray(jax.tree.unflatten(structure, nudged).means) - means) / step

    error, slopes, coarsest = 0, 0, _rounding_of_constants(arms) if eps < 1e-10 else 0.0
    for place, (leaf, spec) in enumerate(zip(leaves, leaf_specs(arms), strict=True)):
        if not eqx.is_inexact_array(leaf) or spec.domain.whole:
            continue
        up, down = slope(place, eps**0.5), slope(place, -(eps**0.5))
        # The gentler side, as the other may cross a jump or leave the parameter's range.
        moved = xp.nan_to_num(xp.where((abs(up) < abs(down)) | xp.isnan(down), up, down))
        is_shared = not spec.ndim or leaf.shape[-spec.ndim :][:1] in ((), (1,))
        apart = abs(moved - at_best(moved)) if is_shared else abs(moved) + at_best(abs(moved))
        own = float(np.finfo(as_given(leaf).dtype).eps) / 2
        error, slopes = error + own * apart, slopes + abs(moved)
        if spec.ndim not in (0, 1):  # a row's entries round apart, which one nudge cannot show
            coarsest = max(coarsest, own)
    terms = abs(means) + slopes + _cancelled(arms, xp)
    # A mean that is one of the parameters has no arithmetic to round.
    error_of_each = (_ARITHMETIC + coarsest) * terms + eps / 2 * xp.maximum(slopes - abs(means), 0)
    return error + error_of_each + at_best(error_of_each)


def _rounding_of_constants(arms: Arms) -> float:
    """A user's formula may read float32 arrays that are no parameters."""
    constants = jax.make_jaxpr(lambda: arms.means)().consts if has_users_code(arms) else ()
    is_single = any(getattr(each, "dtype", None) == np.float32 for each in constants)
    return float(np.finfo(np.float32).eps) / 2 * is_single


def _cancelled(arms: Arms, xp: Any) -> Any:
    """The size of the terms that may cancel in a mean of observations, which is a parameter."""
    if not arms.observed_paths():
        return 0
    low, high = (xp.asarray(end) for end in arms.support[:2])
    return xp.where((low < 0) & (high > 0) & xp.isfinite(high - low), high - low, 0)
