"""A design's operating characteristics: what it would do in each of several scenarios."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..arms.base import Arms
from ..engine.execution.job import Job
from ..engine.execution.progress import Progress, reporting
from ..engine.loop.feedback import Feedback
from ..numerics.estimates import Estimate
from ..parameters import as_count, as_given
from ..policies.base import Policy
from ..simulation.requests import job_for
from ..simulation.result import Result
from ..simulation.simulating import perform
from ..simulation.trial_search import names_a_winner
from ..stopping.base import Rule
from ..stopping.figures import columns, quantile_of
from ..stopping.trial import OUTCOMES, Trial
from ..stopping.trial_parts import rule_beside

QUARTILES = {"size_p25": 0.25, "size_median": 0.5, "size_p75": 0.75}
_UNDEFINED = Estimate(np.nan, np.nan)


def characteristics(
    policy: Policy,
    scenarios: Mapping[Any, Arms],
    stop: Rule | None = None,
    *,
    horizon: int | float,
    runs: int | float = 10_000,
    key: Any = 1,
    feedback: Feedback | None = None,
    control: int | None = None,
    names: Sequence[str] | None = None,
    method: str | None = None,
    engine: str = "auto",
    progress: bool | Progress = False,
) -> pd.DataFrame:
    """A row for each scenario: error rates, sample sizes, and the fate of each arm.

    Each figure is followed by its standard error, in a column that ends in `_stderr`.

    Args:
        policy: A `Trial`, or any policy.
        scenarios: The true arms of each scenario, under its name.
        stop: The rule of a policy that is no trial. Without one it runs to the horizon.
        horizon: The most patients in a run.
        runs: The runs of each scenario.
        key: An integer or a JAX key. The default is not that of `calibrate`, so the runs are fresh.
        feedback: As in `simulate`.
        control: The arm from which `bias` and `rmse` measure differences. By default it is the
            trial's first control, or else arm 0.
        names: The arms' names in the columns, in place of their numbers.
        method: As in `simulate`.
        engine: As in `simulate`.
        progress: As in `simulate`.
    """
    options: Any = {"horizon": horizon, "runs": runs, "key": key, "feedback": feedback}
    jobs = scenario_jobs(policy, scenarios, stop, method=method, engine=engine, **options)
    n_arms = next(iter(jobs.values())).arms.n_arms
    labels = [str(name) for name in (range(n_arms) if names is None else names)]
    if not len(labels) == len(set(labels)) == n_arms:
        raise ValueError(f"names must be {n_arms} different names, not {names!r:.200}")
    if control is not None and (control := as_count(control, "control", 0)) >= n_arms:
        raise ValueError(f"control must be an arm, from 0 to {n_arms - 1}, not {control}")
    return table_of(policy, played(jobs, progress), labels, control)


def scenario_jobs(
    policy: Policy, scenarios: Mapping[Any, Arms], stop: Rule | None, horizon: Any, **options: Any
) -> dict[Any, Job]:
    """All are checked before any is played."""
    if not (isinstance(scenarios, Mapping) and scenarios):
        raise TypeError(
            f'scenarios must map names to arms, as in {{"null": arms}}, not {scenarios!r:.80}'
        )
    jobs, stop = {}, rule_beside(policy, None, True) if stop is None else stop
    for name, arms in scenarios.items():
        try:
            job = job_for(
                policy, arms, horizon=horizon, save_at=[], observe="mean", stop=stop, **options
            )
        except ValueError as error:
            raise ValueError(f"scenario {name!r:.80}: {error}") from error
        if job.shape or job.is_traced:
            raise ValueError(
                f"scenario {name!r:.80}: characteristics takes one design on one set of arms, "
                f"outside jit, not a grid of shape {job.shape}; a value for each look needs ByLook"
            )
        job.check_assumptions()
        jobs[name] = job
    if len(sizes := {job.arms.n_arms for job in jobs.values()}) > 1:
        raise ValueError(f"all scenarios need one number of arms, not {sorted(sizes)}")
    return jobs


def played(jobs: Mapping[Any, Job], progress: bool | Progress | None) -> dict[Any, Result]:
    with reporting(progress, sum(job.size * job.horizon for job in jobs.values())) as bar:
        return {name: perform(job, bar) for name, job in jobs.items()}


def table_of(
    policy: Policy, results: Mapping[Any, Result], names: Sequence[str], control: int | None = None
) -> pd.DataFrame:
    if control is None:
        control = (policy.control or 0) if isinstance(policy, Trial) else 0
    rows = [columns(dict(_figures(policy, x, names, control))) for x in results.values()]
    index = pd.Index(list(results), name="scenario", tupleize_cols=False)
    return pd.DataFrame(rows, index).astype(float)


def is_null(policy: Policy, means: np.ndarray) -> bool:
    """Whether any winner is false: no arm beats the control, or with none, no one arm is best."""
    best = means == means.max()
    control = policy.control if isinstance(policy, Trial) else None
    return bool(best.sum() > 1 if control is None else best[control])


def _figures(
    policy: Policy, result: Result, names: Sequence[str], control: int
) -> Iterator[tuple[str, Estimate]]:
    means = np.asarray(as_given(result.arm_means), float)
    wins = _mean(names_a_winner(policy, result) if isinstance(policy, Trial) else result.stopped)
    yield "type_1_error", wins if is_null(policy, means) else _UNDEFINED
    yield "power", _UNDEFINED if is_null(policy, means) else wins
    for outcome in (*OUTCOMES[1:], OUTCOMES[0]):
        yield outcome, _mean(result.outcome_code == OUTCOMES.index(outcome))
    yield "correct", _mean(result.correct)
    yield "size_mean", _mean(result.stopped_at)
    for name, level in QUARTILES.items():
        yield name, quantile_of(result.stopped_at[None], level)
    yield "regret", _mean(result.regret[:, -1])

    errors = np.asarray(result.observed["mean"][:, -1], float) - means
    errors = errors[np.arange(len(errors)), result.recommended] - errors[:, control]
    errors = errors[(result.recommended != control) & np.isfinite(errors)]
    squares = _mean(errors**2)
    yield "bias", _mean(errors)
    yield "rmse", Estimate(root := squares.mean**0.5, squares.stderr / (2 * root or 1))

    for arm, name in enumerate(names):
        yield f"patients[{name}]", _mean(result.pulls[:, arm])
        if result.active is not None:
            yield f"dropped[{name}]", _mean(~result.active[:, arm])
        yield f"recommended[{name}]", _mean(result.recommended == arm)


def _mean(values: Any) -> Estimate:
    return Estimate.over_runs(np.asarray(values), 0) if len(values) else _UNDEFINED
