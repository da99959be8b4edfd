"""Checking a request for runs."""

from typing import Any

import jax
import numpy as np

from ..arms.base import Arms, Support, require_arms
from ..arms.gaps import can_widen
from ..engine.execution.job import WIDENED, Job
from ..engine.loop.feedback import Feedback
from ..engine.loop.outcomes import Observe, Outcomes
from ..leaps.steppers import leaping, reads_counts, require_leaping_rule
from ..models.one_parameter import noise_requirements
from ..numerics import backend
from ..numerics.streams import key_words
from ..parameters import as_count, batch_shape, check, in_trace, is_traced, widened
from ..policies.base import Policy
from ..stopping.base import Rule
from ..stopping.looks import lengths_by_look
from ..stopping.trial import Trial
from ..stopping.trial_parts import Randomisation, TrialRule, as_played

MAX_HORIZON = {"step": 2**31 - 1, "leap": 10**12}
MAX_RESULT_BYTES = 16 * 2**30
ENGINES = ("auto", "xla", "kernel")
_NEED_ROUNDS = ("probabilities", "weighted_mean", "weighted_stderr")


def job_for(
    policy: Policy,
    arms: Arms,
    *,
    horizon: Any,
    runs: Any = 1,
    key: Any = 0,
    save_at: Any = None,
    trace: bool = False,
    observe: Observe = None,
    instances: np.ndarray | None = None,
    method: str | None = None,
    engine: str = "auto",
    feedback: Feedback | None = None,
    stop: Rule | None = None,
    in_blocks: bool = False,
) -> Job:
    """The job that plays this request, or an error that says why none can.

    One that is read `in_blocks` may have any size, and is not traced yet.
    """
    require_pair(policy, arms)
    if not isinstance(feedback, Feedback | None):
        raise TypeError(f"feedback must be such as Feedback(every=100), not {feedback!r:.80}")
    feedback = None if feedback is None or feedback.is_instant else feedback
    observer, key = Outcomes.checked(observe, trace), key_words(key)
    given, (policy, stop) = policy, as_played(policy, stop)
    if method is None:
        leaps = isinstance(stop, TrialRule) and _can_leap(stop, arms, key, feedback, observer)
        method = "leap" if leaps else "step"
    horizon, runs = as_horizon(horizon, method), as_count(runs, "runs")
    given.prepare(arms.n_arms, horizon)  # which may refuse
    if engine not in ENGINES:
        raise ValueError(f'engine must be "auto", "xla" or "kernel", not {engine!r}')
    if method == "leap" and not arms.are_coins:
        raise ValueError(f'method="leap" needs Bernoulli arms, not {type(arms).__name__}')
    if method == "leap" and trace:
        raise ValueError('method="leap" skips rounds, so it cannot be used with trace=True')
    if stop is not None:
        _require_rule(stop, policy, arms)
        _require_looks(stop, horizon, feedback)
        if method == "leap":
            require_leaping_rule(stop, policy, feedback)
    rounds = default_rounds(horizon) if save_at is None else _listed_rounds(save_at, horizon)
    observer = observer.fitted(policy, arms, stop)
    how = method, leaping, engine, feedback, stop
    job = Job(policy, arms, horizon, runs, key, rounds, observer, instances, *how)
    if job.is_widened:
        if not can_widen(arms):
            raise ValueError(f"{WIDENED}, in which {type(arms).__name__} has other means")
        with job.precision():
            require_pair(*widened((policy, arms)))
    if method == "leap" and job.is_traced:
        raise ValueError('method="leap" needs 64-bit types, so call it outside jit and vmap')
    if not in_blocks and (size := job.size * job.lane_bytes) > MAX_RESULT_BYTES:
        raise ValueError(
            f"the result would take {size / 2**30:,.1f} GiB, and the limit is "
            f"{MAX_RESULT_BYTES // 2**30} GiB; ask for fewer runs or saved rounds"
            + (", or drop trace=True" if trace else ", or observe less" if observe else "")
        )
    return job


