"""Several policies on the same rewards, averaged over instances with any numbers of arms."""

import contextlib
import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import models
from ..analysis.averages import Sampling
from ..arms.gaps import exact_gaps
from ..arms.null import pooled
from ..engine.execution.executor import Block, Task, execute
from ..engine.execution.job import Job
from ..engine.execution.progress import Progress
from ..engine.execution.tiles import Tiling, choose_tiling, cores
from ..files.groups import InstanceGroup
from ..files.rescaling import reward_range
from ..numerics.estimates import Estimate, RunningEstimate
from ..policies.base import Policy
from ..simulation.calibration import calibrated, calibrating
from ..simulation.requests import job_for
from ..simulation.simulating import require_valid_runs, warn_of_failures
from ..simulation.trial_search import calibrated_trial, names_a_winner
from ..stopping.figures import mean_of
from ..stopping.trial import OUTCOMES, Trial
from ..stopping.trial_parts import TrialRule, as_played, rule_beside
from ..theory.divergences import lower_bound

MAX_RUNS = 10**8  # of all policies and instances together; each keeps its final regret
_FALSE_WINNERS = 500  # that a calibration meets, which sets its rate to within 4.5% of itself
_LOSSES = ("regret", "regret_if_shipped", "difference")

Jobs = dict[str, list[Job]]
"""For each policy, the jobs that play every instance, in the order of the groups."""

Ranking = dict[str, dict[str, Estimate]]
"""For each policy, best first, its figures by name."""


class Average(NamedTuple):
    """One policy's regret, averaged over runs and instances, and how each of its runs ended."""

    t: np.ndarray  # [C]
    mean: np.ndarray  # [C]
    stderr: np.ndarray  # [C]; from the noise of the runs, with the instances held fixed
    final: np.ndarray  # [instances, runs]: the regret at the horizon
    # Likewise, with a stopping rule.
    stopped: Any = None
    correct: Any = None
    stopped_at: Any = None
    largest: Any = None  # of its statistic
    simple_regret: Any = None
    outcome_code: Any = None
    declared: Any = None  # whether it declared a winner, which among equal arms is a false one

    @property
    def losses(self) -> dict[str, np.ndarray]:
        """Each run's regret, and with a stopping rule its regret if shipped, as in `Result`."""
        if self.stopped is None:
            return {"regret": self.final}
        later = (self.t[-1] - self.stopped_at) * self.simple_regret
        return {"regret": self.final, "regret_if_shipped": self.final + later}

    @property
    def ranked_by(self) -> str:
        return "regret" if self.stopped is None else "regret_if_shipped"

    @property
    def freedom(self) -> int:
        """The degrees of freedom behind `stderr`, pooled over the instances."""
        return self.final.size - len(self.final)


def ranking(results: Mapping[str, Average]) -> Ranking:
    """Each policy's figures, as in `summarize` over the instances and against the best."""
    first = next(iter(results.values()))
    losses, (instances, runs) = {name: x.losses for name, x in results.items()}, first.final.shape
    names = sorted(results, key=lambda name: losses[name][first.ranked_by].mean(dtype=float))

    def stacked(field: str) -> np.ndarray:
        return np.concatenate([getattr(results[name], field) for name in names])

    has_rule = first.stopped is not None
    stops = [stacked(field) for field in ("stopped", "correct", "stopped_at") if has_rule]
    policy, instance = np.divmod(np.arange(len(names) * instances), instances)
    sampling = Sampling(np.broadcast_to(True, (len(policy), runs)), instance)
    ranked = np.concatenate([losses[name][first.ranked_by] for name in names])
    found = sampling.summary(policy, ranked, np.zeros(len(names), int), stops)
    if has_rule:
        found = sampling.summary(policy, stacked("final")) | {
            first.ranked_by if name == "regret" else name: x for name, x in found.items()
        }
    return {
        name: {figure: Estimate(mean[row], stderr[row]) for figure, (mean, stderr) in found.items()}
        for row, name in enumerate(names)
    }


