"""A mean over runs, with its standard error."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np


def numpy_for(values: Any) -> Any:
    """NumPy, which sums in float64, unless the values are being traced."""
    return jnp if any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves(values)) else np


def margin(stderr: Any, freedom: Any) -> Any:
    """Half of Student's 95% interval, which is NaN with no degrees of freedom."""
    from scipy.special import stdtrit  # slow to import

    return np.asarray(stderr) * stdtrit(np.where(np.greater(freedom, 0), freedom, np.nan), 0.975)


class Estimate(NamedTuple):
    """A mean over runs, and its standard error, which is NaN for a single run."""

    mean: Any
    stderr: Any

    @staticmethod
    def over_runs(values: Any, axis: int = -2) -> "Estimate":
        xp, runs = numpy_for(values), values.shape[axis]
        mean = xp.mean(xp.asarray(values), axis, dtype=float)
        if runs == 1:
            return Estimate(mean, xp.full_like(mean, xp.nan))
        return Estimate(mean, xp.std(xp.asarray(values), axis, dtype=float, ddof=1) / runs**0.5)

    @staticmethod
    def total(parts: Any, weights: Any = None) -> "Estimate":
        """The weighted sum of independent estimates."""
        weighted = list(zip(parts, weights or [1] * len(parts), strict=True))
        variance = sum((weight * part.stderr) ** 2 for part, weight in weighted)
        return Estimate(sum(weight * part.mean for part, weight in weighted), variance**0.5)

    def summed(self, axes: Any = 0, weight: float = 1) -> "Estimate":
        """The sum of independent entries along some axes, each with this weight."""
        return Estimate(weight * self.mean.sum(axes), weight * (self.stderr**2).sum(axes) ** 0.5)


class RunningEstimate:
    """`Estimate.over_runs` for each of many cells, from runs that come a few at a time."""

    def __init__(self, cells: int, columns: int) -> None:
        self._runs = np.zeros((cells, 1))
        # Measured from a cell's first run, so that equal runs have a variance of exactly 0.
        self._origin, self._total, self._squares = np.zeros((3, cells, columns))

    def add(self, cells: np.ndarray, values: np.ndarray) -> None:
        """`values` has a row for each run, and `cells`, which ascend, say whose it is."""
        own, first, runs = np.unique(cells, return_index=True, return_counts=True)
        self._origin[own] = np.where(self._runs[own] == 0, values[first], self._origin[own])
        deviations = values - self._origin[cells]
        self._runs[own] += runs[:, None]
        self._total[own] += np.add.reduceat(deviations, first)
        self._squares[own] += np.add.reduceat(np.square(deviations, out=deviations), first)

    @property
    def estimate(self) -> Estimate:
        with np.errstate(invalid="ignore", divide="ignore"):  # too few runs give NaN
            shift = self._total / self._runs
            spread = np.maximum(self._squares - shift * self._total, 0) / (self._runs - 1)
            return Estimate(self._origin + shift, np.sqrt(spread / self._runs))
