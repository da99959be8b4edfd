"""The bandits that a command plays, under the names that it shows for them."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import click
import jax
import numpy as np

from ..arms.base import Arms
from ..arms.concatenation import Concatenation
from ..arms.negation import Negated, minimized
from ..files.groups import InstanceGroup
from ..files.names import Names
from ..files.rescaling import fitted, reward_range
from ..parameters import batch_shape, by_path, keeping_digits, leaf_batch, leaf_specs
from ..policies.base import Policy
from ..stopping.base import Rule
from .notices import distinct, print_arms


class Bandits:
    """`given` has the outcomes as they were stated, and `groups` the rewards that are played."""

    def __init__(self, given: list[InstanceGroup], minimize: bool, names: Names) -> None:
        self.given, self.minimize, self.names = given, minimize, names
        outcomes = [group.arms for group in given]
        rewards = minimized(outcomes) if minimize else outcomes
        self.groups = [g._replace(arms=arms) for g, arms in zip(given, rewards, strict=True)]
        self.instances = sum(len(group.numbers) for group in given)
        are_coins = all(arms.are_coins for arms in rewards)
        self.low, self.high = (0.0, 1.0) if are_coins else reward_range(self.groups)
        self.bounded = math.isfinite(self.high - self.low)

    def policies(self, texts: Sequence[str], defaults: Sequence[str]) -> dict[str, Policy]:
        """Each policy under its text as typed, rescaled with a notice if the rewards need it."""
        names = self.names if texts else Names()  # no class of the user's stands in for a default
        typed = {text: names.parse(text, Policy) for text in texts or defaults}
        for text, policy in typed.items():
            if batch_shape(policy):
                raise ValueError(
                    f"policy {text!r} has a list where one number is expected; "
                    "repeat --policy for each value, or use jaxbandits sweep"
                )
        policies = {text: fitted(policy, self.low, self.high) for text, policy in typed.items()}
        if rescaled := [text for text in typed if policies[text] is not typed[text]]:
            low, high = distinct([self.low, self.high], 7)
            click.echo(
                f"Rewards run from {low} to {high}, so they are rescaled to "
                f"[0, 1] for {', '.join(rescaled)}. Regret stays in the data's units."
            )
        return policies

    def rule(self, text: str) -> Rule:
        if batch_shape(rule := self.names.parse(text, Rule)):
            raise ValueError(f"rule {text!r} has a list where one number is expected")
        return rule

    def announce(self) -> None:
        print_arms([group.arms for group in self.given], self.given, self.minimize)


def numbered(arms: Arms) -> InstanceGroup:
    """Arms that were typed, with numbers for names."""
    if len(arms.shape) > 2:
        raise ValueError(f"--arms takes one list of instances, not a grid of {arms.shape[:-1]}")
    if len(arms.shape) == 1:

        def batched(leaf: Any, spec: Any) -> Any:
            return leaf[None] if spec.ndim and np.ndim(leaf) == spec.ndim else leaf

        leaves, structure = jax.tree.flatten(arms)
        specs = leaf_specs(arms)
        leaves = keeping_digits(lambda leaves: list(map(batched, leaves, specs)), leaves)
        arms = jax.tree.unflatten(structure, leaves)
    instances, labels = (tuple(map(str, range(size))) for size in arms.shape)
    count = len(instances)
    return InstanceGroup(
        arms, np.arange(count), instances if count > 1 else ("",), (labels,) * count
    )


def arm_labels(group: InstanceGroup) -> dict[str, tuple[str, int]]:
    """By path, the label of each number that describes the arms, and how many instances have it.

    The path arms.std[0, 1] has a label such as "std of 1 in 0".
    """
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
