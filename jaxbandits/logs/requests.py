"""Checking what `analyze` is asked for against the log."""

from typing import Any

import numpy as np

from ..arms.base import Support
from ..files.logs import Log
from ..models.base import Model
from ..models.one_parameter import noise_requirements
from ..models.unknown_variance import UnknownVariance
from ..numerics.backend import float64_on_host
from ..parameters import as_count, batch_shape, check, widened
from ..policies.base import Policy
from ..stopping.base import Rule
from ..stopping.looks import lengths_by_look
from ..stopping.trial import Trial

_KINDS = {
    "model": (Model, "models.Bounded(0, 100)"),
    "policy": (Policy, "Thompson()"),
    "stop": (Rule, "stopping.ZTest()"),
}


def require_kinds(**stated: Any) -> None:
    for option, given in stated.items():
        kind, example = _KINDS[option]
        if not isinstance(given, kind | None):
            raise TypeError(f"{option} must be such as {example}, not {given!r:.80}")
        if given is not None and batch_shape(given):
            raise ValueError(f"{option} has a list where one number is expected: {given!r:.200}")
        check(given)
    if isinstance(stated["model"], UnknownVariance):
        raise ValueError(
            "model: Gaussian(std=None) gives no interval that holds at all times. Give "
            "Bounded(low, high), MomentBound(bound, epsilon) or Gaussian(std); the policy and the "
            "rule may still have that model"
        )


def control_of(log: Log, control: Any, policy: Policy | None) -> int:
    """A `Trial` has its control by number, which must be the same arm."""
    own = policy.control if isinstance(policy, Trial) else None
    if control is None:
        return own if own is not None and own < len(log.arms) else 0
    if own not in (None, place := log.place(control, "control")):
        raise ValueError(
            f"control: {control!r} is arm {place} of the log, but the Trial's is arm {own}; "
            f"give Trial(control={place}), or list the arms in the trial's order"
        )
    return place


def looks_left(rule: Rule | None, log: Log) -> int:
    """Of a rule whose bounds change by look. Each batch ends with one."""
    looks, batches = min(lengths_by_look(rule), default=None), np.count_nonzero(log.batch_sizes)
    if looks is not None and looks < batches:
        raise ValueError(f"a ByLook has {looks} values, but the log has {batches:,} batches")
    return 0 if looks is None else looks - int(batches)


def as_horizon(horizon: Any, log: Log) -> int:
    if (count := as_count(horizon, "horizon")) < log.size:
        raise ValueError(f"horizon must be at least the log's {log.size:,} trials, not {count:,}")
    return count


def require_fit(rewards: Log, outcomes: Log, **stated: Any) -> None:
    """Refuse rewards that the model, the policy or the rule does not take."""
    if stated["model"] is None and not outcomes.are_coins:
        entry, values = _first_line(outcomes, ~np.isin(outcomes.reward, (0, 1))), outcomes.reward
        raise ValueError(
            f"line {outcomes.line[entry]}: the outcome {values[entry]:.15g} is not 0 or 1, so give "
            f"a model. These run from {values.min():g} to {values.max():g}. Use Bounded(low, high) "
            "with a cap that none can ever pass, or MomentBound(bound, epsilon) if there is no cap"
        )
    for option, owner in stated.items():
        if owner is not None and rewards.size:
            _require_range(owner, option, rewards, outcomes)
    for model in stated["model"], getattr(stated["stop"], "model", None):
        if not rewards.are_coins and list(noise_requirements(model, np.zeros(1))):
            for own in (own for own in rewards.by_arm() if own.size):
                for need in noise_requirements(model, own.reward):
                    need.enforce()


def _require_range(owner: Any, option: str, rewards: Log, outcomes: Log) -> None:
    support = Support(rewards.reward.min(), rewards.reward.max(), np.True_)
    if (problem := _problem(owner, support)) is None:
        return
    is_low = _problem(owner, support._replace(high=support.low))
    entry = _first_line(rewards, rewards.reward == (support.low if is_low else support.high))
    reward, outcome = rewards.reward[entry], outcomes.reward[entry]
    turned = f", whose reward is {reward:.15g} as smaller is better," * bool(reward != outcome)
    raise ValueError(
        f"line {rewards.line[entry]}: the outcome {outcome:.15g}{turned} is outside what {option} "
        f"allows: {problem}"
    )


def _problem(owner: Any, support: Support) -> str | None:
    try:
        with float64_on_host():
            for need in widened(owner).assumptions.requirements(support):
                need.enforce()
    except ValueError as error:
        return str(error)
    return None


def _first_line(log: Log, marked: np.ndarray) -> int:
    return int(np.flatnonzero(marked)[log.line[marked].argmin()])
