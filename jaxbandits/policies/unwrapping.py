"""Seeing through wrappers, for features that know particular policies."""

import functools
import math
from typing import Any, NamedTuple

from ..models import summaries
from ..parameters import overrides
from .base import Policy
from .index import IndexPolicy, TallyLearner
from .modelled import Modelled
from .wrapper import LEARNING, PLAYING, Wrapper, steps_as_learner, translated, units_of


class Unwrapped(NamedTuple):
    """A policy, and the wrappers around it that only translate its rewards, outermost first."""

    policy: Any
    wrappers: tuple[Wrapper, ...]

    def translate(self, reward: Any) -> Any:
        return functools.reduce(lambda x, wrapper: translated(wrapper, x), self.wrappers, reward)

    @property
    def step(self) -> Any:
        """The change in a reward that the policy sees as 1. None unless translation is linear."""
        steps = [units[1] for units in map(units_of, self.wrappers) if units]
        return math.prod(steps, start=1.0) if len(steps) == len(self.wrappers) else None


def unwrapped(policy: Policy) -> Unwrapped:
    """`plays_as` then says which built-in class the policy inside still behaves as."""
    wrappers = []
    while isinstance(policy, Wrapper) and not overrides(policy, Wrapper, *PLAYING, *LEARNING):
        wrappers.append(policy)
        policy = policy.policy
    return Unwrapped(policy, tuple(wrappers))


def keeps_tally(policy: Any) -> bool:
    """Whether its memory is the `Tally` of the rewards as they were paid."""
    kinds = (x for x in (Wrapper, Modelled, IndexPolicy, TallyLearner) if isinstance(policy, x))
    kind = next(kinds, None)
    if kind is None or not steps_as_learner(policy) or overrides(policy, kind, "start", "update"):
        return False
    if kind is Wrapper:
        return not overrides(policy, Wrapper, "translate") and keeps_tally(policy.policy)
    return kind is not Modelled or summaries.keeps_tally(policy.model)
