"""What the numerics know of the device that they are compiled for.

Policies, models and arms never import this. They call the numerics, which do.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

KERNEL = "kernel"  # a fused GPU kernel, in which each thread plays one run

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


def compiler_options(on_cpu: bool) -> dict[str, int] | None:
    """For an outermost `jit`. LLVM leaves AVX-512 half idle unless asked."""
    return {"xla_cpu_prefer_vector_width": 512} if on_cpu else None


def fence(value: Array) -> Array:
    """The same value, computed once however many kernels read it.

    XLA's CPU compiler copies cheap arithmetic, such as a whole Threefry block, into each consumer.
    It never copies a reduction. `lax.optimization_barrier` is dropped before fusion on JAX 0.10.
    """
    if not on_cpu():
        return value
    first = jnp.expand_dims(jnp.arange(2) == 0, range(1, value.ndim + 1))
    return jnp.sum(jnp.where(first, value[None], 0), axis=0, dtype=value.dtype)
