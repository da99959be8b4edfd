"""`calibrate`."""

import dataclasses
import math
import warnings
from typing import Any

import numpy as np

from ..arms.base import Arms
from ..engine.execution.collecting import collect
from ..engine.execution.job import Job
from ..engine.execution.progress import Progress, reporting
from ..engine.loop.feedback import Feedback
from ..engine.loop.outcomes import Final
from ..policies.base import Policy
from ..stopping.base import Rule
from ..stopping.looks import ByLook, moved, over_looks
from ..stopping.trial import Trial
from ..stopping.trial_parts import TrialRule
from .requests import job_for
from .simulating import require_valid_runs, warn_of_failures
from .trial_search import calibrated_trial, names_a_winner


def calibrate(
    policy: Policy,
    null_arms: Arms,
    stop: Rule | None = None,
    *,
    rate: float = 0.05,
    horizon: int | float,
    runs: int | float = 10_000,
    key: Any = 0,
    feedback: Feedback | None = None,
    method: str | None = None,
    engine: str = "auto",
    progress: bool | Progress = False,
) -> Any:
    """A rule or a `Trial`, with its threshold set for a rate of false winners.

    A rule gets its `z`, `level`, `offset` or `bar` from one simulation, as a quantile of each run's
    largest statistic. A trial gets its `superiority` from a search, on the same random numbers
    throughout; its false winner is an arm that beats the control, or with none is found superior.
    On fresh runs the rate is met within a standard error of √(rate (1 - rate) / runs), for this
    policy, horizon and feedback. A grid of policies or arms gives a grid of thresholds.

    Args:
        policy: The policy that the rule will judge, or a `Trial`.
        null_arms: Arms on which any winner is false, such as equal ones.
        stop: The rule, which a trial does not take.
        rate: The share of runs that may name a winner.
        horizon: The most rounds that a run may play.
        runs: The runs for each cell of the grid.
        key: An integer or a JAX key. Judge the rule under another.
        feedback: As in `simulate`. The final analysis counts as a look.
        method: As in `simulate`.
        engine: As in `simulate`.
        progress: As in `simulate`.
    """
    options: Any = {"horizon": horizon, "runs": runs, "key": key, "save_at": [horizon]}
    options |= {"feedback": feedback, "method": method, "engine": engine, "stop": stop}
    job = job_for(policy, null_arms, **options)
    if job.is_traced:
        raise ValueError("calibrate reads its runs on the host, so call it outside jit and vmap")
    job = calibrating(job, rate)
    job.check_assumptions()
    if not isinstance(policy, Trial):
        with reporting(progress, job.size * job.horizon) as bar:
            final = _played(job, bar)
        return calibrated(job.rule, final.largest, rate)  # type: ignore[arg-type]

    def rate_of(trial: Trial) -> np.ndarray:
        with reporting(progress, job.size * job.horizon) as bar:
            ends = _played(job_for(trial, null_arms, **options), bar).verdict
        return names_a_winner(trial, ends).mean(axis=-1)

    _most_winners(rate, job.runs)
    return calibrated_trial(policy, rate_of, rate, job.runs, job.arms.n_arms, job.shape)


def _played(job: Job, progress: Progress) -> Final:
    report, name = collect(job, progress), type(job.policy).__name__
    require_valid_runs(job, report, name)
    warn_of_failures(report.final.unconverged, f"{name}: ", "a result's unconverged")
    return report.final


def calibrating(job: Job, rate: float) -> Job:
    """The job in which no rule but a trial's stops a run."""
    if not isinstance(rule := job.rule, TrialRule):
        if rule is None or rule.bar_name is None:
            raise ValueError(
                f"calibrate needs a Trial, or a rule that can stop, such as ZTest(), not {rule!r}"
            )
        bars = getattr(rule, rule.bar_name)
        if isinstance(bars, ByLook) and rule.bar_name != "offset":
            shape = 1 - over_looks(bars) if rule.bar_name == "level" else over_looks(bars)
            if shape.min() < 0 or (shape.min() == 0 and rule.bar_name != "level"):
                raise ValueError(f"calibrate scales a ByLook, so {bars!r} must be above 0")
    if job.arms.n_arms == 1:
        raise ValueError("calibrate needs at least two arms: a single arm is never a false winner")
    if not 0 < rate < 1:
        raise ValueError(f"the rate of false winners must be between 0 and 1, not {rate!r}")
    return dataclasses.replace(job, enforces=False)


def calibrated(rule: Rule, largest: np.ndarray, rate: float) -> Rule:
    """From each run's largest statistic: [*batch, runs]."""
    name, runs = type(rule).__name__, largest.shape[-1]
    stopping = _most_winners(rate, runs)
    ordered = np.sort(largest)
    below, above = ordered[..., -stopping - 1], ordered[..., -stopping]
    if not np.isfinite(below).all():
        raise ValueError(
            f"no {rule.bar_name} of {name} gives a rate of {rate:g}: in too many runs its "
            "statistic is infinite, or no refresh follows a recorded reward of every arm"
        )
    middle = below / 2 + above / 2  # so that another program's rounding moves no run across it
    bar = np.where(middle < above, middle, below)
    reached = (largest > bar[..., None]).mean(axis=-1).min()
    if reached < stopping / runs - 2 * math.sqrt(rate * (1 - rate) / runs):
        warnings.warn(
            f"many runs tie in {name}'s statistic, so the nearest rate below {rate:g} is "
            f"{reached:.3g}; checks after very few rewards often do this",
            stacklevel=3,
        )
    if isinstance(bars := getattr(rule, str(rule.bar_name)), ByLook):
        return rule.with_bar(moved(str(rule.bar_name), bars, bar))
    return rule.with_bar(bar)


def _most_winners(rate: float, runs: int) -> int:
    if not (count := min(math.floor(rate * runs * (1 + 1e-12)), runs - 1)):
        needed = math.ceil(1 / rate)
        raise ValueError(
            f"a rate of {rate:g} needs at least {needed:,} runs, and better 100 times that"
        )
    return count
