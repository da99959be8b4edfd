"""What observers, late feedback, stopping and calibration cost, against the runs without them."""

import functools
import statistics
import time
from collections.abc import Callable
from typing import Any

import jaxbandits as jb

from .timing import TEN_MEANS, header, row

REPEATS = 3


def ratio(one: Callable[[], Any], other: Callable[[], Any]) -> float:
    """The median of alternating calls, after those that compile."""

    def seconds(call: Callable[[], Any]) -> float:
        started = time.perf_counter()
        call()
        return time.perf_counter() - started

    one(), other()
    return statistics.median(seconds(one) / seconds(other) for _ in range(REPEATS))


def call(*arguments: Any, **options: Any) -> Callable[..., jb.Result]:
    return functools.partial(jb.simulate, *arguments, **options)


def observing_and_waiting() -> None:
    ten = jb.Bernoulli(TEN_MEANS)
    ucb = call(jb.UCB(), ten, horizon=10_000, runs=4096)
    for label, options in {
        "observing pulls and means": {"observe": ["pulls", "mean"]},
        "every=100, delay=250": {"feedback": jb.Feedback(100, 250)},
        "delays from Poisson(250)": {"feedback": jb.Feedback(1, jb.Poisson([250]), max_delay=500)},
    }.items():
        row(f"UCB, {label}, over plain UCB", f"{ratio(functools.partial(ucb, **options), ucb):.2f}")
    steps = call(jb.Thompson(), ten, horizon=1e6, runs=128, feedback=jb.Feedback(10_000))
    leaps = functools.partial(steps, method="leap")
    row("Thompson, 1e6 rounds, every=10,000: steps over leaps", f"{ratio(steps, leaps):.0f}")


def stopping() -> None:
    arms, rule = jb.Bernoulli([0.5, 0.45, 0.43, 0.4]), jb.stopping.GLR(0.1, threshold="heuristic")
    near, far = (call(jb.TopTwo(), arms, horizon=h, runs=3000, stop=rule) for h in (1e5, 1e9))
    row("TopTwo with GLR, horizon 1e9 over 1e5", f"{ratio(far, near):.2f}")
    tracking = call(jb.TrackAndStop(), arms, horizon=1e6, runs=3000, stop=rule)
    ucb = call(jb.UCB(), arms, horizon=round(tracking().stopped_at.mean()), runs=3000)
    row("TrackAndStop with GLR, over UCB for as many rounds", f"{ratio(tracking, ucb):.0f}")
    design = jb.Thompson(), jb.Bernoulli([0.25] * 3)
    size: Any = {"horizon": 2000, "runs": 10_000, "feedback": jb.Feedback(100)}
    calibration = functools.partial(jb.calibrate, *design, jb.stopping.ProbabilityBest(), **size)
    simulation = call(*design, stop=calibration(), **size)
    row("A calibration over a simulation", f"{ratio(calibration, simulation):.2f}")


if __name__ == "__main__":
    header("Times", "Ratio")
    observing_and_waiting()
    stopping()
