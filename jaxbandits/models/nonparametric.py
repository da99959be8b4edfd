"""Classes of laws that no few numbers describe, whose KL_inf is a convex programme."""

import abc
import warnings
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..arms.assumptions import Assumptions
from ..arms.base import Arms, Support
from ..arms.moments import moment
from ..arms.quadrature import Atoms
from ..numerics import duals
from ..numerics.descent import Minimum, Pair, Solver, solve_each
from ..numerics.histogram import Histogram
from ..parameters import (
    POSITIVE,
    Constraint,
    Domain,
    Group,
    Parameter,
    as_count,
    is_traced,
    ordered,
    parameter,
)
from .base import Model, Solution
from .posteriors import DirichletPosterior, Posterior

EPSILONS = Domain(0.01, 10)
MAX_BINS = 2**16
MAX_STEPS = 10**6
_DEFAULT_STEPS = {"curvature": 200, "plain": 5000}


def _setting(default: Any) -> Any:
    return eqx.field(default=default, static=True, kw_only=True)


def as_bins(value: Any, owner: str) -> int:
    return _up_to(MAX_BINS, value, f"{owner}: bins")


def _up_to(limit: int, value: Any, name: str) -> int:
    count = as_count(value, name)
    if count > limit:
        raise ValueError(f"{name} must be at most {limit:,}, not {count:,}")
    return count


