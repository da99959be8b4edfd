"""Thompson sampling."""

from collections.abc import Iterator

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax

from .. import models
from ..models.base import Summary
from ..models.priors import (
    checked_prior,
    has_density,
    prior_constraints,
    record_for_posterior,
    tosses_rewards,
)
from ..models.summaries import keeps_tally
from ..numerics.selection import chance_of_largest
from ..numerics.streams import Stream
from ..parameters import Constraint, Domain, Parameter, Spec, by_path, stands_for
from .base import CHOOSING, LEARNING, Round
from .choices import Choice, LargestDraw
from .coins import Coins
from .modelled import Modelled

_TABLE_NODES = 128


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

    def next_choice(self, memory: Summary, now: Round) -> tuple[Summary, Choice]:
        return memory, LargestDraw(self.model.posterior(memory, self.prior), len(memory.pulls))

    def parameter_domains(self) -> dict[str, Domain]:
        return {f"prior[{n}]": domain for n, domain in enumerate(self.model.prior_domains())}

    @stands_for(*CHOOSING)
    def scored_paths(self) -> set[str]:
        return set(by_path(self)) if has_density(self.model) else set()

    @stands_for(*LEARNING)
    def memory_of(self, coins: Coins) -> Summary | None:
        tosses = tosses_rewards(self.model)
        if not keeps_tally(self.model):
            return None
        whole = (coins.loss % 1 == 0) & (coins.win % 1 == 0)  # other rewards are tossed for
        return coins._replace(wins=jnp.where(whole | (not tosses), coins.wins, jnp.nan)).tally

    @property
    def coin_cost(self) -> int:
        return 16

    @stands_for(*CHOOSING)
    def coin_chances(self, coins: Coins, t: Array, horizon: int) -> Array:
        """Short records give posteriors of like widths, so one table on one grid serves all."""
        if type(self.model) is not models.Bernoulli:
            return super().coin_chances(coins, t, horizon)
        a, b = lax.stop_gradient(self.prior)
        scale = jnp.minimum(1, 2 * jnp.sqrt(1 / a + 1 / b))
        reach = jnp.minimum(8 * scale + 16 / jnp.minimum(a, b), 1e30)
        u = jnp.linspace(-1, 1, _TABLE_NODES).reshape(1, 1, -1) * jnp.arcsinh(reach / scale)
        wins, losses, _ = jnp.indices((horizon, horizon, _TABLE_NODES))
        every = self.model.posterior(Coins(wins + losses, wins.astype(float)).tally, self.prior)
        logit = jnp.broadcast_to(jnp.log(a / b) + scale * jnp.sinh(u), wins.shape)
        mass = jax.nn.softmax(every.log_density(logit) + jnp.log(jnp.cosh(u)))
        padded = jnp.pad(mass, ((0, 0), (0, 0), (1, 1)))
        # The trapezoid rule, with Euler and Maclaurin's first correction.
        below = jnp.cumsum(mass, axis=-1) - mass / 2 - (padded[..., 2:] - padded[..., :-2]) / 24

        won = coins.tally.total.value.astype(jnp.int32)
        own = won, coins.pulls - won
        chances = chance_of_largest(mass[own], below[own]).sum(axis=-1)
        whole = (coins.loss % 1 == 0) & (coins.win % 1 == 0)  # other rewards are tossed for
        return jnp.where(whole, chances / chances.sum(), jnp.nan)
