"""One run of one policy on one instance, and the one loop that plays it.

The loop takes a stepper, an observer and perhaps a stopper, which says when the run is over.
Everything else in the engine batches it.
"""

import abc
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import PyTree

from ...arms.base import Sampler
from ...numerics.shortcuts import in_any_lane
from ...numerics.streams import Words, threefry, word
from ...numerics.tally import Counts, Sum, Tally
from ...numerics.weighting import Weighting
from ...parameters import parameter
from ...policies.wrapper import steps_as_learner
from .stopper import StoppingState, Verdict


class Play(NamedTuple):
    arm: Array
    reward: Array


class Run(NamedTuple):
    """What a run carries from round to round."""

    key: Words  # of its rewards
    state: PyTree  # the policy's, or under leaps the stepper's
    arm_stats: Tally | Counts | None  # [K] each; None if the policy's memory is that tally
    collected: Sum  # of all its rewards
    last: Play | None = None
    notes: PyTree = None  # the observer's
    waiting: PyTree = None  # the stepper's: rewards that the policy has yet to record
    stopping: StoppingState | None = None  # the stopping rule's


class RequiredStats(NamedTuple):
    """What a run must carry, besides the policy's state. It is only what the observer reads."""

    arm_stats: bool = True
    total: bool = True
    variance: bool = True
    last: bool = True
    weights: bool = False
    residues: bool = True  # of sums, which are all 0 in a float's first 2**24 coin flips


class Report(NamedTuple):
    """What an observer says of a run. Each part is a pytree of arrays."""

    saved: Any  # at each round that is saved
    traced: Any  # at every round
    final: Any  # at the horizon


class Observer(eqx.Module):
    """What is kept of a run."""

    def takes_notes(self, required: RequiredStats) -> bool:
        """Whether the run must go round by round."""
        return False

    @property
    def traces(self) -> bool:
        """Whether the loop must stop for a report in every round."""
        return False

    def start(self, setting: "Setting", state: Any) -> Any:
        """The first notes."""
        return None

    def note(self, setting: "Setting", before: Run, after: Run, play: Play, t: Array) -> Any:
        """The notes once round t + 1 is played."""
        return None

    def last_round(self, final: Any) -> int | None:
        """From the final reports of some runs, the last round played, if all of them are over."""
        return None

    @abc.abstractmethod
    def report(self, run: Any) -> Report:
        """Of a `View`."""


class Stepper(eqx.Module):
    """How a run advances."""

    @property
    def is_ragged(self) -> bool:
        """Whether runs in step would wait for each other, or look up different places."""
        return False

    def by_rounds(self) -> "Stepper":
        """The stepper that plays the same runs with no block of rewards."""
        return self

    @abc.abstractmethod
    def begin(self, setting: "Setting", key: Words, horizon: Any) -> Run: ...

    @abc.abstractmethod
    def is_short(self, run: Run, t: Array, stop: Array) -> Array:
        """Whether it must advance again before it can `show` round `stop`."""

    @abc.abstractmethod
    def advance(self, setting: "Setting", run: Run, t: Array) -> Run: ...

    @abc.abstractmethod
    def show(self, setting: "Setting", run: Run, stop: Array, saving: Array) -> tuple[Run, Run]:
        """The run to go on from, and the run as it was after round `stop`."""


class Setting(eqx.Module):
    """What stays fixed through a run."""

    policy: Any
    sampler: Sampler
    observer: Observer
    stepper: Stepper
    gaps: Array = parameter(ndim=1)
    stopper: Any = None  # a `Stopper`
    required: RequiredStats = eqx.field(default=RequiredStats(), static=True)
    given: Any = None  # an array for the observer, which differs from run to run

    def arm_stats_of(self, run: Run) -> Any:
        return run.state.memory if run.arm_stats is None else run.arm_stats

    def state_of(self, run: Run) -> Any:
        return run.state if steps_as_learner(self.policy) else run.state[0]


