"""Requests that could cost far more than their neighbours, each as a ratio to that neighbour."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxbandits as jb

from .timing import TEN_MEANS, best_seconds, header, row, timed


class Masked(jb.Learner):
    """The manual's `Forgetful`."""

    def start(self, n_arms: int) -> Any:
        return jnp.ones(n_arms)

    def update(self, memory: Any, arm: Any, reward: Any, stream: Any) -> Any:
        pulled = jnp.arange(len(memory)) == arm
        return jnp.where(pulled, memory + 0.1 * (reward - memory), memory)

    def select(self, memory: Any, now: Any) -> Any:
        luck, ties = now.stream.split()
        return memory, self.best(memory + 0.1 * luck.spread(memory.shape).normal(), ties)

    def best(self, scores: Any, ties: Any) -> Any:
        return jb.argmax(scores, ties)


class Indexed(Masked):
    def update(self, memory: Any, arm: Any, reward: Any, stream: Any) -> Any:
        return memory.at[arm].set(memory[arm] + 0.1 * (reward - memory[arm]))

    def best(self, scores: Any, ties: Any) -> Any:
        return jnp.argmax(scores)


def report(case: str, neighbour: str, seconds: float, others: float) -> None:
    row(case, neighbour, f"{seconds:.3g}", f"{others:.3g}", f"{seconds / others:.2f}")


def indexing() -> None:
    for runs, horizon in [(512, 10_000), (4, 200_000)]:
        seconds = partial(best_seconds, arms=jb.Bernoulli(TEN_MEANS), horizon=horizon, runs=runs)
        case = f"A learner with `jnp.argmax` and `.at[arm]`, {runs} runs"
        report(case, "With masks", seconds(Indexed()), seconds(Masked()))


def instances() -> None:
    def first_call(count: int, n_arms: int) -> float:
        means = np.random.default_rng(0).random((count, n_arms))
        return timed(jb.UCB(), jb.Bernoulli(means), horizon=50)[0]

    few = first_call(10**3, 30)
    jax.clear_caches()
    report("First call, 1e5 instances of 30 arms", "1e3 instances", first_call(10**5, 30), few)


def lengths() -> None:
    def seconds(solve: Callable[..., Any], argument: float, length: int) -> float:
        samples, started = np.random.default_rng(length).random(length), time.perf_counter()
        solve(samples, argument, jb.models.MomentBound(1, 1)).block_until_ready()
        return time.perf_counter() - started

    for solve, argument in [(jb.klinf, 0.7), (jb.klinf_upper, 0.1)]:
        first, *later = (seconds(solve, argument, length) for length in range(1000, 1021))
        report(f"`{solve.__name__}` on 20 more lengths", "The first call", sum(later), first)


def leaps() -> None:
    seconds = partial(best_seconds, jb.KLUCB(), jb.Bernoulli([0.99999, 0.9999]), horizon=10_000)
    leaping, stepping = seconds(runs=128, method="leap"), seconds(runs=128)
    report("`KLUCB` by leaps on (0.99999, 0.9999)", "By steps", leaping, stepping)


def policies() -> None:
    seconds = partial(best_seconds, arms=jb.Bernoulli(TEN_MEANS), horizon=2000, runs=256)
    klucb = seconds(jb.KLUCB())
    for policy in (jb.BayesUCB(), jb.RobustUCB(1, 1)):
        report(f"`{type(policy).__name__}` on the ten arms", "`KLUCB`", seconds(policy), klucb)


def main() -> None:
    header("Case", "Neighbour", "Seconds", "Neighbour's seconds", "Ratio")
    for part in (indexing, instances, lengths, leaps, policies):
        part()


if __name__ == "__main__":
    main()
