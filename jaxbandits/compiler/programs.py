"""A jaxpr as a flat list of steps, with calls inlined, nothing twice and nothing that is unread."""

import collections
import dataclasses
import functools
import operator
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend import core

from .expansions import expansion, scan_parts
from .functions import FUNCTIONS
from .operations import NAMES

KEY = np.dtype(np.uint64)  # a Threefry key is one number
_CALLS = {"jit", "remat2", "eval_jaxpr", "custom_jvp_call", "custom_vjp_call", "custom_vmap_call"}
_COPIES = {"copy", "name", "stop_gradient", "optimization_barrier", "device_put", "random_clone"}
_LONG = 50  # operations
_routines: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


class DoesNotFit(ValueError):
    """Why a program cannot be compiled."""

    def __init__(self, reason: str) -> None:
        super().__init__(f'engine="kernel" cannot play this: {reason}. Use engine="xla".')


@dataclasses.dataclass(eq=False)
class Variable:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    constant: Any = None

    @staticmethod
    def like(aval: Any) -> "Variable":
        dtype = _stored_type(getattr(aval, "dtype", aval))
        if aval.size >= 2**27:
            raise DoesNotFit(f"it uses an array of {aval.size:,} entries")
        return Variable(aval.shape, dtype)


@functools.cache
def _stored_type(dtype: Any) -> np.dtype[Any]:
    dtype = KEY if not isinstance(dtype, np.dtype) and str(dtype) == "key<fry>" else dtype
    if not isinstance(dtype, np.dtype) or dtype.char not in "?bBhHiIlLqQfd":
        raise DoesNotFit(f"it uses the type {dtype}")
    return dtype


class Step(NamedTuple):
    name: str
    inputs: list[Variable]
    outputs: list[Variable]
    params: dict[str, Any]


@dataclasses.dataclass(eq=False)
class Program:
    inputs: list[Variable]
    steps: list[Step]
    outputs: list[Variable]


def flattened(jaxpr: Any) -> Program:
    inputs = [Variable.like(atom.aval) for atom in jaxpr.invars]
    inliner = _Inliner()
    outputs = inliner.inline(jaxpr, inputs)
    uses, kept = collections.Counter(outputs), []
    for step in reversed(inliner.steps):
        if any(uses[output] for output in step.outputs):
            kept.append(step)
            uses.update(step.inputs)
    return Program(inputs, _with_fused_products(kept[::-1], uses), outputs)


class _Inliner:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.seen: dict[Any, Any] = {}

    def constant(self, value: Any, aval: Any) -> Variable:
        variable = Variable.like(aval)
        if variable.dtype is KEY and aval.dtype != KEY:
            value = np.asarray(jax.random.key_data(value)).astype(KEY) @ np.array([2**32, 1], KEY)
        variable.constant = np.asarray(value).astype(variable.dtype)
        return self.seen.setdefault((aval.shape, aval.dtype, variable.constant.tobytes()), variable)

    def inline(self, jaxpr: Any, inputs: Sequence[Variable]) -> list[Variable]:
        values = dict(zip(jaxpr.invars, inputs, strict=True))
        for atom, value in zip(jaxpr.constvars, getattr(jaxpr, "consts", ()), strict=True):
            values[atom] = self.constant(value, atom.aval)

        def read(x: Any) -> Variable:
            return self.constant(x.val, x.aval) if isinstance(x, core.Literal) else values[x]

        for equation in jaxpr.eqns:
            outputs = self.apply(equation, list(map(read, equation.invars)))
            values.update(zip(equation.outvars, outputs, strict=True))
        return list(map(read, jaxpr.outvars))

    def apply(self, equation: Any, inputs: list[Variable]) -> list[Variable]:
        name, params = equation.primitive.name, equation.params
        if name in _COPIES:
            return inputs
        if name == "jit" and (routine := _routine(params["jaxpr"])):
            name, params = "routine", {"jaxpr": routine}
        if name in _CALLS:
            return self.inline(
                params.get("jaxpr") or params.get("call_jaxpr") or params["call"], inputs
            )
        if "callback" in params or (equation.effects and not list(core.jaxprs_in_params(params))):
            raise DoesNotFit(f"it uses the operation {name}")
        outputs = [Variable.like(atom.aval) for atom in equation.outvars]
        fills = name == "gather" and params["mode"] == jax.lax.GatherScatterMode.FILL_OR_DROP
        if fills and outputs[0].dtype != equation.outvars[0].aval.dtype:
            raise DoesNotFit('it indexes keys with mode="fill"')
        if (function := expansion(equation)) is not None:
            like = (jax.ShapeDtypeStruct(x.aval.shape, x.aval.dtype) for x in equation.invars)
            return self.inline(jax.make_jaxpr(function)(*like), inputs)
        if name in FUNCTIONS and outputs[0].dtype.kind == "f":
            name, params = "map", {"jaxpr": _function(name, *(x.dtype for x in inputs))}
        else:
            params = {key: _with_programs(value) for key, value in params.items()}
        step = Step(name, inputs, outputs, params)
        if name != "cond":
            texts = (x if isinstance(x, Program) else repr(x) for x in params.values())
            if (earlier := self.seen.setdefault((name, *inputs, *texts), outputs)) is not outputs:
                return earlier
        self.steps.append(step)
        return outputs


