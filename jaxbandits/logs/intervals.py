"""A log's intervals and its winner, which hold under any allocation and at all times at once."""

import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from ..arms.quadrature import Atoms
from ..files.logs import Log
from ..models import Model, MomentBound, OneParameter
from ..models.intervals import arm_threshold, bets_on_coins, joint_threshold, mean_range
from ..numerics import programs
from ..parameters import overrides

_GOLDEN = (math.sqrt(5) - 1) / 2


class Evidence:
    """What the rewards up to the end of some batch say of the arms' means. It needs float64."""

    def __init__(
        self, model: Model, pulls: np.ndarray, total: np.ndarray, laws: list[Atoms]
    ) -> None:
        """`laws` has each arm's rewards, unless the model reads only their mean."""
        self.model, self.pulls, self.total, self.laws = model, pulls.astype(float), total, laws
        self.size = np.maximum(self.pulls, 1)
        self.mean = np.where(pulls > 0, total / self.size, np.nan)
        self.arms = np.arange(len(pulls))
        # Rewards that break a moment bound by chance are already this far from every law in it.
        self.least_cost = np.zeros(len(pulls))
        if isinstance(model, MomentBound):
            self.least_cost = self.pulls * [_distance(model, law) for law in laws]

    def intervals(self, delta: float) -> tuple[np.ndarray, np.ndarray]:
        costs = np.asarray(_arm_threshold(self.model, _log_odds(delta), self.size, self.total))
        return self._end(self.arms, costs, False), self._end(self.arms, costs, True)

    def is_refuted(self, delta: float) -> np.ndarray:
        """Whether each arm's rewards are too far from every law in the model."""
        costs = _arm_threshold(self.model, _log_odds(delta), self.size, self.total)
        return self.least_cost >= np.asarray(costs)

    def differences(self, control: int, delta: float) -> tuple[np.ndarray, np.ndarray]:
        """Of each arm's mean less the control's."""
        odds = _log_odds(delta if bets_on_coins(self.model) else delta / 2)
        counts = self.pulls + self.pulls[control]
        costs = _joint_threshold(
            self.model, odds, self.pulls, self.total, np.array(control), counts
        )
        controls, others = np.full_like(self.arms, control), self.arms != control
        low = -self._greatest_difference(controls, self.arms, np.asarray(costs))
        high = self._greatest_difference(self.arms, controls, np.asarray(costs))
        return np.where(others, low, 0), np.where(others, high, 0)

    def contenders(self, leader: int, delta: float) -> np.ndarray:
        """The other arms that may yet be as good as the leader."""
        odds = _log_odds(delta / max(len(self.arms) - 1, 1))
        count = np.array(self.pulls.sum())
        costs = _joint_threshold(self.model, odds, self.pulls, self.total, np.array(leader), count)
        gain = self._greatest_difference(
            self.arms, np.full_like(self.arms, leader), np.asarray(costs)
        )
        return (self.arms != leader) & (~(gain < 0) | (self.pulls == 0))

    def _greatest_difference(
        self, up: np.ndarray, down: np.ndarray, costs: np.ndarray
    ) -> np.ndarray:
        """The largest p - q at which the two arms' N KL_inf come to `costs` between them."""
        own, other = self.least_cost[up], self.least_cost[down]
        spare = np.maximum(costs - own - other, 0)

        def difference(angle: np.ndarray) -> np.ndarray:
            high = self._end(up, own + spare * np.sin(angle) ** 2, True)
            return high - self._end(down, other + spare * np.cos(angle) ** 2, False)

        return _maximum(difference, np.zeros(len(up)), np.full(len(up), math.pi / 2))

    def _end(self, arms: np.ndarray, costs: np.ndarray, upper: bool) -> np.ndarray:
        """The farthest mean at which N KL_inf is at most `costs`."""
        levels, seen = costs / self.size[arms], self.pulls[arms] > 0
        if self.laws:
            pairs = zip(arms, levels, strict=True)
            ends: Any = [_of_law(self.model, self.laws[a], np.array(x), upper) for a, x in pairs]
        else:
            ends = _of_means(self.model, np.where(seen, self.mean[arms], 0.5), levels, upper)
        return np.where(seen, np.asarray(ends), np.asarray(mean_range(self.model)[upper]))


def evidence_over_time(model: Model, log: Log, most: int) -> tuple[np.ndarray, list[Evidence]]:
    """Some batches, the last among them, and the evidence at the end of each."""
    needs_laws = overrides(model, OneParameter, "upper_of", "lower_of")
    arms = log.by_arm() if needs_laws else []
    coded = [np.unique(own.reward, return_inverse=True) for own in arms]
    atoms = sum(len(values) + 500 for values, _ in coded)  # a solve has a fixed cost too
    stretches = log.stretches(max(min(most, 10**6 // max(atoms, 10 * len(log.arms))), 10))
    lasts = np.flatnonzero(np.diff(stretches, append=-1))
    pulls, totals = (each.cumsum(axis=0) for each in log.sums(stretches))

    def laws(last: Any) -> list[Atoms]:
        pairs = zip(arms, coded, strict=True)
        return [_law(x, np.bincount(at, own.count * (own.batch <= last))) for own, (x, at) in pairs]

    moments = zip(pulls, totals, lasts, strict=True)
    return lasts, [Evidence(model, n, total, laws(last)) for n, total, last in moments]


def _law(values: Any, counts: Any) -> Atoms:
    """With atoms of no weight up to a power of 4, so that few sizes are compiled."""
    values, counts = (values[counts > 0], counts[counts > 0]) if counts.any() else ([0.5], [1.0])
    spare = 0, 4 ** max(4, math.ceil(math.log2(len(values)) / 2)) - len(values)
    return Atoms._make([np.pad(values, spare, "edge"), np.pad(counts, spare) / np.sum(counts)])


def _maximum(
    function: Callable[[np.ndarray], np.ndarray], low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """Of functions with one peak each, by golden section. The peak is placed to 1e-5."""
    best = low + _GOLDEN * (high - low)
    top = function(best)
    for _ in range(24):
        other = low + high - best
        value = function(other)
        best, worse = np.where(value > top, other, best), np.where(value > top, best, other)
        low, high = np.where(worse < best, worse, low), np.where(worse < best, high, worse)
        top = np.maximum(top, value)
    return top


def _log_odds(delta: float) -> np.ndarray:
    return np.array(-math.log(delta))


_arm_threshold: Any = programs.jit(arm_threshold)
_joint_threshold: Any = programs.jit(joint_threshold)


@programs.jit
def _of_means(model: Any, means: Any, levels: Any, upper: bool) -> Array:
    return (model.kl_upper if upper else model.kl_lower)(means, levels)


@programs.jit
def _of_law(model: Model, law: Atoms, level: Any, upper: bool) -> Array:
    """A solve that fails gives the end of the model's range, which is safe."""
    found = (model.upper_of if upper else model.lower_of)(law, level)
    return jnp.where(found.converged, found.value, mean_range(model)[upper])


@programs.jit
def _distance(model: MomentBound, law: Atoms) -> Array:
    return model.klinf_of(law, mean_range(model)[0]).value
