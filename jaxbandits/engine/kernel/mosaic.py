"""Launching a function of single numbers with a GPU thread for each lane, by Pallas Mosaic GPU.

Mosaic GPU keeps a scalar in a register of each thread. Starting from the thread's own number, each
one therefore plays its own run, with its own loops and branches, and shares nothing.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental.mosaic import gpu as mgpu
from jax.experimental.pallas import mosaic_gpu as plgpu
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import arith, gpu, llvm
from jaxlib.mlir.dialects import math as mlir_math

THREADS = 128  # in a block
_SCALAR = plgpu.Layout.WG_SPLAT(())


def launch(body: Callable[..., None], lanes: int, outputs: Sequence[Any]) -> Callable[..., Any]:
    """A function of arrays that calls `body(lane, *inputs, *outputs)` on references to them."""

    def kernel(*references: Any) -> None:
        thread = _inline(_thread_number, jnp.int32)
        # Spare threads repeat the last lane, and write what it writes.
        body(jnp.minimum(lax.axis_index("block") * THREADS + thread, lanes - 1), *references)

    settings = plgpu.CompilerParams(
        lowering_semantics=plgpu.LoweringSemantics.Lane, unsafe_no_auto_barriers=True
    )
    grid = (math.ceil(lanes / THREADS),)
    make: Any = plgpu.kernel  # its signature is JAX 0.11's, and types are checked on an older JAX
    return make(
        kernel, out_type=list(outputs), grid=grid, grid_names=("block",), compiler_params=settings
    )


def _thread_number() -> Any:
    return arith.index_cast(ir.IntegerType.get_signless(32), gpu.thread_id(gpu.Dimension.x))


def _inline(emit: Callable[..., Any], dtype: Any, *operands: Any) -> Any:
    """The scalar that `emit` builds in MLIR from other scalars."""
    result = plgpu.ShapeDtypeStruct((), dtype, layout=_SCALAR)
    signed = {"i": True, "u": False}.get(jnp.dtype(dtype).kind)

    @plgpu.inline_mgpu(arg_types=[_SCALAR] * len(operands), return_type=result)
    def emitted(context: Any, *values: Any) -> Any:
        made = emit(*(value.registers.item() for value in values))
        return mgpu.FragmentedArray.splat(made, (), is_signed=signed)

    # Adding nothing puts a constant in a register, and LLVM drops it.
    return emitted(*(lax.add(x, np.array(-0.0).astype(x.dtype)) for x in operands))


def _emitted(emit: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: _inline(emit, operands[0].dtype, *operands)


def _instruction(name: str) -> Callable[[Any], Any]:
    """Within 1 ulp. Like XLA on the CPU, it takes subnormal numbers as 0, which spares scaling."""
    return lambda x: llvm.inline_asm(x.type, [x], f"{name}.approx.ftz.f32 $0, $1;", "=f,f")


_reciprocal = _instruction("rcp")


def _divide(x: Any, y: Any) -> Any:
    """All that is divided by an arm's pulls shares one reciprocal."""
    return x * _emitted(_reciprocal)(y) if y.dtype == jnp.float32 else lax.div(x, y)


def _exact_quotient(total: Any, count: Any) -> Any:
    """One Newton step, whose residual the fused multiply-add makes exact."""
    reciprocal = _reciprocal(count)
    rough = arith.mulf(total, reciprocal)
    return mlir_math.fma(mlir_math.fma(arith.negf(rough), count, total), reciprocal, rough)


def _select(which: Any, first: Any, *others: Any) -> Any:
    for number, other in enumerate(others, 1):
        first = lax.select(which if which.dtype == jnp.bool_ else which == number, other, first)
    return first


RULES: dict[str, Callable[..., Any]] = {
    "exact_quotient": _emitted(_exact_quotient),
    "_top_word": _emitted(lambda a, b: arith.mului_extended(a, b)[1]),
    "div": _divide,
    "sqrt": _emitted(_instruction("sqrt")),
    # Mosaic GPU has no rule of its own for these.
    "population_count": _emitted(mlir_math.ctpop),
    "floor": _emitted(mlir_math.floor),
    "ceil": _emitted(mlir_math.ceil),
    "log1p": _emitted(mlir_math.log1p),
    "expm1": _emitted(mlir_math.expm1),
    "cbrt": _emitted(mlir_math.cbrt),
    "pow": lambda x, y: _emitted(mlir_math.powf)(x, jnp.asarray(y, x.dtype)),
    "is_finite": lambda x: jnp.abs(x) < jnp.inf,
    "select_n": _select,
    "add_any": lax.add,
}
