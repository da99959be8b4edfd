"""`simulate`."""

import contextlib
import warnings
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..arms.base import Arms
from ..parameters import is_traced, is_valid, map_cells
from ..policies.base import Policy
from ..stopping.base import Rule
from .collecting import collect
from .feedback import Feedback
from .job import Job
from .outcomes import Observe
from .progress import Progress, ignore, reporting
from .result import Result
from .run import Report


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
    progress: bool | Progress = False,
    observe: Observe = None,
    engine: str = "auto",
    feedback: Feedback | None = None,
    stop: Rule | None = None,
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
        observe: What else to save, in `result.observed`. List any of "pulls", "total", "mean",
            "variance", "probabilities", "weighted_mean" and "weighted_stderr", or map names to
            functions of a run, which has those attributes, `t` and the policy's `state`.
        engine: "kernel" keeps each run in a GPU thread's registers, and "xla" plays anything on any
            device. "auto" takes the kernel on cards where it has been checked, if the run fits.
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
    job = Job.checked(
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
        job.review()
    with reporting(not traced and progress, job.size * job.horizon) as report:
        return perform(job, report)


def perform(job: Job, progress: Progress = ignore) -> Result:
    """The result of a job whose observer is `Outcomes`."""
    report = collect(job, progress)
    saved, trace, final = report
    verdict, unconverged, name = final.verdict, final.unconverged, type(job.policy).__name__
    if is_traced(report):
        valid = map_cells(_is_valid, job.policy, job.arms, job.rule)[..., None]
        valid = valid & final.is_whole(job.horizon) & (verdict is None or verdict.recommended >= 0)
        saved, verdict = jax.tree.map(lambda x: _spoilt(x, valid), (saved, verdict))
        regret, reward = saved[:2]
    else:
        require_valid_arms(job, report, name)
        warn_of_failures(saved.reward[..., -1], unconverged, f"{name}: ", "result.unconverged")
        if job.survey.keeps.weights:
            warn_of_blind_rounds(saved.observed, name)
        regret, reward, unconverged, trace = _on_host((*saved[:2], unconverged, trace))
    outcomes = regret, reward, final.pulls, unconverged, trace, saved.observed
    return Result(job.save_at, *outcomes, *(verdict or ()))


def require_valid_arms(job: Job, report: Report, name: str) -> None:
    final, rule = report.final, type(job.rule).__name__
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


def warn_of_failures(reward: Any, unconverged: Any, owner: str, place: str) -> None:
    if not np.isfinite(reward).all():
        warnings.warn("some rewards or their sums overflowed; enable float64", stacklevel=4)
    if failures := int(unconverged.sum(dtype=np.int64)):
        message = f"{owner}{failures:,} solves did not converge; see {place}"
        warnings.warn(message, RuntimeWarning, stacklevel=4)


def warn_of_blind_rounds(observed: Any, name: str) -> None:
    """Of observers that read the weighted estimates."""
    last = (x for key, x in observed.items() if key not in ("mean", "variance"))
    if any(np.isnan(values).any() for values in jax.tree.leaves(list(last))):
        warnings.warn(
            f"weighted estimates are NaN for an arm once {name} has given it probability 0; "
            "wrap the policy in Allocation(policy, floor=...) to keep every arm in play",
            stacklevel=4,
        )


def _is_valid(policy: Policy, arms: Arms, rule: Rule | None) -> jax.Array:
    needs = [*policy.requirements(arms.hull), *(rule.requirements(arms.hull) if rule else ())]
    return is_valid((policy, arms, rule), needs)


def _spoilt(values: jax.Array, valid: jax.Array) -> jax.Array:
    if not jnp.issubdtype(values.dtype, jnp.floating):
        return values
    return jnp.where(jnp.expand_dims(valid, range(valid.ndim, values.ndim)), values, jnp.nan)


def _on_host(arrays: Any) -> Any:
    """As JAX arrays in the host's memory, since an accelerator's may be too small for them."""
    with contextlib.suppress(RuntimeError), jax.default_device(jax.local_devices(backend="cpu")[0]):
        return jax.device_put(arrays)
    return arrays  # JAX_PLATFORMS leaves the CPU out
