"""Each arm's index and confidence interval through one run."""

import dataclasses
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..arms.base import Arms
from ..engine.execution.collecting import collect
from ..engine.loop.outcomes import Final
from ..engine.loop.run import Observer, Play, Report, RequiredStats, Run, Setting, View
from ..parameters import as_count, batch_shape, in_trace
from ..policies.base import Memory, Policy, Round, for_formulas, refuse
from ..policies.bayes_ucb import BayesUCB
from ..policies.elimination import SuccessiveElimination
from ..policies.gittins import Gittins
from ..policies.imed import IMED
from ..policies.index import IndexPolicy, Stats
from ..policies.klucb import KLUCB
from ..policies.robust import RobustUCB
from ..policies.wrapper import Wrapper, steps_as_learner, units_of
from .requests import job_for
from .simulating import require_valid_runs

MAX_CELLS = 20_000_000  # rounds times arms
_NEEDS = "record_indices needs a policy with an index"


class Recording(eqx.Module):
    """One run, as NumPy arrays. Row t is what the policy knew after t rounds, as it chose."""

    t: np.ndarray  # [T]: 0 to T - 1
    arm: np.ndarray  # [T]: the arm then chosen
    reward: np.ndarray  # [T]: what it paid
    pulls: np.ndarray  # [T, K]
    mean: np.ndarray  # [T, K]: NaN before the arm's first pull
    index: np.ndarray  # [T, K]: before the first pull, inf, or for IMED -inf
    lower: np.ndarray  # [T, K]
    upper: np.ndarray  # [T, K]
    active: np.ndarray  # [T, K]: False once the arm is eliminated


def record_indices(policy: Policy, arms: Arms, *, horizon: int | float, key: Any = 0) -> Recording:
    """Play the first run of `simulate`, and keep each arm's index and interval in every round.

    The interval's upper end is the index. For `KLUCB`, `BayesUCB` and `RobustUCB` its lower end is
    the same construction on the other side; for any other `IndexPolicy` it is as far below the
    mean as the index is above. `SuccessiveElimination` has mean ± radius. `IMED` pulls its
    smallest index and has no interval, so both ends are NaN. `Rescaled` is undone.

    Args:
        policy: One of those policies, with no grid of parameters.
        arms: A single instance.
        horizon: The rounds to play.
        key: An integer or a JAX key.
    """
    if in_trace((policy, arms, key)):
        raise TypeError("record_indices returns NumPy arrays, so it cannot run inside jit or vmap")
    if shape := batch_shape((policy, arms)):
        raise ValueError(f"record_indices follows one run, not a grid of shape {shape}")
    horizon = as_count(horizon, "horizon")
    if isinstance(arms, Arms) and horizon * arms.n_arms > MAX_CELLS:
        raise ValueError(
            f"record_indices keeps horizon × arms values, {horizon * arms.n_arms:,} here, "
            f"and the limit is {MAX_CELLS:,}"
        )
    job = job_for(policy, arms, horizon=horizon, key=key, save_at=[horizon])
    job.check_assumptions()
    report = collect(dataclasses.replace(job, observer=_Intervals()))
    require_valid_runs(job, report, type(policy).__name__)
    (arm, reward), (lower, upper, index, active) = jax.tree.map(lambda x: x[0], report.traced)

    pulled = arm[:, None] == np.arange(arms.n_arms)
    pulls, total = _sums_before(pulled), _sums_before(np.where(pulled, reward[:, None], 0.0), float)
    mean = np.where(pulls > 0, total / np.maximum(pulls, 1), np.nan)
    if index is None:
        index, lower = upper, np.where(pulls > 0, lower, -np.inf)
    active = np.ones(pulls.shape, bool) if active is None else active
    return Recording(np.arange(horizon), arm, reward, pulls, mean, index, lower, upper, active)


class Interval(NamedTuple):
    """Where a policy places each arm's mean. All are [K]."""

    lower: Array
    upper: Array
    index: Array | None = None  # type: ignore[assignment]  # if it is not `upper`
    active: Array | None = None  # if arms can be dropped


def _interval(policy: Any, memory: Memory, now: Round) -> Interval:
    """A subclass's own scores are used, so each class here serves its subclasses too."""
    if isinstance(policy, Wrapper) and (units := units_of(policy)):
        found, (zero, step) = _interval(policy.policy, policy.inner_memory(memory), now), units
        return found._replace(lower=zero + step * found.lower, upper=zero + step * found.upper)
    if isinstance(policy, SuccessiveElimination):
        mean, radius = memory.tally.mean, policy.radius(memory.tally, now.horizon)
        return Interval(mean - radius, mean + radius, active=policy.select(memory, now)[0].active)
    if not isinstance(policy, IndexPolicy | KLUCB | RobustUCB | IMED | Gittins):
        refuse(policy, TypeError, _NEEDS)
    scores = policy.scores(memory, now := for_formulas(now))[1]
    match policy:
        case IMED():
            return Interval(jnp.full_like(scores, jnp.nan), jnp.full_like(scores, jnp.nan), -scores)
        case Gittins():
            return Interval(jnp.full_like(scores, jnp.nan), jnp.full_like(scores, jnp.nan), scores)
        case KLUCB():
            return Interval(policy.model.lower(memory, policy.level_in(memory, now)), scores)
        case RobustUCB():
            return Interval(policy.interval(memory, now)[0], scores)
        case BayesUCB():
            stats = Stats.of(memory, now)
            return Interval(1 - policy.index(stats._replace(mean=1 - stats.mean)), scores)
    return Interval(2 * memory.mean - scores, scores)


class _Intervals(Observer):
    """Its notes are the intervals from which the last arm was chosen."""

    def takes_notes(self, required: RequiredStats) -> bool:
        return True

    @property
    def traces(self) -> bool:
        return True

    def _of(self, policy: Policy, state: Any) -> Interval:
        if not steps_as_learner(policy):
            refuse(policy, TypeError, _NEEDS)
        return _interval(policy, state.memory, state.round)

    def start(self, setting: Setting, state: Any) -> Interval:
        return jax.tree.map(jnp.zeros_like, jax.eval_shape(lambda: self._of(setting.policy, state)))

    def note(self, setting: Setting, before: Run, after: Run, play: Play, t: Any) -> Interval:
        return self._of(setting.policy, before.state)

    def report(self, run: View) -> Report:
        return Report(None, (run.last, run.notes), Final.of(run))


def _sums_before(values: np.ndarray, dtype: type = np.int64) -> np.ndarray:
    sums: np.ndarray = np.zeros(values.shape, dtype)
    np.cumsum(values[:-1], axis=0, dtype=dtype, out=sums[1:])
    return sums
