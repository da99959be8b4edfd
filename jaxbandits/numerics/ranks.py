"""KL-UCB's index for coins as -log(1 - q), which is precise near both 0 and 1."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from .backend import KERNEL, target
from .elementary import expm1, is_single, log1p, polynomial
from .kl import bernoulli_exponent
from .shortcuts import memoised
from .tally import Sum, Tally


def of_mean(mean: Array, level: Array, pulls: Array, losses: Array) -> Array:
    """For the largest q with kl(mean, q) ≤ level, where `losses` / `pulls` is 1 - mean.

    With no losses q is 1, and the rank is finite but above all others.
    """
    return _rank_and_exponent(mean, level, pulls, losses)[0]


def of_tally(tally: Tally, threshold: Array) -> Array:
    """At the level threshold / pulls.

    The kernel expands it to second order about the threshold's first seven bits, which is within
    rounding. Those seldom change, so in most rounds only the arm that was pulled is solved for.
    """
    if target() != KERNEL or not is_single(threshold):
        return of_mean(tally.mean, threshold / tally.size, tally.size, tally.losses)
    bits = lax.bitcast_convert_type(threshold, jnp.int32)
    about = lax.bitcast_convert_type((bits + 2**16) & -(2**17), threshold.dtype)
    terms = memoised(_expansion, about, tally.pulls, *tally.total)
    return polynomial(jnp.broadcast_to(threshold - about, tally.pulls.shape), terms)


def _rank_and_exponent(
    mean: Array, level: Array, pulls: Array, losses: Array
) -> tuple[Array, Array]:
    inverse = pulls / jnp.where(losses > 0, losses, pulls)
    odds = mean * inverse
    u = bernoulli_exponent(mean, odds, level * inverse)
    return jnp.where(losses > 0, u + log1p(odds), 1e30), u


@jax.jit  # so that every number of arms shares one trace
def _expansion(threshold: Array, pulls: Array, *total: Array) -> tuple[Array, ...]:
    """The rank, and its next two Taylor coefficients in the threshold."""
    tally = Tally(pulls, Sum(*total))
    mean, losses = tally.mean, tally.losses
    rank, u = _rank_and_exponent(mean, threshold / tally.size, tally.size, losses)
    moves = (u > 0) & (losses > 0)
    by_share, by_losses = 1 / jnp.where(moves, -expm1(-u), 1), jnp.where(moves, 1 / losses, 0)
    slope = (mean * by_share + (1 - mean)) * by_losses
    return rank, slope, slope * by_losses * (mean * by_share) * (1 - by_share) / 2
