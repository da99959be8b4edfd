"""The least Bayesian regret of any policy, for the cells of a sweep over a Beta prior."""

from typing import Any

import numpy as np

from ..numerics.induction import longest_horizon, require_reach
from ..sweeps.axes import INSTANCE, listing
from ..theory.optimal import optimal_regret
from .cells import Cells

_NEEDS = (
    "the optimum is known for a sweep of Bernoulli arms that are all drawn from one Beta prior, as "
    'with p = { prior = "Beta", a = 1, b = 1 }'
)


class Optimum:
    """It refuses results whose regret the optimum does not bound, or that are all out of reach."""

    def __init__(self, cells: Cells) -> None:
        priors = _priors(cells)
        if not cells.sampled:
            raise ValueError("the optimum is a mean over the prior, so average over instance")
        if "stops" in cells.results.attrs:
            raise ValueError("the optimum is for runs that reach the horizon, and these may stop")
        self.horizons = cells.table["horizon"].to_numpy()
        n_arms = np.isfinite(cells.of(cells.results["arm_mean"])).sum(axis=-1)
        kinds, kind_of = np.unique([n_arms, *priors], axis=1, return_inverse=True)
        self._kinds, self._kind_of = [(int(k), (a, b)) for k, a, b in kinds.T], kind_of.ravel()
        longest = np.array([np.inf if k == 1 else longest_horizon(k) for k, _ in self._kinds])
        self._reached = self.horizons <= longest[self._kind_of]
        if not self._reached.any():
            nearest = np.lexsort([self.horizons, n_arms])[0]
            require_reach("the optimum", int(self.horizons[nearest]), int(n_arms[nearest]))

    def mean(self, cells: np.ndarray, rounds: int | None = None) -> float:
        """Over these cells, at their horizons or at a shorter one. It is NaN out of reach."""
        horizons = self.horizons[cells]
        if not self._reached[cells].all() or (rounds or 0) > horizons.min():
            return np.nan
        problems = [self._kind_of[cells], np.minimum(horizons, rounds or horizons)]
        distinct, counts = np.unique(problems, axis=1, return_counts=True)
        regrets = [optimal_regret(horizon, *self._kinds[kind]) for kind, horizon in distinct.T]
        return float(np.average(regrets, weights=counts))

    def means(self, groups: np.ndarray) -> np.ndarray:
        """For each group of all the cells, numbered from 0."""
        members = np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])
        return np.array(list(map(self.mean, members)))


def _priors(cells: Cells) -> list[np.ndarray]:
    """Each cell's a and b, for the rewards as they were played."""
    arms = cells.settings.get("arms")
    law = arms.get("p") if isinstance(arms, dict) else None
    if not (isinstance(law, dict) and _is_named(arms.get("family"), "bernoulli")):
        raise ValueError(_NEEDS)
    if _is_named(law.get("prior"), "uniform") and (law["low"], law["high"]) == (0, 1):
        law = {"a": 1, "b": 1}
    elif not _is_named(law.get("prior"), "beta"):
        raise ValueError(_NEEDS)
    # Axes of one name move together, and the results have the labels of the first.
    sizes = {"horizon": cells.settings["horizon"], "n_arms": arms["n_arms"]}
    listed = {key: listing(value, key) for key, value in sizes.items()}
    listed |= {key: listing(law[key], key, 1, INSTANCE) for key in "ab"}

    def column(key: str) -> np.ndarray:
        if (own := listed[key]) is None:
            return np.full(len(cells.table), _one_number(law[key]))
        if own.name == INSTANCE:
            raise ValueError(_NEEDS)
        first = next(x for x in listed.values() if x and x.name == own.name)
        if any(isinstance(x, list) for x in (*first.values, *own.values)):
            raise ValueError(_NEEDS)
        labels, places = np.unique(cells.table[own.name].to_numpy(float), return_inverse=True)
        nearest = abs(labels[:, None] - first.values).argmin(axis=1)
        return np.array(own.values, float)[nearest][places]

    flipped = cells.settings.get("minimize") or arms.get("minimize")
    return [column(key) for key in ("ba" if flipped else "ab")]


def _is_named(given: Any, name: str) -> bool:
    return str(given).rpartition(".")[2].lower() == name


def _one_number(value: Any) -> float:
    if np.ptp(value):
        raise ValueError(_NEEDS)
    return np.ravel(value)[0]
