"""Which stepper a job takes, if it plays every round."""

import numpy as np

from ...arms.base import Arms
from ...parameters import overrides
from ...policies.base import Learner, Policy, refuse
from ...policies.wrapper import Wrapper
from .delays import FixedDelay, RandomDelay, require_room
from .feedback import Feedback, Refreshes
from .run import Stepper
from .steps import Rounds, Stretches, takes_blocks


def stepping(
    policy: Policy, arms: Arms, horizon: int, feedback: Feedback | None, each_round: bool
) -> Stepper:
    if feedback is None:
        return Stretches() if takes_blocks(policy) and not each_round else Rounds()
    require_late_feedback(policy)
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
        snapshots = power_above(_most_under_way(refreshes) - 1) if delay else 0
        return FixedDelay(refreshes, power_above(pending - 1), snapshots)
    require_room(pending)
    if feedback.delay.n_arms not in (1, arms.n_arms):
        counts = f"{feedback.delay.n_arms} laws, and there are {arms.n_arms} arms"
        raise ValueError(f"Feedback: delay has {counts}; give one, or one for each")
    return RandomDelay(
        refreshes, power_above(pending + 1), feedback.delay.sampler(), feedback.delay.n_arms
    )


def require_late_feedback(policy: Policy) -> None:
    """Refuse a policy that cannot be played by `record` and `choose` in any order."""
    if isinstance(policy, Wrapper) and not overrides(policy, Wrapper, "step"):
        require_late_feedback(policy.policy)
    elif not isinstance(policy, Learner) or overrides(policy, Learner, "step"):
        refuse(policy, TypeError, "late feedback needs a Learner, which records and chooses apart")
    if policy.assumptions.instant_feedback:
        raise ValueError(
            f"{type(policy).__name__} cannot take late feedback, as it needs each reward before "
            "its next choice; use SuccessiveElimination or TopTwo"
        )


def _most_under_way(refreshes: Refreshes) -> int:
    """The most refreshes from the end of one round to the end of the round `delay` later."""
    if refreshes.listed is None:
        return int(refreshes.delay // refreshes.every) + 1
    rounds = refreshes.listed[1:-1]
    ends = np.searchsorted(rounds, rounds + refreshes.delay, side="right")
    return int((ends - np.arange(len(rounds))).max(initial=1))


def power_above(count: int) -> int:
    """The least power of two above it, so that nearby sizes share a program."""
    return 1 << count.bit_length()
