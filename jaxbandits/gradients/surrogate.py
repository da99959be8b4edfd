"""`expected_regret`."""

import contextlib
import warnings
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ..arms.base import Arms
from ..engine.loop.feedback import Feedback
from ..numerics.derivatives import one_unless_differentiated
from ..numerics.streams import as_key
from ..parameters import by_path, in_trace, is_traced
from ..policies.base import Policy
from . import estimators
from .coordinates import Problem
from .smoothing import WIDTH, as_width

_FIRST_ORDER_ONLY = (
    "expected_regret has no second derivative. Take a difference of its gradients at two values "
    "on one key, or differentiate exact_regret or fluid_regret twice where they apply"
)


def expected_regret(
    policy: Policy,
    arms: Arms,
    *,
    horizon: int | float,
    runs: int | float = 1000,
    key: Any = 0,
    smoothing: float = WIDTH,
    feedback: Feedback | None = None,
    estimator: str = "auto",
) -> Float[Array, "*batch"]:
    """`simulate`'s mean regret at the horizon, with a gradient that estimates expected regret's.

    The gradient is unbiased for a parameter that acts through a known density: that of the
    rewards, of a randomised choice, or of Thompson's draws. Any other parameter, such as a
    deterministic policy's, gets the gradient of the regret smoothed over it, and a whole number
    gets a central difference. Where none is valid the gradient is NaN, and a call with concrete
    values warns of the reason. `sensitivity` adds standard errors and names each estimator.

    Args:
        policy: Any `Policy`.
        arms: Any arm family.
        horizon: The rounds in each run.
        runs: The runs for each cell of the grid.
        key: An integer or a JAX key.
        smoothing: The standard deviation of the Gaussian noise that smooths a parameter. It acts
            on the log of a positive parameter and the logit of a probability. For a parameter with
            no bounds it is relative to the value, or for the arms' to their largest gap. The
            default is 0.1.
        feedback: Batches and delays; see `Feedback`.
        estimator: "paired" gives every real parameter (R(x₊) − R(x₋)) / (x₊ − x₋), from two
            simulations on the same rewards. R is expected regret, and x± is one number moved
            each way by `smoothing`. At long horizons it is far less noisy than the default.
    """
    job = estimators.checked_job(policy, arms, horizon, runs, key, feedback=feedback)
    estimators.plan(policy, arms, estimator)  # it refuses an unknown name
    settings = {
        "estimator": estimator,
        "horizon": job.horizon,
        "runs": job.runs,
        "width": as_width(smoothing),
        "feedback": feedback,
    }
    return _regret(Problem(policy, arms), as_key(job.key), **settings)


@eqx.filter_custom_jvp
def _regret(
    inputs: Any, key: Array, *, horizon: int, runs: int, width: float, feedback: Any, estimator: str
) -> Array:
    policy, arms = inputs
    return _final(
        estimators.play(estimators.checked_job(policy, arms, horizon, runs, key, feedback=feedback))
    )


def _final(result: Any) -> Array:
    return jnp.asarray(result.mean[..., -1], float)


@_regret.def_jvp
def _regret_slope(
    primals: Any,
    tangents: Any,
    *,
    horizon: int,
    runs: int,
    width: float,
    feedback: Any,
    estimator: str,
) -> Any:
    (policy, arms), key = primals
    once = one_unless_differentiated((policy, arms), _FIRST_ORDER_ONLY)
    moves = {path: x for path, x in by_path(tangents[0]).items() if eqx.is_inexact_array(x)}
    # Under `grad`, even a new constant would be a tracer, which the executor cannot play.
    with contextlib.nullcontext() if in_trace(primals) else jax.core.eval_context():
        job = estimators.checked_job(policy, arms, horizon, runs, key, feedback=feedback)
        result, samples = estimators.sample(job, list(moves), width, asked=estimator)
    axis, change = len(job.shape), jnp.zeros(job.shape)
    for path, move in moves.items():
        _warn(path.partition(".")[2], samples[path], result.regret)
        slope = sum(term.mean(axis) for term in samples[path].terms)
        product = jnp.multiply(*jnp.broadcast_arrays(slope, move))
        change += product.sum(range(axis, product.ndim))
    return _final(result), change * once


def _warn(name: str, samples: estimators.Samples, regret: Array) -> None:
    if samples.estimator == estimators.NONE:
        reasons = [estimators.OBSERVED]
    elif is_traced(samples):
        reasons = []
    else:
        caveats = estimators.caveats(samples, regret.ndim - 2)
        caveats[estimators.UNMOVED] &= bool(regret.any())  # between equal arms, 0 is right
        reasons = [reason for reason, where in caveats.items() if where.any()]
    if reasons:
        warnings.warn(f"the gradient by {name}: {reasons[0]}", stacklevel=2)
