"""Names for the arms' parameters, such as "std of 1 in 0" for the path arms.std[0, 1]."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..arms.base import Arms
from ..arms.concatenation import Concatenation
from ..arms.negation import Negated
from ..files.groups import InstanceGroup
from ..parameters import by_path, leaf_batch, leaf_specs


def arm_labels(group: InstanceGroup) -> dict[str, tuple[str, int]]:
    """By path, the label of each number that describes the arms, and how many instances have it."""
    return dict(_labels(group, group.arms, "arms", 0))


def _labels(group: InstanceGroup, arms: Arms, prefix: str, first: int) -> Iterator[Any]:
    if isinstance(arms, Negated):
        yield from _labels(group, arms.arms, f"{prefix}.arms", first)
    elif isinstance(arms, Concatenation):
        for number, part in enumerate(arms.parts):
            yield from _labels(group, part, f"{prefix}.parts[{number}]", first)
            first += part.n_arms
    else:
        for (path, leaf), spec in zip(by_path(arms).items(), leaf_specs(arms), strict=True):
            name = "mean" if arms.are_coins and path == "p" else path
            instances = 1 if leaf_batch(leaf, spec) == (len(group.names),) else len(group.names)
            for index in np.ndindex(np.shape(leaf)) if spec.ndim is not None else ():
                owner = _owner(group, range(first, first + arms.n_arms), leaf, spec, index)
                yield f"{prefix}.{path}{list(index) or ''}", (name + owner, instances)


def _owner(group: InstanceGroup, arms: range, leaf: Any, spec: Any, index: tuple[int, ...]) -> str:
    """Whose entry it is. A number that is broadcast belongs to several arms or instances."""
    batch = leaf_batch(leaf, spec)
    instance, index = index[0] if batch else 0, index[len(batch) :]
    if 0 < spec.ndim == len(index):
        arms = arms[index[0] :][:1] if leaf.shape[len(batch)] > 1 else arms
        index = index[1:]
    names = group.arm_names[instance]
    of = names[arms[0]] + f" to {names[arms[-1]]}" * (len(arms) > 1)
    within = group.names[instance] if batch == (len(group.names),) else ""
    return f"{list(index) or ''} of {of}" + f" in {within}" * bool(within)
