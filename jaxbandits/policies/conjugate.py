"""What the policies that look ahead from a Beta or a normal posterior share."""

from collections.abc import Iterator

import equinox as eqx

from .. import models
from ..models.base import Summary
from ..models.beliefs import Belief, belief_of
from ..models.priors import checked_prior, prior_constraints
from ..parameters import Constraint, Domain, Parameter, Spec
from .modelled import Modelled


class Conjugate(Modelled):
    """A learner under `models.Bernoulli`, or `models.Gaussian` with a known `std`.

    The prior is as for `Thompson`, and under an improper one each arm is first pulled once. A
    reward r in [0, 1] counts as r wins and 1 - r losses.
    """

    prior: Parameter = eqx.field(default=None, metadata={"spec": Spec(), "group": True})

    def __post_init__(self) -> None:
        self._check_structure()
        self.prior = checked_prior(self.model, self.prior, type(self).__name__)

    def _check_structure(self) -> None:
        super()._check_structure()
        if not isinstance(self.model, models.Bernoulli | models.Gaussian):
            raise ValueError(
                f"{type(self).__name__} needs models.Bernoulli(), or models.Gaussian(std) with a "
                f"known std, not models.{self.model!r}. Thompson takes more models."
            )

    def constraints(self) -> Iterator[Constraint]:
        return prior_constraints(self.model, self.prior, type(self).__name__)

    def parameter_domains(self) -> dict[str, Domain]:
        return {f"prior[{n}]": domain for n, domain in enumerate(self.model.prior_domains())}

    def belief(self, memory: Summary) -> Belief:
        return belief_of(self.model.posterior(memory, self.prior))
