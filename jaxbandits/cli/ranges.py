"""Ranges for `compare`'s figures that cover the sampling error of the table behind its arms."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..arms.base import Arms
from ..arms.plausible import Sample, with_means
from ..engine.execution.job import Job
from ..files.groups import InstanceGroup
from ..numerics.estimates import Estimate, margin
from .comparison import Average, Jobs

_FOR_QUANTILES = 39  # draws, of which the least and the greatest span 95%
_ENOUGH = 1000  # instances that have a single run on each set


class Range(NamedTuple):
    low: float
    high: float


class _Draws(NamedTuple):
    """Of one group. A cell is one draw of one set for one instance."""

    arms: Any  # of the cells that are played, or None
    instances: np.ndarray  # [played]: the number of each one's instance
    draws: np.ndarray  # [played]: that of its draw
    chosen: np.ndarray  # a mask of the instances that have draws
    rows: np.ndarray  # [2, chosen, draws]: where each cell is played, or -1 if it has no regret


class Plausible:
    """Two sets of arms that a table may have come from, each with half as many runs as its own.

    A run on them has the random numbers of one run on the table's own arms. So the more trials the
    table has, the less of the simulation's noise is left in their difference.
    """

    def __init__(self, groups: Sequence[InstanceGroup], runs: int, seed: int) -> None:
        random, instances = np.random.default_rng(seed), sum(len(x.numbers) for x in groups)
        half = max(runs // 2, min(runs, 2) if instances == 1 else 1)
        self.draws = min(half, max(_FOR_QUANTILES + 1, math.isqrt(5 * half * instances)))
        self.runs = half // self.draws  # on each draw
        chosen = random.permutation(instances) < (_ENOUGH if half == 1 else instances)
        self._groups = [self._drawn(group, chosen[group.numbers], random) for group in groups]

    @property
    def arms(self) -> list[Arms | None]:
        """Of each group, those that must be played: they are not all equal, nor played twice."""
        return [drawn.arms for drawn in self._groups]

    def _drawn(
        self, group: InstanceGroup, chosen: np.ndarray, random: np.random.Generator
    ) -> _Draws:
        sample = Sample.of(group.arms, group.trials)
        means = sample.plausible_means(self.draws, random)
        played, repeats = np.ptp(means, axis=-1) > 0, (means[0] == means[1]).all(-1)
        played[1] &= ~repeats
        played &= chosen[:, None]
        rows = np.where(played, played.cumsum().reshape(played.shape) - 1, -1)
        rows[1] = np.where(repeats, rows[0], rows[1])
        _, instances, draws = np.nonzero(played)
        arms = with_means(group.arms, sample, instances, means[played]) if played.any() else None
        return _Draws(arms, group.numbers[instances], draws, chosen, rows[:, chosen])

    def jobs(self, jobs: Jobs) -> Jobs:
        def of(job: Job, drawn: _Draws) -> Job:
            lanes = {"instances": drawn.instances, "first_runs": drawn.draws * self.runs}
            return dataclasses.replace(
                job, arms=drawn.arms, runs=self.runs, save_at=job.save_at[-1:], **lanes
            )

        return {
            name: [of(*x) for x in zip(own, self._groups, strict=True) if x[1].arms is not None]
            for name, own in jobs.items()
            if any(self.arms)
        }

    def ranges(
        self, own: Mapping[str, Average], drawn: Mapping[str, Average], best: str
    ) -> dict[str, dict[str, Range]]:
        """For each policy, its figures by the names that `ranking` gives them."""

        def runs(name: str, figure: str) -> tuple[np.ndarray, np.ndarray]:
            played = drawn[name].losses[figure] if drawn else np.zeros((0, self.runs))
            return own[name].losses[figure], self._by_cell(played)

        chosen = np.concatenate([each.chosen for each in self._groups])
        found: dict[str, dict[str, Range]] = {name: {} for name in own}
        for name in own:
            for figure in own[name].losses:
                low, high = spanned(chosen, *runs(name, figure))
                found[name][figure] = Range(max(low, 0), high)
            ranked = own[name].ranked_by
            pairs = zip(runs(name, ranked), runs(best, ranked), strict=True)
            found[name]["difference"] = spanned(chosen, *(x - y for x, y in pairs))
        return found

    def _by_cell(self, played: np.ndarray) -> np.ndarray:
        """[2, chosen, draws, runs], from a row for each cell that was played."""
        rows, first = [], 0
        for drawn in self._groups:
            rows.append(np.where(drawn.rows < 0, -1, drawn.rows + first))
            first += len(drawn.draws)
        return np.vstack([played, np.zeros(self.runs)])[np.concatenate(rows, axis=1)]


def spanned(chosen: np.ndarray, own: np.ndarray, drawn: np.ndarray) -> Range:
    """A 95% range for a figure's mean over instances, which joins those of both sets.

    `own` has its [instances, runs] on the table's arms, and `drawn` [2, chosen, draws, runs].
    """
    each = Estimate.over_runs(own, axis=-1)
    centre, stderr = each.summed(weight=1 / len(own))
    noise = float(np.nan_to_num(margin(stderr, own.size - len(own))))
    ends = [centre - noise, centre + noise]
    seen = each.mean[chosen, None]
    luck = (own[chosen] - seen)[:, : drawn[0, 0].size].reshape(drawn.shape[1:])
    for runs in drawn:
        slope = _slope(luck, runs)
        means = (runs - slope * luck).mean(-1)  # [chosen, draws]
        if means.shape[1] >= _FOR_QUANTILES:
            low, middle, high = np.quantile(means.mean(0), [0.025, 0.5, 0.975], method="weibull")
        else:  # then their mean over the instances is taken to be normal
            shift = Estimate.over_runs((means - seen).ravel(), axis=0)
            reach = margin(shift.stderr * means.shape[1] ** 0.5, means.size - 1)
            low, middle, high = centre + shift.mean + reach * np.array([-1, 0, 1])
        down, up = np.hypot([middle - low, high - middle], slope * noise)
        ends += middle - down, middle + up
    return Range(float(np.min(ends)), float(np.max(ends)))


def _slope(luck: np.ndarray, runs: np.ndarray) -> float:
    """How much of a run's luck on the table's arms it has on plausible ones too."""
    x, y = (values - values.mean((1, 2), keepdims=True) for values in (luck, runs))
    return float(np.clip((x * y).sum() / (x * x).sum(), 0, 1)) if x.any() else 0.0


def leaders_chance(groups: Sequence[InstanceGroup], seed: int) -> float:
    """That an instance's arm of the largest mean is truly a best one, on average over them."""
    random = np.random.default_rng(seed)
    samples = (Sample.of(group.arms, group.trials) for group in groups)
    return float(np.concatenate([each.leaders_chance(random) for each in samples]).mean())
