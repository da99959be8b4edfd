"""Warning of instances on which float32 changes what a policy does."""

import warnings
from typing import Any

import jax
import numpy as np

from ..arms.base import Arms
from ..models.nonparametric import Bounded
from .base import Policy
from .klucb import KLUCB
from .wrapper import Wrapper

RESOLUTION = 1e-5  # of a mean. It is about 100 floats, so rounding is 1% of such a gap.


def warn_of_rounding(policy: Policy, arms: Arms, horizon: int) -> None:
    """For concrete parameters. It uses NumPy, so that ordinary inputs compile nothing more."""
    if jax.enable_x64.value or arms.n_arms == 1:
        return
    means = np.asarray(arms.means, float)
    best, magnitude = means.max(axis=-1, keepdims=True), abs(means)
    zero, step = np.zeros(1), np.ones(1)  # the rewards that the innermost policy sees as 0 and 1
    while isinstance(policy, Wrapper) and policy._units:
        low, width = map(_by_arm, policy._units)
        zero, step, policy = zero + step * low, step * width, policy.policy
    lost = _blurred(arms, best - means, np.maximum(magnitude, abs(means - zero)), horizon)
    if isinstance(policy, KLUCB) and isinstance(policy.model, Bounded):
        low, high = (zero + step * _by_arm(end) for end in (policy.model.low, policy.model.high))
        lost = lost | _saturated((high - means) / (high - low), horizon)
    if lost.any():
        first = np.unravel_index(np.argmax(lost), lost.shape)
        mean, best = (np.broadcast_to(x, lost.shape)[first] for x in (means, best))
        warnings.warn(
            f"float32 cannot rank arms with means {best:.9g} and {mean:.9g} over {horizon:,} "
            "rounds, so the regret may be wrong. It needs float64: build the arms and the policy, "
            "and run, under `with jax.enable_x64():`, or set JAX_ENABLE_X64=1.",
            stacklevel=4,
        )


def _by_arm(value: Any) -> np.ndarray:
    return np.asarray(value, float)[..., None]


def _blurred(arms: Arms, gaps: np.ndarray, magnitude: np.ndarray, horizon: int) -> np.ndarray:
    """The arms whose gap, and whose noise over the horizon, are both too fine for their means."""
    finest = RESOLUTION * magnitude
    leader = np.arange(gaps.shape[-1]) == gaps.argmin(axis=-1)[..., None]
    if not (close := (gaps < finest) & ~leader).any():
        return close
    try:
        variances = np.asarray(arms.variances, float)
    except NotImplementedError:  # a law that is not known
        return close & (gaps > 0)
    noise = np.sqrt(variances + variances.sum(axis=-1, where=leader, keepdims=True))
    # Equal means may have been rounded together. That matters only if single rewards are as fine.
    tied = (noise > 0) & (noise < finest)
    return close & np.where(gaps > 0, noise / horizon**0.5 < finest, tied)


def _saturated(room: np.ndarray, horizon: int) -> np.ndarray:
    """The arms whose index under `Bounded` rounds to the top, while the best arm's does too.

    After one poor reward, an index is about room / t below the top.
    """
    least = room.min(axis=-1, keepdims=True)
    return (room > least) & (room < 1e-6 * horizon) & (least < 2e-3)
