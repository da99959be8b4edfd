"""Choosing the way in which a job's runs advance."""

from typing import Any

import numpy as np

from ..arms.base import Arms
from ..policies.base import Policy
from .batches import Batches
from .delays import FixedDelay, RandomDelay, require_room
from .feedback import MAX_PENDING, Feedback, Refreshes
from .leaps import Leaps
from .run import Way
from .steps import Rounds, Stretches

_MAX_BATCHES = 10**9


def stepping(
    policy: Policy, arms: Arms, horizon: int, feedback: Feedback | None, each_round: bool
) -> Way:
    if feedback is None:
        return Stretches() if policy.takes_blocks and not each_round else Rounds()
    policy.require_late_feedback()
    refreshes = feedback.refreshes(horizon, np.int32)
    delay = int(refreshes.delay)
    wait = refreshes.longest_gap + delay
    pending = min(wait, horizon)
    if (reach := horizon + (2 * wait if feedback.is_random else delay + 1)) >= 2**31:
        raise ValueError(
            f"this horizon and feedback need rounds counted up to {reach:,}, and the limit is "
            f'{2**31 - 1:,}; shorten the horizon or the delay, or use method="leap"'
        )
    if not feedback.is_random:
        snapshots = _above(_most_under_way(refreshes) - 1) if delay else 0
        return FixedDelay(refreshes, _above(pending - 1), snapshots)
    require_room(pending)
    if feedback.delay.n_arms not in (1, arms.n_arms):
        counts = f"{feedback.delay.n_arms} laws, and there are {arms.n_arms} arms"
        raise ValueError(f"Feedback: delay has {counts}; give one, or one for each")
    return RandomDelay(
        refreshes, _above(pending + 1), feedback.delay.sampler(), feedback.delay.n_arms
    )


def leaping(
    policy: Policy, means: Any, horizon: int, feedback: Feedback | None, is_float64: bool
) -> Way:
    if feedback is None:
        return Leaps(means)
    policy.require_late_feedback()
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
    return Batches(refreshes, _above(within + 2), horizon <= 2**24 and not is_float64, means)


def _most_under_way(refreshes: Refreshes) -> int:
    """The most refreshes from the end of one round to the end of the round `delay` later."""
    if refreshes.listed is None:
        return int(refreshes.delay // refreshes.every) + 1
    rounds = refreshes.listed[1:-1]
    ends = np.searchsorted(rounds, rounds + refreshes.delay, side="right")
    return int((ends - np.arange(len(rounds))).max(initial=1))


def _above(count: int) -> int:
    """The least power of two above it, so that nearby sizes share a program."""
    return 1 << count.bit_length()
