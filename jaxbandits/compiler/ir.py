"""Writing one LLVM function as text. A value is a vector only if lanes differ in it."""

import contextlib
import functools
import itertools
import math
import struct
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

BOOL, INDEX = np.dtype(bool), np.dtype(np.int32)


class Target(NamedTuple):
    width: int  # lanes in a vector
    unrolled: int  # the most operations of a loop that is written out
    registers: int  # the most entries of an array that is indexed by selects alone
    stack: float  # the most bytes of an array that is kept on the stack
    chain: float = math.inf  # the most operations of a loop that takes one entry in a pass
    calls: bool = False  # whether a routine is a function of its own


class Value(NamedTuple):
    text: str
    dtype: np.dtype[Any]
    wide: bool = False
    constant: Any = None


Index = tuple[Value, ...]


def constant(number: Any, dtype: np.dtype[Any] = INDEX) -> Value:
    if dtype.kind != "f":
        return _integer(number, dtype)
    number = dtype.type(number).item()
    return Value("0x" + struct.pack(">d", number).hex(), dtype, False, number)


@functools.lru_cache(4096)
def _integer(number: Any, dtype: np.dtype[Any]) -> Value:
    number = dtype.type(number).item()
    return Value(str(+number), dtype, False, number)


@functools.cache
def _type(dtype: np.dtype[Any], width: int) -> str:
    bits = 1 if dtype == BOOL else 8 * dtype.itemsize
    one = ("float" if bits == 32 else "double") if dtype.kind == "f" else f"i{bits}"
    return f"<{width} x {one}>" if width else one


class Builder:
    def __init__(self, target: Target) -> None:
        self.target, self.scratch_bytes = target, 0
        self.declarations: dict[str, None] = {}
        self.prologue: list[str] = []
        self.lines: list[str] = []
        self.known: dict[Hashable, Value] = {}  # in the blocks that lead to this one
        self.numbers = itertools.count()
        self.depth = 0  # of loops

    def type(self, dtype: np.dtype[Any], wide: bool = False) -> str:
        return _type(dtype, self.target.width * wide)

    def typed(self, *values: Value) -> str:
        return ", ".join([f"{_type(x.dtype, self.target.width * x.wide)} {x.text}" for x in values])

    def record(self, values: list[Value]) -> str:
        """The type that holds them all."""
        return "{" + ", ".join(self.type(x.dtype, x.wide) for x in values) + "}"

    def emit(self, instruction: str, dtype: np.dtype[Any], wide: bool = False) -> Value:
        self.lines.append(f"{(name := f'%v{next(self.numbers)}')} = {instruction}")
        return Value(name, dtype, wide)

    def pure(self, instruction: str, dtype: np.dtype[Any], wide: bool = False) -> Value:
        """An instruction that touches no memory, and so is written only once."""
        if (found := self.known.get(key := (instruction, dtype))) is None:
            found = self.known[key] = self.emit(instruction, dtype, wide)
        return found

    def widened(self, x: Value) -> Value:
        if x.wide:
            return x
        if x.constant is not None:
            return Value(f"splat ({self.typed(x)})", x.dtype, True, x.constant)
        vector, zeros = self.typed(self.vector([x])), f"{self.type(INDEX, True)} zeroinitializer"
        return self.pure(f"shufflevector {vector}, {vector}, {zeros}", x.dtype, True)

    def lanes(self, x: Value) -> list[Value]:
        places = range(self.target.width)
        return [self.pure(f"extractelement {self.typed(x)}, i32 {n}", x.dtype) for n in places]

    def vector(self, lanes: list[Value]) -> Value:
        found = Value("poison", lanes[0].dtype, True)
        for n, x in enumerate(lanes):
            found = self.pure(f"insertelement {self.typed(found, x)}, i32 {n}", x.dtype, True)
        return found

    def intrinsic(self, name: str, *x: Value) -> Value:
        dtype, wide = x[0].dtype, x[0].wide
        suffix = f"f{8 * dtype.itemsize}" if dtype.kind == "f" else self.type(dtype)
        name = f"@llvm.{name}.{f'v{self.target.width}' * wide}{suffix}"
        kinds = ", ".join(self.type(each.dtype, each.wide) for each in x)
        self.declarations[f"declare {self.type(dtype, wide)} {name}({kinds})"] = None
        return self.pure(f"call {self.type(dtype, wide)} {name}({self.typed(*x)})", dtype, wide)

    def any(self, mask: Value) -> Value:
        if not mask.wide:
            return mask
        bits = self.pure(f"bitcast {self.typed(mask)} to i{self.target.width}", BOOL)
        return self.pure(f"icmp ne i{self.target.width} {bits.text}, 0", BOOL)

    def allocated(self, kind: str, size: int) -> str:
        """A pointer to so many bytes, which hold this type."""
        name = f"%m{next(self.numbers)}"
        if size <= self.target.stack:
            self.prologue.append(f"{name} = alloca {kind}")
        else:
            self.prologue.append(
                f"{name} = getelementptr i8, ptr %scratch, i64 {self.scratch_bytes}"
            )
            self.scratch_bytes += (size // 64 + 1) * 64
        return name

    def label(self) -> str:
        """Begin a block that later ones may jump back to."""
        name = f"b{next(self.numbers)}"
        self.lines += [f"br label %{name}", f"{name}:"]
        return name

    @contextlib.contextmanager
    def when(self, mask: Value, back_to: str | None = None) -> Iterator[None]:
        """Code that runs if the mask holds in any lane, and then goes on or jumps back."""
        flag, inside, after = self.any(mask), f"b{next(self.numbers)}", f"b{next(self.numbers)}"
        self.lines += [f"br i1 {flag.text}, label %{inside}, label %{after}", f"{inside}:"]
        count, depth = len(self.known), self.depth
        self.depth += back_to is not None
        yield
        self.depth = depth
        self.lines += [f"br label %{back_to or after}", f"{after}:"]
        while len(self.known) > count:
            self.known.popitem()

    def count(self, length: int) -> Iterator[Value]:
        """A loop, whose body is that of the Python loop over this."""
        counter = self.allocated("i32", 4)
        self.lines.append(f"store i32 0, ptr {counter}")
        head, step = self.label(), self.emit(f"load i32, ptr {counter}", INDEX)
        with self.when(self.emit(f"icmp ult i32 {step.text}, {length}", BOOL), head):
            yield step
            following = self.emit(f"add nuw nsw i32 {step.text}, 1", INDEX)
            self.lines.append(f"store i32 {following.text}, ptr {counter}")

    def indices(self, shape: tuple[int, ...], cost: int = 1) -> Iterator[Index]:
        """Nested loops over a shape, for a body of about `cost` operations."""
        if not shape:
            yield ()
        elif size := math.prod(shape):
            # Only in nested loops does it repay the time that more code takes to compile.
            short = self.depth > 1 and size * max(cost, 16) <= self.target.unrolled
            short |= size <= self.target.registers or shape[0] == 1
            firsts = map(constant, range(shape[0])) if short else self.count(shape[0])
            for first in firsts:
                for rest in self.indices(shape[1:], cost):
                    yield first, *rest
