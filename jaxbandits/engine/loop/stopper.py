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
from ...stopping.looks import ByLook, at_look, lengths_by_look, relative
from ...stopping.trial_parts import TrialRule

_LAST_LOOK = 2**30  # past the end of any ByLook


class StoppingState(NamedTuple):
    """What a run carries for its rule."""

    key: Words
    horizon: Array
    memory: Any
    recorded: Array
    stopped_at: Array  # 0 while it goes on
    latest: Array  # the statistic at the last check, and -inf before any
    largest: Array  # of those, each relative to its bar if that changes by look
    looks: Array  # so far
    status: Any = None  # a trial's `Status`
    complete: Any = None  # the memory of every reward, recorded or not, for a final analysis
    survivors: Any = None  # the policy's, where a stepper keeps no state of it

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
    outcome_code: Any
    # Of a trial.
    control_beaten: Any = None
    active: Any = None


class Stopper(eqx.Module):
    rule: Rule
    enforces: Any  # an array, so that a calibration and a simulation share one program
    has_final_analysis: bool = eqx.field(static=True)

    def begin(
        self, key: Words, n_arms: int, horizon: Any, rounds: Any = jnp.int32
    ) -> StoppingState:
        """`rounds` is the type that counts them."""
        zero, nothing = jnp.zeros((), rounds), jnp.full((), -jnp.inf, float)
        memory, rule = self.rule.start(n_arms), self.rule
        return StoppingState(
            key=key,
            horizon=jnp.asarray(horizon, rounds),
            memory=memory,
            recorded=zero,
            stopped_at=zero,
            latest=nothing,
            largest=nothing,
            looks=jnp.int32(0),
            status=rule.trial.first_status(n_arms) if isinstance(rule, TrialRule) else None,
            complete=memory if self.has_final_analysis else None,
        )

    def _updated(
        self, stopping: StoppingState, memory: Any, number: Array, arm: Array, reward: Array
    ) -> Any:
        return self.rule.update(memory, arm, reward, Stream(stopping.key, number).split()[1])

    def update(self, stopping: StoppingState, arm: Array, reward: Array) -> StoppingState:
        memory = self._updated(stopping, stopping.memory, stopping.recorded, arm, reward)
        return stopping._replace(memory=memory, recorded=stopping.recorded + 1)

    @property
    def skips_last_refresh(self) -> bool:
        """Whether the final analysis replaces a refresh in the last round, or else follows it."""
        counts_looks = isinstance(self.rule, TrialRule) or lengths_by_look(self.rule)
        return self.has_final_analysis and not counts_looks

    def refresh(self, stopping: StoppingState, t: Array, due: Array) -> StoppingState:
        """Check at the end of round t if a refresh is `due`."""
        if self.skips_last_refresh:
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
            after = self.check(stopping._replace(memory=stopping.complete), stopping.horizon, True)
            return jax.tree.map(lambda new, old: jnp.where(due, new, old), after, stopping)

        return lax.cond(in_any_lane(due), final, lambda: stopping)

    def check(self, stopping: StoppingState, t: Array, is_final: Any = False) -> StoppingState:
        """At the end of round t. Random delays may skip a first look, but never shift the last."""
        is_last = is_final if self.has_final_analysis else t == stopping.horizon
        look = jnp.where(is_last, _LAST_LOOK, jnp.minimum(stopping.looks, _LAST_LOOK))
        rule, now = at_look(self.rule, look), for_formulas(stopping.round(t))
        stopping = stopping._replace(looks=look + (stopping.memory.pulls.max() > 0))
        if isinstance(rule, TrialRule):
            status = rule.trial.look(stopping.memory, stopping.status, now.stream)
            return stopping._replace(status=status, stopped_at=jnp.where(status.outcome > 0, t, 0))
        if rule.bar_name is None:
            return stopping
        memory, statistic = rule.evaluate(stopping.memory, now)
        if jnp.shape(statistic):
            name, shape = type(rule).__name__, jnp.shape(statistic)
            raise ValueError(f"{name}.statistic must return one number, not shape {shape}")
        latest = jnp.where(memory.pulls.min() > 0, jnp.asarray(statistic).astype(float), -jnp.inf)
        bar, varies = getattr(rule, rule.bar_name), getattr(self.rule, rule.bar_name)
        height = relative(rule.bar_name, latest, bar) if isinstance(varies, ByLook) else latest
        return stopping._replace(
            memory=memory,
            stopped_at=jnp.where(self.enforces & (latest > bar), t, 0),
            latest=latest,
            largest=jnp.where(height > stopping.largest, height, stopping.largest),
        )

    def verdict(
        self, stopping: StoppingState, t: Array, gaps: Array, survivors: Any, due: Array
    ) -> Verdict:
        """After t rounds. The arm is -1 if a rank is NaN, and until a recommendation is `due`."""

        def recommend() -> Array:
            now, rule = stopping.round(t), at_look(self.rule, jnp.maximum(stopping.looks - 1, 0))
            if isinstance(rule, TrialRule):
                return argmax(rule.ranks_in(stopping.memory, stopping.status), now.stream)
            return argmax(rule.ranks(stopping.memory, for_formulas(now), survivors), now.stream)

        arm = lax.cond(in_any_lane(due), recommend, lambda: jnp.int32(-1))
        gap = pick(gaps, arm)
        played = jnp.where(stopping.stopped, stopping.stopped_at, stopping.horizon)
        verdict = Verdict(played, stopping.stopped, arm, gap == 0, gap, jnp.int32(stopping.stopped))
        if not isinstance(self.rule, TrialRule):
            return verdict
        status, first = stopping.status, self.rule.trial.control
        beaten = jnp.array(False) if first is None else status.control != first
        return verdict._replace(
            outcome_code=status.outcome, control_beaten=beaten, active=status.active
        )
