"""Whether a log is what its analysis assumes: steady rewards, shared out by the stated policy."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc, rel_entr

from ..files.logs import Log
from .report import quoted, shown, span

FALSE_ALARMS = 0.005  # of each check, on a log that is as it should be
_PIECES = (2, 6, 60)  # a trend shows best in few pieces, and a weekly swing in many
_RESOLVED = 1e-7  # the least share that a quadrature tells from 0


class Drift(NamedTuple):
    """An arm's least and greatest mean among runs of batches, each with its first and last."""

    arm: int
    low: tuple[float, int, int]
    high: tuple[float, int, int]


def drift(log: Log) -> Drift | None:
    """The arm whose mean changes most between batches, if the changes are beyond chance.

    Each arm's rewards are cut into pieces between batches, and their means compared by χ²: each arm
    alone, and all together. So that χ² holds, a piece has at least 5 times the rewards' kurtosis,
    which is about 5 successes if those are rare.
    """
    found = [list(_changes(arm, own)) for arm, own in enumerate(log.by_arm())]
    tests = [each for own in found for each in own]
    if not tests:
        return None
    tails = [chdtrc(freedom, value) for value, freedom, _ in tests]
    together = (np.sum([own[n][:2] for own in found if own], 0) for n in range(len(_PIECES)))
    least = min(len(_PIECES) * chdtrc(freedom, value) for value, freedom in together)
    is_drifting = 2 * min(least, len(tests) * min(tails)) < FALSE_ALARMS
    return tests[int(np.argmin(tails))][2] if is_drifting else None


def _changes(arm: int, own: Log) -> Iterator[tuple[float, int, Drift]]:
    """χ² and its degrees of freedom, for each number of pieces, unless two cannot be had."""
    if not own.size or own.reward.min() == own.reward.max():
        return
    mean = own.reward @ own.count / own.size
    deviations = (own.reward - mean) / np.abs(own.reward - mean).max()
    variance, fourth = (deviations**n @ own.count / own.size for n in (2, 4))
    ends = np.flatnonzero(np.diff(own.batch, append=-1))
    sizes, sums, totals = ((own.count * x).cumsum()[ends] for x in (1, deviations, own.reward))
    least = 5 * fourth / variance**2
    if not (halves := np.flatnonzero(np.minimum(sizes, own.size - sizes) >= least)).size:
        return
    for pieces in _PIECES:
        cuts, wanted = list[Any](), max(least, own.size / (pieces + 1))
        while (cut := np.searchsorted(sizes, (sizes[cuts[-1]] if cuts else 0) + wanted)) <= halves[
            -1
        ]:
            cuts.append(cut)
        if pieces == 2 or not cuts:
            cuts = [halves[np.abs(2 * sizes[halves] - own.size).argmin()]]
        lasts = np.array([*cuts, len(sizes) - 1])
        n, deviation, total = (np.diff(x[lasts], prepend=0) for x in (sizes, sums, totals))
        batches = own.batch[ends]
        spans = list(
            zip(total / n, batches[np.append(0, lasts[:-1] + 1)], batches[lasts], strict=True)
        )
        yield np.sum(deviation**2 / n) / variance, len(n) - 1, Drift(arm, min(spans), max(spans))


def are_running_totals(log: Log) -> bool:
    """Whether counts look cumulative: over 5 batches or more, all rise and no count ever falls."""
    if not 5 <= len(log.batches) <= 10**7 // len(log.arms) or not log.are_coins:
        return False
    trials, wins = log.sums(np.arange(len(log.batches)))
    rises = np.diff([wins, trials - wins], axis=1)
    return bool((rises >= 0).all() and (rises.sum(axis=(0, 2)) > 0).all())


class Departure(NamedTuple):
    arm: int
    first: int  # of the batches
    last: int
    share: float
    planned: float


def departure(
    log: Log, stretches: np.ndarray, planned: np.ndarray, are_drawn: bool
) -> Departure | None:
    """Where an arm's share is farthest from the policy's, if that is beyond chance.

    It tries each stretch of batches and the whole log, by Chernoff's bound and a union over them.
    """
    given = log.sums(stretches)[0]
    given, planned = (np.vstack([x.sum(axis=0), x]) for x in (given, planned))
    sizes = np.maximum(given.sum(axis=1, keepdims=True), 1)
    shares, expected = given / sizes, (planned / sizes).clip(_RESOLVED, 1 - _RESOLVED)

    def kl(p: np.ndarray, q: np.ndarray) -> np.ndarray:
        return rel_entr(p, q) + rel_entr(1 - p, 1 - q)

    middle = (shares + expected) / 2  # two samples of one law, if the plan is itself a draw
    evidence = sizes * (
        kl(shares, middle) + kl(expected, middle) if are_drawn else kl(shares, expected)
    )
    if not evidence.max() > math.log(2 * evidence.size / FALSE_ALARMS):
        return None
    row, arm = np.unravel_index(evidence.argmax(), evidence.shape)
    batches = np.flatnonzero((stretches == row - 1) | (row == 0))
    return Departure(int(arm), batches[0], batches[-1], shares[row, arm], expected[row, arm])


def doubts(log: Log, drift: Drift | None, departure: Departure | None) -> Iterator[str]:
    """In plain words."""
    if log.missing:
        yield f"Values that are missing from the log: {log.missing:,}."
    if are_running_totals(log):
        yield (
            "No count ever falls from one batch to the next. If these are running totals, every "
            "figure here is wrong: give each batch's own counts."
        )
    if drift is not None:
        arm, (low, *early), (high, *late) = drift
        means = shown([low, high], log.are_coins, high - low)
        yield (
            f"The means drift between batches. That of {quoted(log.arms[arm])} is {means[0]} in "
            f"{span(log.batches, *early)}, and {means[1]} in {span(log.batches, *late)}. Every "
            "figure here assumes steady means. Drift favours an arm that was played at good times."
        )
    if departure is not None:
        arm, first, last, *pair = departure
        given, planned = shown(pair, True, abs(pair[0] - pair[1]))
        where = f" in {span(log.batches, first, last)}" * (len(log.batches) > 1)
        yield (
            f"The log does not look like the stated policy: {quoted(log.arms[arm])} had {given} of "
            f"the trials{where}, where that policy gives it {planned}. The p-value assumes the "
            "policy and its batches, so do not rely on it. The ranges and the winner do not."
        )