def plan(
    policies: Mapping[str, Policy], groups: Sequence[InstanceGroup], *, runs: int, **options: Any
) -> Jobs:
    """Checked jobs for each policy, so that any refusal comes before any work."""
    require_few_runs(runs * len(policies) * sum(len(group.numbers) for group in groups))
    options |= {"runs": runs, "in_blocks": True}
    stop, trials = options.pop("stop", None), has_trials(policies)

    def checked(name: str, group: InstanceGroup) -> Job:
        try:
            rule = rule_beside(policies[name], stop, trials)
            job = job_for(policies[name], group.arms, instances=group.numbers, stop=rule, **options)
            # Tracing may refuse it too. The others are traced later, while earlier ones play.
            if group is groups[0] or group is groups[-1]:
                _ = job.trace_info
        except (TypeError, ValueError) as error:
            raise ValueError(f"{name}: {error}") from None
        job.check_assumptions()
        return job

    return {name: [checked(name, group) for group in groups] for name in policies}


def has_trials(policies: Mapping[str, Policy]) -> bool:
    return any(isinstance(policy, Trial) for policy in policies.values())


def trial_of(job: Job) -> Trial | None:
    return job.rule.trial if isinstance(job.rule, TrialRule) else None


def require_few_runs(total: int) -> None:
    if total > MAX_RUNS:
        raise ValueError(
            f"that is {total:,} runs over all policies and instances, and the limit is "
            f"{MAX_RUNS:,}; ask for fewer runs, or use a sweep"
        )


def rounds_in(jobs: Jobs) -> int:
    return sum(job.size * job.horizon for each in jobs.values() for job in each)


def averages(jobs: Jobs, progress: Progress) -> dict[str, Average]:
    return averages_of([jobs], progress)[0]


