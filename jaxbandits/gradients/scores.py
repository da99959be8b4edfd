"""The score-function estimator, carried forward so that memory does not grow with the horizon.

Σ_t score_t × (later regret - baseline) is summed as Σ_t (gap_t - baseline_t) × (earlier scores).
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..arms.base import Arms
from ..choices import Weighted
from ..engine.execution.collecting import collect
from ..engine.execution.job import Job
from ..engine.execution.progress import Progress
from ..engine.loop.run import Observer, Play, Report, RequiredStats, Run, Setting, View
from ..numerics.selection import pick
from ..numerics.streams import Stream
from ..parameters import by_path, is_traced, parameter, with_values
from ..policies.base import Round, choice_of, for_formulas
from ..policies.wrapper import Wrapper
from .coordinates import Values, prefixed, within

STOPS = 32  # the baseline is constant between these rounds


def baseline_stops(horizon: int) -> np.ndarray:
    """`STOPS` rounds, some of them repeated, half evenly spaced and half evenly in log t."""
    even = np.linspace(0, horizon, STOPS // 2 + 1)[1:]
    early = np.geomspace(1, horizon, STOPS // 2, endpoint=False)
    return np.sort(np.ceil(np.concatenate([even, early])).astype(np.int32))


class _Scoring(Wrapper):
    """Keeps the score of its last choice beside the policy's memory."""

    paths: tuple[str, ...] = eqx.field(static=True)

    def _values(self) -> Values:
        return {path: by_path(self.policy)[path] for path in self.paths}

    def inner_memory(self, memory: Any) -> Any:
        return memory[0]

    def start(self, n_arms: int) -> Any:
        return self.policy.start(n_arms), jax.tree.map(jnp.zeros_like, self._values())

    def update(self, memory: Any, arm: Array, reward: Array, stream: Stream) -> Any:
        return self.policy.update(memory[0], arm, reward, stream), memory[1]

    def select(self, memory: Any, now: Round) -> tuple[Any, Array]:
        def choice(values: Values) -> Any:
            return choice_of(with_values(self.policy, values), memory[0], for_formulas(now))

        after, law = choice({})
        arm, outcome = law.draw(now.stream)
        score = jax.grad(lambda values: choice(values)[1].log_density(outcome))(self._values())
        if isinstance(law, Weighted):  # no run shows the effect of a weight that moves off 0
            unseen = jax.grad(lambda x: choice(x)[1].weights.sum(where=law.weights == 0))
            score = jax.tree.map(
                lambda x, y: jnp.where(y == 0, x, jnp.nan), score, unseen(self._values())
            )
        return (after, score), arm


class _ScoreSums(Observer):
    """Its notes are the scores so far, and the sums. It is given each run's baseline."""

    arms: Arms
    paths: tuple[str, ...] = eqx.field(static=True)
    stops: Any = parameter(ndim=None)

    def takes_notes(self, required: RequiredStats) -> bool:
        return True

    def _of_choice(self, state: Any) -> Values:
        return prefixed("policy", state.memory[1]) if within("policy", self.paths) else {}

    def start(self, setting: Setting, state: Any) -> tuple[Values, Values]:
        values = self._of_choice(state) | prefixed("arms", by_path(self.arms))
        zeros = {path: jnp.zeros_like(values[path]) for path in self.paths}
        return zeros, zeros

    def note(self, setting: Setting, before: Run, after: Run, play: Play, t: Array) -> Any:
        def plus(totals: Values, terms: Values) -> Values:
            return {path: x + terms[path] if path in terms else x for path, x in totals.items()}

        usual = lax.dynamic_index_in_dim(setting.given, jnp.sum(self.stops <= t), keepdims=False)
        excess = pick(setting.gaps, play.arm) - usual
        earlier = plus(before.notes[0], self._of_choice(after.state))
        sums = plus(before.notes[1], {path: excess * score for path, score in earlier.items()})
        of_reward = self.arms.scores(*play) if within("arms", self.paths) else {}
        return plus(earlier, prefixed("arms", of_reward)), sums

    def report(self, run: View) -> Report:
        return Report(None, None, run.notes[1])


def score_sums(job: Job, paths: Sequence[str], regret: Array, progress: Progress) -> Values:
    """Each run's estimate of the slope through the pulls, for each path: [*batch, runs, *leaf].

    `regret` is that of the same runs at `baseline_stops`. A run's baseline is the others' mean.
    """
    stops = baseline_stops(job.horizon)
    baseline = _baseline(regret, stops, np.searchsorted(job.save_at, stops))
    given = baseline if is_traced(baseline) else np.asarray(baseline)
    return collect(scoring(job, paths, given), progress).final


def scoring(job: Job, paths: Sequence[str], baseline: Any) -> Job:
    """The job that plays the same runs, and sums their scores."""
    own, stops = within("policy", paths), baseline_stops(job.horizon)
    return dataclasses.replace(
        job,
        policy=_Scoring(job.policy, own) if own else job.policy,
        observer=_ScoreSums(job.arms, tuple(paths), stops),
        given=baseline,
        save_at=job.save_at[-1:],
    )


@jax.jit
def _baseline(regret: Array, stops: Array, columns: Array) -> Array:
    rounds = jnp.maximum(jnp.diff(stops, prepend=0), 1).astype(float)
    rates = jnp.diff(regret[..., columns], prepend=0.0)
    rates /= jnp.broadcast_to(rounds, rates.shape)
    others = (rates.sum(axis=-2, keepdims=True) - rates) / max(regret.shape[-2] - 1, 1)
    return others.reshape(-1, STOPS)
