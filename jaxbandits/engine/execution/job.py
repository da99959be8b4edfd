"""Runs to play, and their lanes. A lane is one run of one cell of the grid."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from ...arms.base import Arms, Sampler
from ...arms.family import Family
from ...arms.gaps import exact_means
from ...numerics import programs
from ...numerics.streams import Words
from ...parameters import (
    batch_shape,
    in_trace,
    is_traced,
    position_in,
    split_cells,
    widened,
)
from ...policies.base import Policy
from ...policies.precision import needs_float64
from ...policies.wrapper import steps_as_learner
from ...stopping.base import Rule
from ..loop import steppers
from ..loop.feedback import Feedback
from ..loop.outcomes import Outcomes
from ..loop.run import Observer, Report, RequiredStats, Setting
from ..loop.stopper import Stopper
from .tracing import TraceInfo, trace_info

WIDENED = "float32 cannot serve these arms, so they are played in JAX's 64-bit mode"
_NOTE = (
    f"Note: {WIDENED}. Arrays in your classes then need the types float and int, "
    "and a callback that returns floats needs JAX_ENABLE_X64=1."
)


class Lanes(NamedTuple):
    """The inputs of some lanes, with an entry for each."""

    own: Setting  # the leaves that differ between lanes
    instance: Any
    run: Any


@dataclasses.dataclass(frozen=True)
class Job:
    """Lanes are numbered row-major over (*shape, runs).

    A caller that splits its work sets `instances`, the number of each instance of the arms in
    row-major order, so that every part gets the rewards that it would get in the whole. With
    `first_runs`, each instance's runs are numbered from its entry.
    """

    policy: Policy
    arms: Arms
    horizon: int
    runs: int
    key: Words
    save_at: np.ndarray
    observer: Observer
    instances: np.ndarray | None = None
    method: str = "step"
    leaping: Any = None  # makes the stepper for method="leap"
    engine: str = "auto"
    feedback: Feedback | None = None  # None if it is instant
    rule: Rule | None = None
    enforces: bool = True  # or else the rule's statistic is only watched
    given: Any = None  # an array for the observer, with a row for each lane
    first_runs: np.ndarray | None = None
    x64: bool = dataclasses.field(default_factory=lambda: bool(jax.enable_x64.value))

    def check_assumptions(self) -> None:
        """Warn of concrete arms that break the policy's assumptions."""
        given = self.policy, self.arms, self.rule
        policy, arms, rule = widened(given) if self.is_widened else given
        with self.precision() if self.is_widened else contextlib.nullcontext():
            policy.assumptions.check(arms)
            if rule is not None:
                rule.assumptions.check(arms)

    @functools.cached_property
    def is_float64(self) -> bool:
        """Whether all of it is in float64: by the caller's wish, or as float32 cannot serve.

        Leaps count in float64 anyway, but those with feedback weigh their choices in float32.
        """
        if self.x64 or is_traced((self.policy, self.arms)):
            return self.x64
        if self.method == "leap" and self.feedback is None and not self.reads_estimates:
            return False
        with jax.ensure_compile_time_eval():
            return needs_float64(self.policy, self.arms, self.horizon, self.reads_estimates)

    @property
    def is_widened(self) -> bool:
        """Whether it is in float64 though the caller is not."""
        return self.is_float64 and not self.x64

    @property
    def reads_estimates(self) -> bool:
        """Whether a rule or the caller may read the arms' sample means."""
        observed = self.observer.observe.values() if isinstance(self.observer, Outcomes) else ()
        return self.rule is not None or any(what not in ("t", "pulls") for what in observed)

    @property
    def leaves_unread(self) -> bool:
        """Whether some rewards may still be unread when a run reaches the horizon."""
        return self.feedback is not None and self.feedback.leaves_unread(self.horizon)

    @property
    def needs_x64(self) -> bool:
        return self.method == "leap" or self.is_float64

    @property
    def is_traced(self) -> bool:
        return in_trace((self.policy, self.arms, self.key, self.rule, self.given))

    @functools.cached_property
    def shape(self) -> tuple[int, ...]:
        return batch_shape((self.policy, self.arms, self.rule))

    @property
    def size(self) -> int:
        """The number of lanes."""
        return math.prod(self.shape) * self.runs

    @property
    def stops(self) -> np.ndarray:
        """The rounds at which the observer reports."""
        return np.arange(1, self.horizon + 1) if self.observer.traces else self.save_at

    @contextlib.contextmanager
    def precision(self) -> Iterator[None]:
        """The context in which it is traced and played."""
        try:
            with jax.enable_x64(self.needs_x64):
                yield
        except (TypeError, jax.errors.JaxRuntimeError) as error:
            if self.is_widened and _NOTE not in getattr(error, "__notes__", ()):
                error.add_note(_NOTE)
            raise

    @property
    def rounds(self) -> Any:
        """The type that counts its rounds."""
        return np.int64 if self.method == "leap" else np.int32

    @property
    def horizon_given(self) -> Any:
        """A learner takes its horizon as an array, so a new horizon does not recompile it."""
        return (
            np.asarray(self.horizon, self.rounds) if steps_as_learner(self.policy) else self.horizon
        )

    @functools.cached_property
    def gaps(self) -> jax.Array:
        return self.arms.gaps

    @functools.cached_property
    def _traced_setting(self) -> tuple[Setting, TraceInfo]:
        stopper = self.rule and Stopper(self.rule, np.asarray(self.enforces), self.leaves_unread)
        prepared = self.policy.prepare(self.arms.n_arms, self.horizon)
        inputs = prepared, self.arms, self.observer, stopper, self.feedback, self.gaps
        policy, arms, observer, stopper, feedback, gaps = (
            widened(inputs) if self.needs_x64 else inputs
        )
        with self.precision():
            sampler: Any = arms if type(arms).sampler is Family.sampler else _sampler(arms)
        given = (
            self.given
            if self.given is None
            else jax.ShapeDtypeStruct(self.given.shape[1:], self.given.dtype)
        )

        def traced(required: RequiredStats) -> tuple[Setting, TraceInfo]:
            with self.precision():
                if self.method == "leap":
                    means = exact_means(arms)
                    stepper = self.leaping(policy, means, self.horizon, feedback, self.is_float64)
                else:
                    each_round = observer.takes_notes(required) or stopper is not None
                    stepper = steppers.stepping(policy, arms, self.horizon, feedback, each_round)
                setting = Setting(policy, sampler, observer, stepper, gaps, stopper, required)
                found = trace_info(dataclasses.replace(setting, given=given), self.horizon_given)
            return dataclasses.replace(setting, required=found.required), found

        required = RequiredStats(residues=not self.arms.are_coins or self.horizon > 2**24)
        setting, found = traced(required)
        # Weights need probabilities, so they are traced only once they are known to be read.
        return (
            traced(required._replace(weights=True)) if found.required.weights else (setting, found)
        )

    @property
    def is_ragged(self) -> bool:
        return self._traced_setting[0].stepper.is_ragged

    @property
    def trace_info(self) -> TraceInfo:
        return self._traced_setting[1]

    @property
    def shared(self) -> Setting:
        """The leaves that all lanes have in common."""
        return split_cells(self._traced_setting[0], self.shape, 0)[1]

    def take(self, numbers: np.ndarray, count: int) -> Lanes:
        """The lanes with these numbers, and the last of them again until there are `count`."""
        numbers = numbers.take(np.arange(count), mode="clip")
        cells, run = np.divmod(numbers, self.runs)
        instance = position_in(batch_shape(self.arms), self.shape, cells)
        if self.first_runs is not None:
            run = run + np.ravel(self.first_runs)[instance]
        if self.instances is not None:
            instance = np.ravel(self.instances)[instance]
        own = split_cells(self._traced_setting[0], self.shape, cells)[0]
        if self.given is not None:
            own = dataclasses.replace(own, given=self.given[numbers])
        return Lanes(own, instance.astype(np.uint32), run.astype(np.uint32))

    def room(self, lanes: int, make: Any = np.zeros) -> Any:
        """Arrays for the reports of so many lanes. Counts are int64, whose sums never wrap."""
        floats = {np.dtype(float): np.float64 if self.is_float64 else np.float32}
        counts = floats | {np.dtype(np.int32): np.int64}

        def part(like: Any, types: dict[Any, Any], *rows: int) -> Any:
            return jax.tree.map(
                lambda x: make((lanes, *rows, *x.shape), types.get(x.dtype, x.dtype)), like
            )

        saved, traced, final = self.trace_info.report
        every = part(traced, floats, self.horizon)
        return Report(part(saved, counts, len(self.save_at)), every, part(final, counts))

    @property
    def lane_bytes(self) -> int:
        """The size of one lane's reports."""
        return sum(jax.tree.leaves(self.room(1, lambda s, t: math.prod(s) * np.dtype(t).itemsize)))


@programs.jit
def _sampler(arms: Arms) -> Sampler:
    return arms.sampler()
