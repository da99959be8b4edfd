"""The gaps between the arms' means, in which rounding neither makes a gap nor hides one."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..numerics.backend import barrier, float64_on_host
from ..parameters import as_given, is_concrete_float, is_traced, leaf_specs, widened

if TYPE_CHECKING:  # whose gaps these are
    from .base import Arms

_ARITHMETIC = 8 * np.finfo(np.float64).eps  # the error that a formula in float64 may add
_NUDGE = 2.0**-24


def exact_means(arms: Arms) -> Any:
    """In NumPy's float64, from the digits that were given, unless the arms are traced."""
    if is_traced(arms):
        return arms.means
    with float64_on_host():
        means = widened(arms).means
    return means if is_traced(means) else np.asarray(means, float)


def exact_gaps(arms: Arms, least: bool = False) -> Any:
    """Likewise, from the greatest mean or from the `least`.

    Means that differ by no more than the rounding of their parameters are tied.
    """
    means = exact_means(arms)
    if is_traced(means):
        return _traced_gaps(-means if least else means)
    gaps = abs(means - (np.min if least else np.max)(means, axis=-1, keepdims=True))
    numbers = [means, *map(as_given, filter(is_concrete_float, jax.tree.leaves(arms)))]
    largest = max(np.abs(each).max(initial=0) for each in numbers)
    if not np.any((gaps > 0) & (gaps < 1e-4 * largest)):
        return gaps
    with float64_on_host(), np.errstate(all="ignore"):
        return np.where(gaps <= _rounding(widened(arms), means, gaps), 0, gaps)


def level_means(arms: Arms, least: bool = False) -> np.ndarray:
    """`exact_means`, with those that tie for the greatest, or the `least`, made equal."""
    means = exact_means(arms)
    best = (np.min if least else np.max)(means, axis=-1, keepdims=True)
    return np.where(exact_gaps(arms, least) == 0, best, means)


def is_near_best(means: Any) -> Any:
    """Whether each mean is within its own type's rounding of the largest."""
    best, units = means.max(axis=-1, keepdims=True), 2 if means.dtype == np.float32 else 64
    return best - means <= units * np.finfo(means.dtype).eps * abs(best)


def _traced_gaps(means: Array) -> Array:
    # Computed anew inside the subtraction, a mean could round otherwise than its own maximum.
    means = barrier(means)
    shortfall = jnp.where(is_near_best(means), means.max(axis=-1, keepdims=True) - means, 0)
    level = means + lax.stop_gradient(shortfall)  # tied arms share the slope of the best mean
    return level.max(axis=-1, keepdims=True) - level


def _rounding(arms: Arms, means: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """How far the rounding of the parameters can have moved each gap."""
    leaves, structure = jax.tree.flatten(arms)

    def at_best(values: np.ndarray) -> np.ndarray:
        return np.take_along_axis(values, gaps.argmin(axis=-1, keepdims=True), axis=-1)

    def slope(place: int, step: float) -> np.ndarray:
        nudged = [x + step * abs(x) if n == place else x for n, x in enumerate(leaves)]
        return (np.asarray(jax.tree.unflatten(structure, nudged).means) - means) / step

    low, high = (np.asarray(end) for end in arms.support[:2])
    cancelled = np.where((low < 0) & (high > 0) & np.isfinite(high - low), high - low, 0)
    terms, error = abs(means) + cancelled, np.zeros_like(means)
    for place, (leaf, spec) in enumerate(zip(leaves, leaf_specs(arms), strict=True)):
        if not is_concrete_float(leaf) or spec.domain.whole:
            continue
        up, down = slope(place, _NUDGE), slope(place, -_NUDGE)
        # The gentler side, as the other may cross a jump or leave the parameter's range.
        moved = np.nan_to_num(np.where((abs(up) < abs(down)) | np.isnan(down), up, down))
        is_shared = not spec.ndim or leaf.shape[-spec.ndim :][:1] in ((), (1,))
        apart = abs(moved - at_best(moved)) if is_shared else abs(moved) + abs(at_best(moved))
        error += np.finfo(as_given(leaf).dtype).eps / 2 * apart
        terms += abs(moved)
    return error + _ARITHMETIC * (terms + at_best(terms))
