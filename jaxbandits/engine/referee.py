"""Applying a stopping rule to one run."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax

from ..numerics.selection import argmax, pick
from ..numerics.shortcuts import in_any_lane
from ..numerics.streams import Stream, Words
from ..policies.base import Round, for_formulas
from ..stopping.base import Rule


class Watch(NamedTuple):
    """What a run carries for its rule."""

    key: Words
    horizon: Array
    memory: Any
    recorded: Array
    stopped_at: Array  # 0 while it goes on
    latest: Array  # the statistic at the last check, and -inf before any
    largest: Array
    complete: Any = None  # the memory of every reward, heard or not, for a final analysis

    @property
    def stopped(self) -> Array:
        return self.stopped_at > 0

    def round(self, t: Array) -> Round:
        return Round(t, self.horizon, Stream(self.key, t).split()[0])


class Verdict(NamedTuple):
    """As the fields of `Result`."""

    stopped_at: Any
    stopped: Any
    recommended: Any
    correct: Any
    simple_regret: Any


class Referee(eqx.Module):
    rule: Rule
    enforces: Any  # an array, so that a calibration and a simulation share one program
    has_final_analysis: bool = eqx.field(static=True)

    def begin(self, key: Words, n_arms: int, horizon: Any) -> Watch:
        zero, nothing = jnp.int32(0), jnp.full((), -jnp.inf, float)
        horizon = jnp.asarray(horizon, jnp.int32)
        memory = self.rule.start(n_arms)
        complete = memory if self.has_final_analysis else None
        return Watch(key, horizon, memory, zero, zero, nothing, nothing, complete)

    def _updated(self, watch: Watch, memory: Any, number: Array, arm: Array, reward: Array) -> Any:
        return self.rule.update(memory, arm, reward, Stream(watch.key, number).split()[1])

    def hear(self, watch: Watch, arm: Array, reward: Array) -> Watch:
        memory = self._updated(watch, watch.memory, watch.recorded, arm, reward)
        return watch._replace(memory=memory, recorded=watch.recorded + 1)

    def refresh(self, watch: Watch, t: Array, due: Array) -> Watch:
        """Check at the end of round t if a refresh is `due`, unless the final analysis follows."""
        if self.has_final_analysis:
            due &= in_any_lane(t < watch.horizon)
        return lax.cond(due, lambda: self.check(watch, t), lambda: watch)

    def follow_up(self, watch: Watch, t: Array, arm: Array, reward: Array) -> Watch:
        """Keep the reward of round t + 1 for the final analysis, whenever it may be heard."""
        if not self.has_final_analysis:
            return watch
        return watch._replace(complete=self._updated(watch, watch.complete, t, arm, reward))

    def analysed(self, watch: Watch, t: Array) -> Watch:
        """After t rounds. A run that has reached the horizon is checked once on every reward."""
        if not self.has_final_analysis:
            return watch
        due = (t == watch.horizon) & ~watch.stopped

        def final() -> Watch:
            after = self.check(watch._replace(memory=watch.complete), watch.horizon)
            return jax.tree.map(lambda new, old: jnp.where(due, new, old), after, watch)

        return lax.cond(in_any_lane(due), final, lambda: watch)

    def check(self, watch: Watch, t: Array) -> Watch:
        """At the end of round t."""
        if self.rule.bar_name is None:
            return watch
        memory, statistic = self.rule.evaluate(watch.memory, for_formulas(watch.round(t)))
        if jnp.shape(statistic):
            name, shape = type(self.rule).__name__, jnp.shape(statistic)
            raise ValueError(f"{name}.statistic must return one number, not shape {shape}")
        latest = jnp.where(memory.pulls.min() > 0, jnp.asarray(statistic).astype(float), -jnp.inf)
        stops = self.enforces & (latest > getattr(self.rule, self.rule.bar_name))
        return watch._replace(
            memory=memory,
            stopped_at=jnp.where(stops, t, 0),
            latest=latest,
            largest=jnp.where(latest > watch.largest, latest, watch.largest),
        )

    def verdict(self, watch: Watch, t: Array, gaps: Array, survivors: Any, due: Array) -> Verdict:
        """After t rounds. The arm is -1 if a rank is NaN, and until a recommendation is `due`."""

        def recommend() -> Array:
            now = watch.round(t)
            return argmax(self.rule.ranks(watch.memory, for_formulas(now), survivors), now.stream)

        arm = lax.cond(in_any_lane(due), recommend, lambda: jnp.int32(-1))
        gap, played = pick(gaps, arm), jnp.where(watch.stopped, watch.stopped_at, watch.horizon)
        return Verdict(played, watch.stopped, arm, gap == 0, gap)
