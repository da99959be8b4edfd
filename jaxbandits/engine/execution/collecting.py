"""A whole job's reports: from the executor, or under `jit` as one computation."""

import contextlib
import dataclasses
import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from ...numerics import backend
from ...parameters import is_traced
from ..loop.run import Report, Schedule
from .compiling import fixed_inputs, whole_runs
from .executor import Task, execute
from .job import Job
from .progress import Progress, ignore
from .tiles import choose_tiling


def collect(job: Job, progress: Progress = ignore) -> Report:
    """Each leaf is [*batch, runs, ...]. Outside a trace it is NumPy's, with integers as int64."""
    if job.is_traced:
        with job.precision():
            whole = _collect_in_trace(job)
            whole = whole if job.x64 else jax.tree.map(_narrowed, whole)
    else:
        whole = job.room(job.size)
        with contextlib.closing(execute([Task(job, into=whole)])) as blocks:
            for block in blocks:
                progress(block.rounds)
    return jax.tree.map(lambda x: x.reshape(*job.shape, job.runs, *x.shape[1:]), whole)


def _narrowed(values: jax.Array) -> jax.Array:
    """In the 32 bits of the caller's trace."""
    is_wide = values.dtype.itemsize == 8 and values.dtype.kind in "iuf"
    return values.astype(f"{values.dtype.kind}4") if is_wide else values


def _collect_in_trace(job: Job) -> Report:
    """The same tiles as the executor plays, with no help from the host."""
    parameters, stops = (job.policy, job.arms, job.rule), job.stops
    if is_traced(parameters):
        arrays, rest = eqx.partition(parameters, lambda x: is_traced(x) and eqx.is_inexact_array(x))
        policy, arms, rule = eqx.combine(_not_differentiable(arrays), rest)
        job = dataclasses.replace(job, policy=policy, arms=arms, rule=rule)
    tiling = choose_tiling(job, devices=tuple(backend.devices()[:1]), platform=backend.target())
    tiling = tiling._replace(tiles=math.ceil(job.size / tiling.width), slots=len(stops))
    lanes, fixed = job.take(np.arange(job.size), tiling.lanes), fixed_inputs(job)[0]
    # The last stop is both saved and rested at, as no stop follows it.
    schedule = Schedule(np.int32(0), jnp.asarray(stops, jnp.int32), np.int32(len(stops) - 1))
    report = jax.tree.map(
        lambda x: x[: job.size], whole_runs(job, tiling)((fixed, schedule), lanes)
    )
    columns = np.searchsorted(stops, job.save_at)
    return report._replace(saved=jax.tree.map(lambda x: jnp.asarray(x)[:, columns], report.saved))


@jax.custom_jvp
def _not_differentiable(parameters: Any) -> Any:
    return parameters


@_not_differentiable.defjvp
def _refuse_derivative(primals: Any, tangents: Any) -> Any:
    raise TypeError(
        "simulate cannot be differentiated: the derivative through an argmax is a misleading "
        "zero. Use expected_regret, sensitivity, exact_regret or fluid_regret."
    )
