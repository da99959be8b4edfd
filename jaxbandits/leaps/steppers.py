"""Which stepper a leaping job takes."""

from typing import Any

import numpy as np

from ..engine.loop.feedback import MAX_PENDING, Feedback
from ..engine.loop.run import Stepper
from ..engine.loop.steppers import power_above, require_late_feedback
from ..policies.base import Policy
from .batches import Batches
from .instant import Leaps

_MAX_BATCHES = 10**9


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
