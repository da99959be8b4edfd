"""What is known of a model's summary beyond `empty` and `record`."""

import jax.numpy as jnp
from jax import Array, lax

from ..parameters import overrides
from .base import Model, Summary
from .nonparametric import Nonparametric
from .one_parameter import OneParameter


def keeps_tally(model: Model) -> bool:
    """Whether the summary is each arm's pulls and total, as a `Tally`."""
    return not overrides(model, OneParameter, "empty", "record")


def record_block(
    model: Model, summary: Summary, arm: Array, rewards: Array, count: Array
) -> Summary:
    """The summary after the first `count` of `rewards`. A built-in one takes them all at once."""
    if keeps_tally(model):
        return summary.record_block(arm, rewards, count)
    if isinstance(model, Nonparametric) and not overrides(model, Nonparametric, "record"):
        return summary.record_block(arm, rewards, count, *model.binned(rewards))

    def add(index: Array, summary: Summary) -> Summary:
        return model.record(summary, arm, lax.dynamic_index_in_dim(rewards, index, 0, False))

    return lax.fori_loop(jnp.int32(0), jnp.asarray(count, jnp.int32), add, summary)
