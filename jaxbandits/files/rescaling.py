"""Fitting policies that were made for [0, 1] to the range of a table's rewards."""

from collections.abc import Iterable

import numpy as np

from ..policies.base import Policy
from ..policies.wrapper import Rescaled
from .groups import InstanceGroup


def reward_range(groups: Iterable[InstanceGroup]) -> tuple[float, float]:
    """The least and the greatest reward of any instance, or NaN if any family does not say."""
    hulls = [group.arms.hull for group in groups]
    return (
        float(np.min([np.min(np.asarray(hull.low)) for hull in hulls])),
        float(np.max([np.max(np.asarray(hull.high)) for hull in hulls])),
    )


def fitted(policy: Policy, low: float, high: float) -> Policy:
    """`policy`, in `Rescaled` if it assumes [0, 1] and the rewards go outside, but not for ever."""
    if (low >= 0 and high <= 1) or not np.isfinite(high - low) or not policy.assumes_unit_range:
        return policy
    if low == high:  # every reward is the same, so any range that holds it serves
        low, high = min(low, 0), max(high, 0)
    return Rescaled(policy, low, high)
