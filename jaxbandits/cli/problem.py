"""The bandits that a command plays, and the policies fitted to them."""

import math
from collections.abc import Sequence
from typing import Any

import click
import jax
import numpy as np

from ..arms.base import Arms
from ..arms.negation import minimized
from ..files.groups import InstanceGroup
from ..files.names import Names
from ..files.rescaling import fitted, reward_range
from ..parameters import batch_shape, keeping_digits, leaf_specs
from ..policies.base import Policy
from ..stopping.base import Rule
from .notices import distinct, print_arms


class Problem:
    """`given` has the outcomes as they were stated, and `groups` the rewards that are played."""

    def __init__(self, given: list[InstanceGroup], minimize: bool, names: Names) -> None:
        self.given, self.minimize, self.names = given, minimize, names
        outcomes = [group.arms for group in given]
        rewards = minimized(outcomes) if minimize else outcomes
        self.groups = [g._replace(arms=arms) for g, arms in zip(given, rewards, strict=True)]
        self.instances = sum(len(group.numbers) for group in given)
        self.low, self.high = reward_range(self.groups)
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