class View:
    """A run after `t` rounds. Each arm's figures cover every reward drawn so far."""

    NAMES = (
        "t",
        "state",
        "pulls",
        "total",
        "mean",
        "variance",
        "probabilities",
        "weighted_mean",
        "weighted_stderr",
    )

    def __init__(self, setting: Setting, run: Run, stop: Array) -> None:
        self._setting, self._run, self.notes, self.required = (
            setting,
            run,
            run.notes,
            setting.required,
        )
        self._stop, self.stopping = stop, run.stopping
        self.pulls = setting.arm_stats_of(run).pulls
        self.t = self.pulls.sum(dtype=self.pulls.dtype)
        self.regret = jnp.sum(setting.gaps * self.pulls.astype(float))
        self.reward = run.collected.value
        self.read: set[str] = set()

    def _tally(self, *needs: str) -> Any:
        self.read.update(needs)
        return self._setting.arm_stats_of(self._run)

    @property
    def total(self) -> Array:
        return self._tally("total").total.value

    @property
    def mean(self) -> Array:
        return jnp.where(self.pulls > 0, self._tally("total").mean, jnp.nan)

    @property
    def variance(self) -> Array:
        """Divided by the pulls."""
        return jnp.where(self.pulls > 0, self._tally("total", "variance").variance, jnp.nan)

    @property
    def state(self) -> Any:
        """The policy's, with every reward recorded. A learner has yet to choose again."""
        if self._run.state is None:
            raise ValueError('method="leap" keeps no state of the policy, nor its probabilities')
        return self._setting.state_of(self._run)

    @property
    def probabilities(self) -> Array:
        """Each arm's chance in round t + 1."""
        return self._setting.policy.probabilities(self.state)

    @property
    def _weighting(self) -> Weighting:
        if self._run.state is None:
            raise ValueError('method="leap" skips rounds, so it has no weighted estimates')
        self.read.update(("weights", "total"))
        return self.notes or Weighting.empty(len(self.pulls))

    @property
    def weighted_mean(self) -> Array:
        """Asymptotically normal despite adaptive sampling. NaN once a probability has been 0."""
        return self._weighting.mean

    @property
    def weighted_stderr(self) -> Array:
        return self._weighting.stderr

    @property
    def unconverged(self) -> Array:
        if self._run.state is None:
            return jnp.int32(0)
        failed = self._setting.policy.unconverged(self.state)
        if self.stopping is not None:
            failed += self._setting.stopper.rule.unconverged(self.stopping.memory)
        return jnp.asarray(failed, jnp.int32)

    @property
    def verdict(self) -> Verdict | None:
        if self.stopping is None:
            return None
        setting, due = self._setting, self._stop == self.stopping.horizon
        has_state = self._run.state is not None
        survivors = setting.policy.survivors(self.state) if has_state else self.stopping.survivors
        return setting.stopper.verdict(self.stopping, self.t, setting.gaps, survivors, due)

    @property
    def last(self) -> Play | None:
        """Arm -1 pays 0 in a round after the run has stopped."""
        self.read.add("last")
        if self.stopping is None or (last := self._run.last) is None:
            return self._run.last
        idle = self.stopping.stopped & (self.stopping.stopped_at < self._stop)
        return Play(jnp.where(idle, -1, last.arm), jnp.where(idle, 0, last.reward))


def run_key(key: Words, instance: Array, run: Array) -> Words:
    """The cipher is a bijection, so no two runs under one key share a stream."""
    return threefry(key, (word(instance), word(run)))


def play_to(setting: Setting, run: Run, start: Array, stop: Array, saving: Array) -> Any:
    """Play on from round `start` to round `stop`. Returns the run, and the observer's report."""
    stepper, observer = setting.stepper, setting.observer

    def going(carry: tuple[Array, Run]) -> Array:
        t, run = carry
        short = stepper.is_short(run, t, stop)
        return short if run.stopping is None else short & in_any_lane(~run.stopping.stopped)

    def advance(carry: tuple[Array, Run]) -> tuple[Array, Run]:
        t, run = carry
        return t + 1, _unless_over(run, stepper.advance(setting, run, t))

    run, shown = stepper.show(
        setting, lax.while_loop(going, advance, (start, run))[1], stop, saving
    )
    return run, observer.report(View(setting, shown, stop))


def _unless_over(before: Run, after: Run) -> Run:
    """A run that is over stays as it is, while others in step with it go on.

    Its round and its waiting rewards go on too, so that all of them keep one place in their rings.
    """
    if (stopping := before.stopping) is None:
        return after
    return jax.tree.map(
        lambda old, new: new if old is new else jnp.where(stopping.stopped, old, new),
        before._replace(waiting=after.waiting),
        after,
    )


class Schedule(NamedTuple):
    """One call: from round `start` through the first `count` of `stops`, to rest at the next."""

    start: Any
    stops: Any
    count: Any


def advance(setting: Setting, run: Run, schedule: Schedule, like: Report) -> tuple[Run, Report]:
    """Play one call. The report has a row for each stop, but for its final part."""
    start, stops, count = schedule

    def to_stop(index: Array, carry: tuple[Array, Run, Report]) -> tuple[Array, Run, Report]:
        t, run, kept = carry
        stop = lax.dynamic_index_in_dim(stops, index, keepdims=False, allow_negative_indices=False)
        run, report = play_to(setting, run, t, stop, index < count)
        rows = jax.tree.map(
            lambda rows, row: lax.dynamic_update_index_in_dim(rows, row, index, 0),
            kept[:2],
            report[:2],
        )
        return stop, run, Report(rows[0], rows[1], report.final)

    def zeros(part: Any, *rows: int) -> Any:
        return jax.tree.map(lambda x: jnp.zeros((*rows, *x.shape), x.dtype), part)

    empty = Report._make((*zeros(like[:2], len(stops)), zeros(like.final)))
    return lax.fori_loop(jnp.int32(0), count + 1, to_stop, (start, run, empty))[1:]
