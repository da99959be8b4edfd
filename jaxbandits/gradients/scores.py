"""The score-function estimator, carried forward so that memory does not grow with the horizon.

Σ_t score_t × (later regret - baseline) is summed as Σ_t (gap_t - baseline_t) × (earlier scores).
"""

import dataclasses
import functools
import math
import threading
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..arms.base import Arms
from ..engine import run as one
from ..engine.driver import cores, in_threads
from ..engine.job import Job
from ..engine.tiles import choose_tiling, on_tile
from ..numerics import backend
from ..numerics.selection import pick
from ..numerics.streams import Stream, Words
from ..parameters import batch_shape, in_trace, position_in, split_cells
from ..policies.base import Learner, Round
from . import choices
from .coordinates import with_leaves
from .rewards import reward_scores

STOPS = 32  # the baseline is constant between these rounds

Scores = dict[int, Array]  # by position among the leaves of (policy, arms)


def baseline_stops(horizon: int) -> np.ndarray:
    """`STOPS` rounds, some of them repeated, half evenly spaced and half evenly in log t."""
    even = np.linspace(0, horizon, STOPS // 2 + 1)[1:]
    early = np.geomspace(1, horizon, STOPS // 2, endpoint=False)
    return np.sort(np.ceil(np.concatenate([even, early])).astype(np.int32))


class _Scoring(Learner):
    """Plays as `policy` does, and keeps the score of its last choice beside its memory."""

    policy: Any
    leaves: tuple[int, ...] = eqx.field(static=True)

    def _values(self) -> Scores:
        return {i: jax.tree.leaves(self.policy)[i] for i in self.leaves}

    def start(self, n_arms: int) -> Any:
        return self.policy.learner.start(n_arms), jax.tree.map(jnp.zeros_like, self._values())

    def update(self, memory: Any, arm: Array, reward: Array, stream: Stream) -> Any:
        seen = self.policy.translate(reward)
        return self.policy.learner.update(memory[0], arm, seen, stream), memory[1]

    def select(self, memory: Any, now: Round) -> tuple[Any, Array]:
        arm, outcome = choices.draw_choice(self.policy.learner, memory[0], now)

        def log_density(values: Scores) -> Array:
            learner = with_leaves(self.policy, values).learner
            return choices.log_density(learner, memory[0], now, outcome)

        return (memory[0], jax.grad(log_density)(self._values())), arm


class _Lanes(NamedTuple):
    own: Any
    instance: Any
    run: Any
    baseline: Any  # regret in each round up to each stop


def score_sums(job: Job, leaves: tuple[int, ...], regret: Array) -> Scores:
    """Each run's estimate of the slope through the pulls, for each leaf: [*batch, runs, *leaf].

    `regret` is that of the same runs at `baseline_stops`. A run's baseline is the others' mean.
    """
    setting, stops = one.Setting.of(job.policy, job.arms), baseline_stops(job.horizon)
    shape, size, inputs = job.shape, job.size, (setting, job.arms)
    devices = tuple(backend.devices()[:1])
    tiling = choose_tiling(setting, job.horizon, size, devices=devices)
    traced = in_trace((inputs, job.key, regret))
    count = tiling.width * (math.ceil(size / tiling.width) if traced else tiling.tiles)
    baseline = _baseline(regret, stops, np.searchsorted(job.save_at, stops))
    baseline = baseline if traced else np.asarray(baseline)
    shared = split_cells(inputs, shape, 0)[1]
    horizon = job.horizon if job.policy.learner is None else np.asarray(job.horizon, np.int32)

    def play(program: Any, first: int) -> Scores:
        numbers = np.minimum(first + np.arange(count), size - 1)
        cells, run = np.divmod(numbers, job.runs)
        instance = position_in(batch_shape(job.arms), shape, cells)
        own = split_cells(inputs, shape, cells)[0]
        lanes = _Lanes(own, instance.astype(np.uint32), run.astype(np.uint32), baseline[numbers])
        return program(shared, lanes, job.key, horizon, stops, leaves, tiling.width)

    if traced:
        sums = play(eqx.filter_jit(_play_tiles), 0)
    else:
        program, parts = _program(backend.on_cpu()), {}

        def work(first: int, cancelled: threading.Event) -> None:
            with jax.default_device(devices[0]):
                parts[first] = jax.device_get(play(program, first))

        firsts = range(0, size, count)
        in_threads(work, firsts, cores() if backend.on_cpu() else 1)
        sums = jax.tree.map(lambda *x: np.concatenate(x), *(parts[first] for first in firsts))
    return jax.tree.map(lambda x: x[:size].reshape(*shape, job.runs, *x.shape[1:]), sums)


@jax.jit
def _baseline(regret: Array, stops: Array, columns: Array) -> Array:
    rounds = jnp.maximum(jnp.diff(stops, prepend=0), 1).astype(float)
    rates = jnp.diff(regret[..., columns], prepend=0.0)
    rates /= jnp.broadcast_to(rounds, rates.shape)
    others = (rates.sum(axis=-2, keepdims=True) - rates) / max(regret.shape[-2] - 1, 1)
    return others.reshape(-1, STOPS)


@functools.cache
def _program(on_cpu: bool) -> Any:
    options = backend.compiler_options(on_cpu)
    return eqx.filter_jit(_play_tiles, compiler_options=options)  # type: ignore[call-overload]


def _play_tiles(
    shared: Any,
    lanes: _Lanes,
    key: Words,
    horizon: Any,
    stops: Array,
    leaves: tuple[int, ...],
    width: int,
) -> Scores:
    def inputs(lane: _Lanes) -> tuple[one.Setting, Arms]:
        setting, arms = eqx.combine(lane.own, shared)
        if own := tuple(i for i in leaves if i < len(jax.tree.leaves(setting.policy))):
            setting = dataclasses.replace(setting, policy=_Scoring(setting.policy, own))
        return setting, arms

    def begin(lane: _Lanes) -> one.Run:
        return one.begin(inputs(lane)[0], one.run_key(key, lane.instance, lane.run), horizon)

    def play(started: tuple[_Lanes, one.Run]) -> Scores:
        lane, run = started
        return _play_run(*inputs(lane), run, stops, lane.baseline, leaves)

    def whole(tile: _Lanes) -> Scores:
        return on_tile(play, width, (tile, on_tile(begin, width, tile)))

    tiles = jax.tree.map(lambda x: x.reshape(-1, width, *x.shape[1:]), lanes)
    return jax.tree.map(lambda x: lax.collapse(x, 0, 2), lax.map(whole, tiles))


def _play_run(
    setting: one.Setting,
    arms: Arms,
    run: one.Run,
    stops: Array,
    baseline: Array,
    leaves: tuple[int, ...],
) -> Scores:
    offset = len(jax.tree.leaves(setting.policy))

    def of_choice(run: one.Run) -> Scores:
        return run.state.memory[1] if isinstance(setting.policy, _Scoring) else {}

    def of_reward(play: one.Play) -> Scores:
        return {
            offset + i: x for i, x in reward_scores(arms, *play).items() if offset + i in leaves
        }

    def to_stop(index: Array, carry: Any) -> Any:
        def one_round(_: Array, carry: tuple[one.Run, Scores, Scores]) -> Any:
            run, earlier, sums = carry
            excess = pick(setting.gaps, run.arm) - usual
            sums = jax.tree.map(lambda total, score: total + excess * score, sums, earlier)
            run, play = one.play_round(setting, run)
            return run, jax.tree.map(jnp.add, earlier, of_choice(run) | of_reward(play)), sums

        usual = lax.dynamic_index_in_dim(baseline, index, keepdims=False)
        stop = lax.dynamic_index_in_dim(stops, index, keepdims=False)
        return stop, lax.fori_loop(carry[0], stop, one_round, carry[1])

    values = enumerate(jax.tree.leaves(arms), offset)
    earlier = of_choice(run) | {i: jnp.zeros_like(value) for i, value in values if i in leaves}
    start = (run, earlier, jax.tree.map(jnp.zeros_like, earlier))
    return lax.fori_loop(0, jnp.int32(STOPS), to_stop, (jnp.int32(0), start))[1][2]
