"""From a program's steps to loops, branches and memory."""

import functools
import hashlib
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from jax import lax

from .arrays import Array, Buffer, cost_of, upstream, write
from .expansions import scan_parts
from .ir import BOOL, INDEX, Target, Value, constant
from .operations import NAMES, Operations
from .programs import DoesNotFit, Program, Step, Variable, varying_outputs
from .views import broadcast, clamped, view, window

COSTLY = 4  # operations, from which an entry is better stored than computed again
_REDUCTIONS = {"sum": "add", "prod": "mul"} | {x: x for x in ("max", "min", "and", "or", "xor")}


class Scope:
    """A program as it is written out once: at the top, as a loop's body or as a branch.

    `mask` has the lanes that run it, if some do not. It may overwrite the buffers that it `owns`,
    and does so only in those lanes.
    """

    def __init__(
        self, code: Operations, mask: Value | None = None, owns: Iterable[Buffer] = ()
    ) -> None:
        self.code, self.mask, self.owns = code, mask, set(owns)
        self.live: dict[Variable, Array] = {}  # all that a later step reads

    def run(self, program: Program, inputs: Sequence[Array]) -> list[Array]:
        last = {x: number for number, step in enumerate(program.steps) for x in step.inputs}
        last |= dict.fromkeys(program.outputs, len(program.steps))
        self.live = {x: self._constant(x) for x in last if x.constant is not None}
        # Copies of the inputs, as what is stored in here is not there for the caller.
        self.live |= {
            x: _copy(array) for x, array in zip(program.inputs, inputs, strict=True) if x in last
        }
        for number, step in enumerate(program.steps):
            given = [self.live[x] for x in step.inputs]
            for x in {x for x in step.inputs if last[x] == number}:
                del self.live[x]
            made = zip(step.outputs, self._apply(step, given), strict=True)
            self.live |= {x: array for x, array in made if x in last}
        return [self.live[x] for x in program.outputs]

    def assign(self, buffers: Sequence[Buffer], arrays: Sequence[Array]) -> None:
        """All at once, though the arrays may read the buffers."""
        pairs = [
            (x, array) for x, array in zip(buffers, arrays, strict=True) if array.buffer is not x
        ]
        changed = {buffer for buffer, _ in pairs}
        moves = [x for x in upstream(array for _, array in pairs) if not x.aligned]
        self.store(x for x in moves if any(y.buffer in changed for y in upstream(x.sources)))
        write(pairs, self.mask)

    def store(self, arrays: Iterable[Array]) -> None:
        """Compute these arrays now, so that they are read from memory from here on."""
        pairs = [(self._buffer(array), array) for array in dict.fromkeys(arrays) if array.shape]
        write(pairs)
        for buffer, array in pairs:
            array.entry, array.sources, array.cost, array.buffer = buffer.load, (), 0, buffer

    def _buffer(self, like: Any, wide: bool | None = None) -> Buffer:
        buffer = Buffer.local(
            self.code, like.shape, like.dtype, like.wide if wide is None else wide
        )
        self.owns.add(buffer)
        return buffer

    def _constant(self, x: Variable) -> Array:
        if x.constant.size == 1:
            return Array(
                self.code, x.shape, x.dtype, False, lambda _: constant(x.constant.item(), x.dtype)
            )
        name, data = f"@c{next(self.code.numbers)}", x.constant.tobytes()
        text = "\\" * bool(data) + data.hex("\\")
        self.code.declarations[
            f'{name} = private constant [{len(data)} x i8] c"{text}", align 8'
        ] = None
        stored = np.dtype(np.uint8) if x.dtype == BOOL else x.dtype
        return Array.of(Buffer(self.code, name, x.shape, x.dtype, False, stored, constant(1)))

    def _share(self, read: Sequence[Array], often: Sequence[Array] = ()) -> None:
        """Before a loop reads some arrays, store their costly parts that will be read again."""
        needed = set(upstream([*read, *often]))
        later = upstream(self.live.values(), lambda x: x not in needed)
        self.store(x for x in (*later, *often) if x in needed and cost_of(x) >= COSTLY)

    def _take(self, array: Array, wide: bool, others: Sequence[Array]) -> Buffer:
        """A buffer that holds the array and may be overwritten: its own, if it is done with."""
        readers = [*self.live.values(), *others]
        if (own := array.buffer) in self.owns and array.wide == wide:
            readers = [x for x in readers if any(y.buffer is own for y in upstream([x]))]
            if own and all(x.buffer is not own for x in readers):
                self.store(readers)
                return own
        self._share([array])
        write([(buffer := self._buffer(array, wide), array)])
        return buffer

    def _within(self, flag: Value) -> Value:
        return flag if self.mask is None else self.code.apply("and", self.mask, flag)

    def _apply(self, step: Step, x: list[Array]) -> Sequence[Array]:
        name, code, out = step.name, self.code, step.outputs[0]
        flags = varying_outputs(step, [array.wide for array in x])
        made = functools.partial(Array, code, out.shape, out.dtype, flags[0])
        if (function := self._elementwise(step)) is not None:
            x = [self._spread(array, out.shape) for array in x]
            cost = (
                len(step.params["jaxpr"].steps)
                if name == "map"
                else 1 + 3 * (name in ("div", "sqrt"))
            )
            return [made(lambda index: function(*(each.at(index) for each in x)), x, True, cost)]
        if (entry := view(code, step, x)) is not None:
            repeats = math.prod(out.shape) > sum(math.prod(array.shape) for array in x)
            if repeats or name in ("gather", "concatenate"):  # each entry of a join reads all parts
                self._share((), x[name == "gather" and math.prod(out.shape) == 1 :])
            gathers = name in ("gather", "dynamic_slice") and any(array.wide for array in x[1:])
            return [
                made(entry, x, False, COSTLY * gathers + (len(x) - 1) * (name == "concatenate"))
            ]
        if name == "in_any_lane":
            return [made(lambda _: code.any(self._within(x[0].at(()))))]
        if name == "routine":
            found = self._routine(step.params["jaxpr"], [each.at(()) for each in x])
            return [self._single(code.widened(y) if flags[0] else y) for y in found]
        rule = _RULES.get(name.partition("-")[0])
        if rule is None:
            raise DoesNotFit(f"it uses the operation {name}")
        return list(map(Array.of, rule(self, step, x, flags)))

    def _elementwise(self, step: Step) -> Callable[..., Value] | None:
        code, dtype = self.code, step.outputs[0].dtype
        if step.name == "map":
            return functools.partial(self._call, step.params["jaxpr"])
        if step.name == "convert_element_type":
            return lambda x: code.converted(x, dtype)
        if step.name == "bitcast_convert_type" and step.inputs[0].dtype.itemsize == dtype.itemsize:
            return lambda x: code.cast("bitcast", x, dtype)
        if step.name in NAMES and step.params.get("out_dtype") is None:
            return functools.partial(code.apply, step.name)
        return None

    def _call(self, program: Program, *values: Value) -> Value:
        """Of a function of single numbers."""
        return Scope(self.code).run(program, [self._single(x) for x in values])[0].at(())

    def _routine(self, program: Program, values: list[Value]) -> list[Value]:
        """Where time is short, it is written once in a process, and LLVM copies it into place."""
        code = self.code
        if not code.target.calls:
            return [x.at(()) for x in Scope(code).run(program, list(map(self._single, values)))]
        name, texts, like = _defined(program, code.target, tuple(x.wide for x in values))
        code.declarations |= dict.fromkeys(texts)
        kind = code.record(like)
        made = code.pure(f"call {kind} {name}({code.typed(*values)})", INDEX).text
        return [
            code.pure(f"extractvalue {kind} {made}, {n}", x.dtype, x.wide)
            for n, x in enumerate(like)
        ]

    def _single(self, value: Value) -> Array:
        return Array(self.code, (), value.dtype, value.wide, lambda _: value)

    def _spread(self, x: Array, shape: tuple[int, ...]) -> Array:
        if x.shape in (shape, ()):
            return x
        self._share((), [x])
        axes = range(len(shape))
        return Array(
            self.code, shape, x.dtype, x.wide, lambda i: x.at(broadcast(i, axes, x.shape)), [x]
        )

    def _reduce(self, step: Step, x: list[Array], flags: list[bool]) -> list[Buffer]:
        """A reduction, a running one, or the place of the first extreme or NaN."""
        code, (array,), params, op = self.code, x, step.params, self.code.apply
        self._share(x)
        runs, finds = step.name.startswith("cum"), step.name.startswith("arg")
        combine = _REDUCTIONS[step.name[3:] if runs or finds else step.name.removeprefix("reduce_")]
        # NaN is watched for on the side, which leaves one instruction in the chain.
        watches = array.dtype.kind == "f" and combine in ("max", "min") and not finds
        axes = [params["axis"]] if runs else sorted(params["axes"])
        kept = [axis for axis in range(len(array.shape)) if axis not in axes]
        result, cost = self._buffer(step.outputs[0], flags[0]), cost_of(array) + 2 + 3 * finds
        total, aside = (Buffer.local(code, (), kind, flags[0]) for kind in (array.dtype, INDEX))
        outer, inner = (tuple(array.shape[axis] for axis in part) for part in (kept, axes))

        def so_far() -> Value:
            found = code.converted((aside if finds else total).load(()), result.dtype)
            return (
                code.select(op("lt", aside.load(()), 0), constant(np.nan, found.dtype), found)
                if watches
                else found
            )

        for row in code.indices(outer, cost * math.prod(inner)):
            total.store((), constant(_identity(combine, array.dtype), array.dtype))
            aside.store((), constant(0))
            for column in code.indices(inner, cost):
                if params.get("reverse"):
                    column = (op("sub", constant(inner[0] - 1), column[0]),)
                index = tuple(dict(sorted(zip(kept + axes, row + column, strict=True))).values())
                old, new = total.load(()), array.at(index)
                if finds:
                    stays = op("le" if combine == "max" else "ge", new, old)
                    stays = op("or", stays, op("ne", old, old))
                    aside.store((), code.select(stays, aside.load(()), column[0]))
                elif watches:
                    stays = op("gt" if combine == "max" else "lt", old, new)
                    aside.store(
                        (), op("or", aside.load(()), code.cast("sext", op("ne", new, new), INDEX))
                    )
                total.store(
                    (), code.select(stays, old, new) if finds or watches else op(combine, old, new)
                )
                if runs:
                    result.store(index, so_far())
            if not runs:
                result.store(row, so_far())
        return [result]

    def _update_slice(self, step: Step, x: list[Array], flags: list[bool]) -> list[Buffer]:
        code, (whole, part, *corner) = self.code, x
        self._share([part])
        buffer, room = self._take(whole, flags[0], [part]), np.subtract(whole.shape, part.shape)
        starts = [
            clamped(code, start.at(()), last) for start, last in zip(corner, room, strict=True)
        ]
        for index in code.indices(part.shape, cost_of(part) + 2):
            place = tuple(map(functools.partial(code.apply, "add"), starts, index))
            buffer.store(place, part.at(index), self.mask if buffer.wide else None)
        return [buffer]

    def _scatter(self, step: Step, x: list[Array], flags: list[bool]) -> list[Buffer]:
        code, (whole, places, part), params = self.code, x, step.params
        self._share(x[1:])
        buffer, numbers = self._take(whole, flags[0], x[1:]), params["dimension_numbers"]
        offsets, single = numbers.update_window_dims, (*numbers[1], *numbers[3])
        lengths = (part.shape[axis] for axis in offsets)
        sizes = (
            whole.shape,
            [1 if axis in single else next(lengths) for axis in range(len(whole.shape))],
        )
        for index in code.indices(part.shape, cost_of(places, part) + 16):
            place, inside = window(code, index, offsets, places, numbers, sizes)
            inside = (
                constant(True, BOOL) if params["mode"] == lax.GatherScatterMode.CLIP else inside
            )
            value = part.at(index)
            if params["update_jaxpr"] is not None:
                value = self._call(params["update_jaxpr"], buffer.load(place), value)
            buffer.store(place, value, self._within(inside) if buffer.wide else inside)
        return [buffer]

    def _carried(self, x: list[Array], first: int, flags: Sequence[bool]) -> list[Buffer]:
        """Buffers for a loop's carry, which is in `x` from `first` on."""
        last = first + len(flags)
        self._share(x[first:last], x[:first])
        return [
            self._take(x[n], flag, x[:first] + x[n + 1 :]) for n, flag in enumerate(flags, first)
        ]

    def _while(self, step: Step, x: list[Array], flags: list[bool]) -> list[Buffer]:
        code, params, fixed = self.code, step.params, len(x) - len(flags)
        carry, tests = self._carried(x, fixed, flags), params["cond_nconsts"]
        head = code.label()
        (going,) = Scope(code, self.mask).run(
            params["cond_jaxpr"], [*x[:tests], *map(Array.of, carry)]
        )
        flag = self._within(going.at(())) if going.wide else going.at(())
        with code.when(flag, head):
            body = Scope(code, flag if going.wide else self.mask, carry)
            body.assign(
                carry, body.run(params["body_jaxpr"], [*x[tests:fixed], *map(Array.of, carry)])
            )
        return carry

    def _scan(self, step: Step, x: list[Array], flags: list[bool]) -> list[Buffer]:
        code, program, length = self.code, step.params["jaxpr"], step.params["length"]
        first, whole = scan_parts(x, program.inputs, step.outputs, program.outputs)
        count = whole - first
        self._share((), x[whole:])
        carry = self._carried(x, first, flags[:count])
        stacks = [
            self._buffer(*each) for each in zip(step.outputs[count:], flags[count:], strict=True)
        ]
        for number in code.count(length):
            row = (
                code.apply("sub", constant(length - 1), number)
                if step.params["reverse"]
                else number
            )
            body = Scope(code, self.mask, carry)
            given = [
                *x[:first],
                *map(Array.of, carry),
                *(_row(each, row) for each in x[whole:]),
            ]
            results = body.run(program, given)
            for stack, array in zip(stacks, results[count:], strict=True):
                for index in code.indices(array.shape, cost_of(array) + 1):
                    stack.store((row, *index), array.at(index))
            body.assign(carry, results[:count])
        return carry + stacks

    def _cond(self, step: Step, x: list[Array], flags: list[bool]) -> list[Buffer]:
        code, branches, (which, *given) = self.code, step.params["branches"], x
        self._share(given)
        results, taken = [], dict[int, Buffer]()
        for n, (like, wide) in enumerate(zip(step.outputs, flags, strict=True)):
            # An operand that some branch passes on stays where it is.
            passed = (y.inputs.index(y.outputs[n]) for y in branches if y.outputs[n] in y.inputs)
            i = next((i for i in passed if i not in taken and given[i].wide == wide), None)
            if i is not None:
                taken[i] = self._take(given[i], wide, [y for j, y in enumerate(given) if j != i])
                given[i] = Array.of(taken[i])
            results.append(self._buffer(like, wide) if i is None else taken[i])
        number = clamped(code, which.at(()), len(branches) - 1)
        for own, branch in enumerate(branches):
            flag = code.apply("eq", number, own)
            with code.when(flag := self._within(flag) if which.wide else flag):
                scope = Scope(code, flag if which.wide else self.mask, taken.values())
                scope.assign(results, scope.run(branch, given))
        return results

    def _remember(self, step: Step, x: list[Array], flags: list[bool]) -> list[Buffer]:
        """The program also takes its own last results, which are zeros at first."""
        code, wide = self.code, flags[0]
        kept = [Buffer.local(code, like.shape, like.dtype, wide) for like in step.outputs]
        code.declarations["declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)"] = None
        for buffer in kept:
            size = math.prod(buffer.shape) * buffer.stride.constant * buffer.stored.itemsize
            code.prologue.append(
                f"call void @llvm.memset.p0.i64(ptr {buffer.pointer}, i8 0, i64 {size}, i1 0)"
            )
        self._share(x)
        scope = Scope(code, self.mask, kept)
        scope.assign(kept, scope.run(step.params["jaxpr"], [*map(Array.of, kept), *x]))
        return kept


