"""`simulate`."""

import warnings
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..arms.base import Arms
from ..arms.gaps import exact_means
from ..engine.execution.collecting import collect
from ..engine.execution.job import Job
from ..engine.execution.progress import Progress, ignore, reporting
from ..engine.loop.feedback import Feedback
from ..engine.loop.outcomes import Observe
from ..engine.loop.run import Report
from ..engine.loop.stopper import Verdict
from ..models.one_parameter import noise_requirements
from ..numerics import backend
from ..numerics.estimates import numpy_for
from ..parameters import is_traced, is_valid, map_cells, with_digits
from ..policies.base import Policy
from ..policies.precision import is_too_fine
from ..stopping.base import Rule
from ..stopping.trial_parts import TrialRule
from .requests import job_for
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
    method: str | None = None,
    progress: bool | Progress = False,
    observe: Observe = None,
    engine: str = "auto",
    feedback: Feedback | None = None,
    stop: Rule | None = None,
) -> Result:
    """Play a policy on arms, in many independent runs.

    The batch shapes of the policy's and the arms' parameters broadcast into a grid. The n-th reward
    of an arm depends only on the key, the instance, the run, the arm and n, so all policies meet
    the same rewards. A job that float32 cannot rank is played in float64. Inside `jit` or `vmap`,
    where nothing can raise, an invalid value gives NaN, and so do traced arms that need float64.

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
            Its runs match stepping's in law, and not draw for draw. The default is "step", but a
            `Trial` leaps where it can.
        progress: True draws a bar. A function is called with each number of rounds played.
        observe: What else to save, in `result.observed`. List any of "pulls", "total", "mean",
            "variance", "probabilities", "weighted_mean" and "weighted_stderr", or map names to
            functions of a run, which has those attributes, `t` and the policy's `state`.
        engine: "kernel" is machine code from the package's own compiler, and "xla" plays anything
            on any device. "auto" takes the kernel wherever the program fits.
        feedback: Batches and delays; see `Feedback`. By default each reward is learnt at once.
        stop: A rule of `stopping`, which may end a run before the horizon and recommends an arm.

    Examples:
        >>> arms = jb.Bernoulli([[0.9, 0.6], [0.9, 0.8]])
        >>> result = jb.simulate(jb.RoundRobin(), arms, horizon=100, runs=8, save_at=[10])
        >>> result.regret.shape
        (2, 8, 2)
        >>> print(result.mean[:, -1].round(3))
        [15.  5.]
    """
    job = job_for(
        policy,
        arms,
        horizon=horizon,
        runs=runs,
        key=key,
        save_at=save_at,
        trace=trace,
        method=method,
        observe=observe,
        engine=engine,
        feedback=feedback,
        stop=stop,
    )
    traced = job.is_traced
    if not traced:
        job.check_assumptions()
    with reporting(not traced and progress, job.size * job.horizon) as report:
        return perform(job, report)


def perform(job: Job, progress: Progress = ignore) -> Result:
    """The result of a job whose observer is `Outcomes`."""
    report = collect(job, progress)
    saved, trace, final = report
    verdict, unconverged, name = final.verdict, final.unconverged, type(job.policy).__name__
    if is_traced(report):
        valid = _valid_cells(job)[..., None] & final.is_whole(job.horizon)
        if verdict is not None:
            valid &= verdict.recommended >= 0
            blank = Verdict(job.horizon, False, -1, False, jnp.nan, 0, False, False)
            verdict = Verdict(*(_spoilt(x, valid, y) for x, y in zip(verdict, blank, strict=True)))
        saved = jax.tree.map(lambda x: _spoilt(x, valid) if _is_float(x) else x, saved)
        regret, reward = saved[:2]
    else:
        require_valid_runs(job, report, name)
        warn_of_failures(unconverged, f"{name}: ", "result.unconverged")
        if final.has_blind_rounds:
            warn_of_blind_rounds(name)
        regret, reward = saved[:2]
        if not job.is_widened:  # or else JAX would round them to float32
            with backend.on_host():  # as an accelerator's memory may be too small for them
                regret, reward, unconverged, trace = jax.device_put(
                    (*saved[:2], unconverged, trace)
                )
    outcomes = regret, reward, final.pulls, unconverged, trace, saved.observed
    played: Any = {"arm_means": _arm_means(job), "instance_shape": job.arms.shape[:-1]}
    return Result(job.save_at, *outcomes, *(verdict or ()), **played)