def averages_of(plans: Sequence[Jobs], progress: Progress) -> list[dict[str, Average]]:
    """Of several plans for the same policies. Those on the same shapes share one program."""
    sums = [{name: [_Sums(name, job) for job in x[name]] for name in x} for x in plans]

    count = sum(map(len, plans[0].values()))

    def tasks() -> Iterator[Task]:
        for name in plans[0]:
            tilings: dict[Any, Tiling] = {}
            for each in (each for plan in sums for each in plan.get(name, ())):
                if (kind := each.job.trace_info.identity) not in tilings:
                    tilings[kind] = choose_tiling(each.job, jobs=max(count // cores(), 1))
                yield Task(each.job, tiling=tilings[kind], tag=each)

    with contextlib.closing(execute(tasks())) as blocks:
        for block in blocks:
            progress(block.rounds)
            if block.finished:
                block.task.tag.add(block)
    return [{name: _average(name, parts) for name, parts in plan.items()} for plan in sums]


def _average(name: str, sums: Sequence["_Sums"]) -> Average:
    job, by_block = sums[0].job, (values for each in sums for values in each.finals)
    final, *ends = (np.concatenate(x).reshape(-1, job.runs) for x in zip(*by_block, strict=True))
    unconverged = [each.unconverged for each in sums]
    warn_of_failures(unconverged, f"{name}: ", "unconverged in a sweep's results")
    parts = [each.regret.estimate.summed(weight=1 / len(final)) for each in sums]
    return Average(job.save_at, *Estimate.total(parts), final, *ends)


class _Sums:
    """One job's finished blocks, added in the order of their lanes so that rounding repeats."""

    def __init__(self, name: str, job: Job) -> None:
        self.name, self.job = name, job
        self.finals: list[list[np.ndarray]] = []  # for each block, the last fields of `Average`
        self.regret = RunningEstimate(job.size // job.runs, len(job.save_at))
        self.unconverged = 0  # over all runs
        self._added, self._early = 0, dict[int, Block]()

    def add(self, block: Block) -> None:
        require_valid_runs(self.job, block.report, self.name)
        self._early[block.lanes[0]] = block._replace(runs=None)
        while self._added in self._early:
            block = self._early.pop(self._added)
            lanes, (saved, _, final) = block.lanes, block.report
            self.regret.add(lanes // self.job.runs, saved.regret)
            self.finals.append([saved.regret[:, -1].copy()])
            if (ends := final.verdict) is not None:
                self.finals[-1] += ends.stopped, ends.correct, ends.stopped_at
                self.finals[-1] += final.largest, ends.simple_regret, ends.outcome_code
                trial = trial_of(self.job)
                self.finals[-1].append(names_a_winner(trial, ends) if trial else ends.stopped)
            self._added = lanes[-1] + 1
            self.unconverged += int(final.unconverged.sum())


def applicable_bound(
    policies: Sequence[Policy], groups: Sequence[InstanceGroup], horizon: int
) -> float | None:
    """The mean constant before log T in the lower bound, where it says something of these runs.

    It is for the Bernoulli model on coins, and otherwise for all laws on the rewards' range, which
    binds no policy that assumes another model. It is asymptotic, so it is dropped where it asks
    more of some instance at this horizon than uniform play loses.
    """
    model: models.Model = models.Bernoulli()
    if not all(group.arms.are_coins for group in groups):
        low, high = reward_range(groups)
        if not (0 < high - low < math.inf and not any(p.assumptions.parametric for p in policies)):
            return None
        model = models.Bounded(*((0, 1) if low >= 0 and high <= 1 else (low, high)))
    constants = []
    for group in groups:
        try:
            constants.append(np.asarray(lower_bound(group.arms, model), float))
        except NotImplementedError:  # a user's family, whose laws are unknown
            return None
        uniform = horizon * exact_gaps(group.arms).mean(axis=-1)
        if not np.all((constants[-1] == 0) | (constants[-1] * math.log(horizon) <= uniform)):
            return None
    constant = float(np.concatenate(constants).mean())
    return constant if constant * math.log(horizon) > 0 else None


def on_null_arms(jobs: Jobs) -> Jobs:
    """Of the instances that have several arms, since a single arm is never a false winner."""
    nulls: Jobs = {}
    for name, each in jobs.items():
        for job in (job for job in each if job.arms.n_arms > 1):
            nulls.setdefault(name, []).append(dataclasses.replace(job, arms=pooled(job.arms)))
    return nulls


def calibrations(jobs: Jobs, rate: float) -> Jobs:
    """On other rewards than any seed's, so that the rate which is then reported is a fresh one."""
    if not (nulls := on_null_arms(jobs)):
        raise ValueError("--false-winners needs at least two arms")
    instances = sum(math.prod(job.shape) for job in next(iter(nulls.values())))

    def of(job: Job) -> Job:
        runs = max(job.runs, math.ceil(_FALSE_WINNERS / rate / instances))
        key = ~job.key[0], job.key[1]
        return calibrating(dataclasses.replace(job, runs=runs, key=key), rate)

    planned = {name: list(map(of, each)) for name, each in nulls.items()}
    require_few_runs(sum(job.size for each in planned.values() for job in each))
    return planned


def with_calibrated_rules(jobs: Jobs, planned: Jobs, rate: float, progress: Progress) -> Jobs:
    """Each policy gets one rule, which meets the rate on average over the instances."""

    def with_trial(jobs: Sequence[Job], trial: Trial) -> list[Job]:
        policy, rule = as_played(trial, None)
        return [dataclasses.replace(job, policy=policy, rule=rule) for job in jobs]

    def searched(name: str, trial: Trial) -> Trial:
        def rate_of(trial: Trial) -> np.ndarray:
            return averages({name: with_trial(planned[name], trial)}, progress)[
                name
            ].declared.mean()

        runs = sum(job.size for job in planned[name])
        return calibrated_trial(trial, rate_of, rate, runs, planned[name][-1].arms.n_arms)

    def fitted(name: str) -> list[Job]:
        try:
            if trial := trial_of(jobs[name][0]):
                return with_trial(jobs[name], searched(name, trial))
            given: Any = jobs[name][0].rule
            rule = calibrated(given, nulls[name].largest.ravel(), rate)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
        return [dataclasses.replace(job, rule=rule) for job in jobs[name]]

    nulls = averages({name: x for name, x in planned.items() if not trial_of(x[0])}, progress)
    return jobs | {name: fitted(name) for name in planned}


def outcomes(result: Average, trial: Trial) -> dict[str, Estimate]:
    """The shares of a trial's runs that end in each way, and in which its control is beaten."""
    found = {name: mean_of(result.outcome_code == code) for code, name in enumerate(OUTCOMES)}
    found["horizon"] = found.pop("horizon")
    return found | ({} if trial.control is None else {"control_beaten": mean_of(result.declared)})


def judged(summary: Mapping[str, Estimate], null: Average | None) -> dict[str, Estimate]:
    """The figures of a policy's stopping rule."""
    found = {name: x for name, x in summary.items() if name not in _LOSSES}
    found["rounds_p90"] = Estimate(int(found["rounds_p90"].mean), found["rounds_p90"].stderr)
    return found | {"false_winners": mean_of(null.declared) if null else Estimate(0.0, 0.0)}
