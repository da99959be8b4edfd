"""What observers, late feedback, stopping and calibration cost, and how fast trials are."""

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


def trials() -> None:
    trial = jb.Trial(superiority=0.98, min_share=0.2, equivalence=(0.05, 0.9))
    size: Any = {"horizon": 2000, "runs": 10_000, "feedback": jb.Feedback(200, 100)}
    started = time.perf_counter()
    jb.calibrate(trial, jb.Bernoulli([0.75] * 3), **size)
    row("A calibration on 10,000 trials, with compiling, s", f"{time.perf_counter() - started:.1f}")
    arms, large = jb.Bernoulli([0.75, 0.8, 0.7]), jb.Feedback(200_000, 100_000)
    for label, options in {
        "by default": {},
        "saving only the last round": {"save_at": []},
        "stepping": {"method": "step"},
        "with 1,000 times the patients": {"horizon": 2e6, "feedback": large},
    }.items():
        (simulation := call(trial, arms, **size | options))()
        started = time.process_time()
        simulation()
        each = 1000 * (time.process_time() - started) / size["runs"]
        row(f"CPU ms a trial, {label}", f"{each:.3f}")


if __name__ == "__main__":
    header("Times", "Ratio")
    observing_and_waiting()
    stopping()
    print()
    header("Trials", "Figure")
    trials()
