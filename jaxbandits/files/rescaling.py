"""Fitting policies that were made for [0, 1] to the range of a table's rewards."""

from collections.abc import Iterable

import numpy as np

from ..arms.base import Arms
from ..numerics.backend import float64_on_host
from ..parameters import widened
from ..policies.base import Policy
from ..policies.wrapper import Rescaled
from .groups import InstanceGroup


def reward_range(groups: Iterable[InstanceGroup]) -> tuple[float, float]:
    """The least and the greatest reward of any instance, or NaN if any family does not say."""
    ends = np.array([_ends(group.arms) for group in groups])
    return float(ends[:, 0].min()), float(ends[:, 1].max())


def _ends(arms: Arms) -> tuple[float, float]:
    """With all their digits, unless float32 computes an end that lies beyond those."""
    low, high = np.min(np.asarray(arms.hull.low)), np.max(np.asarray(arms.hull.high))
    with float64_on_host():
        support = widened(arms).support
        least, most = np.min(np.asarray(support.low)), np.max(np.asarray(support.high))
    return (
        least if least.astype(low.dtype) <= low else low,
        most if most.astype(high.dtype) >= high else high,
    )


def fitted(policy: Policy, low: float, high: float) -> Policy:
    """`policy`, in `Rescaled` if it assumes [0, 1] and the rewards go outside, but not for ever."""
    if (low >= 0 and high <= 1) or not np.isfinite(high - low) or not policy.assumptions.unit_range:
        return policy
    if low == high:  # every reward is the same, so any range that holds it serves
        low, high = min(low, 0), max(high, 0)
    return Rescaled(policy, low, high)
