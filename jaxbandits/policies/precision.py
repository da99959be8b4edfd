"""Finding the instances on which float32 would change what a policy does, or what is seen of it."""

from typing import Any

from ..arms.base import Arms, least_into
from ..arms.gaps import exact_gaps, exact_means
from ..arms.spread import spreads
from ..models.ranks import upper_saturates
from ..numerics.estimates import numpy_for
from ..parameters import batch_shape, is_traced
from .base import Policy
from .klucb import KLUCB
from .wrapper import Wrapper, units_of

_FINEST_ERROR = 3e-7  # of an estimated mean, as a share of it; rounding adds 1% to its variance
_LARGEST = 1e15  # squares of rewards beyond it, or below its inverse, soon leave float32's range


def needs_float64(policy: Policy, arms: Arms, horizon: int, estimates: bool = False) -> bool:
    """Whether some cell of a concrete grid does."""
    if is_traced(means := exact_means(arms)):
        return False
    return bool(
        _is_out_of_range(means).any() or is_too_fine(policy, arms, horizon, estimates).any()
    )


def _is_out_of_range(sizes: Any) -> Any:
    top = abs(sizes).max(axis=-1)
    return (top > _LARGEST) | ((top > 0) & (top < 1 / _LARGEST))


def is_too_fine(policy: Policy, arms: Arms, horizon: int, estimates: bool = False) -> Any:
    """Where a gap, and the noise left in it at the horizon, are both below what float32 ranks.

    With `estimates`, each arm's mean is read as well, so its standard error must be resolved too.
    The result is [*batch]. Concrete inputs use NumPy, so that ordinary ones compile nothing.
    """
    means, gaps = exact_means(arms), exact_gaps(arms)
    xp = numpy_for((policy, means))
    finest, gaps = xp.broadcast_arrays(_finest_gaps(policy, means, horizon), gaps)
    leader = xp.arange(arms.n_arms) == gaps.argmin(axis=-1)[..., None]
    close = (gaps < finest) & ~leader
    wanted = ~least_into(~close.any(axis=-1), batch_shape(arms)) | estimates
    spread = spreads(arms, wanted)
    spread = xp.where(spread < 1e-14 * abs(means), 0, spread)  # the rounding of a constant
    noise = xp.hypot(spread, xp.where(leader, spread, 0).sum(axis=-1, keepdims=True))
    # Tied arms have no order to lose, unless single rewards are as fine.
    tied = (noise > 0) & (noise < finest)
    lost = close & xp.where(gaps > 0, ~(noise / horizon**0.5 >= finest), tied)
    if not estimates:
        return lost.any(axis=-1)
    unresolved = (spread > 0) & (spread / horizon**0.5 < _FINEST_ERROR * abs(means))
    sizes = xp.maximum(abs(means), xp.nan_to_num(spread, posinf=0))
    return (lost | unresolved).any(axis=-1) | _is_out_of_range(sizes)


def _finest_gaps(policy: Policy, means: Any, horizon: int) -> Any:
    """How far below the best each of these [*batch, K] means must be for float32 to tell."""
    finest, xp = 1e-5 * abs(means), numpy_for((policy, means))  # rounding is 1% of 100 floats
    if isinstance(policy, KLUCB):
        threshold = xp.asarray(policy.scale, float)[..., None] * xp.log(float(horizon))
        saturates = upper_saturates(policy.model, means, xp.exp(xp.minimum(threshold, 80)))
        return xp.where(saturates, xp.inf, finest)
    if isinstance(policy, Wrapper) and (units := units_of(policy)):
        zero, step = (xp.asarray(x, float)[..., None] for x in units)
        inner = step * _finest_gaps(
            policy.policy, (means - zero) / xp.where(step, step, 1), horizon
        )
        return xp.where(step > 1e-5 * abs(zero), xp.maximum(finest, inner), xp.inf)
    return finest
