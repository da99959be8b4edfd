"""`simulate`."""

import dataclasses
import math
import warnings
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from ..arms.base import Arms
from ..numerics import backend
from ..parameters import in_trace, is_valid, map_cells
from ..policies.base import Policy
from . import tiles
from .driver import Report, drive
from .job import Job, LaneSource, Outcome
from .progress import reporting
from .result import Result


def simulate(
    policy: Policy,
    arms: Arms,
    *,
    horizon: int | float,
    runs: int | float = 1,
    key: Any = 0,
    save_at: Sequence[int] | np.ndarray | None = None,
    trace: bool = False,
    method: str = "step",
    progress: bool | Report = False,
) -> Result:
    """Play a policy on arms, in many independent runs.

    The batch shapes of the policy's and the arms' parameters broadcast into a grid. The n-th reward
    of an arm depends only on the key, the instance, the run, the arm and n, so all policies meet
    the same luck. Inside `jit` or `vmap`, where nothing can raise, an invalid value gives NaN.

    Args:
        policy: Any `Policy`.
        arms: Any arm family.
        horizon: The rounds in each run.
        runs: The runs for each cell of the grid.
        key: An integer or a JAX key.
        save_at: The rounds at which to save regret and reward. They are sorted, and the horizon
            is added. The default is about 100 that plot well on linear and log axes.
        trace: Keep every round's arm and reward as well.
        method: "leap" takes each stretch of certain pulls in one draw, which reaches horizon 1e12.
            Its runs match stepping's in law, and not draw for draw.
        progress: True draws a bar. A function is called with each number of rounds played.
    """
    job = Job.checked(
        policy,
        arms,
        horizon=horizon,
        runs=runs,
        key=key,
        save_at=save_at,
        trace=trace,
        method=method,
    )
    if in_trace((policy, arms, job.key)):
        if method == "leap":
            raise ValueError('method="leap" needs 64-bit types, so call it outside jit and vmap')
        return _shaped(job, _play_in_trace(job))
    policy.review(arms)
    with reporting(progress, job.size * job.horizon) as report:
        return perform(job, report)


def perform(job: Job, report: Report = lambda rounds: None, width: int | None = None) -> Result:
    """The result of a concrete job, at a fixed tile width if one is given."""
    outcome = drive(job, report, width)
    name = type(job.policy).__name__
    if (outcome.pulls.sum(axis=-1) != job.horizon).any():
        raise ValueError(
            f"{name} chose no valid arm in some round: an index was NaN, "
            f"or the arm was outside 0 to {job.arms.n_arms - 1}"
        )
    if not np.isfinite(outcome.reward[:, -1]).all():
        warnings.warn("some rewards or their sums overflowed; enable float64", stacklevel=3)
    if failures := int(outcome.unconverged.sum(dtype=np.int64)):
        message = f"{name}: {failures:,} solves did not converge; see result.unconverged"
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    return _shaped(job, jax.device_put(outcome._replace(pulls=None))._replace(pulls=outcome.pulls))


def _shaped(job: Job, outcome: Outcome) -> Result:
    lanes = (*job.shape, job.runs)
    return Result(job.save_at, *jax.tree.map(lambda x: x.reshape(lanes + x.shape[1:]), outcome))


def _play_in_trace(job: Job) -> Outcome:
    """The same tiles as `drive` plays, as one computation with no help from the host."""
    arrays, rest = eqx.partition((job.policy, job.arms), eqx.is_inexact_array)
    policy, arms = eqx.combine(_not_differentiable(arrays), rest)
    source, stops = LaneSource(dataclasses.replace(job, policy=policy, arms=arms)), job.stops
    one_device = tuple(backend.devices()[:1])
    tiling = tiles.choose_tiling(source.setting, job.horizon, job.size, devices=one_device)
    tiling = tiling._replace(tiles=math.ceil(job.size / tiling.width))
    lanes = source.take(np.arange(job.size), tiling.lanes)
    schedule = (np.int32(0), stops.astype(np.int32), np.int32(len(stops) - 1))
    seen = _play_lanes(tiling, source.shared, lanes, job.key, job.horizon, schedule, job.trace)
    saved, pulls, unconverged = jax.tree.map(lambda x: x[: job.size], seen)

    valid = map_cells(lambda p, a: is_valid((p, a), p.requirements(a.hull)), policy, arms)
    valid = jnp.repeat(valid.ravel(), job.runs) & (pulls.sum(axis=-1) == job.horizon)
    columns = np.searchsorted(stops, job.save_at)
    regret, reward = (jnp.where(valid[:, None], x[:, columns], jnp.nan) for x in saved[:2])
    return Outcome(regret, reward, pulls, unconverged, saved.last)


@eqx.filter_jit
def _play_lanes(
    tiling: tiles.Tiling,
    shared: Any,
    lanes: tiles.Lanes,
    key: Any,
    horizon: int,
    schedule: Any,
    trace: bool,
) -> Any:
    runs = tiles.begin(tiling, shared, lanes, key, horizon)
    return tiles.advance(tiling, shared, lanes.own, runs, schedule, trace)[1:]


@jax.custom_jvp
def _not_differentiable(parameters: Any) -> Any:
    return parameters


@_not_differentiable.defjvp
def _refuse_derivative(primals: Any, tangents: Any) -> Any:
    raise TypeError(
        "simulate cannot be differentiated: the derivative through an argmax is a misleading "
        "zero. Use expected_regret, sensitivity, exact_regret or fluid_regret."
    )
