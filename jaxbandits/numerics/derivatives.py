"""Custom derivatives that are right at every order, or refuse."""

from collections.abc import Callable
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


def first_order_only(value: Array, inputs: Any, refusal: str) -> Array:
    """`value`, but a `TypeError` under a second derivative. A refusal inside a scan can be lost."""

    def jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
        return primals[0], tangents[0] * one_unless_differentiated(primals[1], refusal)

    same = jax.custom_jvp(lambda value, _: value)
    same.defjvp(jvp)
    return same(value, eqx.filter(inputs, eqx.is_inexact_array))


@jax.custom_jvp
def with_unknown_derivative(value: Array, cause: Array) -> Array:
    """`value`, which moves with `cause` in a way that is not known: its derivative is NaN."""
    return value


with_unknown_derivative.defjvps(None, lambda change, value, *_: change * (jnp.nan * value))


def by_forward_mode(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Give reverse mode to a function of a tuple of vectors that has a loop of unknown length."""
    wrapped = jax.custom_jvp(function)

    @wrapped.defjvp
    def by_jacobian(primals: tuple[Any], tangents: tuple[Any]) -> tuple[Any, Any]:
        def change(_: Array, slopes: tuple[Array, ...]) -> Any:
            pairs = zip(slopes, *tangents, strict=True)
            return sum(jnp.sum(s * jnp.broadcast_to(t, s.shape), axis=-1) for s, t in pairs)

        value, slopes = wrapped(*primals), by_forward_mode(jax.jacfwd(function))(*primals)
        return value, jax.tree.map(change, value, slopes)

    return wrapped