@functools.lru_cache(256)
def _defined(
    program: Program, target: Target, wide: tuple[bool, ...]
) -> tuple[str, list[str], list[Value]]:
    """A routine as a function: a name that its text decides, that text, and its results."""
    code = Operations(target._replace(calls=False))
    given = [Value(f"%x{n}", x.dtype, wide[n]) for n, x in enumerate(program.inputs)]
    results = Scope(code)._routine(program, given)
    kind, made = code.record(results), "poison"
    for n, x in enumerate(results):
        made = code.emit(f"insertvalue {kind} {made}, {code.typed(x)}, {n}", INDEX).text
    lines = [f"({code.typed(*given)}) alwaysinline {{", *code.lines, f"ret {kind} {made}", "}"]
    name = "@r" + hashlib.sha256((body := "\n".join(lines)).encode()).hexdigest()
    return name, [*code.declarations, f"define internal {kind} {name}{body}"], results


def _copy(x: Array) -> Array:
    if not x.sources:
        return Array(x.code, x.shape, x.dtype, x.wide, x.entry, cost=x.cost, buffer=x.buffer)
    return Array(x.code, x.shape, x.dtype, x.wide, x.at, cost=cost_of(x))


def _row(x: Array, row: Value) -> Array:
    return Array(x.code, x.shape[1:], x.dtype, x.wide, lambda index: x.at((row, *index)), [x])


def _identity(combine: str, dtype: np.dtype[Any]) -> Any:
    ends = (-np.inf, np.inf) if dtype.kind == "f" else (False, True)
    ends = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else ends
    if combine == "and":
        return np.invert(dtype.type(0))
    return {"mul": 1, "max": ends[0], "min": ends[1]}.get(combine, 0)


_RULES: dict[str, Callable[..., list[Buffer]]] = {
    **{f"reduce_{name}": Scope._reduce for name in _REDUCTIONS},
    **dict.fromkeys(("cumsum", "cumprod", "cummax", "cummin", "argmax", "argmin"), Scope._reduce),
    "dynamic_update_slice": Scope._update_slice,
    "scatter": Scope._scatter,
    "while": Scope._while,
    "scan": Scope._scan,
    "cond": Scope._cond,
    "remember": Scope._remember,
}
