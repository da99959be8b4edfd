"""What the numerics know of the device that they are compiled for.

The formulas of policies, models and arms never read this. They call the numerics, which do.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax

KERNEL = "kernel"  # a fused GPU kernel, in which each thread plays one run
SIMD = 16  # float32 numbers in the widest vector of a CPU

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


def compiler_options() -> dict[str, int] | None:
    """For an outermost `jit`. LLVM leaves AVX-512 half idle unless asked."""
    return {"xla_cpu_prefer_vector_width": 512} if on_cpu() else None


def fence(value: Array) -> Array:
    """The same value, computed once however many kernels read it.

    XLA's CPU compiler copies cheap arithmetic, such as a whole Threefry block, into each consumer.
    It never copies a reduction. `lax.optimization_barrier` is dropped before fusion on JAX 0.10.
    """
    if not on_cpu():
        return value
    first = jnp.expand_dims(jnp.arange(2) == 0, range(1, value.ndim + 1))
    return jnp.sum(jnp.where(first, value[None], 0), axis=0, dtype=value.dtype)


def barrier(value: Array) -> Array:
    """A `fence` that holds on accelerators too, where it costs a kernel and its traffic."""
    return fence(value) if target() in ("cpu", KERNEL) else lax.optimization_barrier(value)


def simd_sum(terms: Array) -> Array:
    """Along the last axis. XLA's CPU code adds a short one entry by entry, so fold it first."""
    length = terms.shape[-1]
    if on_cpu() and length <= 16 * SIMD and length % SIMD == 0:
        terms = functools.reduce(
            jnp.add, (terms[..., i : i + SIMD] for i in range(0, length, SIMD))
        )
    return jnp.sum(terms, axis=-1)


def entry_by_entry(sampler: Callable[..., Any]) -> Callable[..., Any]:
    """In the kernel, draw for one arm at a time, which shortens rejections and spares registers.

    The sampler takes its parameters and then a stream.
    """

    @functools.wraps(sampler)
    def sample(*arguments: Any) -> Any:
        *parameters, stream = arguments
        alone = jnp.ndim(stream.position) == jnp.ndim(stream.key[0]) == 0
        shapes = {jnp.shape(each) for each in (*parameters, stream.cell)}
        if target() != KERNEL or not alone or len(shapes) > 1 or jnp.ndim(stream.cell) != 1:
            return sampler(*arguments)
        entries = jnp.arange(len(stream.cell), dtype=jnp.int32)

        def draw(entry: Array) -> Any:
            own = dataclasses.replace(stream, cell=stream.cell[entry])
            return sampler(*(each[entry] for each in parameters), own)

        def keep(entry: Array, drawn: Any) -> Any:
            return jax.tree.map(functools.partial(jnp.where, entries == entry), draw(entry), drawn)

        like = jax.eval_shape(draw, entries[0])
        blank = jax.tree.map(lambda each: jnp.zeros(len(entries), each.dtype), like)
        return lax.fori_loop(0, len(entries), keep, blank)

    return sample


def divide(total: Array, count: Array) -> Array:
    """total / count, rounded correctly for a count from 1 to 2**20, so that 1/3 ties with 3/9.

    An accelerator's float32 division may be off by two units in the last place.
    """
    if on_cpu() or total.dtype != jnp.float32:
        return total / count
    return exact_quotient(total, count)


@jax.jit  # under this name, the kernel replaces it
def exact_quotient(total: Array, count: Array) -> Array:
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
