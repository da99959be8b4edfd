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
UNRESOLVED = (
    "an arm's quantile(u) disagrees with its mean, or its tail is too heavy to integrate. Check "
    "that quantile and means describe one law; for moments, the family may give moment(order)"
)


def quantile_rule(arm: Any) -> Atoms:
    """The law of one arm from its `quantile`. The weights are NaN if they miss its `means`.

    A parameter that moves a jump or a kink of the quantiles gets NaN slopes, as fixed nodes
    cannot see that move. The slope of the mean gives it away.
    """
    numbers, rest = eqx.partition(arm, eqx.is_inexact_array)
    weights = Atoms.normalised(_LOGITS, _WIDTHS / np.cosh(_LOGITS / 2) ** 2).weights

    def quantiles_and_mean(numbers: Any) -> tuple[Array, Array]:
        mean = eqx.combine(numbers, rest).means
        with jax.enable_x64(True):  # in float32, u would stop 6e-8 short of 1
            wide = eqx.combine(jax.tree.map(lambda x: x.astype(float), numbers), rest)
            values = jax.vmap(wide.quantile)(jnp.asarray(1 / (1 + np.exp(-_LOGITS))))
            return values.astype(mean.dtype), mean

    def guarded(number: Array, of_values: Array, of_mean: Array) -> Array:
        miss, size = (jnp.tensordot(weights, s, 1) for s in (of_values, jnp.abs(of_values)))
        return _slope_only_if(number, jnp.abs(miss - of_mean) <= 1e-3 * size)

    slopes = jax.jacfwd(quantiles_and_mean)(jax.lax.stop_gradient(numbers))
    values, mean = quantiles_and_mean(jax.tree.map(guarded, numbers, *slopes))
    # A jump between nodes gives one side too much weight, and the exact mean says how much.
    centred = values - mean
    miss, spread = jnp.sum(weights * centred), jnp.sum(weights * jnp.abs(centred))
    tilt = jnp.clip(miss / jnp.maximum(spread, 1e-18), -0.02, 0.02)
    agrees = jnp.abs(miss) <= 0.02 * spread + 1e-6 * jnp.abs(mean)
    weights *= jnp.where(agrees, 1 - tilt * jnp.sign(centred), jnp.nan)
    return Atoms.normalised(values, weights)


@jax.custom_jvp
def _slope_only_if(number: Array, right: Array) -> Array:
    return number


_slope_only_if.defjvps(lambda change, _, __, right: change * jnp.where(right, 1, jnp.nan), None)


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
