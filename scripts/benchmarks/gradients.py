"""The time of a gradient against a forward simulation, and its memory against the horizon."""

import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import jax

import jaxbandits as jb

MEANS = [0.1, *[0.05] * 3, *[0.02] * 3, *[0.01] * 3]
HORIZON, RUNS = 10_000, 1024
MEMORY_HORIZONS = (1000, 100_000)
FLUID_HORIZONS = (1000, 10_000, 100_000)

_PEAK = """
import resource, jax, jaxbandits as jb
inputs = jb.SoftElim(0.6), jb.Bernoulli({means})
jax.grad(lambda inputs: jb.expected_regret(*inputs, horizon={horizon}, runs=512))(inputs)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def seconds(call: Callable[[], Any], clock: Callable[[], float]) -> float:
    """The best of three calls, after one that compiles."""
    times = []
    for _ in range(4):
        started = clock()
        jax.block_until_ready(call())
        times.append(clock() - started)
    return min(times[1:])


def cost(policy: jb.Policy, clock: Callable[[], float] = time.perf_counter) -> float:
    """Of the gradient by all the policy's and the arms' parameters, in forward simulations."""
    inputs, size = (policy, jb.Bernoulli(MEANS)), {"horizon": HORIZON, "runs": RUNS}
    gradient = jax.grad(lambda inputs: jb.expected_regret(*inputs, **size))
    forward = seconds(lambda: jb.simulate(*inputs, **size), clock)
    return seconds(lambda: gradient(inputs), clock) / forward


def compiled_bytes(policy: jb.Policy, horizon: int) -> int:
    """The buffers that XLA assigns to the whole gradient under `jit`."""
    gradient = jax.grad(lambda inputs: jb.expected_regret(*inputs, horizon=horizon, runs=RUNS))
    memory = jax.jit(gradient).lower((policy, jb.Bernoulli(MEANS))).compile().memory_analysis()
    return memory.temp_size_in_bytes + memory.output_size_in_bytes


def peak_mebibytes(horizon: int) -> float:
    """Of a new process that takes one gradient."""
    script = _PEAK.format(means=MEANS, horizon=horizon)
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    return int(done.stdout) / (2**20 if sys.platform == "darwin" else 2**10)


def fluid_errors(policy: jb.Policy) -> str:
    """`fluid_regret` against simulation on means (0.9, 0.8), at three horizons."""
    arms, cells = jb.Bernoulli([0.9, 0.8]), []
    for horizon in FLUID_HORIZONS:
        result = jb.simulate(policy, arms, horizon=horizon, runs=RUNS, save_at=[horizon])
        fluid, mean = float(jb.fluid_regret(policy, arms, horizon=horizon)), result.mean[-1]
        cells.append(
            f"{fluid:.1f} for {mean:.1f} ± {result.stderr[-1]:.1f} ({fluid / mean - 1:+.0%})"
        )
    return "; ".join(cells)


def main() -> None:
    print("| Measure | Figure |\n|---|---|")
    policies = jb.UCB(), jb.KLUCB(), jb.Thompson(), jb.EpsilonGreedy(), jb.SoftElim(0.6)
    for policy in policies:
        name = type(policy).__name__
        print(f"| Gradient of {name}, in forward simulations | {cost(policy):.1f} |")
    horizons = " and ".join(f"{horizon:,}" for horizon in MEMORY_HORIZONS)
    sizes = " and ".join(f"{compiled_bytes(jb.UCB(), t) / 2**10:,.0f}" for t in MEMORY_HORIZONS)
    print(f"| UCB's compiled gradient at horizons {horizons}, KiB | {sizes} |")
    peaks = " and ".join(f"{peak_mebibytes(horizon):,.0f}" for horizon in MEMORY_HORIZONS)
    print(f"| SoftElim's peak process memory at horizons {horizons}, MiB | {peaks} |")
    for policy in (jb.UCB(), jb.KLUCB(), jb.MOSS()):
        name = type(policy).__name__
        print(f"| Fluid regret of {name} at 1e3, 1e4 and 1e5 | {fluid_errors(policy)} |")


if __name__ == "__main__":
    main()
