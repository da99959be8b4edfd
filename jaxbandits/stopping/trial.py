"""Trials that allocate, drop arms and stop, by the rules of the R package adaptr."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax

from .. import models
from ..arms.assumptions import Assumptions
from ..choices import Weighted
from ..models.base import Model, Summary, require_model
from ..models.comparisons import Comparison
from ..models.priors import checked_prior, prior_constraints, record_for_posterior
from ..numerics.selection import argmax, first_largest, one_hot
from ..numerics.streams import Stream
from ..parameters import (
    NON_NEGATIVE,
    POSITIVE,
    PROBABILITY,
    Constraint,
    Domain,
    Group,
    Parameter,
    Spec,
    as_count,
    as_floats,
    batch_shape,
    parameter,
    split_cells,
)
from ..policies.base import NO_DRAWS, Learner, Round, State
from .looks import ByLook, at_look, lengths_by_look, over_looks

OUTCOMES = ("horizon", "superiority", "equivalence", "futility")
_GOING, _SUPERIORITY, _EQUIVALENCE, _FUTILITY = range(4)
_SHARE = Domain(0, 1, open=True)
_UNRESOLVED = 1e-6  # differences between probabilities that the quadrature does not resolve


class Status(NamedTuple):
    """What the looks so far have decided."""

    active: Array  # [K]
    control: Array  # -1 if there is none
    shares: Array  # [K], until the next look
    outcome: Array  # a position in OUTCOMES, which is 0 while the trial goes on


class TrialMemory(NamedTuple):
    summary: Summary
    status: Status
    looks: Array
    has_news: Array  # whether an outcome has been recorded since the last look


@jax.tree_util.register_static
class _Sqrt(str):
    """It stays text under a trace."""


def _bound() -> Any:
    return eqx.field(default=None, metadata={"spec": Spec(floats=False), "bound": True})


class Trial(Learner):
    """A trial that randomises its patients, and at each look may drop arms or stop.

    All probabilities are of the posteriors, among the arms that are still active. Larger outcomes
    are better. Any probability below may be a `ByLook`.

    Attributes:
        control: The arm that the others are compared with, until one beats it and takes its place.
        control_share: The control's share of patients. "sqrt" is √j / (√j + j), with j other arms.
        superiority: The probability of beating the control, or else of being best, that wins.
        inferiority: Below this probability an arm is dropped. By default it is 1 - `superiority`.
        equivalence: (margin, probability). An arm that is so surely within the margin of the
            control is dropped. With no control, the trial stops once all arms are that close.
        futility: (margin, probability). An arm that is so surely less than the margin above the
            control is dropped.
        min_share: The least share of an active arm.
        power: Shares follow the probability of being best to this power, so 0 keeps them even.
        model: The likelihood.
        prior: As for `Thompson`.

    Examples:
        >>> trial, looks = jb.Trial(control=0, control_share="sqrt"), jb.Feedback(every=100)
        >>> result = jb.simulate(trial, jb.Bernoulli([0.1, 0.9]), horizon=500, feedback=looks)
        >>> print(result.outcome, result.stopped_at, result.recommended)
        ['superiority'] [100] [1]
    """

    control: int | None = eqx.field(default=None, static=True)
    control_share: Parameter = eqx.field(
        default=None, metadata={"spec": Spec(_SHARE, floats=False)}
    )
    superiority: Parameter = parameter(PROBABILITY, default=0.99)
    inferiority: Parameter = parameter(PROBABILITY, default=None)
    equivalence: Parameter = _bound()
    futility: Parameter = _bound()
    min_share: Parameter = parameter(PROBABILITY, default=0.0)
    power: Parameter = parameter(NON_NEGATIVE, default=1.0)
    model: Model = eqx.field(default_factory=models.Bernoulli)
    prior: Parameter = eqx.field(default=None, metadata={"spec": Spec(), "group": True})

    def __post_init__(self) -> None:
        require_model(self.model, "Trial")
        with jax.ensure_compile_time_eval():
            self.control_share = _as_share(self.control_share)
            self.equivalence = _as_bound(self.equivalence, "equivalence")
            self.futility = _as_bound(self.futility, "futility")
        self.prior = checked_prior(self.model, self.prior, "Trial")
        if self.control is not None:
            self.control = as_count(self.control, "Trial: control, the number of an arm,", 0)

    def _check_structure(self) -> None:
        for name in ("control_share", "futility"):
            if self.control is None and getattr(self, name) is not None:
                raise ValueError(f"Trial: {name} needs a control, as in control=0")
        if len(lengths := lengths_by_look(self)) > 1:
            listed = " and ".join(map(str, sorted(lengths)))
            raise ValueError(f"Trial: each ByLook needs one value a look, but they have {listed}")

    def constraints(self) -> Iterator[Constraint]:
        yield from prior_constraints(self.model, self.prior, "Trial")
        above, below = self._thresholds
        follows = ", which is 1 - superiority unless it is given" * (self.inferiority is None)
        message = f"Trial: superiority, {{}}, must be above inferiority, {{}}{follows}"
        yield Constraint(below < above, message, (above, below))
        ranges = []
        if not isinstance(self.control_share, str | None):
            ranges += [("control_share", _SHARE, self.control_share)]
        for name in ("equivalence", "futility"):
            if (bound := getattr(self, name)) is not None:
                ranges += [(f"{name}'s margin", POSITIVE, bound[0])]
                ranges += [(f"{name}'s probability", PROBABILITY, bound[1])]
        for name, domain, value in ranges:
            message = f"Trial: {name} must be {domain}, not {{}}"
            yield Constraint(domain.contains(over_looks(value)), message, (over_looks(value),))

    @property
    def _thresholds(self) -> tuple[Any, Any]:
        above = over_looks(self.superiority)
        return above, 1 - above if self.inferiority is None else over_looks(self.inferiority)

    def constraints_on(self, n_arms: int) -> Iterator[Constraint]:
        """What it needs of its parameters, to be played on so many arms."""
        if self.control is None:
            below = self._thresholds[1]
            message = (
                f"Trial: with no control, an inferiority of {{}} could drop all {n_arms} arms; "
                f"it must be below 1/{n_arms}, and is 1 - superiority unless it is given"
            )
            yield Constraint(below * n_arms < 1 - 1e-7, message, (below,))
        least, fixed, others = over_looks(self.min_share), 0.0, n_arms
        if self.control_share is not None:
            others -= 1
            is_sqrt = isinstance(self.control_share, str)
            fixed = _sqrt_share(others) if is_sqrt else over_looks(self.control_share)
        beside = ", beside the control's {}," * (self.control_share is not None)
        message = f"Trial: {others} shares of at least {{}}{beside} come to more than 1"
        yield Constraint(fixed + others * least <= 1 + 1e-6, message, (least, fixed))

    def prepare(self, n_arms: int, horizon: int) -> Self:
        if n_arms < 2:
            raise ValueError("a Trial needs at least two arms")
        if self.control is not None and self.control >= n_arms:
            raise ValueError(
                f"Trial: control must be an arm, from 0 to {n_arms - 1}, not {self.control}"
            )
        with jax.ensure_compile_time_eval():
            for constraint in self.constraints_on(n_arms):
                constraint.enforce()
        one = eqx.combine(*split_cells(self, batch_shape(self), 0))
        jax.eval_shape(lambda: one.comparison(one.model.empty(n_arms)).proper)  # which may refuse
        return self

    @property
    def assumptions(self) -> Assumptions:
        # Its margins are in the rewards' own units, so the commands must not rescale those.
        return self.model.assumptions._replace(schedule=True, unit_range=False)

    # The rules. `look` and `_shares` are called on the trial as it is at one look.

    def comparison(self, summary: Summary) -> Comparison:
        return Comparison.of(self.model.posterior(summary, self.prior))

    def first_status(self, n_arms: int) -> Status:
        active = jnp.ones(n_arms, bool)
        control = jnp.int32(-1 if self.control is None else self.control)
        shares = at_look(self, 0)._shares(jnp.ones(n_arms), active, control)
        return Status(active, control, shares, jnp.int32(_GOING))

    def look(self, summary: Summary, status: Status, ties: Stream) -> Status:
        """Nothing changes before any outcome, while a posterior is improper, or after a stop."""
        arms = self.comparison(summary)

        def decide() -> Status:
            if self.control is None:
                control, (active, best, outcome) = status.control, self._among(arms, status.active)
            else:
                active, control, outcome = self._against(arms, status, ties)
                best = arms.best(active)
            shares = self._shares(best, active, control)
            return Status(active, control, shares, outcome.astype(jnp.int32))

        is_ready = arms.proper.all() & (summary.pulls.max() > 0) & (status.outcome == _GOING)
        return lax.cond(is_ready, decide, lambda: status)

    @property
    def _inferiority(self) -> Array:
        return 1 - self.superiority if self.inferiority is None else self.inferiority

    def _among(self, arms: Comparison, active: Array) -> tuple[Array, Array, Array]:
        """With no control: the arms left, their probabilities of being best, and the outcome."""

        def drop(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            best = arms.best(active := state[0])
            inferior = active & (best < jnp.minimum(self._inferiority, best.max()))
            return active & ~inferior, best, inferior.any()

        start = active, jnp.zeros(len(active)), jnp.array(True)
        active, best, _ = lax.while_loop(lambda state: state[2], drop, start)
        wins = (best.max() > self.superiority) | (active.sum() == 1)
        alike = jnp.array(False)
        if self.equivalence is not None:
            margin, probability = self.equivalence
            alike = arms.within(margin, jnp.int32(0), active).all_near > probability
        outcome = jnp.where(wins, _SUPERIORITY, jnp.where(alike, _EQUIVALENCE, _GOING))
        return jnp.where(wins, one_hot(first_largest(best), len(best)), active), best, outcome

    def _against(
        self, arms: Comparison, status: Status, ties: Stream
    ) -> tuple[Array, Array, Array]:
        """With a control: the arms left, the control, and the outcome."""
        n_arms = len(status.active)

        def challenge(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            active, control, _ = state
            is_control = one_hot(control, n_arms)
            beats = arms.beats(control, active & ~is_control)
            rivals = active & ~is_control & ~(beats < self._inferiority)
            top = jnp.max(beats, where=rivals, initial=0)
            # Probabilities that are all but 1 cannot be ordered, though the arms' leads can.
            leaders = rivals & (beats > jnp.maximum(top - _UNRESOLVED, self.superiority))
            leader = argmax(jnp.where(leaders, arms.lead(control), -jnp.inf), ties)
            beaten = leaders.any()
            return rivals | (is_control & ~beaten), jnp.where(beaten, leader, control), beaten

        start = status.active, status.control, jnp.array(True)
        active, control, _ = lax.while_loop(lambda state: state[2], challenge, start)
        reason = jnp.array(_SUPERIORITY)
        for bound, cause in (self.equivalence, _EQUIVALENCE), (self.futility, _FUTILITY):
            if bound is not None:
                found = arms.within(bound[0], control, active)
                chances = found.near if cause == _EQUIVALENCE else found.not_above
                dropped = active & ~one_hot(control, n_arms) & (chances > bound[1])
                active, reason = active & ~dropped, jnp.where(dropped.any(), cause, reason)
        return active, control, jnp.where(active.sum() == 1, reason, _GOING)

    def _shares(self, best: Array, active: Array, control: Array) -> Array:
        if self.control_share is None:
            return clipped_shares(best, self.power, active, jnp.ones(()), self.min_share)
        others = active & ~one_hot(control, len(active))
        is_sqrt = isinstance(self.control_share, str)
        share = _sqrt_share(others.sum().astype(float)) if is_sqrt else self.control_share
        share = jnp.where(others.any(), share, 1)
        rest = clipped_shares(best, self.power, others, 1 - share, self.min_share)
        return jnp.where(active & ~others, share, rest)

    # As a policy in a loop of the caller's, it looks whenever it chooses after new outcomes.

    def start(self, n_arms: int) -> TrialMemory:
        status = self.first_status(n_arms)
        return TrialMemory(self.model.empty(n_arms), status, jnp.int32(0), jnp.array(False))

    def update(self, memory: TrialMemory, arm: Array, reward: Array, stream: Stream) -> TrialMemory:
        summary = record_for_posterior(self.model, memory.summary, arm, reward, stream)
        return memory._replace(summary=summary, has_news=jnp.array(True))

    def choice(self, memory: TrialMemory, now: Round) -> tuple[TrialMemory, Weighted]:
        def looked() -> TrialMemory:
            ties = Stream(NO_DRAWS.key, now.t)  # so that its probabilities follow from its state
            status = at_look(self, memory.looks).look(memory.summary, memory.status, ties)
            return TrialMemory(memory.summary, status, memory.looks + 1, jnp.array(False))

        memory = lax.cond(memory.has_news, looked, lambda: memory)
        return memory, Weighted(memory.status.shares)

    def survivors(self, state: State, /) -> Array:
        return state.memory.status.active


def clipped_shares(best: Array, power: Array, among: Array, total: Array, least: Array) -> Array:
    """`total`, shared among the arms marked in proportion to best^power, with none below least."""
    best = jnp.where(among, jnp.maximum(best, _UNRESOLVED**2), 0)

    def share_out(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        free = state[0]
        weights = jnp.where(free, (best / jnp.max(best, where=free, initial=0)) ** power, 0)
        left = total - least * jnp.sum(among & ~free).astype(float)
        shares = jnp.where(free, left * weights / weights.sum(), jnp.where(among, least, 0))
        short = free & (shares < least)
        return free & ~short, shares, short.any()

    start = among, jnp.zeros_like(best), jnp.array(True)
    return lax.while_loop(lambda state: state[2], share_out, start)[1]


def _sqrt_share(others: Any) -> Any:
    return 1 / (1 + others**0.5)


def _as_share(value: Any) -> Any:
    if not isinstance(value, str):
        return value if value is None else _as_threshold(value, "control_share")
    if value != "sqrt":
        raise ValueError(f'Trial: control_share must be a number or "sqrt", not {value!r:.80}')
    return _Sqrt(value)


def _as_bound(value: Any, name: str) -> Group | None:
    if value is None:
        return None
    if isinstance(value, Mapping) and set(value) == {"margin", "probability"}:
        value = value["margin"], value["probability"]
    if not (isinstance(value, tuple | list) and len(value) == 2):
        raise ValueError(f"Trial: {name} must be (margin, probability), not {value!r:.80}")
    return Group(_as_threshold(each, name) for each in value)


def _as_threshold(value: Any, name: str) -> Any:
    return value if isinstance(value, ByLook) else as_floats(value, f"Trial: {name}")
