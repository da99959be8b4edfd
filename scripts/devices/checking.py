"""Check both engines on this machine's accelerator against the CPU, and print their speed."""

import argparse
import concurrent.futures
import json
import multiprocessing
import os
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxbandits as jb
from jaxbandits.compiler import DoesNotFit
from jaxbandits.engine.execution import compiling, first_use
from jaxbandits.engine.execution.tiles import cores

from ..benchmarks.timing import TEN_MEANS, header, row
from .cases import cases

REFERENCE = Path(__file__).parents[2] / "tests" / "reference" / "regret.json"
HORIZON, RUNS = 300, 512
LEAST_SHARE = 0.9  # of runs with the CPU's pulls; the others meet a near tie that rounds otherwise
STANDARD_ERRORS = 4


def engines() -> tuple[str, ...]:
    return ("xla", "kernel") if compiling.nvidia_capability(jax.devices()[0]) else ("xla",)


def tried(name: str, judge: Callable[[str], tuple[str, bool]]) -> tuple[list[str], bool]:
    """A row, with a cell for each engine."""
    cells, passed = [name], True
    for engine in engines():
        try:
            cell, good = judge(engine)
        except DoesNotFit:
            cell, good = "does not fit", True
        except Exception as error:
            print(f"{name}, by {engine}:\n{traceback.format_exc()}", file=sys.stderr)
            cell, good = type(error).__name__, False
        cells.append(cell + " FAILED" * (not good))
        passed &= bool(good)
    return cells, passed


def against_the_cpu(name: str) -> tuple[list[str], bool]:
    def play(engine: str) -> jb.Result:
        return jb.simulate(**{"horizon": HORIZON} | cases()[name], runs=RUNS, engine=engine)

    def judge(engine: str) -> tuple[str, bool]:
        with jax.default_device(jax.devices("cpu")[0]):
            expected = play("xla")
        found = play(engine)
        same = (found.pulls == expected.pulls).all(axis=-1)
        if expected.stopped_at is not None:
            same &= found.stopped_at == expected.stopped_at
            same &= found.recommended == expected.recommended
        difference, stderr = (part[-1] for part in found.difference(expected))
        agree = abs(difference) <= STANDARD_ERRORS * stderr + 1e-5 * expected.mean[-1]
        for key, values in expected.observed.items():
            agree &= np.allclose(found.observed[key][same, -1], values[same, -1], 1e-3, 1e-4, True)
        return f"{same.mean():.1%}", agree and same.mean() >= LEAST_SHARE

    return tried(name, judge)


def against_the_reference(name: str) -> tuple[list[str], bool]:
    def errors(each: dict[str, Any], engine: str) -> float:
        policy, size = getattr(jb, name)(**each["arguments"]), each["horizon"]
        coins = (each["p"], each["value"]) if each["value"] else (each["p"],)
        arms = (jb.ScaledBernoulli if each["value"] else jb.Bernoulli)(*coins)
        found = jb.simulate(policy, arms, horizon=size, runs=4096, engine=engine)
        error = np.hypot(found.stderr[-1], each["stderr"]) + 1e-5 * each["regret"]
        return abs(found.mean[-1] - each["regret"]) / error

    def judge(engine: str) -> tuple[str, bool]:
        rows = (each for each in json.loads(REFERENCE.read_text()) if each["policy"] == name)
        worst = np.max([errors(each, engine) for each in rows])
        return f"{worst:.1f}", worst <= STANDARD_ERRORS

    return tried(name, judge)


def first_use_passes() -> bool:
    if "kernel" not in engines():
        print("Only XLA is tried, as the kernel needs an NVIDIA card.\n")
        return True
    reason = first_use.objection(jax.devices()[0])
    print(f"The first-use check {f'FAILED: {reason}' if reason else 'passed'}.\n")
    return reason is None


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
    passed, context = first_use_passes(), multiprocessing.get_context("spawn")
    names = dict.fromkeys(each["policy"] for each in json.loads(REFERENCE.read_text()))
    sharing = jax.devices()[0].platform == "gpu"  # a TPU serves one process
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
    try:
        passed = only == "speed" or check()
        if passed and only != "check":
            speeds()
    except Exception:  # such as a process that the driver ended
        traceback.print_exc()
        passed = False
    if not passed:
        sys.exit("The check FAILED.")
    if only != "speed":
        print(f"\nThe check PASSED for {' and '.join(engines())}.")


if __name__ == "__main__":
    main()