class Nonparametric(Model):
    """A model that solves duals, in units where its largest mean is 1.

    Attributes:
        bins: The size of each arm's summary in a policy.
        solver: "curvature" scales each projected gradient step by the curvature; "plain" does not.
        steps: The most steps that one solve may take.
    """

    bins: eqx.AbstractVar[int]
    solver: eqx.AbstractVar[str]
    steps: eqx.AbstractVar[int | None]

    @property
    @abc.abstractmethod
    def frame(self) -> tuple[Array, Array]:
        """The origin and the length of the model's unit."""

    @abc.abstractmethod
    def _features(self, units: Array) -> list[Array]:
        """What the duals see of rewards."""

    @abc.abstractmethod
    def _position(self, units: Array) -> Array:
        """Where rewards lie among the bins, from 0 to 1."""

    @abc.abstractmethod
    def _sample(self, weights: Array, mean: Array, *features: Array) -> duals.Sample:
        """The duals' input."""

    @abc.abstractmethod
    def _mirror(self, rewards: Array) -> Array:
        """The reflection that maps the class onto itself."""

    @abc.abstractmethod
    def _in_rewards(self, multipliers: Array) -> Array:
        """Multipliers for a mean and a moment in the model's units, for those of the rewards."""

    def _check_structure(self) -> None:
        name = f"models.{type(self).__name__}"
        if not isinstance(self.solver, str) or self.solver not in _DEFAULT_STEPS:
            raise ValueError(f'{name}: solver must be "curvature" or "plain", not {self.solver!r}')
        object.__setattr__(self, "bins", as_bins(self.bins, name))
        if self.steps is not None:
            object.__setattr__(self, "steps", _up_to(MAX_STEPS, self.steps, f"{name}: steps"))

    def to_units(self, rewards: Array) -> Array:
        origin, unit = self.frame
        return (rewards - origin) / unit

    def to_rewards(self, units: Array) -> Array:
        origin, unit = self.frame
        return origin + unit * units

    @property
    def settings(self) -> Solver:
        return Solver(self.steps or _DEFAULT_STEPS[self.solver], self.solver == "plain")

    def empty(self, n_arms: int) -> Histogram:
        return Histogram.empty(n_arms, 1 + len(self._features(jnp.zeros(()))), self.bins)

    def binned(self, rewards: Array) -> tuple[Array, Array]:
        """Each reward's bin, and the features that it adds there."""
        units = self.to_units(rewards)
        place = jnp.clip(self._position(units) * self.bins, 0, self.bins - 1).astype(jnp.int32)
        features = [jnp.ones_like(units), *self._features(units)]
        return place, jnp.concatenate([feature[None] for feature in features])

    def record(self, summary: Histogram, arm: Array, reward: Array) -> Histogram:
        return summary.record(arm, reward, *self.binned(reward))

    def klinf(self, summary: Histogram, target: Array) -> tuple[Histogram, Array]:
        return self._solve_each(duals.klinf, summary, self.to_units(target))

    def upper(self, summary: Histogram, level: Array) -> tuple[Histogram, Array]:
        summary, units = self._solve_each(duals.upper, summary, level)
        return summary, self.to_rewards(units)

    def lower(self, summary: Histogram, level: Array) -> Array:
        """The mirror image of `upper`. It starts from cold, as the summary keeps one solution."""
        return self._mirror(
            self.to_rewards(self._solve_each(duals.upper_of_mirror, summary, level)[1])
        )

    def _solve_each(
        self,
        solve: Callable[[duals.Sample, Array, Pair, Solver], Minimum],
        summary: Histogram,
        argument: Array,
    ) -> tuple[Histogram, Array]:
        """Solve for every arm from its last solution."""

        def one(arm: tuple[Array, Array, Array, Array, Pair]) -> Minimum:
            *data, argument, start = arm
            return solve(self.bin_means(*data), argument, start, self.settings)

        argument = jnp.where(summary.pulls > 0, argument, jnp.inf)  # which needs no step
        means = self.to_units(summary.mean)
        arms = (summary.sums.value, summary.size, means, argument, summary.point)
        found = solve_each(one, arms)
        return summary.counting(found.converged)._replace(point=found.point), found.value

    def bin_means(self, sums: Array, size: Array, mean: Array) -> duals.Sample:
        counts, *totals = sums
        features = (total / jnp.maximum(counts, 1) for total in totals)
        return self._sample(counts / size, mean, *features)

    def unconverged(self, summary: Histogram) -> Array:
        return summary.failures

    def atoms(self, arms: Arms) -> Atoms:
        return arms.atoms()

    def sample_of(self, law: Atoms) -> duals.Sample:
        # A far node of a quadrature may overflow, but weighs too little to matter.
        features = self._features(self.to_units(law.values))
        dropped = (law.weights < 1e-12) & (jnp.abs(features[-1]) > 1e30)
        units = self.to_units(jnp.where(dropped, self.frame[0], law.values))
        mean = Atoms(units, law.weights).mean
        return self._sample(law.weights, mean, *self._features(units))

    def klinf_of(self, law: Atoms, target: Array) -> Solution:
        sample, target = self.sample_of(law), self.to_units(target)
        found = duals.differentiable_klinf(sample, target, self.settings)
        optimum = duals.klinf_optimum(sample, target, found)
        return self._solution(law, found, optimum, self._in_rewards(optimum.multipliers))

    def upper_of(self, law: Atoms, level: Array) -> Solution:
        sample, (origin, unit) = self.sample_of(law), self.frame
        found = duals.differentiable_upper(sample, level, self.settings)
        optimum = duals.upper_optimum(sample, level, found)
        multipliers = unit * self._in_rewards(optimum.multipliers)
        multipliers = multipliers.at[0].set(origin + unit * optimum.multipliers[0])
        found = found._replace(value=self.to_rewards(found.value))
        return self._solution(law, found, optimum, multipliers)

    def lower_of(self, law: Atoms, level: Array) -> Solution:
        mirrored = self.upper_of(law._replace(values=self._mirror(law.values)), level)
        return Solution(self._mirror(mirrored.value), mirrored.converged)

    def _solution(
        self, law: Atoms, found: Minimum, optimum: duals.Optimum, multipliers: Array
    ) -> Solution:
        values = jnp.append(law.values, self.to_rewards(optimum.atom))
        best = Atoms(values, jnp.append(optimum.weights, optimum.mass))
        return Solution(found.value, found.converged, *lax.stop_gradient((multipliers, best)))


