"""The p-value of one planned analysis, from replaying the design on arms that are all alike."""

import contextlib
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .. import models
from ..arms.base import Arms
from ..arms.discrete import Bernoulli
from ..arms.empirical import Empirical
from ..engine.execution.collecting import collect
from ..engine.execution.job import Job
from ..engine.execution.progress import Progress, reporting
from ..engine.loop.feedback import Feedback
from ..files.logs import Log
from ..numerics import kl, programs
from ..numerics.backend import float64_on_host
from ..numerics.estimates import Estimate
from ..parameters import plays_as, widened
from ..policies.allocation import Allocation
from ..policies.base import Policy
from ..policies.exploration import ExplorationSampling
from ..policies.explore_first import RoundRobin
from ..policies.unwrapping import unwrapped
from ..simulation.requests import job_for
from ..simulation.simulating import require_valid_runs

REPLAYS = 10_000
# Past these, the replays take many minutes, and are played only if their number is given.
MAX_STEPS = 10**7  # `steps_in`
MAX_LEAPS = 10**4  # batches times arms
_INTEGRAL = 300  # the rounds that cost as much as a leap, or as finding Thompson's probabilities
_TIES = 1e-5  # logs with the same statistic may round apart


def steps_in(policy: Policy, rounds: int, n_arms: int) -> int:
    """Rounds times arms, and more if each round reads an arm's bins or integrates."""

    def cost(part: Any) -> int:
        is_tempered = isinstance(part, Allocation) and not isinstance(part.power, int)
        if is_tempered or isinstance(part, ExplorationSampling):
            return _INTEGRAL
        inner = getattr(part, "policy", None) or getattr(part, "model", None)
        return getattr(part, "bins", 1) if inner is None else cost(inner)

    return rounds * n_arms * cost(policy)


def replay_job(policy: Policy, log: Log, horizon: int, replays: int | None, key: Any) -> Job | None:
    """It leaps if it can, unless steps are cheaper. It is None if a limit is passed."""
    sizes, n_arms = log.batch_sizes[log.batch_sizes > 0], len(log.arms)
    if plays_as(unwrapped(policy).policy, [RoundRobin]):  # which learns nothing between batches
        sizes = sizes.sum(keepdims=True)
    steps, leaps = steps_in(policy, horizon, n_arms), len(sizes) * n_arms
    can_step = bool(replays) or steps <= MAX_STEPS
    can_leap = (bool(replays) or leaps <= MAX_LEAPS) and log.are_coins and sizes.max() > 1

    def job(method: str) -> Job:
        is_even = (sizes[:-1] == sizes[0]).all() and sizes[-1] <= sizes[0]
        return job_for(
            policy,
            _pooled(log),
            horizon=horizon,
            runs=replays or REPLAYS,
            key=key,
            save_at=[log.size],
            observe=["pulls", "total"],
            method=method,
            feedback=Feedback(every=sizes[0]) if is_even else Feedback(at=sizes.cumsum()),
        )

    if can_leap and not (can_step and steps < _INTEGRAL * leaps):
        with contextlib.suppress(ValueError):  # the policy does not leap
            return job("leap")
    return job("step") if can_step else None


def p_value(job: Job, model: models.Model, log: Log, progress: bool | Progress | None) -> Estimate:
    """The log counts among its replays, so that the share is never 0."""
    (seen,) = statistics(model, *log.sums(log.stretches(1)))
    as_far = np.sum(statistics(model, *replayed(job, progress)) >= seen * (1 - _TIES))
    share = float(1 + as_far) / (1 + job.size)
    return Estimate(share, math.sqrt(share * (1 - share) / job.size))


def replayed(job: Job, progress: bool | Progress | None = False) -> tuple[np.ndarray, np.ndarray]:
    """Each replay's trials and total rewards, as of the log's last round: [replays, K]."""
    with reporting(progress, job.size * job.horizon) as report:
        played = collect(job, report)
    require_valid_runs(job, played, type(job.policy).__name__)
    return played.saved.observed["pulls"][:, 0], played.saved.observed["total"][:, 0]


def _pooled(log: Log) -> Arms:
    if log.are_coins:
        return Bernoulli([float(log.reward @ log.count) / log.size] * len(log.arms))
    return Empirical([np.sort(log.reward)] * len(log.arms))


def statistics(model: models.Model, pulls: np.ndarray, total: np.ndarray) -> np.ndarray:
    """Σ N kl(m, pooled mean), for each row."""
    pooled = total.sum(-1, keepdims=True, dtype=float) / pulls.sum(-1, keepdims=True)
    mean = np.where(pulls > 0, total / np.maximum(pulls, 1), pooled)
    with float64_on_host():
        return np.sum(pulls * np.asarray(_divergence(widened(model), mean, pooled)), axis=-1)


@programs.jit
def _divergence(model: models.Model, mean: Array, pooled: Array) -> Array:
    """A model with no kl of its own borrows one that suits its range."""
    mean, pooled = jnp.broadcast_arrays(mean, pooled)
    if isinstance(model, models.OneParameter):
        return jax.vmap(model.kl)(mean, pooled)
    if isinstance(model, models.Bounded):
        return kl.bernoulli(*(model.to_units(x).clip(0, 1) for x in (mean, pooled)))
    return (mean - pooled) ** 2
