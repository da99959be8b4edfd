"""Under a posterior that is nearly sure of its best arm, which arm is best if that one is not."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from ..numerics import largest
from ..numerics.selection import one_hot
from ..numerics.upsets import Laws, upsets
from ..parameters import plays_as
from .posteriors import (
    BetaPosterior,
    GammaPosterior,
    InverseGammaPosterior,
    NormalPosterior,
    Posterior,
)


def runner_up_chances(posterior: Posterior, best: Array, leader: Array) -> Array:
    """[K], given its `probability_best`. They are all 0 if the leader's posterior is improper."""
    rivals = (~one_hot(leader, len(best))).astype(float)
    if (family := _family(posterior)) is None:  # as accurate as its own tails are
        chances = rivals * jnp.maximum(best, 1e-30)
        return chances / jnp.maximum(chances.sum(), 1e-30)
    laws, proper, *parameters = family
    proper, *parameters = jnp.broadcast_arrays(proper, *parameters)
    if len(best) > 2:
        rivals = upsets(laws, leader, *(jnp.where(proper, each, 1) for each in parameters))
    return jnp.where(proper.all(), rivals, 0)


def _family(own: Any) -> tuple[Laws, Array, Array, Array] | None:
    """Its laws, whether each is proper, and the parameters, which add as data are pooled."""
    if plays_as(own, [BetaPosterior]):
        return largest.logit_of_beta, jnp.array(True), own.a, own.b
    if plays_as(own, [GammaPosterior]):
        return largest.log_of_gamma, own.rate > 0, own.shape, own.rate
    if plays_as(own, [InverseGammaPosterior]):
        return _inverse_gamma, own.shape > 0, own.shape, jnp.maximum(own.rate, 1e-30)
    if plays_as(own, [NormalPosterior]):
        precision = own.count / own.std**2
        return _normal, own.count > 0, own.total / own.std**2, precision
    return None


def _inverse_gamma(shape: Array, rate: Array) -> largest.UnimodalDensities:
    return largest.negated(largest.log_of_gamma(shape, rate))


def _normal(weighted: Array, precision: Array) -> largest.UnimodalDensities:
    return largest.normal(weighted / precision, lax.rsqrt(precision))
