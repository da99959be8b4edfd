"""UCB's alpha, tuned on half of a collection of click tests and judged on the other half.

Each test's observed click rates stand for its true ones. Without --data, the tests are made up:
four headlines each, with log-normal click rates near 1.5%.
"""

from pathlib import Path
from typing import Any

import click
import numpy as np
import optax

import jaxbandits as jb
from jaxbandits.cli.errors import one_line_errors
from jaxbandits.cli.notices import print_read
from jaxbandits.files.output import require_writable
from jaxbandits.files.tables import read_instances

from . import common

COLUMNS = {"instance": "test", "arm": "headline", "successes": "clicks", "trials": "impressions"}


def click_rates(data: Path | None, tests: int, rng: np.random.Generator) -> list[np.ndarray]:
    """A [tests, headlines] array for each number of headlines."""
    if data is not None:
        groups = read_instances(data, **COLUMNS)
        print_read(groups)
        return [np.asarray(group.arms.means) for group in groups]
    return [0.013 * np.exp(rng.normal(0, 0.5, (tests, 1)) + rng.normal(0, 0.3, (tests, 4)))]


def halves(groups: list[np.ndarray], rng: np.random.Generator) -> list[list[jb.Arms]]:
    """A random split, which keeps the numbers of headlines balanced."""
    shuffled, split, turn = [rng.permutation(rates) for rates in groups], [[], []], 0
    for rates in shuffled:
        for side, part in enumerate((rates[turn::2], rates[1 - turn :: 2])):
            split[side] += [jb.Bernoulli(part)] if len(part) else []
        turn = (turn + len(rates)) % 2
    if not all(split):
        raise ValueError("the study needs at least two tests")
    return split


def regrets(alphas: np.ndarray, groups: list[jb.Arms], horizon: int) -> np.ndarray:
    """One run on each test: [alphas, tests]."""
    policy, size = jb.UCB(alphas[:, None]), {"horizon": horizon, "save_at": [horizon]}
    results = (jb.simulate(policy, arms, key=1 + i, **size) for i, arms in enumerate(groups))
    return np.concatenate([result.regret[..., 0, -1] for result in results], axis=-1)


def run(out: Path, small: bool = False, data: Path | None = None) -> dict[str, Any]:
    tests, horizon, steps = (256, 2000, 20) if small else (2000, 10_000, 40)
    rng = np.random.default_rng(0)
    training, held_out = halves(click_rates(data, tests, rng), rng)
    optimizer = optax.adam(optax.cosine_decay_schedule(24 / steps, steps), b1=0.5, b2=0.9)
    settings = {"horizon": horizon, "steps": steps, "runs": 1, "final_runs": 2, "smoothing": 0.3}
    tuned = jb.tune(jb.UCB(2), training, optimizer=optimizer, **settings)

    alpha, grid = float(tuned.policy.alpha), np.geomspace(2e-4, 2, 9)
    # The standard errors are over tests, so they cover which tests were held out as well as luck.
    mean, stderr = jb.Estimate.over_runs(regrets(np.append(grid, alpha), held_out, horizon), -1)
    figure, (descent, judged) = common.panels(2)
    descent.semilogy(tuned.history.parameters["alpha"])
    descent.set(xlabel="Step", ylabel="alpha", title="Descent on one half")
    judged.errorbar(grid, mean[:-1], 2 * stderr[:-1], label="A grid of values")
    judged.errorbar(alpha, mean[-1], 2 * stderr[-1], fmt="o", label=f"Tuned: {alpha:.2g}")
    judged.set(xscale="log", xlabel="alpha", ylabel=f"Clicks lost in {horizon:,} views")
    judged.set_title("The other half, ± 2 standard errors")
    judged.legend()
    figure.suptitle("Made-up click tests" if data is None else data.name, parse_math=False)
    numbers = {
        "tests": [sum(arms.shape[0] for arms in half) for half in (training, held_out)],
        "horizon": horizon,
        "alpha": alpha,
        "training": {"ucb1": tuned.initial_regret, "tuned": tuned.regret},
        "held_out": {"ucb1": mean[-2], "tuned": mean[-1]},
        "held_out_stderr": {"ucb1": stderr[-2], "tuned": stderr[-1]},
        "grid": {"alpha": grid, "regret": mean[:-1]},
    }
    return common.save(out, "click_tests", figure, numbers)


@click.command(help=__doc__)
@click.option(
    "--data",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help=f"A table with the columns {', '.join(COLUMNS.values())}.",
)
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), default="results")
@click.option("--small", is_flag=True, help="Use fewer steps and rounds.")
def main(data: Path | None, out: Path, small: bool) -> None:
    with one_line_errors():
        require_writable(out)
        run(out, small, data)
    click.echo(f"Wrote to {out}")


if __name__ == "__main__":
    main()
