"""What every stopping rule provides."""

import abc
import dataclasses
import inspect
from typing import Any, ClassVar

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from ..arms.assumptions import Assumptions
from ..numerics.streams import Stream
from ..numerics.tally import Tally
from ..parameters import Parameter, Parametrised, parameter
from ..policies.base import Memory, Round
from ..policies.index import Stats


class Rule(Parametrised):
    """Stop once `statistic(stats)` is above the field `bar`, and recommend the largest `merit`.

    A rule is checked at each refresh, on the recorded rewards, once every arm has one. A subclass
    that declares no `bar` gets one as its last field, with the default 0.
    """

    bar_name: ClassVar[str | None] = "bar"  # the field that `calibrate` sets

    def __init_subclass__(cls, **options: Any) -> None:
        # Declared on this class, it would come before the fields of every subclass.
        # A plain `bar = 3` is declared anew, or else a parent's default would win over it.
        kinds = (cls,) if "bar" in vars(cls) else cls.__mro__
        declared = (name for kind in kinds for name in inspect.get_annotations(kind))
        if cls.bar_name == "bar" and "bar" not in declared:
            cls.__annotations__ = inspect.get_annotations(cls) | {"bar": Parameter}
            cls.bar = parameter(default=vars(cls).get("bar", 0.0))  # type: ignore[attr-defined]
        super().__init_subclass__(**options)

    @abc.abstractmethod
    def statistic(self, stats: Stats) -> Float[Array, ""]:
        """The evidence for stopping, from the `Stats` that an index reads."""

    def merit(self, stats: Stats) -> Float[Array, " K"]:
        """The arm with the largest is recommended, with uniform ties."""
        return stats.mean

    def with_bar(self, value: Any) -> "Rule":
        return dataclasses.replace(self, **{str(self.bar_name): value})

    @property
    def assumptions(self) -> Assumptions:
        """What the rule takes for granted of the rewards."""
        return Assumptions()

    # For the engine. A rule keeps a memory of its own, which has each arm's `pulls`.

    def start(self, n_arms: int) -> Memory:
        return Tally.empty(n_arms, variance=True)

    def update(self, memory: Memory, arm: Array, reward: Array, stream: Stream) -> Memory:
        return memory.record(arm, reward)

    def evaluate(self, memory: Memory, now: Round) -> tuple[Memory, Array]:
        """The memory, in which a solver may keep its last solution, and the statistic."""
        return memory, self.statistic(Stats.of(memory, now))

    def ranks(self, memory: Memory, now: Round, survivors: Bool[Array, " K"] | None) -> Array:
        """`merit`, in which an arm with no recorded reward comes last."""
        return jnp.where(memory.pulls > 0, self.merit(Stats.of(memory, now)), -jnp.inf)

    def unconverged(self, memory: Memory) -> Array:
        return jnp.int32(0)
