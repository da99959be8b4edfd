"""This checkout against an earlier commit, by turns and each in a process of its own."""

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .timing import TEN_MEANS, header, row

COMMIT = "e676487"
ROOT = Path(__file__).parents[2]
# How many of the Upworthy Research Archive's exploratory tests have each number of headlines.
TESTS = {2: 127, 3: 182, 4: 2516, 5: 928, 6: 865, 7: 134, 8: 86, 9: 18, 10: 7, 11: 8, 12: 1, 14: 1}


def cases() -> dict[str, Callable[[], Any]]:
    import jax

    import jaxbandits as jb

    def call(*arguments: Any, horizon: int = 10_000, **options: Any) -> Callable[[], Any]:
        return partial(jb.simulate, *arguments, horizon=horizon, **options)

    def spread(n_arms: int) -> Any:
        return jb.Bernoulli(np.linspace(0.1, 0.9, n_arms))

    ten, tails = jb.Bernoulli(TEN_MEANS), jb.GeneralizedPareto(-1, [2, 1], 0.2)
    moment, late = jb.models.MomentBound(7, 0.7), jb.Feedback(1, jb.Poisson([250]), max_delay=500)
    close, rule = jb.Bernoulli([0.5, 0.45, 0.43, 0.4]), jb.stopping.GLR(0.1, threshold="heuristic")
    jitted = jax.jit(lambda p: call(jb.UCB(), jb.Bernoulli(p), runs=2048)().regret)
    return {
        "UCB, 3 arms": call(jb.UCB(), spread(3), runs=4096),
        "KLUCB, 3 arms": call(jb.KLUCB(), spread(3), runs=2048),
        "Thompson, 3 arms": call(jb.Thompson(), spread(3), runs=1024),
        "KLUCB, 100 arms": call(jb.KLUCB(), spread(100), horizon=3000, runs=512),
        "Thompson, 100 arms": call(jb.Thompson(), spread(100), horizon=3000, runs=128),
        "UCB, 1,000 arms": call(jb.UCB(), spread(1000), horizon=3000, runs=256),
        "KLUCB, 1,000 arms": call(jb.KLUCB(), spread(1000), horizon=3000, runs=128),
        "Thompson, 1,000 arms": call(jb.Thompson(), spread(1000), horizon=300, runs=128),
        "UCB, one long run": call(jb.UCB(), ten, horizon=5_000_000),
        "UCB, one run on 1,000 arms": call(jb.UCB(), spread(1000), horizon=100_000),
        "UCB, random delays": call(jb.UCB(), ten, runs=512, feedback=late),
        "KL_inf-UCB": call(jb.KLUCB(moment), tails, runs=128),
        "KL_inf-UCB, batch=0.1": call(jb.KLUCB(moment, batch=0.1), tails, horizon=10**5, runs=256),
        "KL_inf-UCB, one run": call(jb.KLUCB(moment), tails, horizon=100_000),
        "TrackAndStop with GLR": call(jb.TrackAndStop(), close, horizon=10**6, runs=512, stop=rule),
        "KLUCB by leaps": call(jb.KLUCB(), spread(2), horizon=10**9, runs=128, method="leap"),
        "UCB inside jit": partial(jitted, np.array(TEN_MEANS)),
        'UCB, engine="xla"': call(jb.UCB(), ten, runs=1024, engine="xla"),
        'KLUCB, engine="xla"': call(jb.KLUCB(), ten, runs=256, engine="xla"),
        'Thompson, engine="xla"': call(jb.Thompson(), ten, runs=128, engine="xla"),
    }


def serve() -> None:
    """List the cases, and then give the seconds of each that is named."""
    import jax

    calls = cases()
    print(json.dumps(list(calls)), flush=True)
    for line in sys.stdin:
        started = time.perf_counter()
        jax.block_until_ready(calls[line.strip()]())
        print(time.perf_counter() - started, flush=True)


def variables(package: Path, **more: str) -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if "_CACHE" not in name}
    return kept | more | {"PYTHONPATH": os.pathsep.join(map(str, (package, ROOT)))}


def report(case: str, seconds: Any) -> None:
    row(case, *(f"{each:.3g}" for each in seconds), f"{seconds[0] / seconds[1]:.2f}")


def simulations(packages: list[Path], folder: Path) -> None:
    def seconds(server: Any, case: str) -> float:
        print(case, file=server.stdin, flush=True)
        return float(server.stdout.readline())

    command = [sys.executable, "-c", f"from {__package__}.release import serve; serve()"]
    pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": folder}
    servers: Any = [subprocess.Popen(command, env=variables(each), **pipes) for each in packages]
    with servers[0], servers[1]:
        names, _ = (json.loads(server.stdout.readline()) for server in servers)
        for case in names:
            times = [[seconds(server, case) for server in servers] for _ in range(4)]
            report(case, np.median(times[1:], axis=0))


def commands(packages: list[Path], folder: Path) -> None:
    def seconds(package: Path, cache: str, *arguments: str) -> float:
        place = folder / f"{cache}-{package.name}"
        command = [
            sys.executable,
            "-m",
            "jaxbandits",
            "compare",
            *arguments,
            "--out",
            f"{place}-out",
        ]
        own, started = variables(package, JAX_COMPILATION_CACHE_DIR=str(place)), time.perf_counter()
        subprocess.run(command, env=own, cwd=folder, check=True, capture_output=True)
        return time.perf_counter() - started

    times = [
        [[seconds(each, str(trial), "--means", "0.9,0.6") for each in packages] for _ in range(2)]
        for trial in range(3)
    ]
    for order, medians in zip(("first", "second"), np.median(times, axis=0), strict=True):
        report(f"compare --means 0.9,0.6, {order}", medians)
    random, sizes = np.random.default_rng(0), np.repeat(list(TESTS), list(TESTS.values()))
    rows = (
        f"{test},{arm},{random.binomial(3500, 0.015)},3500\n"
        for test, size in enumerate(sizes)
        for arm in range(size)
    )
    (folder / "tests.csv").write_text("test,headline,clicks,views\n" + "".join(rows))
    table = "--data tests.csv --instance test --arm headline --successes clicks --trials views"
    for order in ("first", "second"):
        times = [seconds(each, "table", *table.split()) for each in packages]
        report(f"compare on 4,873 tests, {order}", times)


def main() -> None:
    found = subprocess.run(
        ["git", "-C", ROOT, "archive", COMMIT, "jaxbandits"], capture_output=True
    )
    if found.returncode:
        return print(f"This part needs git and the commit {COMMIT}.")
    with tempfile.TemporaryDirectory() as name:
        packages = [Path(name) / COMMIT, ROOT]
        with tarfile.open(fileobj=io.BytesIO(found.stdout)) as archive:
            archive.extractall(packages[0], filter="data")
        header("Case", f"{COMMIT}, s", "Now, s", "Times its speed")
        simulations(packages, Path(name))
        commands(packages, Path(name))


if __name__ == "__main__":
    main()