def _with_programs(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_with_programs, value))
    return flattened(value) if hasattr(value, "eqns") else value


def _routine(jaxpr: Any) -> Program | None:
    """A long formula in single integers, such as a cipher, which is worth writing only once.

    With floats, the edge of a routine would decide which products are fused.
    """
    if len(jaxpr.eqns) < _LONG:
        return None
    if jaxpr not in _routines:
        avals = (*jaxpr.in_avals, *(x.aval for each in jaxpr.eqns for x in each.outvars))
        fits = all(not x.shape and getattr(x.dtype, "kind", "") in ("i", "u") for x in avals)
        fits &= all(each.primitive.name in NAMES for each in jaxpr.eqns) and not jaxpr.consts
        _routines[jaxpr] = flattened(jaxpr) if fits else None
    return _routines[jaxpr]


@functools.cache
def _function(name: str, *dtypes: Any) -> Program:
    def function(*x: Any) -> Any:
        return FUNCTIONS[name](*(each.astype(dtypes[0]) for each in x))

    with jax.enable_x64(any(dtype.itemsize == 8 for dtype in dtypes)):
        return flattened(jax.make_jaxpr(function)(*(np.zeros((), dtype) for dtype in dtypes)))


def _with_fused_products(steps: list[Step], uses: dict[Variable, int]) -> list[Step]:
    """Fuse a product into the one sum that reads it.

    Left to LLVM, the choice would depend on widths and unrolling, and equal arms would not tie.
    """
    products = {x.outputs[0]: x for x in steps if x.name == "mul" and uses[x.outputs[0]] == 1}
    found, fused = [], set()
    for step in steps:
        is_sum = step.name in ("add", "sub") and step.outputs[0].dtype.kind == "f"
        if is_sum and (product := next(filter(products.get, step.inputs), None)):
            side = step.inputs.index(product)
            inputs = [*products[product].inputs, step.inputs[1 - side]]
            if step.name == "sub":
                term = inputs[place := 0 if side else 2]
                inputs[place] = Variable(term.shape, term.dtype)
                found.append(Step("neg", [term], [inputs[place]], {}))
            step = Step("fma", inputs, step.outputs, {})
            fused.add(product)
        found.append(step)
    return [step for step in found if step.outputs[0] not in fused]


def varying(program: Program, flags: Sequence[bool]) -> list[bool]:
    """Which outputs may differ between lanes, given which inputs do."""
    varies = {x for x, flag in zip(program.inputs, flags, strict=True) if flag}
    for step in program.steps:
        found = varying_outputs(step, [x in varies for x in step.inputs])
        varies.update(x for x, flag in zip(step.outputs, found, strict=True) if flag)
    return [x in varies for x in program.outputs]


def varying_outputs(step: Step, flags: list[bool]) -> list[bool]:
    params, count = step.params, len(step.outputs)
    if not any(flags) or step.name == "in_any_lane":
        return [False] * count
    if step.name == "cond" and not flags[0]:
        branches = (varying(branch, flags[1:]) for branch in params["branches"])
        return list(map(any, zip(*branches, strict=True)))
    if step.name == "scan":
        body = params["jaxpr"]
        first, end = scan_parts(step.inputs, body.inputs, step.outputs, body.outputs)
        while True:
            carry, after = flags[first:end], varying(body, flags)
            after[: end - first] = map(operator.or_, carry, after)
            if after[: end - first] == carry:
                return after
            flags = flags[:first] + after[: end - first] + flags[end:]
    if step.name != "while":
        return [True] * count
    tests, carry = params["cond_nconsts"], flags[-count:]
    while True:
        (ragged,) = varying(params["cond_jaxpr"], flags[:tests] + carry)
        after = varying(params["body_jaxpr"], flags[tests:-count] + carry)
        after = [ragged or old or new for old, new in zip(carry, after, strict=True)]
        if after == carry:
            return carry
        carry = after
