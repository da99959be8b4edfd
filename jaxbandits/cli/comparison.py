"""Several policies on the same luck, averaged over instances with any numbers of arms."""

import concurrent.futures
import dataclasses
import math
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import numpy as np

from .. import models
from ..arms.discrete import Bernoulli
from ..engine.driver import Report, cores, in_threads
from ..engine.job import Job
from ..engine.result import Estimate
from ..engine.simulation import perform
from ..files.rescaling import assumes_unit_range, reward_range
from ..files.tables import InstanceGroup
from ..parameters import split_cells
from ..policies.base import Policy
from ..policies.rescaled import Rescaled
from ..theory.divergences import lower_bound

MAX_RUNS = 10**8  # of all policies and instances together; each keeps its final regret
PART_VALUES = 2**22  # saved regrets and pulls that one thread holds at a time
_MAX_THREADS = 8


class Average(NamedTuple):
    """One policy's regret, averaged over runs and instances."""

    t: np.ndarray  # [C]
    mean: np.ndarray  # [C]
    stderr: np.ndarray  # [C]; from the luck of the runs, with the instances held fixed
    final: np.ndarray  # [instances, runs]: the regret at the horizon

    def difference(self, other: "Average") -> Estimate:
        """The final regret less another's, run by run."""
        each = Estimate.over_runs(self.final - other.final, axis=-1)
        return Estimate(each.mean.mean(), np.sqrt(np.sum(each.stderr**2)) / len(self.final))


def plan(
    policies: Mapping[str, Policy], groups: Sequence[InstanceGroup], *, runs: int, **options: Any
) -> dict[str, list[Job]]:
    """A checked job for each policy and group, so that any refusal comes before any work."""
    total = runs * len(policies) * sum(len(group.numbers) for group in groups)
    if total > MAX_RUNS:
        raise ValueError(
            f"that is {total:,} runs over all policies and instances, and the limit is "
            f"{MAX_RUNS:,}; ask for fewer runs, or use a sweep"
        )

    def checked(name: str, group: InstanceGroup) -> Job:
        try:
            job = Job.checked(policies[name], group.arms, instances=group.numbers, **options)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
        policies[name].review(group.arms)
        return dataclasses.replace(job, runs=runs)  # it is played in parts, so any size fits

    return {name: [checked(name, group) for group in groups] for name in policies}


def averages(jobs: Mapping[str, list[Job]], report: Report) -> dict[str, Average]:
    """Play the jobs. Several go at once, so that one compiles while another runs."""
    tasks = [(name, job) for name in jobs for job in jobs[name]]
    sums: dict[int, _Sums] = {}

    def play(task: int, cancelled: threading.Event) -> None:
        def heed(rounds: int) -> None:
            if cancelled.is_set():
                raise concurrent.futures.CancelledError
            report(rounds)

        sums[task] = _joined([_sums(block, heed) for block in _blocks(tasks[task][1])])

    in_threads(play, range(len(tasks)), min(cores(), _MAX_THREADS))

    def average(name: str) -> Average:
        mean, variance, final = _joined([sums.pop(i) for i, t in enumerate(tasks) if t[0] == name])
        count = len(final)
        return Average(jobs[name][0].save_at, mean / count, np.sqrt(variance) / count, final)

    return {name: average(name) for name in jobs}


class _Sums(NamedTuple):
    """Sums over instances. Instances are independent, so the variances of their means add."""

    mean: np.ndarray
    variance: np.ndarray
    final: np.ndarray


def _joined(parts: list[_Sums]) -> _Sums:
    means, variances, finals = zip(*parts, strict=True)
    return _Sums(np.sum(means, axis=0), np.sum(variances, axis=0), np.concatenate(finals))


def _lanes_in_part(job: Job) -> int:
    return max(PART_VALUES // (len(job.save_at) + job.arms.n_arms), 1)


def _even_split(count: int, most: int) -> list[np.ndarray]:
    return np.array_split(np.arange(count), math.ceil(count / max(most, 1)))


def _blocks(job: Job) -> Iterator[Job]:
    """The job, a few instances at a time."""
    for cells in _even_split(job.shape[0], _lanes_in_part(job) // job.runs):
        arms = eqx.combine(*split_cells(job.arms, job.shape, cells))
        yield dataclasses.replace(job, arms=arms, instances=np.asarray(job.instances)[cells])


def _sums(job: Job, report: Report) -> _Sums:
    origin: Any = None
    total, squares, finals = np.zeros(()), np.zeros(()), []
    for runs in _even_split(job.runs, _lanes_in_part(job)):
        part = dataclasses.replace(job, runs=len(runs), first_run=int(runs[0]))
        regret = np.asarray(perform(part, report).regret)
        # Measured from the first run, so that equal runs have a variance of exactly 0.
        origin = regret[:, :1].astype(float) if origin is None else origin
        total = total + (regret - origin).sum(axis=1)
        squares = squares + np.square(regret - origin).sum(axis=1)
        finals.append(regret[..., -1].copy())
    spread = (squares - total**2 / job.runs) / (job.runs - 1 or math.nan)
    mean = origin[:, 0] + total / job.runs
    return _Sums(mean.sum(axis=0), spread.sum(axis=0) / job.runs, np.concatenate(finals, axis=1))


def applicable_bound(
    policies: Sequence[Policy], groups: Sequence[InstanceGroup], horizon: int
) -> float | None:
    """The mean constant before log T in the lower bound, where it says something of these runs.

    It is for the Bernoulli model on coins, and otherwise for all laws on the rewards' range, which
    binds no policy that assumes another model. It is asymptotic, so it is dropped where it asks
    more of some instance at this horizon than uniform play loses.
    """
    model: models.Model = models.Bernoulli()
    if not isinstance(groups[0].arms, Bernoulli):
        low, high = reward_range(groups)
        if low == high or not all(map(_assumes_only_a_range, policies)):
            return None
        model = models.Bounded(*((0, 1) if low >= 0 and high <= 1 else (low, high)))
    constants = []
    for group in groups:
        constants.append(np.asarray(lower_bound(group.arms, model), float))
        means = np.asarray(group.arms.means, float)
        uniform = horizon * (means.max(axis=-1) - means.mean(axis=-1))
        if not np.all((constants[-1] == 0) | (constants[-1] * math.log(horizon) <= uniform)):
            return None
    constant = float(np.concatenate(constants).mean())
    return constant if constant * math.log(horizon) > 0 else None


def _assumes_only_a_range(policy: Policy) -> bool:
    while isinstance(policy, Rescaled):
        policy = policy.policy
    model = getattr(policy, "model", None)
    return model is None or assumes_unit_range(policy) or isinstance(model, models.Bounded)
