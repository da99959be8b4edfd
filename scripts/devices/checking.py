"""Check both engines on this machine's accelerator against the CPU, and print their speed."""

import argparse
import concurrent.futures
import functools
import json
import multiprocessing
import os
import sys
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxbandits as jb
from jaxbandits.engine.executor import cores
from jaxbandits.engine.kernel import DoesNotFit

from ..benchmarks.timing import TEN_MEANS, header, row
from .cases import cases

REFERENCE = Path(__file__).parents[2] / "tests" / "reference" / "regret.json"
HORIZON, RUNS = 300, 512
LEAST_SHARE = 0.9  # of runs with the CPU's pulls; the others meet a near tie that rounds otherwise
STANDARD_ERRORS = 4


@functools.cache
def kernels_refusal() -> str | None:
    """Why the kernel cannot play even the simplest job on this device."""
    try:
        jb.simulate(jb.UCB(), jb.Bernoulli(TEN_MEANS), horizon=1, runs=RUNS, engine="kernel")
    except DoesNotFit as error:
        return str(error)
    return None


def engines() -> tuple[str, ...]:
    return ("xla",) if kernels_refusal() else ("xla", "kernel")


def against_the_cpu(name: str) -> tuple[list[str], bool]:
    def play(**options: Any) -> jb.Result:
        policy, arms, observe = cases()[name]
        return jb.simulate(policy, arms, horizon=HORIZON, runs=RUNS, observe=observe, **options)

    with jax.default_device(jax.devices("cpu")[0]):
        expected = play()
    cells, passed = [name], True
    for engine in engines():
        try:
            found = play(engine=engine)
        except DoesNotFit:
            cells.append("does not fit")
            continue
        same = (found.pulls == expected.pulls).all(axis=-1)
        difference, stderr = (part[-1] for part in found.difference(expected))
        agree = abs(difference) <= STANDARD_ERRORS * stderr + 1e-5 * expected.mean[-1]
        for key, values in expected.observed.items():
            agree &= np.allclose(found.observed[key][same, -1], values[same, -1], 1e-3, 1e-4, True)
        good = agree and same.mean() >= LEAST_SHARE
        cells.append(f"{same.mean():.1%}" + " FAILED" * (not good))
        passed &= bool(good)
    return cells, passed


def against_the_reference(name: str) -> tuple[list[str], bool]:
    rows = [each for each in json.loads(REFERENCE.read_text()) if each["policy"] == name]
    cells, passed = [name], True
    for engine in engines():
        errors = []
        for each in rows:
            policy, size = getattr(jb, name)(**each["arguments"]), each["horizon"]
            coins = (each["p"], each["value"]) if each["value"] else (each["p"],)
            arms = (jb.ScaledBernoulli if each["value"] else jb.Bernoulli)(*coins)
            try:
                found = jb.simulate(policy, arms, horizon=size, runs=4096, engine=engine)
            except DoesNotFit:
                continue
            error = np.hypot(found.stderr[-1], each["stderr"]) + 1e-5 * each["regret"]
            errors.append(abs(found.mean[-1] - each["regret"]) / error)
        good = bool(np.max(errors, initial=0) <= STANDARD_ERRORS)
        cells.append(f"{np.max(errors):.1f}" + " FAILED" * (not good) if errors else "does not fit")
        passed &= good
    return cells, passed


def rounds_per_second(policy: jb.Policy, runs: int, horizon: int, **options: Any) -> str:
    """The better of two calls after one that compiles."""
    seconds = []
    for _ in range(3):
        started = time.perf_counter()
        jb.simulate(policy, jb.Bernoulli(TEN_MEANS), horizon=horizon, runs=runs, **options)
        seconds.append(time.perf_counter() - started)
    return f"{runs * horizon / min(seconds[1:]):.2g}"


def check() -> bool:
    """In several processes, as most of the time goes in tracing and compiling."""
    passed, context = True, multiprocessing.get_context("spawn")
    names = dict.fromkeys(each["policy"] for each in json.loads(REFERENCE.read_text()))
    sharing = jax.default_backend() == "gpu"  # a TPU serves one process
    pool: concurrent.futures.Executor = (
        concurrent.futures.ProcessPoolExecutor(min(cores(), 12), context)
        if sharing
        else concurrent.futures.ThreadPoolExecutor(1)
    )
    with pool:
        tables = {
            "Share of runs with the CPU's pulls": pool.map(against_the_cpu, cases()),
            "Standard errors from the reference regret": pool.map(against_the_reference, names),
        }
        for title, results in tables.items():
            header(title, *engines())
            for cells, good in results:
                row(*cells)
                passed &= good
            print()
    return passed


def speeds() -> None:
    header(
        "Rounds per second", "Engine", "1e3 runs", "1e5 runs", "1e6 runs", "1e6, default save_at"
    )
    for policy in (jb.UCB(), jb.KLUCB(), jb.Thompson()):
        for engine in engines():
            horizon = 10_000 if engine == "kernel" else 1000
            size: Any = {"horizon": horizon, "engine": engine}
            last = (rounds_per_second(policy, 10**n, save_at=[horizon], **size) for n in (3, 5, 6))
            curves = rounds_per_second(policy, 10**6, **size) if engine == "kernel" else ""
            row(type(policy).__name__, engine, *last, curves)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/check-device", description=__doc__)
    parser.add_argument("--only", choices=("check", "speed"))
    only = parser.parse_args().only
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if jax.default_backend() == "cpu":
        sys.exit("JAX finds no accelerator here. scripts/compile-for-gpu needs none.")
    print(f"{jax.local_device_count()} x {jax.devices()[0].device_kind}, JAX {jax.__version__}\n")
    if refusal := kernels_refusal():
        print(f"Only XLA is tried. {refusal}\n")
    if only != "speed" and not check():
        sys.exit("The check FAILED.")
    if only != "check":
        speeds()
    if only != "speed":
        print(f"\nThe check PASSED for {' and '.join(engines())}.")


if __name__ == "__main__":
    main()
