"""KL-UCB."""

import fractions
import numbers

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from ..arms.assumptions import Assumptions
from ..models.base import Summary
from ..models.ranks import upper_rank
from ..numerics.selection import pick
from ..parameters import NON_NEGATIVE, Parameter, Spec, overrides
from .base import Round
from .index import Ranking, unpulled_first
from .modelled import Modelled

THRESHOLDS = ("log", "horizon", "plus", "plus-plus", "proved")
MAX_BATCH = 1000


class KLUCB(Ranking, Modelled):
    """Pull the arm with the largest x such that pulls × KL_inf(its data, x) ≤ scale × threshold.

    Garivier and Cappé (2011); Agrawal, Juneja and Koolen (2021) for heavy tails and batches.

    Attributes:
        model: The class of laws that KL_inf ranges over.
        threshold: "log" is log t, "horizon" is log T, "plus" is log(t / pulls), and "proved" is
            the larger one under which the model's regret bound is proved. "plus-plus" is
            log⁺(x (log⁺(x)² + 1)) with x = T / (K pulls), of Ménard and Garivier (2017).
        batch: The chosen arm is pulled max(1, ⌈batch × pulls⌉) times before the next choice.
        scale: It multiplies the threshold. Below 1, no regret bound is proved.

    Examples:
        >>> jb.KLUCB(jb.models.Gaussian(std=2), scale=[0.5, 1])
        KLUCB(model=Gaussian(std=2), threshold='log', batch=0, scale=[0.5, 1])
    """

    threshold: str = eqx.field(default="log", static=True)
    batch: float = eqx.field(default=0, static=True)
    scale: Parameter = eqx.field(default=1.0, kw_only=True, metadata={"spec": Spec(NON_NEGATIVE)})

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

    @property
    def assumptions(self) -> Assumptions:
        return self.model.assumptions._replace(schedule=self.batch > 0)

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
            case "plus-plus":
                share = len(pulls) * pulls
                log_x = jnp.log(horizon / share)
                # A GPU's a / a may exceed 1.
                return jnp.where(share < horizon, log_x + jnp.log(log_x**2 + 1), 0)
            case _:
                log_log_t = jnp.log(jnp.maximum(jnp.log(t), 1))
                return self.model.proved_threshold(jnp.log(t), log_log_t, pulls)

    def threshold_at(self, pulls: Array, t: Array, horizon: Array) -> Array:
        """Where all arms share it, it stays one number, which is much cheaper to follow."""
        t, horizon = jnp.maximum(t, 1).astype(float), horizon.astype(float)
        if overrides(self, KLUCB, "level"):
            return self.scale * self.level(pulls, t, horizon) * pulls
        return self.scale * self._threshold(pulls, t, horizon)

    def level_in(self, memory: Summary, now: Round) -> Array:
        return self.threshold_at(memory.size, now.t, now.horizon) / memory.size

    def scores(self, memory: Summary, now: Round) -> tuple[Summary, Array]:
        memory, index = self.model.upper(memory, self.level_in(memory, now))
        return memory, unpulled_first(memory.pulls, index)

    def _ranks(self, memory: Summary, now: Round) -> tuple[Summary, Array]:
        if overrides(self, KLUCB, "scores"):
            return self.scores(memory, now)
        threshold = self.threshold_at(memory.size, now.t, now.horizon)
        memory, rank = upper_rank(self.model, memory, threshold)
        return memory, unpulled_first(memory.pulls, rank)

    def committed_rounds(self, memory: Summary, arm: Array) -> Array | int:
        if not self.batch:
            return 1
        # In integers, because in floating point ⌈0.1 × 30⌉ is 4.
        pulls = pick(memory.pulls, arm)
        ratio = fractions.Fraction(float(self.batch)).limit_denominator(10_000)
        whole, numerator = divmod(ratio.numerator, ratio.denominator)
        quotient, remainder = jnp.divmod(pulls, ratio.denominator)
        part = quotient * numerator - (-remainder * numerator) // ratio.denominator
        longest = jnp.iinfo(pulls.dtype).max
        return jnp.where(pulls > longest // (whole + 1), longest, whole * pulls + part).clip(1)
