"""A checked request for runs, and its lanes. A lane is one run of one cell of the grid."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from ..arms.base import Arms, Sampler, Support, require_arms
from ..arms.gaps import can_widen, exact_means
from ..leaps.steppers import leaping
from ..models.one_parameter import noise_requirements
from ..numerics import programs
from ..numerics.streams import Words, key_words
from ..parameters import (
    as_count,
    batch_shape,
    check,
    in_trace,
    is_traced,
    position_in,
    split_cells,
    widened,
)
from ..policies.base import Policy
from ..policies.precision import needs_float64
from ..policies.wrapper import steps_as_learner
from ..stopping.base import Rule
from . import ways
from .feedback import Feedback
from .outcomes import Observe, Outcomes
from .referee import Referee
from .run import Keeps, Observer, Report, Setting
from .survey import Survey, survey

MAX_HORIZON = {"step": 2**31 - 1, "leap": 10**12}
MAX_RESULT_BYTES = 16 * 2**30
ENGINES = ("auto", "xla", "kernel")
_WIDENED = "float32 cannot serve these arms, so they are played in JAX's 64-bit mode"


class Lanes(NamedTuple):
    """The inputs of some lanes, with an entry for each."""

    own: Setting  # the leaves that differ between lanes
    instance: Any
    run: Any


@dataclasses.dataclass(frozen=True)
class Job:
    """Lanes are numbered row-major over (*shape, runs).

    A caller that splits its work sets `instances`, the number of each instance of the arms in
    row-major order, so that every part meets the luck it would in the whole.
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
    engine: str = "auto"
    feedback: Feedback | None = None  # None if it is instant
    rule: Rule | None = None
    enforces: bool = True  # or else the rule's statistic is only watched
    given: Any = None  # an array for the observer, with a row for each lane
    x64: bool = dataclasses.field(default_factory=lambda: bool(jax.enable_x64.value))

    @staticmethod
    def checked(
        policy: Policy,
        arms: Arms,
        *,
        horizon: Any,
        runs: Any = 1,
        key: Any = 0,
        save_at: Any = None,
        trace: bool = False,
        observe: Observe = None,
        instances: np.ndarray | None = None,
        method: str = "step",
        engine: str = "auto",
        feedback: Feedback | None = None,
        stop: Rule | None = None,
    ) -> "Job":
        require_pair(policy, arms)
        horizon, runs = as_horizon(horizon, method), as_count(runs, "runs")
        policy.prepare(arms.n_arms, horizon)  # which may refuse
        if engine not in ENGINES:
            raise ValueError(f'engine must be "auto", "xla" or "kernel", not {engine!r}')
        if method == "leap" and not arms.are_coins:
            raise ValueError(f'method="leap" needs Bernoulli arms, not {type(arms).__name__}')
        if method == "leap" and trace:
            raise ValueError('method="leap" skips rounds, so it cannot be used with trace=True')
        if not isinstance(feedback, Feedback | None):
            raise TypeError(f"feedback must be such as Feedback(every=100), not {feedback!r:.80}")
        feedback = None if feedback is None or feedback.is_instant else feedback
        if stop is not None:
            _require_rule(stop, policy, arms, method)
        rounds = default_rounds(horizon) if save_at is None else _listed_rounds(save_at, horizon)
        observer, key = Outcomes.checked(observe, trace), key_words(key)
        how = method, engine, feedback, stop
        job = Job(policy, arms, horizon, runs, key, rounds, observer, instances, *how)
        if job.is_widened:
            if not can_widen(arms):
                raise ValueError(f"{_WIDENED}, in which {type(arms).__name__} has other means")
            with job.precision():
                require_pair(*widened((policy, arms)))
        if method == "leap" and job.is_traced:
            raise ValueError('method="leap" needs 64-bit types, so call it outside jit and vmap')
        if (size := job.size * job.lane_bytes) > MAX_RESULT_BYTES:
            raise ValueError(
                f"the result would take {size / 2**30:,.1f} GiB, and the limit is "
                f"{MAX_RESULT_BYTES // 2**30} GiB; ask for fewer runs or saved rounds"
                + (", or drop trace=True" if trace else ", or observe less" if observe else "")
            )
        return job

    def review(self) -> None:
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
            if self.is_widened and _WIDENED not in str(getattr(error, "__notes__", "")):
                error.add_note(
                    f"Note: {_WIDENED}. Arrays in your classes then need the types float and int, "
                    "and a callback that returns floats needs JAX_ENABLE_X64=1."
                )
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
    def _surveyed(self) -> tuple[Setting, Survey]:
        referee = self.rule and Referee(self.rule, np.asarray(self.enforces), self.leaves_unread)
        prepared = self.policy.prepare(self.arms.n_arms, self.horizon)
        inputs = prepared, self.arms, self.observer, referee, self.feedback, self.gaps
        policy, arms, observer, referee, feedback, gaps = (
            widened(inputs) if self.needs_x64 else inputs
        )
        with self.precision():
            sampler = _sampler(arms)
        given = (
            self.given
            if self.given is None
            else jax.ShapeDtypeStruct(self.given.shape[1:], self.given.dtype)
        )

        def surveyed(keeps: Keeps) -> tuple[Setting, Survey]:
            with self.precision():
                if self.method == "leap":
                    means = exact_means(arms)
                    way = leaping(policy, means, self.horizon, feedback, self.is_float64)
                else:
                    each_round = observer.takes_notes(keeps) or referee is not None
                    way = ways.stepping(policy, arms, self.horizon, feedback, each_round)
                setting = Setting(policy, sampler, observer, way, gaps, referee, keeps)
                found = survey(dataclasses.replace(setting, given=given), self.horizon_given)
            return dataclasses.replace(setting, keeps=found.keeps), found

        keeps = Keeps(residues=not self.arms.are_coins or self.horizon > 2**24)
        setting, found = surveyed(keeps)
        # Weights need probabilities, so they are traced only once they are known to be read.
        return surveyed(keeps._replace(weights=True)) if found.keeps.weights else (setting, found)

    @property
    def is_ragged(self) -> bool:
        return self._surveyed[0].way.is_ragged

    @property
    def survey(self) -> Survey:
        return self._surveyed[1]

    @property
    def shared(self) -> Setting:
        """The leaves that all lanes have in common."""
        return split_cells(self._surveyed[0], self.shape, 0)[1]

    def take(self, numbers: np.ndarray, count: int) -> Lanes:
        """The lanes with these numbers, and the last of them again until there are `count`."""
        numbers = numbers.take(np.arange(count), mode="clip")
        cells, run = np.divmod(numbers, self.runs)
        instance = position_in(batch_shape(self.arms), self.shape, cells)
        if self.instances is not None:
            instance = np.ravel(self.instances)[instance]
        own = split_cells(self._surveyed[0], self.shape, cells)[0]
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

        saved, traced, final = self.survey.report
        every = part(traced, floats, self.horizon)
        return Report(part(saved, counts, len(self.save_at)), every, part(final, counts))

    @property
    def lane_bytes(self) -> int:
        """The size of one lane's reports."""
        return sum(jax.tree.leaves(self.room(1, lambda s, t: math.prod(s) * np.dtype(t).itemsize)))


