"""What the policies that assume a model share."""

from collections.abc import Iterator

import equinox as eqx
from jax import Array

from .. import models
from ..arms.base import Arms, Support
from ..models.base import Model, Summary, require_model
from ..models.summaries import keeps_tally
from ..numerics.streams import Stream
from ..parameters import Constraint, stands_for
from .base import PLAYING, State
from .chooser import Chooser


class Modelled(Chooser):
    """A chooser whose memory is its model's summary, and which refuses arms outside the model."""

    model: Model = eqx.field(default_factory=models.Bernoulli)

    def _check_structure(self) -> None:
        require_model(self.model, type(self).__name__)

    def start(self, n_arms: int) -> Summary:
        return self.model.empty(n_arms)

    def update(self, memory: Summary, arm: Array, reward: Array, stream: Stream) -> Summary:
        return self.model.record(memory, arm, reward)

    def unconverged(self, state: State) -> Array:
        return self.model.unconverged(state.memory)

    def requirements(self, support: Support) -> Iterator[Constraint]:
        return self.model.assumptions.requirements(support)

    def review(self, arms: Arms) -> None:
        self.model.assumptions.check(arms)

    @property
    def assumes_unit_range(self) -> bool:
        return self.model.assumptions.unit_range

    @property
    def assumes_only_a_range(self) -> bool:
        return not self.model.assumptions.parametric

    @property
    @stands_for(*PLAYING, "start", "update")
    def memory_is_tally(self) -> bool:
        return keeps_tally(self.model)
