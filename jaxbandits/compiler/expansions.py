"""Operations written in JAX in terms of simpler ones."""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend import core
from jax.extend.random import threefry_prng_impl as prng

from ..numerics.elementary import polynomial
from ..numerics.streams import as_key, threefry

_LONGEST_SORT = 1024  # as its time is quadratic
_LONGEST_UNROLLED = 32  # steps of a scan that asks for it, as `jnp.polyval` does
_LONGEST_SUM = 1024  # as the rounding errors of a running total add up


def expansion(equation: Any) -> Callable[..., Any] | None:
    """A function that does what the equation does, if it is not one of the compiler's own."""
    name, params = equation.primitive.name, equation.params
    avals = [x.aval for x in equation.invars]
    match name:
        case "while" if params["cond_jaxpr"].out_avals[0].ndim:
            return functools.partial(_while_any, **params)
        case "scan" if 0 < params["length"] <= min(params["unroll"], _LONGEST_UNROLLED):
            body = params["jaxpr"]
            parts = scan_parts(
                avals, body.in_avals, [x.aval for x in equation.outvars], body.out_avals
            )
            return functools.partial(_unrolled, *parts, params)
        case "round" if params["rounding_method"] == lax.RoundingMethod.AWAY_FROM_ZERO:
            return lambda x: jnp.where(
                abs(x - jnp.trunc(x)) >= 0.5, jnp.trunc(x) + lax.sign(x), jnp.trunc(x)
            )
        case "reshape" if params["dimensions"] is not None:
            return lambda x: x.transpose(params["dimensions"]).reshape(params["new_sizes"])
        case "reduce_sum" if avals[0].dtype.kind == "f":
            if math.prod(avals[0].shape[axis] for axis in params["axes"]) > _LONGEST_SUM:
                return lambda x: _sum_in_blocks(x, params["axes"])
        case "sort" if avals[0].shape[params["dimension"]] <= _LONGEST_SORT:
            return lambda *x: _sorted(x[: params["num_keys"]], x, params["dimension"])
        case "top_k" if avals[0].shape[params["axis"]] <= _LONGEST_SORT:
            return lambda x: _top(x, params["k"], params["axis"])
        case "random_gamma" | "random_poisson":  # which JAX writes in JAX, under private names
            known, own = inspect.unwrap(jax.random.gamma).__globals__, name.removeprefix("random")
            found = known.get(f"{own}_impl_local") or known.get(f"{own}_impl")
            params = {key: value for key, value in params.items() if key != "out_sharding"}
            return found and functools.partial(found, **params)
        case "call_hi_primitive":
            return lambda *x: params["_prim"].expand(
                *jax.tree.unflatten(params["_prim"].in_tree, x)
            )
    return functools.partial(_EXPANSIONS[name], **params) if name in _EXPANSIONS else None


def scan_parts(inputs: Any, step_inputs: Any, outputs: Any, step_outputs: Any) -> tuple[int, int]:
    """Where a scan's carry begins and ends among its inputs. The rest have one more axis."""
    end = sum(a.shape == b.shape for a, b in zip(inputs, step_inputs, strict=True))
    return end - sum(a.shape == b.shape for a, b in zip(outputs, step_outputs, strict=True)), end


def _unrolled(first: int, end: int, params: Any, *x: Any) -> list[Array]:
    carry, rows, order = x[first:end], [], -1 if params["reverse"] else 1
    for number in range(params["length"])[::order]:
        own = (lax.index_in_dim(each, number, keepdims=False) for each in x[end:])
        results = core.jaxpr_as_fun(params["jaxpr"])(*x[:first], *carry, *own)
        carry = results[: end - first]
        rows.append(results[end - first :])
    return [*carry, *map(jnp.stack, zip(*rows[::order], strict=True))]


def _while_any(
    *x: Any, cond_jaxpr: Any, body_jaxpr: Any, cond_nconsts: int, body_nconsts: int
) -> Any:
    """A loop under `vmap`, whose entries stop one by one."""
    fixed = cond_nconsts + body_nconsts

    def going(carry: Any) -> Array:
        return core.jaxpr_as_fun(cond_jaxpr)(*x[:cond_nconsts], *carry)[0]

    def body(carry: Any) -> Any:
        live, after = going(carry), core.jaxpr_as_fun(body_jaxpr)(*x[cond_nconsts:fixed], *carry)
        return [
            lax.select(lax.broadcast_in_dim(live, new.shape, range(live.ndim)), new, old)
            for new, old in zip(map(jnp.asarray, after), carry, strict=True)
        ]

    return lax.while_loop(lambda carry: going(carry).any(), body, list(x[fixed:]))


def _sum_in_blocks(x: Array, axes: Any) -> Array:
    x = lax.collapse(jnp.moveaxis(x, axes, range(-len(axes), 0)), x.ndim - len(axes))
    count = x.shape[-1] // 64
    blocks = x[..., : 64 * count].reshape(*x.shape[:-1], count, 64)
    return blocks.sum(-1).sum(-1) + x[..., 64 * count :].sum(-1)


def _ordered(x: Array) -> Array:
    """Integers in the total order of these floats."""
    if x.dtype.kind != "f":
        return x
    bits = x.view(f"i{x.dtype.itemsize}")
    return jnp.where(bits < 0, bits ^ jnp.iinfo(bits.dtype).max, bits)