def require_pair(policy: Policy, arms: Arms) -> None:
    """Refuse anything but a policy and arms that it can run on."""
    if not isinstance(policy, Policy):
        raise TypeError(f"policy must be a policy such as UCB(), not {policy!r}")
    require_arms(arms)
    batch_shape((policy, arms))
    if not is_traced((policy, arms)):
        check((policy, arms))
        for need in policy.assumptions.requirements(_hull_on_host(arms)):
            need.enforce()


def _require_rule(rule: Rule, policy: Policy, arms: Arms, method: str) -> None:
    if not isinstance(rule, Rule):
        raise TypeError(f"stop must be a rule such as stopping.ZTest(), not {rule!r:.80}")
    if method == "leap":
        raise ValueError('method="leap" skips rounds, so it cannot be used with a stopping rule')
    batch_shape((policy, arms, rule))
    if not is_traced((rule, arms)):
        check(rule)
        noise = noise_requirements(getattr(rule, "model", None), arms)
        for need in (*rule.assumptions.requirements(_hull_on_host(arms)), *noise):
            need.enforce()


def _hull_on_host(arms: Arms) -> Support:
    """In NumPy, on which a check compiles nothing."""
    hull = arms.hull
    return hull if is_traced(hull) else jax.device_get(hull)


def as_horizon(value: Any, method: str = "step") -> int:
    horizon = as_count(value, "horizon")
    if method not in MAX_HORIZON:
        raise ValueError(f'method must be "step" or "leap", not {method!r}')
    if horizon > MAX_HORIZON[method]:
        raise ValueError(
            f"horizon must be at most {MAX_HORIZON['step']:,} to step, and "
            f'{MAX_HORIZON["leap"]:,} with method="leap", not {horizon:,}'
        )
    return horizon


@programs.jit
def _sampler(arms: Arms) -> Sampler:
    return arms.sampler()


def default_rounds(horizon: int) -> np.ndarray:
    """About 100 rounds, half evenly spaced and half evenly spaced in log t."""
    if horizon <= 100:
        return np.arange(1, horizon + 1)
    spaced = np.concatenate([np.linspace(0, horizon, 51)[1:-1], np.geomspace(1, horizon, 56)[:-1]])
    return np.append(np.unique(np.rint(spaced).astype(np.int64)), horizon)


def _listed_rounds(save_at: Any, horizon: int) -> np.ndarray:
    if is_traced(save_at):
        raise TypeError("save_at sets a shape, so it must not be traced; use a list or NumPy")
    rounds = np.ravel(save_at)
    if rounds.dtype.kind not in "iuf":
        raise TypeError(f"save_at must list rounds, not {save_at!r:.80}")
    wrong = ~((rounds >= 1) & (rounds <= horizon) & (rounds == np.round(rounds)))
    if wrong.any():
        raise ValueError(
            f"save_at must list whole rounds from 1 to {horizon}, not {rounds[wrong][0]}"
        )
    return np.union1d(rounds.astype(np.int64), [horizon])
