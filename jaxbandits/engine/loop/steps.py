"""The steppers that draw every reward: a round at a time, or a stretch on one arm."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ...models.summaries import record_block
from ...numerics.selection import pick
from ...numerics.streams import Stream, Words, as_key, threefry, word
from ...numerics.tally import Counts, Sum, Tally
from ...parameters import overrides
from ...policies.base import PLAYING, Policy, State, with_counts_like
from ...policies.klucb import KLUCB
from ...policies.unwrapping import unwrapped
from ...policies.wrapper import steps_as_learner
from .run import Play, Run, Setting, Stepper

_OWNERS = ("policy", "delays", "rule")
BLOCK = 128  # rewards drawn at once while a policy is committed to an arm


def key_for(owner: str, key: Words) -> Words:
    """From the key of a run's rewards. No arm is pulled often enough to reach these counters."""
    last = 2**32 - 1
    return threefry(key, (word(np.uint32(last)), word(np.uint32(last - _OWNERS.index(owner)))))


def recorded(policy: Any, state: Any, play: Play) -> Any:
    """A run records only what it chose, so its round stays, and no step is spent to check that."""
    after = policy.record(state, *play)
    return after._replace(chosen=state.chosen) if steps_as_learner(policy) else after


class Rounds(Stepper):
    """A learner chooses and then records. Any other policy is carried with its next arm."""

    def begin(self, setting: Setting, key: Words, horizon: Any) -> Run:
        policy, n_arms, required = setting.policy, len(setting.gaps), setting.required
        own_key = key_for("policy", key)
        if steps_as_learner(policy):
            state: Any = State.first(own_key, n_arms, horizon, policy.start(n_arms))
        else:
            first, arm = policy.init(as_key(own_key), n_arms, horizon)
            state = _with_settled_types(policy, first), _as_arm(policy, arm)
        tally = Tally.empty(n_arms, required.variance)
        arm_stats = (
            None if not required.arm_stats else tally if required.total else Counts(tally.pulls)
        )
        last = Play(jnp.int32(0), jnp.zeros(())) if required.last else None
        notes, stopper = setting.observer.start(setting, state), setting.stopper
        stopping = stopper and stopper.begin(key_for("rule", key), n_arms, horizon)
        return Run(key, state, arm_stats, Sum.zeros(), last, notes, stopping=stopping)

    def is_short(self, run: Run, t: Array, stop: Array) -> Array:
        return t < stop

    def advance(self, setting: Setting, run: Run, t: Array) -> Run:
        if setting.required.residues or run.arm_stats is not None:
            return self._round(setting, run, t)
        # Adding -0.0 changes no number, so the compiler drops the compensation of each sum.
        residue = run.state.memory.total.residue
        after = self._round(setting, _with_residue(run, jnp.full_like(residue, -0.0)), t)
        return _with_residue(after, residue)

    def _round(self, setting: Setting, run: Run, t: Array) -> Run:
        policy = setting.policy
        state, arm = policy.choose(run.state) if steps_as_learner(policy) else run.state
        play = Play(_as_arm(policy, arm), _reward(setting, run, arm))
        after = self.learn(setting, run, state, play, t)._replace(
            arm_stats=run.arm_stats and run.arm_stats.record(*play),
            collected=run.collected.add(play.reward),
            last=run.last and play,
        )
        if after.stopping and (status := after.stopping.status):  # a trial's looks set its shares
            after = after._replace(state=after.state._replace(memory=status.shares))
        return after._replace(notes=setting.observer.note(setting, run, after, play, t))

    def learn(self, setting: Setting, run: Run, state: Any, play: Play, t: Array) -> Run:
        """The run with the policy's state at the end of round t + 1."""
        if stopper := setting.stopper:
            run = run._replace(stopping=stopper.check(stopper.update(run.stopping, *play), t + 1))
        if steps_as_learner(setting.policy):
            return run._replace(state=recorded(setting.policy, state, play))
        after, following = setting.policy.step(state, play.reward)
        state = with_counts_like(state, after)
        return run._replace(state=(state, _as_arm(setting.policy, following)))

    def show(self, setting: Setting, run: Run, stop: Array, saving: Array) -> tuple[Run, Run]:
        return run, run