def require_pair(policy: Policy, arms: Arms) -> None:
    """Refuse anything but a policy and arms that it can run on."""
    if not isinstance(policy, Policy):
        raise TypeError(f"policy must be a policy such as UCB(), not {policy!r}")
    require_arms(arms)
    if lengths_by_look(policy) and not isinstance(policy, Trial | Randomisation):
        name = type(policy).__name__
        raise TypeError(f"{name} takes no ByLook, which is for a stopping rule or a Trial")
    batch_shape((policy, arms))
    if not is_traced((policy, arms)):
        check((policy, arms))
        for need in policy.assumptions.requirements(_hull_on_host(arms)):
            need.enforce()


def _can_leap(
    rule: Rule, arms: Arms, key: Any, feedback: Feedback | None, observer: Outcomes
) -> bool:
    if feedback is None or feedback.is_random or in_trace((rule, arms, key)):
        return False
    needs_rounds = (callable(x) or x in _NEED_ROUNDS for x in observer.observe.values())
    if observer.trace or any(needs_rounds):
        return False
    return arms.are_coins and reads_counts(rule) and backend.devices()[0].platform != "tpu"


def _require_looks(rule: Rule, horizon: int, feedback: Feedback | None) -> None:
    if not (lengths := lengths_by_look(rule)):
        return
    looks = horizon if feedback is None else feedback.looks(horizon)
    if wrong := lengths - {looks}:
        which = "one after each round; space them out with Feedback(every=...)"
        if feedback is not None:
            which = "one at each refresh that follows a recorded reward"
            which += ", and the final analysis" * feedback.leaves_unread(horizon)
        raise ValueError(f"a ByLook has {min(wrong)} values, but there are {looks} looks: {which}")


def _require_rule(rule: Rule, policy: Policy, arms: Arms) -> None:
    if not isinstance(rule, Rule):
        raise TypeError(f"stop must be a rule such as stopping.ZTest(), not {rule!r:.80}")
    batch_shape((policy, arms, rule))
    if not is_traced((rule, arms)):
        check(rule)
        noise = noise_requirements(getattr(rule, "model", None), arms)
        for need in (*rule.assumptions.requirements(_hull_on_host(arms)), *noise):
            need.enforce()


def _hull_on_host(arms: Arms) -> Support:
    """In NumPy, on which a check compiles nothing."""
    hull = arms.hull
    return hull if is_traced(hull) else jax.device_get(hull)


def as_horizon(value: Any, method: str = "step") -> int:
    horizon = as_count(value, "horizon")
    if method not in MAX_HORIZON:
        raise ValueError(f'method must be "step" or "leap", not {method!r}')
    if horizon > MAX_HORIZON[method]:
        raise ValueError(
            f"horizon must be at most {MAX_HORIZON['step']:,} to step, and "
            f'{MAX_HORIZON["leap"]:,} with method="leap", not {horizon:,}'
        )
    return horizon


def default_rounds(horizon: int) -> np.ndarray:
    """About 100 rounds, half evenly spaced and half evenly spaced in log t."""
    if horizon <= 100:
        return np.arange(1, horizon + 1)
    spaced = np.concatenate([np.linspace(0, horizon, 51)[1:-1], np.geomspace(1, horizon, 56)[:-1]])
    return np.append(np.unique(np.rint(spaced).astype(np.int64)), horizon)


def _listed_rounds(save_at: Any, horizon: int) -> np.ndarray:
    if is_traced(save_at):
        raise TypeError("save_at sets a shape, so it must not be traced; use a list or NumPy")
    rounds = np.ravel(save_at)
    if rounds.dtype.kind not in "iuf":
        raise TypeError(f"save_at must list rounds, not {save_at!r:.80}")
    wrong = ~((rounds >= 1) & (rounds <= horizon) & (rounds == np.round(rounds)))
    if wrong.any():
        raise ValueError(
            f"save_at must list whole rounds from 1 to {horizon}, not {rounds[wrong][0]}"
        )
    return np.union1d(rounds.astype(np.int64), [horizon])
