"""Splitting a one-run program into operations on single numbers, which registers can hold.

Each array becomes a NumPy array of objects, its entries. So an operation that only moves entries
about costs nothing, and any other is repeated for each entry.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core

from ...numerics.elementary import polynomial
from ...numerics.programs import CALLS, ELEMENTWISE

MAX_ENTRIES = 128  # of one array; a thread has 255 registers
_HOISTED = 32  # entries of a table that are loaded before a loop, and not in it

Rules = Mapping[str, Callable[..., Any]]
"""Stand-ins for elementwise operations and compiled functions, by name."""

_COMBINE = {
    "sum": lax.add,
    "prod": lax.mul,
    "max": lax.max,
    "min": lax.min,
    "or": lax.bitwise_or,
    "and": lax.bitwise_and,
}


class DoesNotFit(ValueError):
    """Why a program cannot be played by the kernel."""

    def __init__(self, reason: str) -> None:
        super().__init__(f'engine="kernel" cannot play this: {reason}. Use engine="xla".')


class Table(NamedTuple):
    """An array that all lanes share. It stays in memory, flattened, until it is read."""

    flat: Any
    shape: tuple[int, ...]


def _whole(array: Any) -> np.ndarray:
    if not isinstance(array, Table):
        return array
    require_small(array)
    return entries((array.flat[n] for n in itertools.count()), array.shape)


def entries(values: Iterable[Any], shape: tuple[int, ...]) -> np.ndarray:
    """The next entries of `values`, in this shape."""
    array = np.empty(shape, object)
    for index, value in zip(np.ndindex(shape), values, strict=False):
        array[index] = value
    return array


def flattened(arrays: Iterable[np.ndarray]) -> list[Any]:
    return [jnp.asarray(entry) for array in arrays for entry in _whole(array).flat]


def regrouped(values: Iterable[Any], like: Iterable[Any]) -> list[np.ndarray]:
    values = iter(values)
    return [entries(values, each.shape) for each in like]


def evaluate(program: Any, inputs: Sequence[Any], rules: Rules) -> list[Any]:
    """Run a closed jaxpr on arrays of entries."""
    jaxpr, constants = program.jaxpr, [_constant(value) for value in program.consts]
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *inputs], strict=True))

    def read(atom: Any) -> Any:
        literal = isinstance(atom, core.Literal)
        return _constant(np.asarray(atom.val, atom.aval.dtype)) if literal else values[atom]

    for equation in jaxpr.eqns:
        for aval in (atom.aval for atom in equation.outvars):
            require_small(aval)
        outputs = _apply(equation, [read(atom) for atom in equation.invars], rules)
        outputs = outputs if equation.primitive.multiple_results else [outputs]
        values.update(zip(equation.outvars, outputs, strict=True))
    return [read(atom) for atom in jaxpr.outvars]


def require_small(array: Any) -> None:
    if math.prod(array.shape) > MAX_ENTRIES:
        raise DoesNotFit(
            f"a run needs an array of shape {array.shape}, and registers hold at most "
            f"{MAX_ENTRIES} entries of one, so there are too many arms or bins"
        )


def _constant(value: Any) -> np.ndarray:
    require_small(value)
    return entries(np.asarray(value).flat, np.shape(value))


def _each(function: Callable[..., Any], *arrays: Any) -> np.ndarray:
    arrays = np.broadcast_arrays(*arrays)
    return entries(map(function, *(array.flat for array in arrays)), arrays[0].shape)


def _apply(equation: Any, x: list[Any], rules: Rules) -> Any:
    name, params = equation.primitive.name, equation.params
    shape = equation.outvars[0].aval.shape if equation.outvars else ()
    if name == "jit" and params["name"] in rules:
        return [_each(rules[params["name"]], *map(_whole, x))]
    if name in CALLS:
        return evaluate(params[CALLS[name]], x, rules)
    if name in _CONTROL:
        return _CONTROL[name](x, rules, equation.outvars, **params)
    if name == "dynamic_slice":
        return _window(x[0], [start[()] for start in x[1:]], shape)
    if name == "gather" and x[1].ndim == 1:
        axes = params["dimension_numbers"].start_index_map
        starts = _starts(x[0], axes, _whole(x[1]))
        return _window(x[0], starts, params["slice_sizes"]).reshape(shape)
    x = list(map(_whole, x))
    if name in ("copy", "name", "stop_gradient", "reshard"):
        return x[0]
    if name == "dynamic_update_slice" and x[0].ndim == 1 == x[1].size:
        return _with_entry(x[0], jnp.clip(x[2][()], 0, len(x[0]) - 1), lambda old: x[1][0])
    if name == "convert_element_type" and params["new_dtype"] == jnp.bool_:
        return _each(lambda value: jnp.not_equal(value, 0), *x)
    if name == "integer_pow":
        return _each(functools.partial(_power, exponent=params["y"]), *x)
    if name == "polynomial":
        return _each(lambda value, *coefficients: polynomial(value, coefficients), *x)
    if name in ELEMENTWISE:
        return _each(rules.get(name) or functools.partial(equation.primitive.bind, **params), *x)
    if name.removeprefix("reduce_") in _COMBINE:
        return _folded(_COMBINE[name.removeprefix("reduce_")], x[0], params["axes"])
    if name in ("argmax", "argmin"):
        return _first_best(lax.gt if name == "argmax" else lax.lt, x[0], *params["axes"])
    if name == "cumsum" and not params["reverse"]:
        return np.frompyfunc(lax.add, 2, 1).accumulate(x[0], params["axis"])
    if name in ("scatter", "scatter-add") and x[0].ndim == 1 == x[1].size == x[2].size:
        (index,), (value,) = x[1].flat, x[2].flat
        return _with_entry(x[0], index, lambda old: value if name == "scatter" else old + value)
    if (moved := _moved(name, params, x, shape)) is not None:
        return moved
    raise DoesNotFit(f"it uses the operation {name}, which has no form on single numbers")


def _with_entry(vector: np.ndarray, index: Any, change: Callable[[Any], Any]) -> np.ndarray:
    changed = (lax.select(index == n, change(old), old) for n, old in enumerate(vector))
    return entries(changed, vector.shape)


def _power(base: Any, exponent: int) -> Any:
    size = abs(exponent)
    power = lax.integer_pow(base, size) if size > 1 else base if size else jnp.ones_like(base)
    return power if exponent >= 0 else 1 / power


def _moved(name: str, params: Any, x: list[Any], shape: tuple[int, ...]) -> Any:
    """The result of an operation that computes nothing."""
    match name:
        case "broadcast_in_dim":
            sizes = dict(zip(params["broadcast_dimensions"], x[0].shape, strict=True))
            kept = x[0].reshape([sizes.get(axis, 1) for axis in range(len(shape))])
            return np.broadcast_to(kept, shape)
        case "reshape" | "squeeze" if not params.get("dimensions") or name == "squeeze":
            return x[0].reshape(shape)
        case "transpose":
            return x[0].transpose(params["permutation"])
        case "rev":
            return np.flip(x[0], params["dimensions"])
        case "slice":
            strides = params["strides"] or itertools.repeat(1)
            return x[0][*map(slice, params["start_indices"], params["limit_indices"], strides)]
        case "concatenate":
            return np.concatenate(x, params["dimension"])
        case "stack":
            return np.stack(x, params["axis"])
        case "unstack":
            rows = np.moveaxis(x[0], params["axis"], 0)
            return [rows[n, ...] for n in range(len(rows))]
        case "iota":
            return _constant(np.indices(shape, params["dtype"])[params["dimension"]])
    return None


def _folded(combine: Callable[[Any, Any], Any], array: np.ndarray, axes: Sequence[int]) -> Any:
    array = np.moveaxis(array, axes, range(-len(axes), 0))
    shape = array.shape[: array.ndim - len(axes)]
    rows = (array[*index, ...].flat for index in np.ndindex(shape))
    return entries((functools.reduce(combine, row) for row in rows), shape)


def _first_best(beats: Callable[[Any, Any], Any], array: np.ndarray, axis: int) -> np.ndarray:
    def better(best: tuple[Any, Any], other: tuple[Any, Any]) -> tuple[Any, Any]:
        wins = beats(other[0], best[0]) | (jnp.isnan(other[0]) & ~jnp.isnan(best[0]))
        return lax.select(wins, other[0], best[0]), lax.select(wins, other[1], best[1])

    places = _constant(np.indices(array.shape, np.int32)[axis])
    return _each(lambda best: best[1], _folded(better, _each(lambda *x: x, array, places), [axis]))


def _starts(array: Any, axes: Sequence[int], indices: np.ndarray) -> list[Any]:
    given = dict(zip(axes, indices, strict=True))
    return [given.get(axis, np.int32(0)) for axis in range(len(array.shape))]


def _window(array: Any, starts: list[Any], shape: tuple[int, ...]) -> np.ndarray:
    """`lax.dynamic_slice`. Registers have no addresses, so each entry is selected from all."""
    strides = np.cumprod((1, *array.shape[:0:-1]), dtype=np.int32)[::-1]
    first = sum(
        jnp.clip(start, 0, whole - part).astype(jnp.int32) * stride
        for start, whole, part, stride in zip(starts, array.shape, shape, strides, strict=True)
    )

    def at(position: Any) -> Any:
        if isinstance(array, Table):
            return array.flat[position]
        found, *others = array.flat
        for other_position, other in enumerate(others, 1):
            found = lax.select(position == other_position, other, found)
        return found

    return entries((at(first + int(strides @ index)) for index in np.ndindex(shape)), shape)


def _while(
    x: list[Any], rules: Rules, outputs: Any, *, cond_jaxpr: Any, body_jaxpr: Any, **counts: int
) -> Any:
    tests, fixed = counts["cond_nconsts"], counts["cond_nconsts"] + counts["body_nconsts"]
    x = [_whole(each) if math.prod(each.shape) <= _HOISTED else each for each in x]
    carried = x[fixed:]
    if cond_jaxpr.out_avals[0].ndim:
        raise DoesNotFit("it uses a `while_loop` under `vmap`")

    def run(program: Any, inputs: list[Any], carry: list[Any]) -> list[Any]:
        return flattened(evaluate(program, inputs + regrouped(carry, carried), rules))

    last = lax.while_loop(
        lambda carry: run(cond_jaxpr, x[:tests], carry)[0],
        functools.partial(run, body_jaxpr, x[tests:fixed]),
        flattened(carried),
    )
    return regrouped(last, carried)


def _scan(
    x: list[Any], rules: Rules, outputs: Any, *, jaxpr: Any, length: int, **params: Any
) -> Any:
    """A scan over an array is unrolled. A `fori_loop` of known length stays a loop."""
    if [atom.aval.shape for atom in outputs] != [aval.shape for aval in jaxpr.out_avals]:
        raise DoesNotFit("it uses a scan that stacks its results")
    end = sum(value.shape == aval.shape for value, aval in zip(x, jaxpr.in_avals, strict=True))
    fixed, carried, scanned = x[: end - len(outputs)], x[end - len(outputs) : end], x[end:]
    if scanned:
        arrays = list(map(_whole, scanned))
        for index in range(length)[:: -1 if params["reverse"] else 1]:
            carried = evaluate(
                jaxpr, fixed + carried + [each[index, ...] for each in arrays], rules
            )
        return carried

    def step(_: Any, carry: list[Any]) -> list[Any]:
        return flattened(evaluate(jaxpr, fixed + regrouped(carry, carried), rules))

    return regrouped(lax.fori_loop(0, length, step, flattened(carried)), carried)


def _cond(x: list[Any], rules: Rules, outputs: Any, *, branches: Any, **params: Any) -> Any:
    def taking(branch: Any) -> Callable[[], list[Any]]:
        return lambda: flattened(evaluate(branch, x[1:], rules))

    return regrouped(lax.switch(x[0][()], list(map(taking, branches))), branches[0].out_avals)


_CONTROL: dict[str, Callable[..., Any]] = {"while": _while, "scan": _scan, "cond": _cond}