def takes_blocks(policy: Policy) -> bool:
    """Whether it commits to stretches, and its model records their rewards as they come."""
    own, methods = unwrapped(policy).policy, (*PLAYING, "start", "update", "committed_rounds")
    return isinstance(own, KLUCB) and own.batch > 0 and not overrides(own, KLUCB, *methods)


class Stretches(Rounds):
    """Whole blocks of a committed arm. The run is carried with its next block's arm chosen.

    The block that reaches a stop is only looked into. So the blocks, and with them the rounding of
    sums, do not depend on where a caller stops.
    """

    @property
    def is_ragged(self) -> bool:
        return True

    def by_rounds(self) -> Stepper:
        return Rounds()

    def begin(self, setting: Setting, key: Words, horizon: Any) -> Run:
        return _chosen(setting, super().begin(setting, key, horizon))

    def is_short(self, run: Run, t: Array, stop: Array) -> Array:
        return _block_size(run) < stop - run.state.recorded

    def advance(self, setting: Setting, run: Run, t: Array) -> Run:
        return _chosen(setting, _play_block(setting, run, _block_size(run)))

    def show(self, setting: Setting, run: Run, stop: Array, saving: Array) -> tuple[Run, Run]:
        return run, _play_block(setting, run, stop - run.state.recorded)


def _with_residue(run: Run, residue: Array) -> Run:
    tally = run.state.memory
    tally = tally._replace(total=Sum(tally.total.value, residue))
    return run._replace(state=run.state._replace(memory=tally))


def _block_size(run: Run) -> Array:
    return jnp.minimum(run.state.owed, BLOCK - 1) + 1


def _chosen(setting: Setting, run: Run) -> Run:
    return run._replace(state=setting.policy.choose(run.state)[0])


def _play_block(setting: Setting, run: Run, count: Array) -> Run:
    state, offsets = run.state, jnp.arange(BLOCK, dtype=jnp.int32)
    rewards = jax.vmap(lambda ahead: _reward(setting, run, state.arm, ahead))(offsets)
    inner = unwrapped(setting.policy)
    seen = jax.vmap(inner.translate)(rewards)
    memory = record_block(inner.policy.model, state.memory, state.arm, seen, count)
    t = state.recorded + count
    return run._replace(
        state=state._replace(memory=memory, chosen=t, recorded=t, owed=state.owed + 1 - count),
        arm_stats=setting.arm_stats_of(run).record_block(state.arm, rewards, count),
        collected=run.collected.add(jnp.sum(rewards, where=offsets < count)),
        last=run.last and Play(state.arm, rewards[count - 1]),
    )


def _reward(setting: Setting, run: Run, arm: Array, ahead: Array | int = 0) -> Array:
    """An arm's next reward, or a later one. It depends on the arm's pulls, not on t."""
    position = word(pick(setting.arm_stats_of(run).pulls, arm)) + word(ahead)
    return setting.sampler.sample_arm(arm, Stream.of_arm(run.key, position, arm))


def _with_settled_types(policy: Policy, state: Any) -> Any:
    """A state may begin as a Python 0 and become a float, as it may in `lax.scan`."""
    state = jax.tree.map(jnp.asarray, state)
    later, _ = jax.eval_shape(lambda *x: policy.step(*x), state, jnp.zeros(()))
    if jax.tree.map(jnp.shape, later) != jax.tree.map(jnp.shape, state):
        raise TypeError(f"{type(policy).__name__}.step must keep the structure and shapes of state")
    return jax.tree.map(
        lambda old, new: old.astype(new.dtype) if jax.typeof(old).weak_type else old, state, later
    )


def _as_arm(policy: Policy, arm: Any) -> Array:
    arm = jnp.asarray(arm)
    if arm.shape or not jnp.issubdtype(arm.dtype, jnp.integer):
        raise TypeError(f"{type(policy).__name__} must choose one integer arm, not {arm.aval}")
    return arm.astype(jnp.int32)
