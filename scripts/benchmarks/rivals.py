"""The strongest policies for any horizon, against `KLUCB`'s speed, and `IDS`'s time."""

import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import jaxbandits as jb

from .timing import TEN_MEANS, header, row

GAUSSIAN = jb.models.Gaussian(1)


def main(clock: Callable[[], float] = time.perf_counter) -> None:
    def seconds(policy: jb.Policy, arms: jb.Arms, repeats: int = 3, **options: Any) -> float:
        """The least of some calls, of which only the first compiles."""
        times = []
        for _ in range(repeats):
            started = clock()
            jax.block_until_ready(jb.simulate(policy, arms, **options))
            times.append(clock() - started)
        return min(times)

    problems = {
        "Ten coins": (jb.Bernoulli(TEN_MEANS), jb.models.Bernoulli()),
        "Two coins": (jb.Bernoulli([0.9, 0.8]), jb.models.Bernoulli()),
        "Ten normal arms": (jb.Gaussian(10 * np.array(TEN_MEANS)), GAUSSIAN),
    }
    header(
        "Speed, times `KLUCB`'s", "`OptimisticGittins`", "`KnowledgeGradient`", "`MED`", "kl-UCB++"
    )
    for name, (arms, model) in problems.items():
        policies = [
            jb.KLUCB(model),
            jb.OptimisticGittins(model=model),
            jb.KnowledgeGradient(model),
            jb.MED(model),
            jb.KLUCB(model, "plus-plus"),
        ]
        klucb, *others = (seconds(x, arms, horizon=10_000, runs=2_048) for x in policies)
        row(name, *(f"{klucb / each:.2f}" for each in others))
    uniform = jb.Bernoulli(np.random.default_rng(0).random((1_000, 10)))
    taken = seconds(jb.IDS(), uniform, repeats=1, horizon=1_000)
    print(f"\n`IDS` compiles and plays 1,000 runs of 1,000 rounds on ten arms in {taken:.0f} s.")


if __name__ == "__main__":
    main()
