"""A run's arrays. One is a formula for its entries until it has to be stored, so loops fuse."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from .ir import BOOL, INDEX, Index, Value, constant
from .operations import Operations

_SELECTED = 16  # entries among which a lane finds its own sooner by selects than by an address


def position(code: Operations, index: Index, shape: Sequence[int]) -> Value:
    """In row-major order."""
    found = index[0] if index else constant(0)
    for entry, size in zip(index[1:], shape[1:], strict=True):
        found = code.apply("add", code.apply("mul", found, size), entry)
    return found


@dataclasses.dataclass(eq=False)
class Buffer:
    """Memory in which each entry has its lanes side by side."""

    code: Operations
    pointer: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    wide: bool
    stored: np.dtype[Any]  # it differs from `dtype` for flags
    stride: Value
    is_local: bool = False

    @staticmethod
    def local(code: Operations, shape: tuple[int, ...], dtype: Any, wide: bool) -> "Buffer":
        stored, width = INDEX if dtype == BOOL else dtype, code.target.width if wide else 1
        kind = f"[{math.prod(shape)} x {code.type(stored, wide)}]"
        pointer = code.allocated(kind, math.prod(shape) * width * stored.itemsize)
        return Buffer(code, pointer, shape, dtype, wide, stored, constant(width), True)

    def load(self, index: Index) -> Value:
        place = position(self.code, index, self.shape)
        if places := self._candidates(place):
            found = self.code.select_n(place, *map(self._read, places))
        else:
            found = self._read(place)
        return self.code.converted(found, self.dtype)

    def store(self, index: Index, value: Value, mask: Value | None = None) -> None:
        code, place = self.code, position(self.code, index, self.shape)
        value = code.cast("sext" if self.is_local else "zext", value, self.stored)
        for other in (places := self._candidates(place)):
            here = code.apply("eq", place, other)
            self._write(other, value, here if mask is None else code.apply("and", here, mask))
        if not places:
            self._write(place, value, mask)

    def _candidates(self, place: Value) -> list[Value]:
        size, registers = math.prod(self.shape), self.code.target.registers * self.is_local
        selected = place.constant is None and size <= (_SELECTED if place.wide else registers)
        return list(map(constant, range(size))) if selected else []

    def _addresses(self, place: Value) -> list[str]:
        """One, or one for each lane if each has its own place."""
        code, offsets = self.code, [self.code.apply("mul", place, self.stride)]
        if place.wide:
            offsets = [
                code.apply("add", x, n * self.wide) for n, x in enumerate(code.lanes(*offsets))
            ]
        step = f"getelementptr inbounds {code.type(self.stored)}, ptr {self.pointer}"
        found = (code.pure(f"{step}, {code.typed(offset)}", INDEX).text for offset in offsets)
        return [f"ptr {address}, align {self.stored.itemsize}" for address in found]

    def _read(self, place: Value) -> Value:
        code, wide = self.code, self.wide and not place.wide
        kind = code.type(self.stored, wide)
        parts = [code.emit(f"load {kind}, {x}", self.stored, wide) for x in self._addresses(place)]
        return code.vector(parts) if place.wide else parts[0]

    def _write(self, place: Value, value: Value, mask: Value | None) -> None:
        code = self.code
        value = value if mask is None else code.select(mask, value, self._read(place))
        value = code.widened(value) if self.wide else value
        parts = code.lanes(value) if place.wide else [value]
        for part, address in zip(parts, self._addresses(place), strict=True):
            code.lines.append(f"store {code.typed(part)}, {address}")


@dataclasses.dataclass(eq=False)
class Array:
    code: Operations
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    wide: bool
    entry: Callable[[Index], Value]
    sources: Sequence["Array"] = ()  # which `entry` reads
    aligned: bool = False  # whether it reads them at its own index alone
    cost: int = 0  # of `entry`, in operations
    buffer: Buffer | None = None

    def __post_init__(self) -> None:
        self.number = next(self.code.numbers)
        if not self.shape:
            value = self.entry(())
            self.entry, self.sources, self.cost, self.buffer = lambda _: value, (), 0, None

    @staticmethod
    def of(x: Buffer, cost: int = 0) -> "Array":
        return Array(x.code, x.shape, x.dtype, x.wide, x.load, cost=cost, buffer=x)

    def at(self, index: Index) -> Value:
        if not self.shape:
            return self.entry(())
        if (self, index) not in self.code.known:
            compute([self], [index])
        return self.code.known[self, index]


def compute(arrays: Sequence[Array], indices: Sequence[Index]) -> None:
    """In the order of the program, and not by recursion, as a cipher's chain is long."""
    known = arrays[0].code.known
    for array in upstream(arrays, lambda x: x.aligned and (x, indices[0]) not in known):
        for index in indices if array.shape else ():
            if (array, index) not in known:
                known[array, index] = array.entry(index)


def upstream(arrays: Iterable[Array], passes: Callable[[Array], bool] = bool) -> list[Array]:
    """These arrays and all that they read by way of those that pass, earliest first."""
    found, waiting = set(), list(arrays)
    while waiting:
        if (array := waiting.pop()) not in found:
            found.add(array)
            waiting.extend(array.sources if passes(array) else ())
    return sorted(found, key=lambda array: array.number)


def cost_of(*arrays: Array) -> int:
    return sum(array.cost for array in upstream(arrays))


def write(pairs: Iterable[tuple[Buffer, Array]], mask: Value | None = None) -> None:
    """One loop for each shape. Each pass reads all that it needs before it writes."""
    groups: dict[Any, list[tuple[Buffer, Array]]] = {}
    for pair in pairs:
        groups.setdefault(pair[0].shape, []).append(pair)
    for shape, group in groups.items():
        arrays, code = [array for _, array in group], group[0][0].code
        cost = cost_of(*arrays) + len(group)
        # A long chain of operations leaves the processor idle, so it takes one from each end.
        paired = cost > code.target.chain and bool(shape)
        for first in code.indices((*shape[:-1], (shape[-1] + 1) // 2) if paired else shape, cost):
            indices = [first]
            if paired:
                indices.append((*first[:-1], code.apply("sub", constant(shape[-1] - 1), first[-1])))
                compute(arrays, indices)
            entries = [(x, index, array.at(index)) for index in indices for x, array in group]
            for buffer, index, value in entries:
                buffer.store(index, value, mask if buffer.wide else None)
