"""The observer of `simulate` and of sweeps: regret, reward, and whatever the caller asks for."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from ...numerics.selection import one_hot
from ...numerics.weighting import Weighting
from ...policies.allocation import propensities
from .intervals import interval_source
from .run import Observer, Play, Report, RequiredStats, Run, Setting, View
from .stopper import Verdict

Observe = str | Sequence[str] | Mapping[str, str | Callable[[Any], Any]] | None

_NAMES = tuple(name for name in View.NAMES if name != "state")


class Saved(NamedTuple):
    regret: Any
    reward: Any
    observed: dict[str, Any]


class Final(NamedTuple):
    pulls: Any
    unconverged: Any
    verdict: Verdict | None = None
    latest: Any = None  # the rule's statistic at its last check
    largest: Any = None
    blind: Any = None  # with weighted estimates, whether an arm has had probability 0

    @staticmethod
    def of(run: View) -> "Final":
        latest, largest = (run.stopping and getattr(run.stopping, x) for x in ("latest", "largest"))
        blind = run.notes.blind.any() if isinstance(run.notes, Weighting) else None
        return Final(run.pulls, run.unconverged, run.verdict, latest, largest, blind)

    @property
    def has_blind_rounds(self) -> bool:
        return self.blind is not None and bool(self.blind.any())

    def is_whole(self, horizon: int) -> Any:
        """Whether each run chose an arm in every round that it played."""
        played = horizon if self.verdict is None else self.verdict.stopped_at
        return self.pulls.sum(axis=-1) == played


class Outcomes(Observer):
    observe: dict[str, Any]  # attributes of a `View`, or functions of one
    trace: bool = eqx.field(default=False, static=True)
    interval_source: str | None = eqx.field(default=None, static=True)

    @staticmethod
    def checked(observe: Observe, trace: bool) -> "Outcomes":
        listed: Any = [observe] if isinstance(observe, str) else () if observe is None else observe
        if not isinstance(listed, Mapping | list | tuple | set):
            raise TypeError(
                f'observe must list names, as in ["pulls"], or map names to functions of a run, '
                f"not {observe!r:.80}"
            )
        pairs = listed.items() if isinstance(listed, Mapping) else zip(listed, listed, strict=True)
        named = {}
        for name, what in pairs:
            if not isinstance(name, str):
                raise TypeError(f"observe: give {name!r:.80} a name, as in {{'share': function}}")
            if not (callable(what) or (isinstance(what, str) and what in _NAMES)):
                raise ValueError(
                    f"observe: {what!r:.80} is no function, and not one of {', '.join(_NAMES)}"
                )
            # As a plain function, so that any arrays in it stay out of the grid.
            named[name] = what if isinstance(what, str) else _Function(what)
        return Outcomes(named, bool(trace))

    def fitted(self, policy: Any, arms: Any, rule: Any) -> "Outcomes":
        """Ready to give `low` and `high`, if it may be asked for them."""
        if not any(callable(what) or what in ("low", "high") for what in self.observe.values()):
            return self
        return Outcomes(self.observe, self.trace, interval_source(policy, arms, rule))

    @property
    def traces(self) -> bool:
        return self.trace

    def takes_notes(self, required: RequiredStats) -> bool:
        return required.weights

    def start(self, setting: Setting, state: Any) -> Weighting | None:
        return Weighting.empty(len(setting.gaps)) if setting.required.weights else None

    def note(self, setting: Setting, before: Run, after: Run, play: Play, t: Any) -> Any:
        if before.notes is None:
            return None
        chances = propensities(setting.policy, setting.state_of(before))
        played = one_hot(play.arm, len(chances))
        return before.notes.add(chances, setting.arm_stats_of(before), played, play.reward)

    def last_round(self, final: Final) -> int | None:
        if final.verdict is None or not np.asarray(final.verdict.stopped).all():
            return None
        return int(np.asarray(final.verdict.stopped_at).max())

    def report(self, run: View) -> Report:
        def of(name: str, what: Any) -> Any:
            value = (operator.attrgetter(what) if isinstance(what, str) else what)(run)
            try:
                return jax.tree.map(jnp.asarray, value, is_leaf=lambda node: node is None)
            except (TypeError, ValueError):
                raise TypeError(f"observe: {name} must give arrays, not {value!r:.80}") from None

        saved = Saved(
            run.regret, run.reward, {name: of(name, x) for name, x in self.observe.items()}
        )
        return Report(saved, run.last if self.trace else None, Final.of(run))


class _Function:
    def __init__(self, function: Callable[[View], Any]) -> None:
        self.function, self.__module__ = function, "a user's"

    def __call__(self, run: View) -> Any:
        return self.function(run)
