"""KL-UCB."""

import fractions
import numbers
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from ..models.base import Summary
from ..models.ranks import upper_rank, upper_saturates
from ..models.summaries import record_block
from ..numerics.estimates import numpy_for
from ..numerics.selection import pick
from ..parameters import NON_NEGATIVE, Parameter, added_parameter, stands_for
from .base import PLAYING, RANKING, Interval, Round
from .coins import Coins, Leap
from .index import Ranking, Stats, unpulled_first
from .modelled import Modelled

THRESHOLDS = ("log", "horizon", "plus", "proved")
MAX_BATCH = 1000


class KLUCB(Ranking, Modelled):
    """Pull the arm with the largest x such that pulls × KL_inf(its data, x) ≤ scale × threshold.

    Garivier and Cappé (2011); Agrawal, Juneja and Koolen (2021) for heavy tails and batches.

    Attributes:
        model: The class of laws that KL_inf ranges over.
        threshold: "log" is log t, "horizon" is log T, "plus" is log(t / pulls), and "proved" is
            the larger one under which the model's regret bound is proved.
        batch: The chosen arm is pulled max(1, ⌈batch × pulls⌉) times before the next choice.
        scale: It multiplies the threshold. Below 1, no regret bound is proved.

    Examples:
        >>> jb.KLUCB(jb.models.Gaussian(std=2), scale=[0.5, 1])
        KLUCB(model=Gaussian(std=2), threshold='log', batch=0, scale=[0.5, 1])
    """

    threshold: str = eqx.field(default="log", static=True)
    batch: float = eqx.field(default=0, static=True)
    scale: Parameter = added_parameter(NON_NEGATIVE, default=1.0)

    def _check_structure(self) -> None:
        super()._check_structure()
        if not isinstance(self.threshold, str) or self.threshold not in THRESHOLDS:
            raise ValueError(f"KLUCB: threshold must be in {THRESHOLDS}, not {self.threshold!r}")
        if not isinstance(self.batch, numbers.Real):
            raise TypeError(f"KLUCB: batch must be a single Python number, not {self.batch!r}")
        if not (self.batch == 0 or 1e-4 <= self.batch <= MAX_BATCH):
            raise ValueError(
                f"KLUCB: batch must be 0, or from 0.0001 to {MAX_BATCH}, not {self.batch}"
            )

    def level(self, pulls: Array, t: Array, horizon: Array) -> Array:
        """The threshold divided by the pulls. All are floats, at least 1."""
        return self._threshold(pulls, t, horizon) / pulls

    def _threshold(self, pulls: Array, t: Array, horizon: Array) -> Array:
        match self.threshold:
            case "log":
                return jnp.log(t)
            case "horizon":
                return jnp.log(horizon)
            case "plus":
                return jnp.log(jnp.maximum(t / pulls, 1))
            case _:
                log_log_t = jnp.log(jnp.maximum(jnp.log(t), 1))
                return self.model.proved_threshold(jnp.log(t), log_log_t, pulls)

    @property
    def _scale(self) -> Any:
        """A subclass that declares a `scale` of its own applies it by itself."""
        return self.scale if self.__dataclass_fields__["scale"].metadata.get("added") else 1

    def _threshold_at(self, pulls: Array, t: Array, horizon: Array) -> Array:
        """Where all arms share it, it stays one number, which is much cheaper to follow."""
        t, horizon = jnp.maximum(t, 1).astype(float), horizon.astype(float)
        if type(self).level is KLUCB.level:
            return self._scale * self._threshold(pulls, t, horizon)
        return self._scale * self.level(pulls, t, horizon) * pulls

    def _level_now(self, memory: Summary, now: Round) -> Array:
        return self._threshold_at(memory.size, now.t, now.horizon) / memory.size

    def scores(self, memory: Summary, now: Round) -> tuple[Summary, Array]:
        memory, index = self.model.upper(memory, self._level_now(memory, now))
        return memory, unpulled_first(memory.pulls, index)

    @stands_for("scores")
    def _ranks(self, memory: Summary, now: Round) -> tuple[Summary, Array]:
        threshold = self._threshold_at(memory.size, now.t, now.horizon)
        memory, rank = upper_rank(self.model, memory, threshold)
        return memory, unpulled_first(memory.pulls, rank)

    def finest_gaps(self, means: Any, horizon: int) -> Any:
        xp = numpy_for((self, means))
        threshold = xp.asarray(self._scale, float)[..., None] * xp.log(float(horizon))
        saturates = upper_saturates(self.model, means, xp.exp(xp.minimum(threshold, 80)))
        return xp.where(saturates, xp.inf, super().finest_gaps(means, horizon))

    def index_interval(self, memory: Summary, now: Round) -> Interval:
        lower = self.model.lower(memory, self._level_now(memory, now))
        return Interval(lower, self._scores(memory, now))

    @stands_for(*RANKING)
    def fluid_index(self, stats: Stats) -> Array:
        if not self.memory_is_tally:
            return super().fluid_index(stats)
        threshold = self._threshold_at(stats.pulls, stats.t, stats.horizon)
        return upper_rank(self.model, stats, threshold)[1]

    @stands_for(*RANKING, "level")
    def leap_rule(self, coins: Coins, now: Round, last: Leap) -> Leap:
        if not self.memory_is_tally:
            name = type(self.model).__name__
            raise ValueError(f'method="leap" needs a one-parameter model, not models.{name}')
        return self._stay_with_leader(coins, now, last)

    @property
    def commits(self) -> bool:
        return self.batch > 0

    def stretch(self, memory: Summary, arm: Array) -> Array:
        # In integers, because in floating point ⌈0.1 × 30⌉ is 4.
        pulls = pick(memory.pulls, arm)
        ratio = fractions.Fraction(float(self.batch)).limit_denominator(10_000)
        whole, numerator = divmod(ratio.numerator, ratio.denominator)
        quotient, remainder = jnp.divmod(pulls, ratio.denominator)
        part = quotient * numerator - (-remainder * numerator) // ratio.denominator
        longest = jnp.iinfo(pulls.dtype).max
        return jnp.where(pulls > longest // (whole + 1), longest, whole * pulls + part).clip(1)

    @property
    @stands_for(*PLAYING, "start", "update")
    def takes_blocks(self) -> bool:
        return self.commits

    def update_block(self, memory: Summary, arm: Array, rewards: Array, count: Array) -> Summary:
        return record_block(self.model, memory, arm, rewards, count)
