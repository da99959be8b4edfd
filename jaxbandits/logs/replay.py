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
from ..parameters import widened
from ..policies.base import Policy
from ..simulation.requests import job_for
from ..simulation.simulating import require_valid_runs

MAX_STEPS = 10**7  # rounds times arms
MAX_LEAPS = 10**5  # batches times arms
_LEAP_COST = 30  # in rounds
_TIES = 1e-9  # logs with the same statistic may round apart


class TooLong(ValueError):
    """The replays would pass a limit."""


def replay_job(policy: Policy, log: Log, horizon: int, replays: int, key: Any) -> Job:
    """It leaps if it can, unless the batches are so small that steps are cheaper."""
    sizes, n_arms = log.batch_sizes[log.batch_sizes > 0], len(log.arms)
    can_step = horizon * n_arms <= MAX_STEPS
    can_leap = log.are_coins and len(sizes) * n_arms <= MAX_LEAPS and sizes.max() > 1

    def job(method: str) -> Job:
        is_even = (sizes[:-1] == sizes[0]).all() and sizes[-1] <= sizes[0] and horizon == log.size
        feedback = Feedback(every=sizes[0]) if is_even else Feedback(at=sizes.cumsum())
        options = {"horizon": horizon, "runs": replays, "key": key, "save_at": [log.size]}
        observe = ["pulls", "total"]
        arms = _pooled(log)
        return job_for(policy, arms, method=method, feedback=feedback, observe=observe, **options)

    if can_leap and not (can_step and log.size < _LEAP_COST * len(sizes)):
        with contextlib.suppress(ValueError):  # the policy does not leap
            return job("leap")
    if not can_step:
        raise TooLong(
            f"There is no p-value, because the log is too long to replay. The limit is "
            f"{MAX_STEPS:,} rounds times arms. On outcomes of 0 and 1 under a policy that leaps, "
            f"such as Thompson, it is {MAX_LEAPS:,} batches times arms, with any number of rounds."
        )
    return job("step")


def p_value(job: Job, model: models.Model, log: Log, progress: bool | Progress | None) -> Estimate:
    """The log counts among its replays, so that the share is never 0."""
    with reporting(progress, job.size * job.horizon) as report:
        played = collect(job, report)
    require_valid_runs(job, played, type(job.policy).__name__)
    pulls, total = (played.saved.observed[name][:, 0] for name in ("pulls", "total"))
    own = log.sums(log.stretches(1))
    rows = (np.concatenate(pair).astype(float) for pair in zip(own, (pulls, total), strict=True))
    with float64_on_host():
        seen, *replayed = np.asarray(_statistic(widened(model), *rows))
    share = (1 + np.sum(np.array(replayed) >= seen * (1 - _TIES))) / (1 + job.size)
    return Estimate(float(share), math.sqrt(share * (1 - share) / job.size))


def _pooled(log: Log) -> Arms:
    if log.are_coins:
        return Bernoulli([float(log.reward @ log.count) / log.size] * len(log.arms))
    return Empirical([np.sort(log.reward)] * len(log.arms))


@programs.jit
def _statistic(model: models.Model, pulls: Array, total: Array) -> Array:
    """Σ N kl(m, pooled mean), for each row. A model with no kl borrows one that suits its range."""
    pooled = total.sum(-1, keepdims=True) / pulls.sum(-1, keepdims=True)
    mean, pooled = jnp.broadcast_arrays(total / jnp.maximum(pulls, 1), pooled)
    if isinstance(model, models.OneParameter):
        divergence = jax.vmap(model.kl)(mean, pooled)
    elif isinstance(model, models.Bounded):
        divergence = kl.bernoulli(*(model.to_units(x).clip(0, 1) for x in (mean, pooled)))
    else:
        divergence = (mean - pooled) ** 2
    return jnp.sum(pulls * divergence, -1, where=pulls > 0)
