"""A sweep's speed, memory and compilations, against bare `simulate` on the same grid."""

import concurrent.futures
import multiprocessing
import resource
import sys
import tempfile
import time
from typing import Any, NamedTuple

import jax
import numpy as np

import jaxbandits as jb
from jaxbandits.engine.execution import compiling

ALPHAS, ARMS, RUNS, HORIZON = np.linspace(0.2, 2, 10), 10, 1_000, 10_000


class Measure(NamedTuple):
    seconds: float  # with compiling, and with writing the results
    peak_bytes: int
    result_bytes: int
    compilations: int
    regret: float


def measure(as_sweep: bool, cells: int) -> Measure:
    jax.config.update("jax_enable_compilation_cache", False)
    means = np.random.default_rng(0).uniform(size=(cells // len(ALPHAS), ARMS))
    policy, arms, sweep, simulate = (
        jb.UCB(ALPHAS[:, None]),
        jb.Bernoulli(means),
        jb.sweep,
        jb.simulate,
    )
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        if as_sweep:
            grid = {"policies": [policy], "arms": arms, "horizon": HORIZON, "runs": RUNS}
            results = sweep(grid, folder, progress=False)
            regret, size = results["regret_mean"].values[..., -1].mean(), results.nbytes
        else:
            result = simulate(policy, arms, horizon=HORIZON, runs=RUNS)
            regret, size = result.mean[..., -1].mean(), 0
        seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak *= 1 if sys.platform == "darwin" else 1024
    return Measure(seconds, peak, size, len(compiling._compiled), float(regret))


def apart(*arguments: Any) -> Measure:
    """Measure in a new process, whose peak memory is its own."""
    context = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
        return pool.submit(measure, *arguments).result()


def main() -> None:
    bare, whole, tenth = apart(False, 1_000), apart(True, 1_000), apart(True, 100)
    if not np.isclose(whole.regret, bare.regret, rtol=1e-9):
        raise SystemExit(f"the sweep's regret is {whole.regret}, and simulate's {bare.regret}")
    growth = (whole.peak_bytes - tenth.peak_bytes) / (whole.result_bytes - tenth.result_bytes)
    rows = [
        (
            "1,000 cells, 1e10 rounds: speed as a share of `simulate`'s",
            f"{bare.seconds / whole.seconds:.0%} ({whole.seconds:.1f} s, {bare.seconds:.1f} s)",
        ),
        ("Peak memory", f"{whole.peak_bytes / 1e9:.2f} GB"),
        ("Compilations of the loop", whole.compilations),
        ("Time, 1,000 cells over 100", f"{whole.seconds / tenth.seconds:.1f}"),
        ("Added memory over added results, 100 to 1,000 cells", f"{growth:.2f}"),
    ]
    print("| Measure | Figure |\n|---|---|")
    for row in rows:
        print("| {} | {} |".format(*row))


if __name__ == "__main__":
    main()
