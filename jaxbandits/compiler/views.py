"""Operations that compute each entry by itself, or only move entries about."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax import lax

from .arrays import Array, position
from .ir import BOOL, INDEX, Index, Value, constant
from .operations import Operations
from .programs import KEY, Step

_WORD = np.dtype(np.uint32)


def broadcast(index: Index, axes: Sequence[int], shape: Sequence[int]) -> Index:
    return tuple(
        index[axis] if size > 1 else constant(0) for axis, size in zip(axes, shape, strict=True)
    )


def clamped(code: Operations, start: Value, last: int) -> Value:
    """As XLA keeps a slice within its array."""
    if last == 0:
        return constant(0)
    start = code.apply("min", code.apply("max", start, 0), min(last, np.iinfo(start.dtype).max))
    return code.converted(start, INDEX)


def window(
    code: Operations, index: Index, offsets: Sequence[int], places: Array, numbers: Any, sizes: Any
) -> tuple[Index, Value]:
    """Where an entry of a gather or a scatter lies, and whether its window was within bounds.

    `numbers` are in the order of `GatherDimensionNumbers`. `sizes` are the array's and a window's.
    """
    _, collapsed, started, own_batch, their_batch = numbers
    batch = tuple(entry for axis, entry in enumerate(index) if axis not in offsets)
    kept = [axis for axis in range(len(sizes[0])) if axis not in (*collapsed, *own_batch)]
    found = dict.fromkeys(range(len(sizes[0])), constant(0))
    found |= {axis: index[offset] for axis, offset in zip(kept, offsets, strict=True)}
    found |= {axis: batch[other] for axis, other in zip(own_batch, their_batch, strict=True)}
    inside = constant(True, BOOL)
    for column, axis in enumerate(started):
        start = places.at((*batch, constant(column)))
        safe = clamped(code, start, sizes[0][axis] - sizes[1][axis])
        inside = code.apply(
            "and", inside, code.apply("eq", code.converted(safe, start.dtype), start)
        )
        found[axis] = code.apply("add", safe, found[axis])
    return tuple(found.values()), inside


def view(code: Operations, step: Step, x: list[Array]) -> Callable[[Index], Value] | None:
    """The entries of the result, if the step is one that moves them."""
    params, shape, op = step.params, step.outputs[0].shape, code.apply

    def moved(move: Callable[[int, Value], Value]) -> Callable[[Index], Value]:
        return lambda index: x[0].at(tuple(move(*each) for each in enumerate(index)))

    match step.name:
        case "iota":
            return lambda index: code.converted(index[params["dimension"]], step.outputs[0].dtype)
        case "broadcast_in_dim":
            return lambda index: x[0].at(
                broadcast(index, params["broadcast_dimensions"], x[0].shape)
            )
        case "reshape" | "squeeze":
            return lambda index: x[0].at(_reshaped(code, index, shape, x[0].shape))
        case "transpose":
            return lambda index: x[0].at(tuple(index[n] for n in np.argsort(params["permutation"])))
        case "rev":
            flipped = params["dimensions"]
            return moved(lambda n, i: op("sub", constant(shape[n] - 1), i) if n in flipped else i)
        case "tile":
            return moved(lambda n, i: op("rem", i, x[0].shape[n]))
        case "slice":
            starts, strides = params["start_indices"], params["strides"] or [1] * len(shape)
            return moved(lambda n, i: op("add", op("mul", i, strides[n]), starts[n]))
        case "dynamic_slice":
            room = np.subtract(x[0].shape, shape)
            return moved(lambda n, i: op("add", clamped(code, x[1 + n].at(()), room[n]), i))
        case "gather":
            return functools.partial(_gathered, code, x[0], x[1], params)
        case "concatenate":
            return functools.partial(_joined, code, x, params["dimension"])
        case "pad":
            return functools.partial(_padded, code, x[0], x[1], params["padding_config"])
        case "random_wrap":
            words = [lambda i, n=n: code.converted(x[0].at((*i, constant(n))), KEY) for n in (0, 1)]
            return lambda index: op("or", op("shift_left", words[0](index), 32), words[1](index))
        case "random_unwrap":
            return lambda index: code.select_n(
                index[-1],
                *(
                    code.converted(op("shift_right_logical", x[0].at(index[:-1]), n), _WORD)
                    for n in (32, 0)
                ),
            )
    return None


def _reshaped(code: Operations, index: Index, shape: Any, source: Any) -> Index:
    if [size for size in shape if size != 1] == [size for size in source if size != 1]:
        kept = (entry for entry, size in zip(index, shape, strict=True) if size != 1)
        return tuple(next(kept) if size != 1 else constant(0) for size in source)
    place, found = position(code, index, shape), []
    for size in source[:0:-1]:
        found.append(code.apply("rem", place, size))
        place = code.apply("div", place, size)
    return place, *found[::-1]


def _gathered(code: Operations, array: Array, places: Array, params: Any, index: Index) -> Value:
    numbers, sizes = params["dimension_numbers"], (array.shape, params["slice_sizes"])
    source, inside = window(code, index, numbers.offset_dims, places, numbers, sizes)
    if params["mode"] != lax.GatherScatterMode.FILL_OR_DROP:
        return array.at(source)
    fill = np.asarray(params["fill_value"]).astype(array.dtype).item()
    return code.select(inside, array.at(source), constant(fill, array.dtype))


def _joined(code: Operations, arrays: list[Array], axis: int, index: Index) -> Value:
    start, found = 0, None
    for array in arrays:
        size, known = array.shape[axis], index[axis].constant
        if size and (known is None or start <= known < start + size):
            own = clamped(code, code.apply("sub", index[axis], start), size - 1)
            entry = array.at((*index[:axis], own, *index[axis + 1 :]))
            found = code.select(code.apply("ge", index[axis], start), entry, found or entry)
        start += size
    assert found is not None
    return found


def _padded(code: Operations, array: Array, fill: Array, padding: Any, index: Index) -> Value:
    if 0 in array.shape:
        return fill.at(())
    source, found = [], []
    for entry, size, (low, _, between) in zip(index, array.shape, padding, strict=True):
        place = code.apply("sub", entry, low)
        source.append(
            clamped(code, code.apply("div", place, between + 1) if between else place, size - 1)
        )
        found.append(code.apply("eq", code.apply("mul", source[-1], between + 1), place))
    inside = functools.reduce(functools.partial(code.apply, "and"), found, constant(True, BOOL))
    return code.select(inside, array.at(tuple(source)), fill.at(()))
