"""Thompson sampling."""

from collections.abc import Iterator

import equinox as eqx
from jax import Array

from ..choices import Choice, LargestDraw
from ..models.base import Summary
from ..models.priors import checked_prior, prior_constraints, record_for_posterior
from ..numerics.streams import Stream
from ..parameters import Constraint, Domain, Parameter, Spec
from .base import Round
from .modelled import Modelled


class Thompson(Modelled):
    """Draw each arm's mean from its posterior, and pull the largest (Thompson, 1933).

    Attributes:
        model: The likelihood.
        prior: The conjugate prior's pair of numbers; each model states its meaning and default.
            Under an improper prior each arm is first pulled once.
    """

    prior: Parameter = eqx.field(default=None, metadata={"spec": Spec(), "group": True})

    def __post_init__(self) -> None:
        self._check_structure()
        self.prior = checked_prior(self.model, self.prior, "Thompson")

    def constraints(self) -> Iterator[Constraint]:
        return prior_constraints(self.model, self.prior)

    def update(self, memory: Summary, arm: Array, reward: Array, stream: Stream) -> Summary:
        return record_for_posterior(self.model, memory, arm, reward, stream)

    def choice(self, memory: Summary, now: Round) -> tuple[Summary, Choice]:
        return memory, LargestDraw(self.model.posterior(memory, self.prior), len(memory.pulls))

    def parameter_domains(self) -> dict[str, Domain]:
        return {f"prior[{n}]": domain for n, domain in enumerate(self.model.prior_domains())}