def _sorted(keys: Any, arrays: Any, axis: int) -> list[Array]:
    """Each entry goes to the place that counts those before it."""
    places = jnp.arange(keys[0].shape[axis], dtype=jnp.int32)
    before = places < places[:, None]
    for key in reversed(keys):
        if key.dtype.kind == "f":
            key = jnp.where(key == 0, 0, jnp.where(jnp.isnan(key), jnp.nan, key))
        key = jnp.moveaxis(_ordered(key), axis, -1)
        own, other = key[..., None], key[..., None, :]
        before = (other < own) | ((other == own) & before)
    ranks = jnp.moveaxis(before.sum(-1, jnp.int32), -1, axis)
    return [jnp.put_along_axis(jnp.zeros_like(x), ranks, x, axis, inplace=False) for x in arrays]


def _top(x: Array, k: int, axis: int) -> list[Array]:
    found = _sorted([~_ordered(x)], [x, lax.broadcasted_iota(jnp.int32, x.shape, axis)], axis)
    return [lax.slice_in_dim(each, 0, k, axis=axis) for each in found]


def _dot(
    a: Array, b: Array, *, dimension_numbers: Any, preferred_element_type: Any, **_: Any
) -> Array:
    (summed, batch), dtype = dimension_numbers, preferred_element_type or a.dtype
    own = [
        [n for n in range(x.ndim) if n not in (*summed[i], *batch[i])] for i, x in enumerate((a, b))
    ]
    first, second, third = np.cumsum([len(batch[0]), len(own[0]), len(own[1])])
    a = jnp.expand_dims(a.transpose(*batch[0], *own[0], *summed[0]), range(second, third))
    b = jnp.expand_dims(b.transpose(*batch[1], *own[1], *summed[1]), range(first, second))
    return jnp.sum(a.astype(dtype) * b.astype(dtype), tuple(range(third, a.ndim)), dtype)


def _integer_power(x: Array, *, y: int) -> Array:
    if y < 0:
        return 1 / _integer_power(x, y=-y)
    if y < 2:
        return x if y else jnp.ones_like(x)
    rest = _integer_power(x * x, y=y // 2)
    return x * rest if y % 2 else rest


def _log2(x: Array, **_: Any) -> Array:
    """Exact on powers of two."""
    fraction, power = jnp.frexp(x)
    is_low = fraction < 0.75
    return jnp.log(jnp.where(is_low, 2 * fraction, fraction)) / math.log(2) + (
        power - is_low
    ).astype(x.dtype)


def _next_after(x: Array, goal: Array) -> Array:
    place = _ordered(jnp.where(x == 0, jnp.copysign(x, goal), x))
    moved = _ordered((place + jnp.where(x < goal, 1, -1)).view(x.dtype)).view(x.dtype)
    return jnp.where(x == goal, goal, jnp.where(jnp.isnan(x) | jnp.isnan(goal), jnp.nan, moved))


def _for_each_key(function: Callable[..., Array], keys: Array, *more: Array) -> Array:
    signature = "(2)" + ",()" * len(more)
    shape = jax.eval_shape(
        function, np.zeros(2, np.uint32), *(np.zeros((), x.dtype) for x in more)
    ).shape
    axes = ",".join(f"n{axis}" for axis in range(len(shape)))
    return jnp.vectorize(function, signature=f"{signature}->({axes})")(
        jax.random.key_data(keys), *more
    )


def _keys(data: Array) -> Array:
    return as_key((data[..., 0], data[..., 1]))


_EXPANSIONS: dict[str, Callable[..., Any]] = {
    "add_any": lax.add,
    "square": lambda x: x * x,
    "one_minus_square": lambda x, **_: (1 + x) * (1 - x),
    "fmuladd": lambda x, y, z: x * y + z,
    "log2": _log2,
    "integer_pow": _integer_power,
    "polynomial": lambda x, *terms, **_: polynomial(x, terms),
    "clamp": lambda low, x, high: lax.min(lax.max(x, low), high),
    "sign": lambda x: jnp.where(x > 0, 1, jnp.where(x < 0, -jnp.ones_like(x), x)),
    "is_finite": lambda x: abs(x) < np.inf,
    "nextafter": _next_after,
    "lt_to": lambda x, y: _ordered(x) < _ordered(y),
    "le_to": lambda x, y: _ordered(x) <= _ordered(y),
    "dot_general": _dot,
    "empty": lambda *, shape, dtype, **_: jnp.zeros(shape, dtype),
    "stack": lambda *x, axis: lax.concatenate([lax.expand_dims(each, [axis]) for each in x], axis),
    "unstack": lambda x, *, axis: [
        lax.index_in_dim(x, n, axis, False) for n in range(x.shape[axis])
    ],
    "split": lambda x, *, sizes, axis: [
        lax.slice_in_dim(x, end - size, end, axis=axis)
        for size, end in zip(sizes, np.cumsum(sizes), strict=True)
    ],
    "threefry2x32": lambda a, b, c, d: threefry((a, b), (c, d)),
    "iota_2x32_shape": lambda *, shape, **_: (
        jnp.zeros(shape, jnp.uint32),
        jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape),
    ),
    "random_seed": lambda x, **_: _keys(jnp.vectorize(prng.seed, signature="()->(2)")(x)),
    "random_fold_in": lambda key, data: _keys(_for_each_key(prng.fold_in, key, data)),
    "random_split": lambda key, *, shape, **_: _keys(
        _for_each_key(lambda x: prng.split(x, shape), key)
    ),
    "random_bits": lambda key, *, bit_width, shape, **_: _for_each_key(
        lambda x: prng.random_bits(x, bit_width, shape), key
    ),
}
