"""How long `analyze` takes: on a month of counts against `compare`, and as a log grows."""

import os
import tempfile
import time

import numpy as np
import pandas as pd

import jaxbandits as jb

from .command import seconds
from .timing import header, row

COUNTS = {"arm": "arm", "successes": "wins", "trials": "trials", "batch": "day"}


def month(n_arms: int, trials: float) -> pd.DataFrame:
    """With about so many trials of each arm a day."""
    random, (day, arm) = np.random.default_rng(0), np.indices((30, n_arms)).reshape(2, -1)
    tries = random.poisson(trials, day.size)
    wins = random.binomial(tries, 0.03)
    return pd.DataFrame({"day": day, "arm": arm, "wins": wins, "trials": tries})


def analysis_seconds(log: pd.DataFrame | str, **options: object) -> float:
    started = time.perf_counter()
    jb.analyze(log, **options)
    return time.perf_counter() - started


def main() -> None:
    header("Measure", "Figure")
    with tempfile.TemporaryDirectory() as folder:
        month(4, 500).to_csv(path := os.path.join(folder, "log.csv"), index=False)
        columns = (f"--{option}={column}" for option, column in COUNTS.items())
        analyze = "analyze", "--data", path, *columns, "--policy", "Thompson"
        first, second, _, compare = (
            seconds(folder, *command, "--out", folder)
            for command in (analyze, analyze, *[("compare", "--means", "0.9,0.6")] * 2)
        )
        row("First `jaxbandits analyze`: 30 days, 4 arms, with a p-value", f"{first:.1f} s")
        row("Second, over a second `compare`", f"{second / compare:.2f}")

        _, few, many = (
            analysis_seconds(month(4, trials), **COUNTS, policy=jb.Thompson())
            for trials in (500, 500, 1e5)
        )
        row("200 times the trials, over that month's time", f"{many / few:.2f}")
        row("1,000 arms for 30 days", f"{analysis_seconds(month(1000, 200), **COUNTS):.1f} s")

        for size in 10**6, 10**7:
            rows = np.arange(size)
            won = np.random.default_rng(0).binomial(1, 0.03, size)
            log = pd.DataFrame({"day": rows * 30 // size, "arm": rows % 4, "won": won})
            log.to_csv(path, index=False)
            taken = analysis_seconds(path, arm="arm", reward="won", batch="day")
            row(f"A CSV file of {size:,} rows", f"{taken:.1f} s")


if __name__ == "__main__":
    main()
