"""What `analyze` returns, and the same in plain words."""

import dataclasses
import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

_LISTED = 40  # arms in the text
_NAMED = 4  # in a sentence


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Analysis:
    """The analysis of a log. Printed, it gives the verdict in plain words.

    Attributes:
        arms: A row for each arm, under its name: `n`, `mean`, `low`, `high`, `difference`,
            `difference_low`, `difference_high`, `probability_best` and `next_share`.
        winner: The name of the arm that is better than every other, or None.
        contenders: The arm with the best mean, and those that may yet be as good.
        p_value: Of equal arms, for one planned analysis. None unless the policy was named.
        p_value_stderr: Its standard error, which comes from the number of replays.
        state: The policy's, with the log recorded. Its arms are numbered as the rows of `arms`.
        policy: The policy whose state and shares those are.
        history: `n`, `mean`, `low` and `high` at the end of each `batch`, for each `arm`, and its
            `share` of the trials since the row before. A long log shows only some batches.
        stopped_at: The batch after which the rule `stop` first stopped, or None.
        recommended: The arm that the rule then named.
        follows_policy: False if the log does not look like the named policy's; None if unchecked.
        drifts: Whether the arms' means change between batches by more than chance.
        notes: A sentence on each such doubt, and on any figure that is missing or approximate.
        control: The name of the arm from which the differences are taken.
        delta: As it was given.
        setting: What the printed verdict says besides.
    """

    arms: pd.DataFrame
    winner: Any
    contenders: tuple[Any, ...]
    p_value: float | None
    p_value_stderr: float | None
    state: Any
    policy: Any
    history: pd.DataFrame
    stopped_at: Any
    recommended: Any
    follows_policy: bool | None
    drifts: bool
    notes: tuple[str, ...]
    control: Any
    delta: float
    setting: "Setting"

    @property
    def ranked(self) -> list[int]:
        """The arms' numbers, from the best mean to the worst, and then those with none."""
        means = self.arms["mean"].to_numpy()
        return np.argsort(means if self.setting.minimize else -means, kind="stable").tolist()

    def __repr__(self) -> str:
        def wrapped(paragraphs: Any) -> list[str]:
            return [textwrap.fill(x, 100, break_on_hyphens=False) for x in paragraphs]

        doubts = (f"Note: {note}" for note in self.notes)
        before = wrapped([_opening(self), _verdict(self), *doubts])
        return "\n\n".join([*before, _table(self), *wrapped(_explanations(self))])


@dataclasses.dataclass(frozen=True)
class Setting:
    """What the words need besides the figures."""

    batches: Sequence[Any]  # empty if the log names none
    are_rates: bool
    minimize: bool
    is_named: bool
    rule: str  # empty if there is none
    outcome: str | None  # of a trial that has stopped
    replays: int


def shown(values: Any, are_rates: bool, scale: float, sign: str = "") -> list[str]:
    """With the decimals that give two digits of `scale`. Rates are percentages."""
    factor = 100 if are_rates else 1
    places = 1 - math.floor(math.log10(factor * scale)) if 0 < scale < math.inf else 1
    form = f"{sign},.{min(max(places, 0), 12)}f"
    return ["" if np.isnan(x) else f"{factor * x:{form}}" + "%" * are_rates for x in values]


def quoted(name: Any) -> str:
    return repr(str(name))


def span(batches: Sequence[Any], first: int, last: int) -> str:
    ends = quoted(batches[first]), quoted(batches[last])
    return f"batch {ends[0]}" if first == last else "batches {} to {}".format(*ends)


