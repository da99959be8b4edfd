"""Batching a one-run function so that XLA's CPU compiler vectorises it across runs.

`jax.vmap` moves the batch axis to the front whenever a scalar meets a vector, which leaves ten arms
on the innermost axis and SIMD lanes idle. `across_lanes` computes what `vmap` does, but holds the
batch on the last axis of every intermediate value. It is five times faster on UCB.
"""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_batching import sequential_vmap
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend import core

from ..numerics.backend import on_cpu
from ..numerics.programs import BROADCASTING, CALLS, ELEMENTWISE, joins_lanes, reached_outputs
from .indexing import by_mask, rewritten

_COMBINE = {"sum": lax.add, "prod": lax.mul, "max": lax.max, "min": lax.min, "or": lax.bitwise_or}
_UNROLLED, _PIECE = 16, 10
_WIDE, _HEAVY, _SHED = 4096, 256, 8  # lanes, and words of each, from which a loop keeps 1 lane in 8
_LIBRARY_REDUCTION = 4096  # XLA hands a reduction of this many entries to a library
_FIT_ONE_KERNEL = ELEMENTWISE | frozenset(
    "iota copy broadcast_in_dim reshape squeeze transpose pad concatenate slice "  # noqa: SIM905
    "dynamic_slice dynamic_update_slice gather stop_gradient name cumsum "
    "reduce_sum reduce_prod reduce_max reduce_min reduce_or reduce_and while scan cond jit "
    "custom_jvp_call reshard stack unstack random_wrap random_unwrap".split()
)


def across_lanes(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """`jax.vmap(function)`, for a function of one pytree that is not differentiated afterwards."""

    def batched(tree: Any) -> Any:
        program, result = jax.make_jaxpr(function, return_shape=True)(
            jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape[1:], leaf.dtype), tree)
        )
        program = rewritten(program) if on_cpu() else program
        leaves = jax.tree.leaves(tree)
        width = len(leaves[0])
        outputs = _evaluate(program, [jnp.moveaxis(leaf, 0, -1) for leaf in leaves], width)
        outputs = [
            jnp.moveaxis(_widen(output, aval.ndim, aval.shape, width), -1, 0)
            for output, aval in zip(outputs, program.out_avals, strict=True)
        ]
        return jax.tree.unflatten(jax.tree.structure(result), outputs)

    return batched


