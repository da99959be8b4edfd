"""What the numerics know of the device that they are compiled for.

The formulas of policies, models and arms never read this. They call the numerics, which do.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax

KERNEL = "kernel"  # the package's own compiler, under which each run has its own branches

# `with compiling_for("gpu"):` sets the target, and JAX keeps the traces of each target apart.
compiling_for: Any = jax.make_user_context(None)


def devices() -> list[jax.Device]:
    """The devices of this process, or the one that `jax.default_device` names."""
    chosen = jax.default_device.value
    return [chosen] if isinstance(chosen, jax.Device) else jax.local_devices(backend=chosen)


def target() -> str:
    """A platform's name, or `KERNEL`."""
    return compiling_for.value or devices()[0].platform


def on_cpu() -> bool:
    return target() == "cpu"


def on_accelerator() -> bool:
    """Whether XLA compiles for one, where each pass of a loop launches kernels."""
    return target() not in ("cpu", KERNEL)


@contextlib.contextmanager
def on_host() -> Iterator[None]:
    """Make the CPU the default device, unless JAX_PLATFORMS leaves it out."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(RuntimeError):
            stack.enter_context(jax.default_device(jax.local_devices(backend="cpu")[0]))
            stack.enter_context(compiling_for(None))
        yield


@contextlib.contextmanager
def float64_on_host() -> Iterator[None]:
    """Compute on concrete values at once and in float64, even inside a caller's `jit`."""
    in_trace = isinstance(jnp.arange(1), jax.core.Tracer)
    at_once = jax.ensure_compile_time_eval() if in_trace else contextlib.nullcontext()
    with on_host(), jax.enable_x64(True), at_once:
        yield


def require_float64(purpose: str, platform: str | None = None) -> None:
    if (platform or target()) == "tpu":
        raise ValueError(f"{purpose} needs float64, which a TPU lacks; set JAX_PLATFORMS=cpu")


def with_float64(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function that computes in float64 inside. A TPU hands it to the host."""
    if target() != "tpu":
        return function(*arguments)
    arrays, rest = eqx.partition(arguments, eqx.is_array)
    compiled = jax.jit(lambda arrays: function(*eqx.combine(arrays, rest)))

    def called(arrays: Any) -> Any:
        with on_host():
            return jax.device_get(compiled(jax.device_get(arrays)))

    return jax.pure_callback(called, compiled.eval_shape(arrays), arrays, vmap_method="sequential")


def fence(value: Array) -> Array:
    """The same value, computed once however many kernels read it.

    XLA's CPU compiler copies arithmetic into each consumer, and may round each copy otherwise. It
    never copies a reduction. `lax.optimization_barrier` is dropped before fusion on JAX 0.10.
    """
    if not on_cpu():
        return value
    first = jnp.expand_dims(jnp.arange(2) == 0, range(1, value.ndim + 1))
    return jnp.sum(jnp.where(first, value[None], 0), axis=0, dtype=value.dtype)


def barrier(value: Array) -> Array:
    """A `fence` that holds on accelerators too, where it costs a kernel and its traffic."""
    return lax.optimization_barrier(value) if on_accelerator() else fence(value)


def divide(total: Array, count: Array) -> Array:
    """total / count, rounded correctly for a count from 1 to 2**20, so that 1/3 ties with 3/9.

    XLA's float32 division on an accelerator may be off by two units in the last place.
    """
    if not on_accelerator() or total.dtype != jnp.float32:
        return total / count

    def halves(value: Array) -> tuple[Array, Array]:
        bits = lax.bitcast_convert_type(lax.stop_gradient(value), jnp.int32)
        high = lax.bitcast_convert_type(bits & -4096, jnp.float32)
        return high, value - high

    # Products of 12-bit halves are exact, and so is the residual.
    rough, residual = total / count, total
    for part in halves(rough):
        for other in halves(count):
            residual -= part * other
    return rough + residual / count
