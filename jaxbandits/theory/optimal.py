"""The best that any policy can do on coins with a Beta prior."""

import math
from typing import Any

import numpy as np
from jax.typing import ArrayLike

from ..engine.execution.progress import Progress, reporting
from ..numerics import induction, retirement
from ..numerics.programs import Recent
from ..parameters import POSITIVE, Constraint, Domain, as_count, is_traced
from ..policies.tabulated import beta_prior

_BRIEF = 2 * 10**8  # records that need no progress bar
_LIFETIMES = 9  # of a discount, after which the right to retire moves an index by less than 1e-7
_MAX_WORK = 10**9  # records, over all the indices
_SLAB = 2**16  # of them at a time
_rewards = Recent()


def optimal_regret(
    horizon: ArrayLike,
    n_arms: int = 2,
    prior: tuple[float, float] = (1, 1),
    *,
    progress: bool | Progress | None = None,
) -> Any:
    """The least Bayesian regret of any policy on Bernoulli arms, which `BayesOptimal` attains.

    It is T E[largest mean] less the best expected reward, found by backward induction in NumPy's
    float64. That reaches horizon 1,170 on two arms, 154 on three, 72 on four and 28 on ten.

    Args:
        horizon: The number of rounds, or an array of them. Each is a recursion of its own.
        n_arms: The number of arms, up to 16.
        prior: The (a, b) of the Beta law from which each arm's mean is drawn.
        progress: Whether to draw a bar, or a function that is told of each amount of work. By
            default a long recursion draws one in a terminal or a notebook.

    Examples:
        >>> print(f"{jb.optimal_regret(100):.2f}")
        1.75
    """
    n_arms, prior = as_count(n_arms, "n_arms"), beta_prior(prior, "optimal_regret")
    given = [horizon] if is_traced(horizon) else np.ravel(horizon).tolist()
    horizons = [as_count(each, "horizon") for each in given]
    if n_arms == 1 or not horizons:
        return np.zeros(np.shape(horizon))[()]
    induction.require_reach("optimal_regret", max(horizons), n_arms)
    unknown = [each for each in set(horizons) if (each, n_arms, prior) not in _rewards]
    work = int(sum(induction.records(n_arms)[:each].sum() for each in unknown))
    with reporting(progress or (work > _BRIEF and progress), work, " records") as done:

        def reward(rounds: int) -> float:
            problem = rounds, n_arms, prior
            return _rewards.made(problem, lambda: induction.best_reward(*problem, done))

        largest = _largest_mean(n_arms, *prior)
        regrets = [each * largest - reward(each) for each in horizons]
    return np.reshape(regrets, np.shape(horizon))[()]


def _largest_mean(n_arms: int, a: float, b: float) -> float:
    """It exceeds one arm's mean by the integral of F - F^K."""
    from scipy import integrate, special  # which are slow to import

    def excess(x: float) -> float:
        below = special.betainc(a, b, x)
        return below - below**n_arms

    mean = a / (a + b)
    std, steps = math.sqrt(mean * (1 - mean) / (a + b + 1)), 2.0 ** np.arange(-1, 40)
    points = mean + std * np.concatenate([-steps, steps])
    options = {"epsabs": 0, "epsrel": 1e-13, "limit": 500, "full_output": True}
    return mean + integrate.quad(excess, 0, 1, points=points[abs(points - 0.5) < 0.5], **options)[0]


def gittins_index(
    a: ArrayLike, b: ArrayLike, discount: ArrayLike = 1, rounds_left: ArrayLike | None = None
) -> Any:
    """The Gittins index of a Bernoulli arm whose mean has the law Beta(a, b).

    It is the sure reward at which pulling the arm, with the right to retire later, is worth as much
    as retiring now. The arguments broadcast, and the result is NumPy's float64, right to 1e-7.

    Args:
        a: The prior's first number, plus the wins.
        b: Its second, plus the losses.
        discount: What a reward is worth, as a share of the same reward a round earlier.
        rounds_left: The rounds that remain, counting this one. With a discount below 1 it may be
            left out, for the classical index.

    Examples:
        >>> print(f"{jb.gittins_index(1, 1, 0.9):.4f} {jb.gittins_index(1, 1, rounds_left=2):.4f}")
        0.7029 0.5556
    """
    a, b = _numbers(a, "a", POSITIVE), _numbers(b, "b", POSITIVE)
    discount = _numbers(discount, "discount", Domain(0, 1))
    if rounds_left is not None:
        rounds_left = _numbers(rounds_left, "rounds_left", Domain(1, whole=True))
    elif (discount == 1).any():
        raise ValueError("gittins_index needs rounds_left, or a discount below 1")
    arrays = np.broadcast_arrays(a, b, discount, math.inf if rounds_left is None else rounds_left)
    a, b, *settings = map(np.ravel, arrays)
    kinds, kind_of, counts = np.unique(settings, axis=1, return_inverse=True, return_counts=True)
    depths = [min(retirement.lookahead(x, _LIFETIMES), rounds) for x, rounds in kinds.T]
    if (work := np.dot(counts, np.square(depths, dtype=float)) / 2) > _MAX_WORK:
        raise ValueError(
            f"gittins_index would look up to {max(depths):,.0f} pulls ahead, through {work:.2g} "
            f"records in all, and the limit is {_MAX_WORK:.0e}; ask for fewer indices, fewer "
            "rounds or a smaller discount"
        )
    index = a / (a + b)
    for kind, depth in enumerate(map(int, depths)):
        rows, (factor, rounds) = np.flatnonzero(kind_of.ravel() == kind), kinds[:, kind]
        for some in np.array_split(rows, min(len(rows) * depth // _SLAB + 1, len(rows))):
            index[some] += retirement.solved_bonus(a[some], b[some], factor, rounds, depth)
    return index.reshape(arrays[0].shape)[()]


def _numbers(value: Any, name: str, domain: Domain) -> np.ndarray:
    if is_traced(value):
        raise TypeError(f"gittins_index is solved on the host, so {name} must not be traced")
    if (array := np.asarray(value)).dtype.kind not in "iuf":
        raise TypeError(f"gittins_index: {name} must be numbers, not {value!r:.80}")
    message = f"gittins_index: {name} must be {domain}, not {{}}"
    Constraint(domain.contains(array), message, (array,)).enforce()
    return array.astype(np.float64)
