"""Which stepper a leaping job takes."""

from typing import Any

import numpy as np

from ..engine.loop.feedback import MAX_PENDING, Feedback
from ..engine.loop.run import Stepper
from ..engine.loop.steppers import power_above, require_late_feedback
from ..models.summaries import keeps_tally
from ..parameters import built_in_class, overrides
from ..policies.base import Policy
from ..policies.unwrapping import unwrapped
from ..stopping.base import Rule
from ..stopping.rules import ModelledRule
from .batches import Batches
from .instant import Leaps

_MAX_BATCHES = 10**9


def reads_counts(rule: Rule) -> bool:
    """Whether all that the rule remembers follows from each arm's pulls and wins."""
    if overrides(rule, built_in_class(rule), "start", "update", "evaluate"):
        return False
    return not isinstance(rule, ModelledRule) or keeps_tally(rule.model)


def require_leaping_rule(rule: Rule, policy: Policy, feedback: Feedback | None) -> None:
    if feedback is None:
        raise ValueError(
            'method="leap" skips rounds, so it takes a stopping rule or a Trial only with feedback '
            "in batches, such as Feedback(every=100)"
        )
    if not reads_counts(rule):
        raise ValueError(
            f'method="leap" needs a stopping rule that reads only the counts of wins, as with a '
            f"one-parameter model, not {rule!r}"
        )
    for part in (inner := unwrapped(policy)).policy, *inner.wrappers:
        if overrides(part, built_in_class(part), "survivors"):
            raise ValueError(f'method="leap" keeps no state for {type(part).__name__}.survivors')


def leaping(
    policy: Policy, means: Any, horizon: int, feedback: Feedback | None, is_float64: bool
) -> Stepper:
    if feedback is None:
        return Leaps(means)
    require_late_feedback(policy)
    if feedback.is_random:
        raise ValueError(f'method="leap" needs one fixed delay, not {feedback.delay!r}')
    refreshes = feedback.refreshes(horizon, np.int64)
    if refreshes.listed is None:
        within, batches = int(refreshes.delay // refreshes.every), horizon // feedback.every
    else:
        within = batches = len(refreshes.listed)
    if batches > _MAX_BATCHES or within * np.shape(means)[-1] > MAX_PENDING // 2:
        raise ValueError(
            f'method="leap" would take {batches:,} batches and hold {within:,} at once; the limits '
            f"are {_MAX_BATCHES:,}, and {MAX_PENDING // 2:,} over the number of arms"
        )
    return Batches(refreshes, power_above(within + 2), horizon <= 2**24 and not is_float64, means)
