"""What a policy or a model takes for granted."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from ..parameters import Constraint
from .base import Arms, Support


class Assumptions(NamedTuple):
    """By default, nothing is assumed.

    Attributes:
        requirements: Conditions on rewards that lie in a support, whose fields are [*batch].
            Arms that break one are refused.
        check: It warns of concrete arms on which no guarantee holds, though a run can be played.
        unit_range: Rewards lie in [0, 1], so the commands rescale any others.
        parametric: More is assumed of the rewards' laws than a range, so the lower bound for all
            laws on that range does not bind.
        schedule: The policy follows a plan, and so needs every arm that it chooses to be played.
        instant_feedback: The policy needs each reward before it chooses again.
    """

    requirements: Callable[[Support], Iterable[Constraint]] = lambda support: ()
    check: Callable[[Arms], None] = lambda arms: None
    unit_range: bool = False
    parametric: bool = False
    schedule: bool = False
    instant_feedback: bool = False
