"""Under a posterior that is nearly sure of its best arm, which arm is best if that one is not."""

import jax.numpy as jnp
from jax import Array, lax

from ..numerics import largest
from ..numerics.selection import one_hot, pick
from ..numerics.upsets import upsets
from ..parameters import plays_as
from .posteriors import (
    BetaPosterior,
    GammaPosterior,
    InverseGammaPosterior,
    NormalPosterior,
    Posterior,
)

_CONJUGATE = BetaPosterior, NormalPosterior, GammaPosterior, InverseGammaPosterior


def runner_up_chances(posterior: Posterior, best: Array, leader: Array) -> Array:
    """[K], given its `probability_best`. They are all 0 if the leader's posterior is improper."""
    rivals = (~one_hot(leader, len(best))).astype(float)
    if plays_as(posterior, _CONJUGATE) is None:  # as accurate as its own tails are
        chances = rivals * jnp.maximum(best, 1e-30)
        return chances / jnp.maximum(chances.sum(), 1e-30)
    laws, proper, parameters = posterior._integrable()  # type: ignore[attr-defined]
    if laws is largest.normal:
        mean, std = parameters
        laws, parameters = _normal, ((mean - pick(mean, leader)) / std**2, 1 / std**2)
    chances = upsets(laws, leader, *parameters) if len(best) > 2 else rivals
    return jnp.where(proper.all(), chances, 0)


def _normal(weighted: Array, precision: Array) -> largest.UnimodalDensities:
    """By the parameters that add as data are pooled."""
    return largest.normal(weighted / precision, lax.rsqrt(precision))
