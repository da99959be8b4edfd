"""What the policies that assume a model share."""

import equinox as eqx
from jax import Array

from .. import models
from ..arms.assumptions import Assumptions
from ..models.base import Model, Summary, require_model
from ..numerics.streams import Stream
from .base import Learner, State


class Modelled(Learner):
    """A learner whose memory is its model's summary, and which refuses arms outside the model."""

    model: Model = eqx.field(default_factory=models.Bernoulli)

    def _check_structure(self) -> None:
        require_model(self.model, type(self).__name__)

    def start(self, n_arms: int) -> Summary:
        return self.model.empty(n_arms)

    def update(self, memory: Summary, arm: Array, reward: Array, stream: Stream) -> Summary:
        return self.model.record(memory, arm, reward)

    def unconverged(self, state: State) -> Array:
        return self.model.unconverged(state.memory)

    @property
    def assumptions(self) -> Assumptions:
        return self.model.assumptions
