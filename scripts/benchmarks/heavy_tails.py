"""KL_inf-UCB's time against UCB's on Pareto arms, and batched solves against SciPy's."""

import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from scipy import optimize

import jaxbandits as jb

ARMS = jb.GeneralizedPareto(loc=-1, scale=[2, 1], xi=0.2)
BOUND, EPSILON = 7, 0.7
MODEL = jb.models.MomentBound(BOUND, EPSILON)
HORIZON, RUNS = 100_000, 1000
PROBLEMS, SCIPY_PROBLEMS, SAMPLES, LEVEL = 10_000, 200, 64, 0.2

Clock = Callable[[], float]


def timed(call: Callable[[], Any], clock: Clock, repeats: int = 3) -> tuple[float, Any]:
    """The least time of some calls, and the result."""
    times = []
    for _ in range(repeats):
        started = clock()
        result = jax.block_until_ready(call())
        times.append(clock() - started)
    return min(times), result


def simulation_seconds(policy: jb.Policy, runs: int, clock: Clock, repeats: int) -> float:
    def play() -> jb.Result:
        return jb.simulate(policy, ARMS, horizon=HORIZON, runs=runs)

    return timed(play, clock, repeats)[0]


def scipy_upper(samples: np.ndarray, tolerance: float) -> float:
    """The same dual on the same box, by L-BFGS-B with its exact gradient."""
    p, unit = 1 + EPSILON, BOUND ** (1 / (1 + EPSILON))
    x = samples / unit
    powers = np.abs(x) ** p

    def dual(point: np.ndarray) -> tuple[float, np.ndarray]:
        edge, price = EPSILON * np.exp(point[0]) / p, np.exp(-EPSILON * point[0]) / p
        slack = edge + point[1] - x + price * powers
        mean = np.exp(np.log(slack).mean() - LEVEL)
        law = mean / (len(x) * slack)
        by_first, by_price = 1 - law.sum(), 1 - law @ powers
        gradient = [edge * by_first - EPSILON * price * by_price, by_first]
        return edge + point[1] + price - mean, np.array(gradient)

    box = [(-20, 20), (1e-9, None)]
    return unit * optimize.minimize(dual, [0.5, 0.5], jac=True, bounds=box, tol=tolerance).fun


def solver_speed_up(clock: Clock) -> tuple[float, float, float]:
    """The speed-up and both errors. SciPy gets the loosest tolerance that is within 1e-5."""
    uniforms = np.random.default_rng(0).random((PROBLEMS, SAMPLES))
    samples, unit = -1 + 5 * (uniforms**-0.2 - 1), BOUND ** (1 / (1 + EPSILON))
    ours, values = timed(lambda: jb.klinf_upper(samples, LEVEL, MODEL), clock, 4)

    def loop(tolerance: float) -> np.ndarray:
        return np.array([scipy_upper(row, tolerance) for row in samples[:SCIPY_PROBLEMS]])

    exact = loop(1e-14)
    for tolerance in 10.0 ** -np.arange(3, 14):
        theirs, found = timed(lambda tolerance=tolerance: loop(tolerance), clock, 2)
        if (error := np.abs(found - exact).max() / unit) <= 1e-5:
            break
    own_error = np.abs(np.asarray(values)[:SCIPY_PROBLEMS] - exact).max() / unit
    return (theirs / SCIPY_PROBLEMS) / (ours / PROBLEMS), own_error, error


def main(runs: int = RUNS, clock: Clock = time.perf_counter) -> None:
    ucb = simulation_seconds(jb.UCB(), runs, clock, 4)
    batched = simulation_seconds(jb.KLUCB(MODEL, batch=0.1), runs, clock, 3)
    # One call takes a minute or more, so it is timed once, with its compilation.
    unbatched = simulation_seconds(jb.KLUCB(MODEL), runs, clock, 1)
    speed_up, own_error, error = solver_speed_up(clock)
    print("| Measure | Figure |\n|---|---|")
    print(f"| `UCB`, {runs:,} runs of {HORIZON:,} rounds on Pareto arms | {ucb:.2f} s |")
    print(f"| KL_inf-UCB with `batch` 0.1, times `UCB` | {batched / ucb:.1f} |")
    print(f"| KL_inf-UCB with `batch` 0, times `UCB` | {unbatched / ucb:.0f} |")
    print(f"| Batched `klinf_upper`, speed-up over a SciPy loop | {speed_up:.0f} |")
    print(f"| Its worst error and SciPy's, over B^(1/p) | {own_error:.0e}, {error:.0e} |")


if __name__ == "__main__":
    main()
