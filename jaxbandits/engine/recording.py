"""Each arm's index and confidence interval through one run."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from ..arms.base import Arms
from ..parameters import as_count, batch_shape, in_trace
from ..policies.base import Interval, Policy
from .collecting import collect
from .job import Job
from .outcomes import Final
from .run import Keeps, Observer, Play, Report, Run, Setting, View
from .simulation import require_valid_runs

MAX_CELLS = 20_000_000  # rounds times arms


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
    job = Job.checked(policy, arms, horizon=horizon, key=key, save_at=[horizon])
    job.review()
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


class _Intervals(Observer):
    """Its notes are the intervals from which the last arm was chosen."""

    def takes_notes(self, keeps: Keeps) -> bool:
        return True

    @property
    def traces(self) -> bool:
        return True

    def _of(self, policy: Policy, state: Any) -> Interval:
        if not policy.steps_as_learner:
            return Policy.index_interval(policy, None, state)  # which refuses
        return policy.index_interval(state.memory, state.round)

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
