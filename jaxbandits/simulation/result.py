"""What a simulation returns."""

from typing import Any

import equinox as eqx
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int

from ..engine.loop.run import Play
from ..numerics.estimates import Estimate, numpy_for
from ..parameters import PROBABILITY, Constraint, is_traced
from ..stopping.trial import OUTCOMES


class Result(eqx.Module):
    """Every run's outcome. Outside a trace, `t` and `pulls` are NumPy int64."""

    t: Int[Any, " C"]  # the rounds at which values were saved; the last is the horizon
    regret: Float[Array, "*batch runs C"]  # pseudo-regret: each arm's gap times its pulls
    reward: Float[Array, "*batch runs C"]  # the reward collected
    pulls: Int[Any, "*batch runs K"]  # at the horizon
    unconverged: Int[Array, "*batch runs"]  # numerical solves that failed
    trace: Play | None = None  # .arm and .reward, each [*batch, runs, horizon]
    observed: dict[str, Any] = eqx.field(default_factory=dict)  # each [*batch, runs, C, ...]
    # With a stopping rule, each of these is [*batch, runs].
    stopped_at: Any = None  # the rounds played: the horizon, where `stopped` is false
    stopped: Any = None
    recommended: Any = None  # an arm, whether or not the run stopped
    correct: Any = None  # whether that arm's gap is 0
    simple_regret: Any = None  # that gap
    outcome_code: Any = None  # `outcome` as 0 for the horizon, and then 1, 2 and 3
    # Of a `Trial`.
    control_beaten: Any = None  # whether the first control was replaced
    active: Any = None  # [*batch, runs, K]: the arms that were never dropped
    arm_means: Any = None  # [*batch, K]
    # The arms' batch shape. Along the other axes of the grid, the cells meet the same rewards.
    instance_shape: tuple[int, ...] = eqx.field(default=(), static=True)

    @property
    def outcome(self) -> Any:
        """Why each run ended: "superiority", "equivalence", "futility" or "horizon"."""
        return None if self.outcome_code is None else np.array(OUTCOMES)[self.outcome_code]

    @property
    def mean(self) -> Float[Any, "*batch C"]:
        """The mean regret over runs."""
        xp = numpy_for(self.regret)
        return xp.mean(xp.asarray(self.regret), -2, dtype=float)

    @property
    def stderr(self) -> Float[Any, "*batch C"]:
        """The standard error of `mean`."""
        return Estimate.over_runs(self.regret).stderr

    @property
    def regret_if_shipped(self) -> Float[Any, "*batch runs"]:
        """The regret at the horizon, if each run plays its recommended arm from its stop on.

        `regret` ends at the stop, and so rewards a hasty, wrong one.
        """
        if self.stopped_at is None:
            raise AttributeError("regret_if_shipped needs a result of simulate(..., stop=rule)")
        xp = numpy_for((self.regret, self.stopped_at))
        regret = xp.asarray(self.regret)[..., -1]
        return regret + ((self.t[-1] - self.stopped_at) * self.simple_regret).astype(regret.dtype)

    def quantile(self, q: ArrayLike) -> Float[Any, "... C"]:
        """Quantiles of the regret over runs: [*q.shape, *batch, C]."""
        xp = numpy_for((self.regret, q))
        q = xp.asarray(q, float)
        Constraint(PROBABILITY.contains(q), "q must be from 0 to 1, not {}", (q,)).enforce()
        return xp.quantile(xp.asarray(self.regret), q, axis=-2)

    def difference(self, other: "Result") -> Estimate:
        """This regret less another's, run by run: [*batch, C].

        Under one key both meet the same rewards, so the standard error is often far below theirs.
        """
        if self.regret.shape[-2] != other.regret.shape[-2]:
            counts = f"{self.regret.shape[-2]} and {other.regret.shape[-2]}"
            raise ValueError(f"difference pairs runs, but the results have {counts} of them")
        times = (self.t, other.t)
        if self.t.shape != other.t.shape or not (is_traced(times) or np.array_equal(*times)):
            raise ValueError("difference needs results with the same horizon and save_at")
        xp = numpy_for((self.regret, other.regret))
        return Estimate.over_runs(xp.subtract(*xp.broadcast_arrays(self.regret, other.regret)))
