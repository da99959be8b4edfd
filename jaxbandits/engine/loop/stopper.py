"""Applying a stopping rule to one run."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax

from ...numerics.selection import argmax, pick
from ...numerics.shortcuts import in_any_lane
from ...numerics.streams import Stream, Words
from ...policies.base import Round, for_formulas
from ...stopping.base import Rule


class StoppingState(NamedTuple):
    """What a run carries for its rule."""

    key: Words
    horizon: Array
    memory: Any
    recorded: Array
    stopped_at: Array  # 0 while it goes on
    latest: Array  # the statistic at the last check, and -inf before any
    largest: Array
    complete: Any = None  # the memory of every reward, recorded or not, for a final analysis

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


class Stopper(eqx.Module):
    rule: Rule
    enforces: Any  # an array, so that a calibration and a simulation share one program
    has_final_analysis: bool = eqx.field(static=True)

    def begin(self, key: Words, n_arms: int, horizon: Any) -> StoppingState:
        zero, nothing = jnp.int32(0), jnp.full((), -jnp.inf, float)
        horizon = jnp.asarray(horizon, jnp.int32)
        memory = self.rule.start(n_arms)
        complete = memory if self.has_final_analysis else None
        return StoppingState(key, horizon, memory, zero, zero, nothing, nothing, complete)

    def _updated(
        self, stopping: StoppingState, memory: Any, number: Array, arm: Array, reward: Array
    ) -> Any:
        return self.rule.update(memory, arm, reward, Stream(stopping.key, number).split()[1])

    def update(self, stopping: StoppingState, arm: Array, reward: Array) -> StoppingState:
        memory = self._updated(stopping, stopping.memory, stopping.recorded, arm, reward)
        return stopping._replace(memory=memory, recorded=stopping.recorded + 1)

    def refresh(self, stopping: StoppingState, t: Array, due: Array) -> StoppingState:
        """Check at the end of round t if a refresh is `due`, unless the final analysis follows."""
        if self.has_final_analysis:
            due &= in_any_lane(t < stopping.horizon)
        return lax.cond(due, lambda: self.check(stopping, t), lambda: stopping)

    def follow_up(
        self, stopping: StoppingState, t: Array, arm: Array, reward: Array
    ) -> StoppingState:
        """Keep the reward of round t + 1 for the final analysis, whenever it may be recorded."""
        if not self.has_final_analysis:
            return stopping
        return stopping._replace(
            complete=self._updated(stopping, stopping.complete, t, arm, reward)
        )

    def analysed(self, stopping: StoppingState, t: Array) -> StoppingState:
        """After t rounds. A run that has reached the horizon is checked once on every reward."""
        if not self.has_final_analysis:
            return stopping
        due = (t == stopping.horizon) & ~stopping.stopped

        def final() -> StoppingState:
            after = self.check(stopping._replace(memory=stopping.complete), stopping.horizon)
            return jax.tree.map(lambda new, old: jnp.where(due, new, old), after, stopping)

        return lax.cond(in_any_lane(due), final, lambda: stopping)

    def check(self, stopping: StoppingState, t: Array) -> StoppingState:
        """At the end of round t."""
        if self.rule.bar_name is None:
            return stopping
        memory, statistic = self.rule.evaluate(stopping.memory, for_formulas(stopping.round(t)))
        if jnp.shape(statistic):
            name, shape = type(self.rule).__name__, jnp.shape(statistic)
            raise ValueError(f"{name}.statistic must return one number, not shape {shape}")
        latest = jnp.where(memory.pulls.min() > 0, jnp.asarray(statistic).astype(float), -jnp.inf)
        stops = self.enforces & (latest > getattr(self.rule, self.rule.bar_name))
        return stopping._replace(
            memory=memory,
            stopped_at=jnp.where(stops, t, 0),
            latest=latest,
            largest=jnp.where(latest > stopping.largest, latest, stopping.largest),
        )

    def verdict(
        self, stopping: StoppingState, t: Array, gaps: Array, survivors: Any, due: Array
    ) -> Verdict:
        """After t rounds. The arm is -1 if a rank is NaN, and until a recommendation is `due`."""

        def recommend() -> Array:
            now = stopping.round(t)
            return argmax(
                self.rule.ranks(stopping.memory, for_formulas(now), survivors), now.stream
            )

        arm = lax.cond(in_any_lane(due), recommend, lambda: jnp.int32(-1))
        gap, played = (
            pick(gaps, arm),
            jnp.where(stopping.stopped, stopping.stopped_at, stopping.horizon),
        )
        return Verdict(played, stopping.stopped, arm, gap == 0, gap)
