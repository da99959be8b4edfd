"""Ordering arms by their upper confidence bounds, which float32 crowds together near the top."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from ..numerics import ranks
from ..numerics.estimates import numpy_for
from ..numerics.tally import Tally
from ..parameters import as_given, overrides
from .base import Model, Summary
from .nonparametric import Bounded
from .one_parameter import Bernoulli


def upper_rank(model: Model, summary: Summary, threshold: Array) -> tuple[Summary, Array]:
    """`model.upper` at the level threshold / pulls, on any scale that keeps its order."""
    if overrides(model, Bernoulli, "kl", "kl_upper", "upper"):
        return model.upper(summary, threshold / summary.size)
    if isinstance(summary, Tally):
        return summary, ranks.of_tally(summary, threshold)
    mean, level = summary.mean, threshold / summary.size
    return summary, ranks.of_mean(mean, level, jnp.ones(()), 1 - mean)


def upper_saturates(model: Model, means: Any, reach: Any) -> Any:
    """For which of these [*batch, K] means float32 rounds `upper_rank` up to the best arm's.

    `reach` is e to the largest threshold, which by default is the horizon.
    """
    if not isinstance(model, Bounded):
        return False
    # After one poor reward, an index is about room / t below the top.
    xp = numpy_for((model, means))
    low, high = (xp.asarray(as_given(end), float)[..., None] for end in (model.low, model.high))
    room = (high - means) / (high - low)
    least = room.min(axis=-1, keepdims=True)
    return (room > least) & (room < 1e-6 * reach) & (least < 2e-3)
