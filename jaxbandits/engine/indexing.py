"""`jnp.argmax` and `x.at[i]`, in forms that XLA's CPU compiler keeps in one kernel.

Each form gives exactly what JAX does, for ties, NaN and indices out of range too.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend import core

from ..numerics.selection import FEW_ARMS

_UPDATES: dict[str, Callable[[Array, Array], Array]] = {
    "scatter": lambda old, new: new,
    "scatter-add": jnp.add,
    "scatter-sub": jnp.subtract,
    "scatter-mul": jnp.multiply,
    "scatter-min": jnp.minimum,
    "scatter-max": jnp.maximum,
}
_LARGEST_MASK = 4096  # entries; a mask visits them all to change one


def rewritten(program: Any) -> Any:
    """A jaxpr with no argmax, argmin or scatter to one place, at any depth.

    Whatever has none is returned itself, so that JAX's caches still know it.
    """
    if type(program) is tuple:
        parts = tuple(map(rewritten, program))
        return program if _same(parts, program) else parts
    if isinstance(program, core.Jaxpr):
        equations = list(map(_replacement, program.eqns))
        return program if _same(equations, program.eqns) else program.replace(eqns=equations)
    if isinstance(program, core.ClosedJaxpr):
        jaxpr = rewritten(program.jaxpr)
        return program if jaxpr is program.jaxpr else program.replace(jaxpr=jaxpr)
    return program


def _same(these: Any, those: Any) -> bool:
    return all(this is that for this, that in zip(these, those, strict=True))


def _replacement(equation: Any) -> Any:
    name, params = equation.primitive.name, equation.params
    if name in ("argmax", "argmin") and _is_plain(equation.invars[0].aval):
        (axis,) = params["axes"]
        form = functools.partial(_first, name == "argmax", axis, params["index_dtype"])
    elif name in _UPDATES and _has_one_place(equation):
        clips = params["mode"] == lax.GatherScatterMode.CLIP
        form = functools.partial(_update, _UPDATES[name], params["dimension_numbers"], clips)
    else:
        inner = {key: rewritten(value) for key, value in params.items()}
        return (
            equation if _same(inner.values(), params.values()) else equation.replace(params=inner)
        )
    (call,) = jax.make_jaxpr(jax.jit(form))(*(atom.aval for atom in equation.invars)).eqns
    return call.replace(invars=equation.invars, outvars=equation.outvars)


def _first(largest: bool, axis: int, dtype: Any, values: Array) -> Array:
    """The place of the first NaN, or else of the first extreme.

    It reads each value once. XLA may compute a value twice and round it in two ways, so that none
    would equal the maximum.
    """

    def visit(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        place, best, found = carry
        value = lax.dynamic_index_in_dim(values, place, axis, False, allow_negative_indices=False)
        stays = (value <= best if largest else value >= best) | jnp.isnan(best)
        return place + 1, jnp.where(stays, best, value), jnp.where(stays, found, place)

    first = lax.index_in_dim(values, 0, axis, keepdims=False)
    worst = jnp.full_like(first, _ends(values.dtype)[0 if largest else 1])
    start = jnp.int32(0), worst, jnp.zeros_like(first, jnp.int32)
    # A `fori_loop` would be a scan, which `across_lanes` leaves to `vmap`.
    return lax.while_loop(lambda x: x[0] < values.shape[axis], visit, start)[2].astype(dtype)


def _ends(dtype: np.dtype[Any]) -> np.ndarray:
    if dtype.kind in "iu":
        return np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    return np.array([False, True] if dtype.kind == "b" else [-np.inf, np.inf], dtype)


def _has_one_place(scatter: Any) -> bool:
    whole, place, part = (atom.aval for atom in scatter.invars)
    applies = scatter.primitive.name == "scatter" and scatter.params["update_jaxpr"] is not None
    return place.ndim == 1 and part.size > 0 and _is_plain(whole) and not applies


def _is_plain(array: Any) -> bool:
    return array.size > 0 and isinstance(array.dtype, np.dtype) and array.dtype.kind in "biuf"


def _update(
    combine: Callable[[Array, Array], Array],
    axes: lax.ScatterDimensionNumbers,
    clips: bool,
    whole: Array,
    place: Array,
    part: Array,
) -> Array:
    """A scatter to one place. Out of range it changes nothing, unless it `clips`."""
    part = lax.expand_dims(part, axes.inserted_window_dims)
    corner, inside = [jnp.int32(0)] * whole.ndim, jnp.array(True)
    for start, axis in zip(place, axes.scatter_dims_to_operand_dims, strict=True):
        corner[axis] = _clipped(start, whole.shape[axis] - part.shape[axis])
        inside &= clips | (corner[axis].astype(start.dtype) == start)
    old = lax.dynamic_slice(whole, corner, part.shape, allow_negative_indices=False)
    new = jnp.where(inside, combine(old, part), old)
    return lax.dynamic_update_slice(whole, new, corner, allow_negative_indices=False)


def _clipped(start: Array, last: int) -> Array:
    return jnp.clip(start, 0, min(last, jnp.iinfo(start.dtype).max)).astype(jnp.int32)


def by_mask(equation: Any) -> Any:
    """A jaxpr that reads or writes one entry, row or column of a small array, or else None.

    Where each lane has its own place, a dynamic slice would become a gather or a scatter.
    """
    name, avals = equation.primitive.name, [atom.aval for atom in equation.invars]
    form: Callable[..., Array]
    if name == "dynamic_update_slice" and avals[0].size <= _LARGEST_MASK:
        window, form = avals[1].shape, _write
    elif name == "dynamic_slice" and avals[0].size <= FEW_ARMS:
        window = equation.params["slice_sizes"]
        form = functools.partial(_read, window)
    else:
        return None
    lines_up = all(size in (1, full) for size, full in zip(window, avals[0].shape, strict=True))
    return jax.make_jaxpr(form)(*avals) if lines_up and _is_plain(avals[0]) else None


def _write(whole: Array, part: Array, *corner: Array) -> Array:
    return jnp.where(_mask(whole.shape, part.shape, corner), part, whole)


def _read(sizes: Sequence[int], whole: Array, *corner: Array) -> Array:
    """It sums bits, as a sum of floats would lose a -0."""
    mask = _mask(whole.shape, sizes, corner)
    axes = [axis for axis, size in enumerate(sizes) if size < whole.shape[axis]]
    bits = whole.view(f"uint{8 * whole.dtype.itemsize}")
    return jnp.where(mask, bits, 0).sum(axes, bits.dtype, keepdims=True).view(whole.dtype)


def _mask(shape: Sequence[int], window: Sequence[int], corner: Sequence[Array]) -> Array:
    mask = jnp.ones(shape, bool)
    for axis, start in enumerate(corner):
        if window[axis] < shape[axis]:
            mask &= lax.broadcasted_iota(jnp.int32, shape, axis) == _clipped(start, shape[axis] - 1)
    return mask
