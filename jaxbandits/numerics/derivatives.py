"""Refusing a derivative that would be wrong."""

from typing import Any, NoReturn

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array


def one_unless_differentiated(inputs: Any, refusal: str) -> Array:
    """1, but a `TypeError` under a derivative by `inputs`.

    A custom rule that is right only once takes it first, and multiplies its tangent by it.
    """

    def refuse(*_: Any) -> NoReturn:
        raise TypeError(refusal)

    one = jax.custom_jvp(lambda _: jnp.ones(()))
    one.defjvp(refuse)
    return one(eqx.filter(inputs, eqx.is_inexact_array))
