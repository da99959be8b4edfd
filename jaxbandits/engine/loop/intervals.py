"""The intervals that a run shows as `low` and `high`. They hold at all times at once."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from ... import models
from ...arms.base import Arms
from ...models.intervals import arm_threshold, mean_range
from ...models.one_parameter import noise_requirements
from ...parameters import is_traced
from ...policies.wrapper import Wrapper, units_of

DELTA = 0.05


def interval_source(policy: Any, arms: Arms, rule: Any) -> str | None:
    """What is known of the rewards: their "range" of [0, 1], or else a "model"."""
    if arms.are_coins:
        return "range"
    if not is_traced(hull := arms.hull) and np.min(hull.low) >= 0 and np.max(hull.high) <= 1:
        return "range"
    model = _assumed(policy, rule)[0]
    if not isinstance(model, models.OneParameter | models.Bounded):
        return None
    needs = noise_requirements(model, arms)
    return "model" if all(not is_traced(x.holds) and np.all(x.holds) for x in needs) else None


def interval(setting: Any, pulls: Array, mean: Array) -> tuple[Array, Array]:
    """`mean` is NaN for an arm with no reward, whose interval is then the model's whole range."""
    if (source := setting.observer.interval_source) is None:
        raise ValueError(
            "observe: low and high need rewards in [0, 1], or else a policy or a stopping rule "
            "with a model that fits them, such as models.Gaussian(std) or models.Bounded(low, high)"
        )
    model, zero, step = models.Bernoulli(), 0.0, 1.0
    if source == "model":
        model, zero, step = _assumed(setting.policy, setting.stopper and setting.stopper.rule)
    if isinstance(model, models.Bounded):  # a run keeps no histogram, but any range has this bet
        model, zero, step = models.Bernoulli(), zero + step * model.low, step * model.frame[1]
    size, seen = jnp.maximum(pulls, 1).astype(float), pulls > 0
    mean = jnp.where(seen, (mean - zero) / step, 0.5)
    level = arm_threshold(model, jnp.asarray(-math.log(DELTA)), size, size * mean) / size
    low, high = model.kl_lower(mean, level), model.kl_upper(mean, level)
    least, greatest = mean_range(model)
    return zero + step * jnp.where(seen, low, least), zero + step * jnp.where(seen, high, greatest)


def _assumed(policy: Any, rule: Any) -> tuple[Any, Any, Any]:
    """The rule's model or else the policy's, the reward that it sees as 0, and its unit."""
    zero, step = 0.0, 1.0
    if hasattr(rule, "model"):
        return rule.model, zero, step
    while isinstance(policy, Wrapper):
        if (units := units_of(policy)) is None:
            return None, None, None
        policy, zero, step = policy.policy, zero + step * units[0], step * units[1]
    return getattr(policy, "model", None), zero, step