def one_kernel(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call `function`, and ask XLA's CPU compiler to emit all its loops as a single kernel.

    XLA does so by itself only for loops that it thinks small, and otherwise dispatches each
    operation of each round. Scatters, sorts and library calls cannot be part of such a kernel.
    """
    program, result = jax.make_jaxpr(function, return_shape=True)(*arguments)
    program = rewritten(program)
    inputs = [*program.consts, *jax.tree.leaves(arguments)]

    def call(inputs: list[Any]) -> list[Any]:
        constants = len(program.consts)
        return jax.core.eval_jaxpr(program.jaxpr, inputs[:constants], *inputs[constants:])

    @jax.jit
    def kernel(inputs: list[Any]) -> tuple[list[Any], list[Any]]:
        # JAX 0.10 aborts if XLA finds an input of such a kernel unused, so each is read once more.
        return call(inputs), [jnp.ravel(value)[:1] for value in inputs]

    @sequential_vmap  # a caller's vmap would otherwise turn it into operations that do not fit
    def marked(inputs: list[Any]) -> list[Any]:
        (first, *rest), reads = kernel(inputs)
        first = set_xla_metadata(first, xla_cpu_small_call="true", inlineable="false")
        return lax.optimization_barrier(([first, *rest], reads))[0]

    if misfits := ", ".join(sorted(set(_misfits(program.jaxpr)))):
        message = "This program is not compiled as one kernel, and may be slower, because of: %s"
        logging.getLogger("jaxbandits").info(message, misfits)
    outputs = call(inputs) if misfits else marked(inputs)
    return jax.tree.unflatten(jax.tree.structure(result), outputs)


def _misfits(jaxpr: Any) -> Iterator[str]:
    """The operations that cannot be part of one kernel."""
    for equation in jaxpr.eqns:
        name = equation.primitive.name
        if name not in _FIT_ONE_KERNEL:
            yield name
        elif name.startswith("reduce_") and equation.invars[0].aval.size >= _LIBRARY_REDUCTION:
            yield f"{name} of {equation.invars[0].aval.size:,} entries"
        for inner in core.jaxprs_in_params(equation.params):
            yield from _misfits(inner)


def _evaluate(program: Any, inputs: Sequence[Any], width: int) -> list[Any]:
    """Run a jaxpr. A value is batched exactly when it has one more axis than the jaxpr says."""
    jaxpr = program.jaxpr
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*program.consts, *inputs], strict=True))

    def read(atom: Any) -> Any:
        return atom.val if isinstance(atom, core.Literal) else values[atom]

    for equation in jaxpr.eqns:
        outputs = _apply(equation, [read(atom) for atom in equation.invars], width)
        outputs = outputs if equation.primitive.multiple_results else [outputs]
        values.update(zip(equation.outvars, outputs, strict=True))
    return [read(atom) for atom in jaxpr.outvars]


def _apply(equation: Any, inputs: list[Any], width: int) -> Any:
    name, params = equation.primitive.name, equation.params
    ranks = [atom.aval.ndim for atom in equation.invars]
    batched = [jnp.ndim(value) > rank for value, rank in zip(inputs, ranks, strict=True)]

    def bind(*operands: Any) -> Any:
        return equation.primitive.bind(*operands, **params)

    if name == "jit" and len(params["jaxpr"].eqns) > 64:  # such as the cipher: batch it once
        return jax.jit(_evaluate, static_argnums=(0, 2))(params["jaxpr"], inputs, width)
    if name in CALLS:
        return _evaluate(params[CALLS[name]], inputs, width)
    if name == "while":
        return _loop(equation, inputs, batched, width)
    if not any(batched):
        return bind(*inputs)
    if name == "cond" and not batched[0]:
        return _branch(equation, inputs, width)
    if joins_lanes(equation):
        return jnp.any(inputs[0])
    if name == "optimization_barrier":
        return bind(*inputs)
    if name == "broadcast_in_dim":
        shape, axes = params["shape"], params["broadcast_dimensions"]
        return lax.broadcast_in_dim(inputs[0], (*shape, width), (*axes, len(shape)))
    if name == "reshape" and params["dimensions"] is None:
        return lax.reshape(inputs[0], (*params["new_sizes"], width))
    if name == "dynamic_update_slice" and not any(batched[2:]):  # vmap would make it a scatter
        whole, part = (
            _widen(value, atom.aval.ndim, atom.aval.shape, width)
            for value, atom in zip(inputs[:2], equation.invars, strict=False)
        )
        return bind(whole, part, *inputs[2:], jnp.zeros_like(inputs[2]))
    if any(batched[1:]) and on_cpu() and (masked := by_mask(equation)) is not None:
        return _evaluate(masked, inputs, width)[0]
    if name.startswith("reduce_") and name[7:] in _COMBINE and len(params["axes"]) == 1:
        return _reduce(bind, _COMBINE[name[7:]], inputs[0], *params["axes"])
    if name in BROADCASTING:
        shape, takes_scalars = equation.outvars[0].aval.shape, name not in ("select_n", "add_any")
        operands = [
            x if takes_scalars and jnp.ndim(x) == 0 else _widen(x, rank, shape, width)
            for x, rank in zip(inputs, ranks, strict=True)
        ]
        return bind(*operands)
    return jax.vmap(bind, [-1 if flag else None for flag in batched], -1)(*inputs)


def _reduce(reduce: Callable[..., Any], combine: Callable[..., Any], value: Any, axis: int) -> Any:
    """Reduce in short pieces. LLVM vectorises across lanes only a reduction that it can unroll."""
    size = value.shape[axis]
    if not on_cpu():
        return reduce(value)
    if size <= _UNROLLED:
        return _by_rows(reduce, value, axis)
    pieces, first = (size - 1) // _PIECE, (size - 1) % _PIECE + 1

    def of_piece(start: Any, length: int) -> Any:
        return _by_rows(reduce, lax.dynamic_slice_in_dim(value, start, length, axis), axis)

    def add(index: Any, total: Any) -> Any:
        return combine(total, of_piece(first + index * _PIECE, _PIECE))

    return lax.fori_loop(0, pieces, add, of_piece(0, first))


def _by_rows(reduce: Callable[..., Any], value: Any, axis: int) -> Any:
    """Fill a large result a few rows at a time, so that the reduction stays in the kernel."""
    if value.size < _LIBRARY_REDUCTION:
        return reduce(value)
    across = 1 if axis == 0 else 0
    rows = value.shape[across]
    step = min(max((_LIBRARY_REDUCTION - 1) * rows // value.size, 1), _PIECE)

    def fill(index: Any, result: Any) -> Any:
        part = lax.dynamic_slice_in_dim(value, index * step, step, across)
        return lax.dynamic_update_slice_in_dim(result, reduce(part), index * step, 0)

    empty = jnp.zeros_like(jax.eval_shape(reduce, value))
    return lax.fori_loop(0, math.ceil(rows / step), fill, empty)


def _widen(value: Any, rank: int, shape: tuple[int, ...], width: int) -> Any:
    """Broadcast a value that has `rank` axes in one run to (*shape, width)."""
    if rank == len(shape) and jnp.shape(value) == (*shape, width):
        return value
    axes = (*range(rank), len(shape))[: jnp.ndim(value)]
    return lax.broadcast_in_dim(value, (*shape, width), axes)


def _branch(equation: Any, inputs: list[Any], width: int) -> list[Any]:
    """A `cond` in which all lanes go the same way."""

    def taken(branch: Any) -> list[Any]:
        outputs = zip(_evaluate(branch, inputs[1:], width), branch.out_avals, strict=True)
        return [_widen(value, aval.ndim, aval.shape, width) for value, aval in outputs]

    return lax.switch(inputs[0], [partial(taken, each) for each in equation.params["branches"]])


def _loop(
    equation: Any, inputs: list[Any], batched: list[bool], width: int, shed: bool = True
) -> list[Any]:
    """A `while` that goes on until every lane has stopped, and freezes those that have."""
    test_inputs, body_inputs, carry = _loop_parts(equation, inputs)
    flags = _loop_flags(equation, batched)
    avals = [atom.aval for atom in equation.outvars]
    rank = equation.params["cond_jaxpr"].out_avals[0].ndim  # above 0 under a `vmap` in the run

    def widened(carry: list[Any]) -> list[Any]:
        return [
            _widen(value, aval.ndim, aval.shape, width) if flag else value
            for value, aval, flag in zip(carry, avals, flags, strict=True)
        ]

    def going(carry: list[Any]) -> Any:
        return _evaluate(equation.params["cond_jaxpr"], test_inputs + carry, width)[0]

    def body(carry: list[Any]) -> list[Any]:
        after = widened(_evaluate(equation.params["body_jaxpr"], body_inputs + carry, width))
        live = going(carry)
        if jnp.ndim(live) == 0:
            return after
        return [
            lax.select(_widen(live, rank, aval.shape, width), new, old)
            if flag
            else lax.select(lax.broadcast_in_dim(live, aval.shape, range(rank)), new, old)
            for new, old, aval, flag in zip(after, carry, avals, flags, strict=True)
        ]

    if not (shed and _sheds_lanes(equation, batched, width)):
        return lax.while_loop(lambda carry: jnp.any(going(carry)), body, widened(carry))

    def unfinished(carry: list[Any]) -> Any:
        return going(carry).reshape(-1, width).any(axis=0)

    few = width // _SHED
    carry = lax.while_loop(lambda carry: unfinished(carry).sum() > few, body, widened(carry))
    (lanes,) = jnp.nonzero(unfinished(carry), size=few)  # spare places repeat lane 0
    batched = batched[: -len(carry)] + flags
    parts = zip(test_inputs + body_inputs + carry, batched, strict=True)
    ends = _loop(equation, [x[..., lanes] if flag else x for x, flag in parts], batched, few, False)
    return [whole.at[..., lanes].set(end) for whole, end in zip(carry, ends, strict=True)]


def _sheds_lanes(equation: Any, batched: list[bool], width: int) -> bool:
    """Whether the last lanes to stop should go on alone, to spare an accelerator's memory traffic.

    A dual's step reads all its bins. Most warm solves take one, but a tile's slowest takes six.
    """
    test, body, _ = _loop_parts(equation, list(zip(equation.invars, batched, strict=True)))
    if on_cpu() or width < _WIDE or sum(x.aval.size for x, flag in body if flag) < _HEAVY:
        return False
    flags = [flag for _, flag in test] + _loop_flags(equation, batched)
    innermost = not any(
        each.primitive.name == "while" for each in equation.params["body_jaxpr"].eqns
    )
    return innermost and reached_outputs(equation.params["cond_jaxpr"].jaxpr, flags)[0]


def _loop_parts(equation: Any, items: list[Any]) -> tuple[list[Any], list[Any], list[Any]]:
    tests, bodies = equation.params["cond_nconsts"], equation.params["body_nconsts"]
    return items[:tests], items[tests : tests + bodies], items[tests + bodies :]


def _loop_flags(equation: Any, batched: list[bool]) -> list[bool]:
    """Which carried values differ between lanes, sooner or later."""
    test, body, carry = _loop_parts(equation, batched)
    while True:
        (ragged,) = reached_outputs(equation.params["cond_jaxpr"].jaxpr, test + carry)
        after = reached_outputs(equation.params["body_jaxpr"].jaxpr, body + carry)
        after = [ragged or old or new for old, new in zip(carry, after, strict=True)]
        if after == carry:
            return carry
        carry = after
