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
from ..policies.base import Policy
from ..stopping.base import Rule
from .requests import job_for
from .simulating import require_valid_runs, warn_of_failures


def calibrate(
    policy: Policy,
    null_arms: Arms,
    stop: Rule,
    *,
    rate: float = 0.05,
    horizon: int | float,
    runs: int | float = 10_000,
    key: Any = 0,
    feedback: Feedback | None = None,
    engine: str = "auto",
    progress: bool | Progress = False,
) -> Rule:
    """The rule, with its `z`, `level`, `offset` or `bar` set for a rate of false winners.

    One simulation plays every run to the horizon, and the bar is a quantile of each run's largest
    statistic. On fresh runs the rate is met within a standard error of √(rate (1 - rate) / runs),
    for this policy, horizon and feedback. A grid of policies or arms gives a grid of bars.

    Args:
        policy: The policy that the rule will judge.
        null_arms: Arms on which any stop is a false winner, such as equal ones.
        stop: The rule.
        rate: The share of runs that may stop.
        horizon: The most rounds that a run may play.
        runs: The runs for each cell of the grid.
        key: An integer or a JAX key. Judge the rule under another.
        feedback: As in `simulate`. The final analysis counts as a look.
        engine: As in `simulate`.
        progress: As in `simulate`.
    """
    options: Any = {"key": key, "feedback": feedback, "engine": engine, "stop": stop}
    job = job_for(policy, null_arms, horizon=horizon, runs=runs, save_at=[horizon], **options)
    if job.is_traced:
        raise ValueError("calibrate reads its runs on the host, so call it outside jit and vmap")
    job = calibrating(job, rate)
    job.check_assumptions()
    with reporting(progress, job.size * job.horizon) as bar:
        report = collect(job, bar)
    name = type(policy).__name__
    require_valid_runs(job, report, name)
    warn_of_failures(report.final.unconverged, f"{name}: ", "a result's unconverged")
    return calibrated(stop, report.final.largest, rate)


def calibrating(job: Job, rate: float) -> Job:
    """The job in which no run stops."""
    if job.rule is None or job.rule.bar_name is None:
        raise ValueError(f"calibrate needs a rule that can stop, such as ZTest(), not {job.rule!r}")
    if job.arms.n_arms == 1:
        raise ValueError("calibrate needs at least two arms: a single arm is never a false winner")
    if not 0 < rate < 1:
        raise ValueError(f"the rate of false winners must be between 0 and 1, not {rate!r}")
    return dataclasses.replace(job, enforces=False)


def calibrated(rule: Rule, largest: np.ndarray, rate: float) -> Rule:
    """From each run's largest statistic: [*batch, runs]."""
    name, runs = type(rule).__name__, largest.shape[-1]
    stopping = min(math.floor(rate * runs * (1 + 1e-12)), runs - 1)
    if not stopping:
        needed = math.ceil(1 / rate)
        raise ValueError(
            f"a rate of {rate:g} needs at least {needed:,} runs, and better 100 times that"
        )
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
    return rule.with_bar(bar)