def _counted(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"


def _opening(report: Analysis) -> str:
    batches, smaller = report.setting.batches, report.setting.minimize
    size = _counted(report.arms.n.sum(), "trial", "trials")
    within = "in one batch"
    if len(batches) > 1:
        within = f"in {len(batches):,} batches, from {quoted(batches[0])} to {quoted(batches[-1])}"
    arms = _counted(len(report.arms), "arm", "arms")
    return f"{size} of {arms}, {within}. {'Smaller' if smaller else 'Larger'} is better."


def _verdict(report: Analysis) -> str:
    if not report.contenders:
        return "No winner yet: there are no outcomes."
    leader, *others = map(quoted, report.contenders)
    if len(report.arms) == 1:
        return f"No winner: {leader} is the only arm."
    if not others:
        return (
            f"{leader} is the winner: it is better than every other arm. A verdict like this is "
            f"wrong at most {100 * report.delta:g}% of the time, however often you have looked."
        )
    others[_NAMED:] = (
        [f"{len(others) - _NAMED:,} more"] if others[_NAMED + 1 :] else others[_NAMED:]
    )
    rivals = " or ".join(filter(None, [", ".join(others[:-1]), others[-1]]))
    return (
        f"No winner yet. {leader} has the best mean so far, but {rivals} may still be as good. "
        "That does not show that they are equal."
    )


def _table(report: Analysis) -> str:
    arms, rates = report.arms, report.setting.are_rates
    widths = (arms.high - arms.low).to_numpy()
    scale = widths[np.isfinite(widths)].min(initial=np.inf) / 10
    if len(arms) > _LISTED:
        arms = arms.iloc[sorted({arms.index.get_loc(report.control), *report.ranked[:_LISTED]})]

    def ranges(low: Any, high: Any, sign: str = "") -> list[str]:
        return list(map("{} to {}".format, *(shown(x, rates, scale, sign) for x in (low, high))))

    def shares(values: Any) -> list[str]:
        texts = shown(values, True, 0.01)
        ends = {"0.0%": "<0.1%", "100.0%": ">99.9%"}
        return [
            ends.get(text, text) if 0 < x < 1 else text
            for text, x in zip(texts, values, strict=True)
        ]

    def but_control(cells: list[str], own: str) -> list[str]:
        return [own if x == report.control else y for x, y in zip(arms.index, cells, strict=True)]

    level = f"{100 * (1 - report.delta):g}% range"
    columns = [
        ["arm", *map(str, arms.index)],
        ["trials", *(f"{n:,}" for n in arms.n)],
        ["mean", *shown(arms["mean"], rates, scale)],
        [level, *ranges(arms.low, arms.high)],
        ["difference", *but_control(shown(arms.difference, rates, scale, "+"), "control")],
        [level, *but_control(ranges(arms.difference_low, arms.difference_high, "+"), "")],
        ["chance best", *shares(arms.probability_best.clip(1e-9, 1 - 1e-9))],
        ["next share", *shares(arms.next_share)],
    ]
    first, *rest = (
        [x.ljust(max(map(len, c))) if c is columns[0] else x.rjust(max(map(len, c))) for x in c]
        for c in columns
    )
    lines = ["  ".join(cells).rstrip() for cells in zip(first, *rest, strict=True)]
    if left := len(report.arms) - len(arms):
        lines.append(f"... and {_counted(left, 'arm', 'arms')} with no better mean")
    return "\n".join(lines)


def _explanations(report: Analysis) -> Iterator[str]:
    setting = report.setting
    yield (
        "How good is each arm? Read the ranges, which hold however the trials were shared out and "
        "however often you look. A difference is the arm's mean less the control's. The chance of "
        "being best is a Bayesian belief and no error rate, so do not stop on it alone."
    )
    yield f"What next? The last column shares out the next batch by the policy {report.policy!r}."
    if (p := report.p_value) is not None:
        size = f"The p-value is {p:.2g}, with a standard error of {report.p_value_stderr:.1g}"
        if p * setting.replays < 1:
            size = f"The p-value is {p:.2g} or less"
        finding = "the arms are not all equal" if p < report.delta else "they may all be equal"
        yield (
            f"Do the arms differ at all? {size}: in that share of {setting.replays:,} replays of "
            f"this design on equal arms, they came out at least this far apart. If this was the "
            f"planned end, and your only test, then at the {report.delta * 100:g}% level {finding}."
            " If you are still going, or stopped because of what you saw, ignore the p-value."
        )
    elif not setting.is_named:
        yield (
            "Is this the planned end? Then name the policy that shared out the trials, such as "
            "RoundRobin for an even split. That gives a p-value, which needs less data."
        )
    if setting.rule and report.stopped_at is None:
        yield f"{setting.rule} has not stopped."
    elif setting.rule:
        when = (
            f"first stopped after batch {quoted(report.stopped_at)}" if setting.batches else "stops"
        )
        why = f", for {setting.outcome}" * bool(setting.outcome)
        yield f"{setting.rule} {when}{why}. It recommends {quoted(report.recommended)}."
