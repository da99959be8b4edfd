"""Averages over groups of cells, with errors that allow for common random numbers.

It needs no pandas or xarray, which `compare` would wait for.
"""

import collections
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..numerics.estimates import Estimate, RunningEstimate
from ..stopping.figures import figures

_SLAB = 2**20  # entries handled at once, so that no temporary rivals the results


class Means(NamedTuple):
    """Each has a row for each group."""

    mean: np.ndarray
    stderr: np.ndarray
    freedom: np.ndarray  # the degrees of freedom behind `stderr`


class Sampling(NamedTuple):
    """Which runs each cell has, and which cells are independent. A cell is one row of runs."""

    done: np.ndarray  # [cells, runs]
    instances: np.ndarray  # [cells]: those with one number meet the same rewards, run by run
    draws: np.ndarray | None = None  # [cells]: for an average over a prior, the draw of each

    def means(self, values: np.ndarray, groups: np.ndarray, cells: np.ndarray) -> Means:
        """The mean of each group of these `cells`. `values` is [all cells, runs, ...]."""
        return self._sums(values, groups, cells, np.ones(len(cells)), np.bincount(groups))

    def summary(
        self,
        groups: np.ndarray,
        regret: np.ndarray,
        baselines: np.ndarray | None = None,
        stops: Sequence[np.ndarray] = (),
    ) -> dict[str, Estimate]:
        """Each figure by its name, with an entry for each group.

        Args:
            groups: [cells]: the group of each, numbered from 0.
            regret: [cells, runs]: at the horizon.
            baselines: [groups]: the group to subtract from each, run by run.
            stops: With a stopping rule: stopped, correct and stopped_at, each [cells, runs].
        """
        found = {"regret": Estimate(*self.means(regret, groups, np.arange(len(groups)))[:2])}
        if baselines is not None:
            difference = np.zeros((2, len(baselines))) * found["regret"].mean  # NaN if unplayed
            if len(others := np.flatnonzero(baselines != np.arange(len(baselines)))):
                members = _members(groups)
                pairs = [(members[group], members[baselines[group]]) for group in others]
                difference[:, others] = self._differences(regret, pairs)[:2]
            found["difference"] = Estimate(*difference)
        return found | (self._stopping(stops, groups) if stops else {})

    def _differences(self, values: np.ndarray, pairs: Sequence[Sequence[np.ndarray]]) -> Means:
        """For each pair, the mean of its first cells less that of its second."""
        sizes = np.array([[len(cells) for cells in pair] for pair in pairs])
        weights = np.repeat(sizes[:, :1] / sizes * [1, -1], sizes.ravel())
        groups = np.repeat(np.arange(len(pairs)), sizes.sum(axis=1))
        cells = np.concatenate([cells for pair in pairs for cells in pair])
        return self._sums(values, groups, cells, weights, sizes[:, 0])

    def _sums(
        self,
        values: np.ndarray,
        groups: np.ndarray,
        cells: np.ndarray,
        weights: np.ndarray,
        divisors: np.ndarray,
    ) -> Means:
        """For each group, the weighted sum of its cells' means, over its divisor.

        The cells of one instance meet the same rewards, so they are added run by run. Instances
        are independent. Those that are a sample from a prior give the error by their spread, which
        includes the noise of their runs.
        """
        units, first = _numbered(groups, self.instances[cells])
        order = np.argsort(units, kind="stable")
        flat = values.reshape(*values.shape[:2], -1)
        mean, stderr, runs = self._over_runs(flat, units[order], cells[order], weights[order])
        owners = groups[first]
        if self.draws is None:
            mean, stderr = _summed(mean, owners), np.sqrt(_summed(stderr**2, owners))
            freedom = _summed(runs - 1, owners)
        else:  # one draw serves an instance on all the other axes, such as n_arms
            draws, first = _numbered(owners, self.draws[cells[first]])
            counts = np.bincount(owners[first])
            spread = RunningEstimate(len(counts), mean.shape[1])
            spread.add(owners[first], _summed(mean, draws))
            mean, stderr, freedom = *(counts[:, None] * x for x in spread.estimate), counts - 1
        mean, stderr = (
            (x / divisors[:, None]).reshape(len(x), *values.shape[2:]) for x in (mean, stderr)
        )
        return Means(mean, stderr, freedom)

    def _over_runs(
        self, values: np.ndarray, units: np.ndarray, cells: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The mean, error and runs of each unit's weighted sum, less the runs that a cell lacks."""
        starts = np.unique(units, return_index=True)[1]
        running, counts = RunningEstimate(len(starts), values.shape[2]), np.zeros(len(starts), int)
        for runs in _slabs(values.shape[1], len(cells) * values.shape[2]):
            sums, whole = weights[:, None, None] * values[cells, runs], self.done[cells, runs]
            if len(starts) < len(cells):
                sums, whole = np.add.reduceat(sums, starts), np.logical_and.reduceat(whole, starts)
            if whole.any():
                running.add(np.nonzero(whole)[0], sums[whole])
            counts += whole.sum(axis=1)
        return *running.estimate, counts

    def _stopping(self, stops: Sequence[np.ndarray], groups: np.ndarray) -> dict[str, Estimate]:
        """The errors hold for independent cells, so they are NaN in any other group."""
        members, sampled = _members(groups), self.draws is not None
        found: dict[str, np.ndarray] = collections.defaultdict(
            lambda: np.full((2, len(members)), np.nan)
        )
        alike = collections.defaultdict(list)  # groups that can be worked on as one array
        for group, cells in enumerate(members):
            alike[len(cells), self.done[cells].all(axis=0).tobytes()].append(group)
        for (size, mask), rows in alike.items():
            runs = np.frombuffer(mask, bool)
            for some in _slabs(len(rows) * int(runs.any()), size * len(runs)):
                cells = np.array([members[row] for row in rows[some]])
                stopped, correct, stopped_at = (x[cells].compress(runs, -1) for x in stops)
                for name, estimate in figures(stopped, correct, stopped_at, sampled).items():
                    found[name][:, rows[some]] = estimate
        units = self.instances if self.draws is None else self.draws
        independent = np.bincount(groups[_numbered(groups, units)[1]]) == np.bincount(groups)
        return {
            name: Estimate(mean, np.where(independent, stderr, np.nan))
            for name, (mean, stderr) in found.items()
        }


def _slabs(count: int, entries_each: int) -> Iterator[slice]:
    step = max(_SLAB // entries_each, 1)
    return (slice(first, first + step) for first in range(0, count, step))


def _members(groups: np.ndarray) -> list[np.ndarray]:
    return np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])


def _numbered(major: np.ndarray, minor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rank of each pair among the distinct pairs, and the first place of each of those."""
    pairs = major.astype(np.int64) * (minor.max() + 1) + minor
    _, first, ranks = np.unique(pairs, return_index=True, return_inverse=True)
    return ranks, first


def _summed(values: np.ndarray, owners: np.ndarray) -> np.ndarray:
    sums = np.zeros((owners.max() + 1, *values.shape[1:]), values.dtype)
    np.add.at(sums, owners, values)
    return sums