class Bounded(Nonparametric):
    """Every law on [`low`, `high`] (Honda and Takemura, 2015).

    A policy keeps each arm's count and total in `bins` even bins. `Thompson` takes no prior: it
    weighs the rewards and `high` by a flat Dirichlet draw (Riou and Honda).
    """

    low: Parameter = parameter(default=0.0, assumption=True)
    high: Parameter = parameter(default=1.0, assumption=True)
    bins: int = _setting(64)
    solver: str = _setting("curvature")
    steps: int | None = _setting(None)

    anytime_dimension: ClassVar[int] = 1

    def constraints(self) -> Iterator[Constraint]:
        yield ordered(self.low, self.high, "models.Bounded")

    @property
    def assumptions(self) -> Assumptions:
        ends = (self.low, 0), (self.high, 1)
        is_unit = not is_traced(self) and all(np.all(np.asarray(end) == at) for end, at in ends)
        return Assumptions(self._requirements, unit_range=is_unit)

    def _requirements(self, support: Support) -> Iterator[Constraint]:
        yield support.known_to("models.Bounded")
        ends = least, greatest, low, high = jnp.broadcast_arrays(*support[:2], self.low, self.high)
        yield Constraint(
            (low <= least) & (greatest <= high),
            "the rewards' support runs from {} to {}, but models.Bounded needs them in [{}, {}]. "
            "Widen low and high, or use models.MomentBound(bound, epsilon) if they have no bound.",
            tuple(ends),
        )

    @property
    def frame(self) -> tuple[Array, Array]:
        return self.low, self.high - self.low

    def to_units(self, rewards: Array) -> Array:
        units = super().to_units(rewards)
        return units + lax.stop_gradient(jnp.where(rewards == self.high, 1 - units, 0))  # exactly 1

    def _features(self, units: Array) -> list[Array]:
        return [units]

    def _position(self, units: Array) -> Array:
        return units

    def _sample(self, weights: Array, mean: Array, *features: Array) -> duals.Sample:
        return duals.Sample(weights, features[0], mean)

    def _mirror(self, rewards: Array) -> Array:
        return self.high - (rewards - self.low)

    def _in_rewards(self, multipliers: Array) -> Array:
        return multipliers[:1] / self.frame[1]

    def proved_threshold(self, log_t: Array, log_log_t: Array, pulls: Array) -> Array:
        return log_t + log_log_t

    def posterior(self, summary: Histogram, prior: Group) -> Posterior:
        return DirichletPosterior(summary.sums.value[:, 0], summary.sums.value[:, 1])


class MomentBound(Nonparametric):
    """Every law with E|X|^(1 + `epsilon`) ≤ `bound` (Agrawal, Juneja and Koolen, 2021).

    With p = 1 + epsilon, a policy keeps each arm's count, ΣX and Σ|X|^p in `bins` bins that are
    even in asinh(2X / bound^(1/p)) from -8 to 8. The end bins are open.
    """

    bound: Parameter = parameter(POSITIVE, assumption=True)
    epsilon: Parameter = parameter(EPSILONS, assumption=True)
    bins: int = _setting(128)
    solver: str = _setting("curvature")
    steps: int | None = _setting(None)

    @property
    def assumptions(self) -> Assumptions:
        return Assumptions(check=self._check_moments, parametric=True)

    def _check_moments(self, arms: Arms) -> None:
        try:
            moments = np.asarray(moment(arms, 1 + self.epsilon)).max(axis=-1)
        except NotImplementedError:  # a law that is not known
            return
        moments, bound, order = np.broadcast_arrays(moments, self.bound, 1 + self.epsilon)
        worst = np.unravel_index(np.argmax(moments / bound), moments.shape)
        if moments[worst] > bound[worst] * (1 + 1e-5):
            warnings.warn(
                f"an arm has E|X|^{order[worst]:.6g} = {moments[worst]:.6g}, above the assumed "
                f"bound of {bound[worst]:.6g}, so no guarantee holds. Raise the bound or lower "
                "epsilon; moment(arms, 1 + epsilon) gives each arm's moment.",
                stacklevel=4,
            )

    @property
    def frame(self) -> tuple[Array, Array]:
        return jnp.zeros_like(self.bound), jnp.exp(jnp.log(self.bound) / (1 + self.epsilon))

    def _features(self, units: Array) -> list[Array]:
        size = jnp.abs(units)  # exp and log vectorise on the CPU, and pow does not
        return [units, size * jnp.exp(self.epsilon * jnp.log(jnp.where(size == 0, 1, size)))]

    def _position(self, units: Array) -> Array:
        size = 2 * jnp.abs(units)
        return 0.5 + jnp.sign(units) * jnp.log(size + jnp.sqrt(1 + size * size)) / 16

    def _sample(self, weights: Array, mean: Array, *features: Array) -> duals.Sample:
        return duals.Sample(weights, features[0], mean, features[1], self.epsilon)

    def _mirror(self, rewards: Array) -> Array:
        return -rewards

    def _in_rewards(self, multipliers: Array) -> Array:
        return multipliers / jnp.stack([self.frame[1], self.bound])

    def proved_threshold(self, log_t: Array, log_log_t: Array, pulls: Array) -> Array:
        return self.anytime_threshold(log_t + 2 * log_log_t, pulls)
