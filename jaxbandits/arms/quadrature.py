"""Laws as weighted atoms: exactly if they have few outcomes, else by the trapezoid rule.

Each rule is for one arm. It is even in a variable whose density is smooth and decays fast on both
sides, and reaches tail probabilities of about 1e-30.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from ..numerics.backend import with_float64

NODES = 1024


class Atoms(NamedTuple):
    """A law with finitely many outcomes."""

    values: Float[Array, "*batch outcomes"]
    weights: Float[Array, "*batch outcomes"]

    @staticmethod
    def normalised(values: ArrayLike, weights: ArrayLike) -> "Atoms":
        values, weights = jnp.broadcast_arrays(
            jnp.asarray(values, float), jnp.asarray(weights, float)
        )
        largest = jnp.finfo(values.dtype).max
        return Atoms(jnp.clip(values, -largest, largest), weights / weights.sum(-1, keepdims=True))

    @property
    def mean(self) -> Float[Array, "*batch"]:
        return jnp.sum(self.values * self.weights, axis=-1) / jnp.sum(self.weights, axis=-1)

    def mapped(self, function: Callable[[Array], Array]) -> "Atoms":
        return Atoms.normalised(function(self.values), self.weights)

    def moment(self, order: Array) -> Array:
        """E|X|^order."""
        unused = self.weights == 0
        log_weights = jnp.log(jnp.where(unused, 1, self.weights))
        return mean_power(jnp.where(unused, 0, self.values), log_weights, order)


def mean_power(values: Array, log_weights: Array, order: Array) -> Array:
    """In logarithms, because a far node's power may overflow where its term is tiny."""
    values, log_weights, order = jnp.broadcast_arrays(values, log_weights, order[..., None])
    log_powers = order * jnp.log(jnp.where(values == 0, 1, jnp.abs(values)))
    return jnp.sum(jnp.exp(log_powers + log_weights), axis=-1, where=values != 0)


def stretched(low: float, high: float, nodes: int = NODES) -> tuple[np.ndarray, np.ndarray]:
    """Nodes that are even in asinh, and their widths."""
    even = np.linspace(math.asinh(low), math.asinh(high), nodes)
    return np.sinh(even), np.cosh(even)


def exponential_rule() -> Atoms:
    """The exponential law with mean 1, as log(1 + e^t) for a logistic t."""
    t, width = stretched(-30, 69)
    return Atoms.normalised(np.logaddexp(0, t), width / np.cosh(t / 2) ** 2)


def normal_rule() -> Atoms:
    z = np.linspace(-11.5, 11.5, NODES)
    return Atoms.normalised(z, np.exp(-(z**2) / 2))


# A quantile function may jump, which takes more nodes, and u can come only so near to 1.
_LOGITS, _WIDTHS = stretched(-30, 30, 8 * NODES)
_WEIGHTS = _WIDTHS / np.cosh(_LOGITS / 2) ** 2
_WEIGHTS /= _WEIGHTS.sum()
UNRESOLVED = (
    "an arm's quantile(u) disagrees with its mean, or its tail is too heavy to integrate. Check "
    "that quantile and means describe one law; for moments, the family may give moment(order)"
)


def quantile_rule(arm: Any) -> Atoms:
    """The law of one arm from its `quantile`. The weights are NaN if they miss its `means`."""
    values, mean, weights = _quantiles(arm), arm.means, jnp.asarray(_WEIGHTS, float)
    # A jump between nodes gives one side too much weight, and the exact mean says how much.
    centred = values - mean
    miss, spread = jnp.sum(weights * centred), jnp.sum(weights * jnp.abs(centred))
    tilt = jnp.clip(miss / jnp.maximum(spread, 1e-18), -0.02, 0.02)
    agrees = jnp.abs(miss) <= 0.02 * spread + 1e-6 * jnp.abs(mean)
    weights *= jnp.where(agrees, 1 - tilt * jnp.sign(centred), jnp.nan)
    return Atoms.normalised(values, weights)


def _at_the_nodes(arm: Any) -> Array:
    dtype = jnp.result_type(float)
    with jax.enable_x64(True):  # in float32, u would stop 6e-8 short of 1
        wide = jax.tree.map(lambda x: x.astype(float) if eqx.is_inexact_array(x) else x, arm)
        return jax.vmap(wide.quantile)(jnp.asarray(1 / (1 + np.exp(-_LOGITS)))).astype(dtype)


@eqx.filter_custom_jvp
def _quantiles(arm: Any) -> Array:
    return with_float64(_at_the_nodes, arm)


@_quantiles.def_jvp
def _quantile_slopes(primals: tuple[Any], tangents: tuple[Any]) -> tuple[Array, Array]:
    """NaN by a parameter that moves a jump or a kink, as fixed nodes cannot see that move.

    The slope of the mean gives it away. Each parameter is taken alone, or 0 times another's
    infinite slope would spoil it.
    """
    (leaves, structure), values = jax.tree.flatten(*primals), _quantiles(*primals)
    weights, total = jnp.asarray(_WEIGHTS, float), jnp.zeros_like(values)

    def values_and_mean(*leaves: Any) -> tuple[Array, Array]:
        arm = jax.tree.unflatten(structure, leaves)
        return _at_the_nodes(arm), arm.means

    for place, change in enumerate(structure.flatten_up_to(*tangents)):  # type: ignore[attr-defined]
        if change is not None:
            slopes, of_mean = with_float64(jax.jacfwd(values_and_mean, place), *leaves)
            miss, size = (jnp.tensordot(weights, s, 1) for s in (slopes, jnp.abs(slopes)))
            slopes *= jnp.where(jnp.abs(miss - of_mean) <= 1e-3 * size, 1, jnp.nan)
            total += jnp.tensordot(slopes, change, change.ndim)
    return values, total


def moment_by_quantiles(law: Atoms, order: Array) -> Array:
    """Of a `quantile_rule`: infinite for a power tail that diverges, NaN for another too heavy."""
    total = law.moment(order)
    spaced = np.array([0, 128, 256])
    gaps = jnp.asarray(np.diff(_LOGITS[spaced]), float)
    diverges = unresolved = jnp.array(False)
    for end in (spaced, -1 - spaced):
        logs = jnp.log(jnp.abs(law.values[end]))
        outer, inner = -jnp.diff(logs) / gaps
        diverges |= (order * outer > 0.999) & (jnp.abs(outer - inner) < 0.01 * outer)
        unresolved |= jnp.exp(order * logs[0] + float(_LOGITS[0])) > 1e-4 * total
    return jnp.where(diverges, jnp.inf, jnp.where(unresolved, jnp.nan, total))