def _arm_means(job: Job) -> Any:
    """For each cell, with the means that tie for the best made equal."""
    means = exact_means(job.arms)
    xp = numpy_for((means, job.gaps))
    level = xp.where(xp.asarray(job.gaps) == 0, means.max(axis=-1, keepdims=True), means)
    level = xp.broadcast_to(level, (*job.shape, job.arms.n_arms))
    if xp is jnp:
        return level
    return with_digits(level.astype(np.float64 if job.is_float64 else np.float32), level)


def require_valid_runs(job: Job, report: Report, name: str) -> None:
    final, rule = report.final, type(job.rule).__name__
    if report.saved is not None and not np.isfinite(report.saved.reward[..., -1]).all():
        raise ValueError(
            f"in some run of {name} a reward was NaN or infinite, or the rewards' sum overflowed; "
            "check the arms' sampler, or state the rewards in larger units"
        )
    if not final.is_whole(job.horizon).all():
        raise ValueError(
            f"{name} chose no valid arm in some round: an index was NaN, "
            f"or the arm was outside 0 to {job.arms.n_arms - 1}"
        )
    if final.verdict is not None and (final.verdict.recommended < 0).any():
        raise ValueError(f"{rule} recommended no arm in some run: a merit was NaN")
    if final.verdict is not None and np.isnan(final.latest).any():
        message = f"{rule}'s statistic was NaN at the last check of some runs, which went on"
        warnings.warn(message, RuntimeWarning, stacklevel=4)


def warn_of_failures(unconverged: Any, owner: str, place: str) -> None:
    if failures := int(np.sum(unconverged, dtype=np.int64)):
        message = f"{owner}{failures:,} solves did not converge; see {place}"
        warnings.warn(message, RuntimeWarning, stacklevel=4)


def warn_of_blind_rounds(name: str) -> None:
    warnings.warn(
        f"weighted estimates are NaN for an arm once {name} has given it probability 0; "
        "wrap the policy in Allocation(policy, floor=...) to keep every arm in play",
        stacklevel=4,
    )


def _valid_cells(job: Job) -> jax.Array:
    """Under a trace, for which cells of the grid a concrete call would play as this one did."""
    policy, arms, rule = job.policy, job.arms, job.rule

    def holds(policy: Policy, arms: Arms, rule: Rule | None) -> jax.Array:
        needs = [
            *policy.assumptions.requirements(arms.hull),
            *(rule.assumptions.requirements(arms.hull) if rule else ()),
        ]
        needs += rule.trial.constraints_on(arms.n_arms) if isinstance(rule, TrialRule) else ()
        return is_valid((policy, arms, rule), needs)

    valid = map_cells(holds, policy, arms, rule)
    for need in noise_requirements(getattr(rule, "model", None), arms):
        valid &= jnp.broadcast_to(need.holds, job.shape)
    if not job.x64 and is_traced((policy, arms)):
        too_fine = is_too_fine(policy, arms, job.horizon, job.reads_estimates)
        valid &= ~jnp.broadcast_to(too_fine, job.shape)
    return valid


def _is_float(values: jax.Array) -> bool:
    return jnp.issubdtype(values.dtype, jnp.floating)


def _spoilt(values: Any, valid: jax.Array, blank: Any = jnp.nan) -> Any:
    if values is None:
        return None
    return jnp.where(jnp.expand_dims(valid, range(valid.ndim, values.ndim)), values, blank)
