"""A `Trial` as the engine plays it: a rule that takes the looks, and a policy that follows them.

So a trial has the looks of any other rule, with the final analysis among them.
"""

import jax
import jax.numpy as jnp
from jax import Array

from ..choices import Weighted
from ..models.base import Model, Summary
from ..models.priors import record_for_posterior
from ..numerics.streams import Stream
from ..parameters import overridden
from ..policies.base import Learner, Policy, Round
from .base import Rule
from .rules import AtHorizon, ModelledRule
from .trial import Status, Trial


class Randomisation(Learner):
    """Its memory is the shares, which the engine copies from each look."""

    trial: Trial

    def start(self, n_arms: int) -> Array:
        return self.trial.first_status(n_arms).shares

    def update(self, memory: Array, arm: Array, reward: Array, stream: Stream) -> Array:
        return memory

    def choice(self, memory: Array, now: Round) -> tuple[Array, Weighted]:
        return memory, Weighted(memory)


class TrialRule(ModelledRule):
    trial: Trial

    @property
    def model(self) -> Model:  # type: ignore[misc,override]
        return self.trial.model

    def update(self, memory: Summary, arm: Array, reward: Array, stream: Stream) -> Summary:
        return record_for_posterior(self.model, memory, arm, reward, stream)

    def ranks_in(self, memory: Summary, status: Status) -> Array:
        """The control at the end, if there is one, or else the active arm most probably best."""
        if self.trial.control is not None:
            return (jnp.arange(len(status.active)) == status.control).astype(float)
        arms = self.trial.comparison(memory)
        means = jnp.where(memory.pulls > 0, memory.mean, -jnp.inf)
        return jnp.where(arms.proper.all(), arms.best(status.active), means)

    def __repr__(self) -> str:
        return repr(self.trial)


def as_played(policy: Policy, stop: Rule | None) -> tuple[Policy, Rule | None]:
    """The policy and the rule that the engine takes. All but a trial stay as they are."""
    if not isinstance(policy, Trial):
        if any(
            isinstance(x, Trial) for x in jax.tree.leaves(policy, lambda x: isinstance(x, Trial))
        ):
            raise TypeError(
                f"a Trial cannot be played inside {type(policy).__name__}, which would hide its "
                "stops; give it a model that fits the rewards, such as models.Gaussian(std=None)"
            )
        return policy, stop
    if stop is not None:
        raise ValueError("a Trial stops by its own rules, so it takes no other stopping rule")
    if changed := [name for name in overridden(policy, Trial) if name != "look"]:
        raise TypeError(
            f"{type(policy).__name__} overrides {changed[0]}, which no simulation calls"
        )
    return Randomisation(policy), TrialRule(trial=policy)  # type: ignore[call-arg]


def rule_beside(policy: Policy, stop: Rule | None, has_trials: bool) -> Rule | None:
    """For one of several designs. A trial has its own rule, and then all must recommend an arm."""
    if isinstance(policy, Trial):
        return None
    return AtHorizon() if stop is None and has_trials else stop
