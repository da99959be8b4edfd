"""Merging small groups of instances, whose programs would take longer to compile than to play."""

from collections.abc import Sequence

import numpy as np

from ..arms.base import Arms
from ..arms.discrete import Bernoulli
from ..arms.gaps import level_means
from ..files.groups import InstanceGroup
from ..numerics.programs import has_users_code
from ..parameters import with_digits
from ..policies.base import Policy
from ..policies.padding import FirstArms

_COMPILATION = 10**8  # rounds times arms that take about as long as compiling one program


def can_merge(policy: Policy, groups: Sequence[InstanceGroup]) -> bool:
    coins = all(group.arms.are_coins for group in groups)
    return coins and policy.ignores_spare_arms and not has_users_code(policy)


def neighbours(groups: Sequence[InstanceGroup], rounds: int) -> list[list[InstanceGroup]]:
    """The groups in their order, cut into those worth merging if an instance takes such rounds."""
    cut: list[list[InstanceGroup]] = []
    for group in reversed(groups):
        spare = cut[0][-1].arms.n_arms - group.arms.n_arms if cut else -1
        # Even in a short run, a spare arm takes memory.
        if 0 <= spare * len(group.numbers) * max(rounds, 100) < _COMPILATION:
            cut[0].insert(0, group)
        else:
            cut.insert(0, [group])
    return cut


def merged(policy: Policy, groups: Sequence[InstanceGroup]) -> tuple[Policy, Arms, np.ndarray]:
    """A policy, arms and instance numbers that give the runs of these neighbours."""
    if len(groups) == 1:
        return policy, groups[0].arms, groups[0].numbers
    counts = np.concatenate([np.full(len(x.numbers), x.arms.n_arms) for x in groups])
    numbers = np.concatenate([x.numbers for x in groups])

    def joined(tables: list[np.ndarray]) -> np.ndarray:
        return np.concatenate([np.pad(x, ((0, 0), (0, counts[-1] - x.shape[-1]))) for x in tables])

    means = joined([np.asarray(x.arms.means) for x in groups])
    digits = joined([level_means(x.arms) for x in groups])
    return FirstArms(policy, counts), Bernoulli(with_digits(means, digits)), numbers
