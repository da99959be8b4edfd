"""Explore-first: how long to explore, its T^(2/3) worst case, and log T when the gap is known."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes

import jaxbandits as jb
from jaxbandits import plots, theory

from . import common

GAP = 0.5
GAUSSIANS = jb.Gaussian([GAP, 0.0])


def length_of_exploration(ax: Axes, runs: int) -> dict[str, Any]:
    horizon, lengths = 1_000, np.array([2, 5, 10, 20, 35, 50, 70, 100, 150, 200])
    result = jb.simulate(
        jb.ExploreThenCommit(lengths), GAUSSIANS, horizon=horizon, runs=runs, save_at=[horizon]
    )
    regret, stderr = result.mean[:, -1], result.stderr[:, -1]
    every = np.arange(1, 201)
    exact = np.asarray(theory.explore_first_gaussian_regret(GAUSSIANS, horizon, every))
    ax.plot(every, exact, **common.looks(ax, "exact"))
    common.points(ax, lengths, regret, stderr, "simulated")
    plots.overlay_bound(
        ax, lambda n: theory.explore_first_gaussian_upper(GAUSSIANS, horizon, n), label="bound"
    )
    ax.set(title=f"Gaussians {GAP} apart", xlabel="pulls per arm", ylabel="regret")
    ax.set_ylim(0, 250)
    return {
        "pulls_per_arm": lengths,
        "regret": regret,
        "stderr": stderr,
        "exact": exact[lengths - 1],
        "best_pulls_per_arm": every[exact.argmin()],
    }


def worst_case(ax: Axes, horizons: np.ndarray, runs: int) -> dict[str, Any]:
    gaps = np.geomspace(0.01, 1, 7)
    arms = jb.Bernoulli(0.5 + np.outer(gaps, [0.5, -0.5]))
    planned = [jb.simulate(jb.ExploreThenCommit(), arms, horizon=t, runs=runs) for t in horizons]
    anytime = jb.simulate(
        jb.DecayingEpsilonGreedy(), arms, horizon=horizons[-1], runs=runs, save_at=horizons
    )
    worst = {
        "ExploreThenCommit": np.array([result.mean[:, -1].max() for result in planned]),
        "DecayingEpsilonGreedy": anytime.mean.max(axis=0),
    }
    bound = theory.explore_first_upper(arms, horizons[:, None]).max(axis=-1)
    numbers = {"horizon": horizons, "bound": bound}
    for name, regret in worst.items():
        exponent = common.slope(np.log(horizons), np.log(regret / np.cbrt(np.log(horizons))))
        ax.loglog(horizons, regret, marker="o", **common.looks(ax, f"{name}: b = {exponent:.2f}"))
        numbers[name] = {"regret": regret, "exponent": exponent}
    plots.overlay_bound(ax, lambda _: bound, label="bound")
    ax.set(title="Worst of 7 gaps", xlabel="horizon", ylabel="regret")
    return numbers


def known_gap(ax: Axes, horizons: np.ndarray, runs: int) -> dict[str, Any]:
    policies = [jb.ExploreThenCommit.from_gap(GAP, t) for t in horizons]
    results = [
        jb.simulate(policy, GAUSSIANS, horizon=t, runs=runs, save_at=[t])
        for policy, t in zip(policies, horizons, strict=True)
    ]
    regret, stderr = np.transpose([(result.mean[-1], result.stderr[-1]) for result in results])
    lengths = [float(policy.pulls_per_arm) for policy in policies]
    exact = theory.explore_first_gaussian_regret(GAUSSIANS, horizons, lengths)
    bound = theory.explore_first_gaussian_upper(GAUSSIANS, horizons, lengths)
    ax.semilogx(horizons, exact, **common.looks(ax, "exact"))
    common.points(ax, horizons, regret, stderr, "simulated")
    plots.overlay_bound(ax, lambda _: bound, label="bound")
    ax.set(title="The Gaussians, gap known", xlabel="horizon", ylabel="regret")
    return {
        "horizon": horizons,
        "pulls_per_arm": lengths,
        "regret": regret,
        "stderr": stderr,
        "exact": exact,
        "bound": bound,
        "slope_in_log_t": common.slope(np.log(horizons), exact),
    }


def run(out: Path, small: bool = False) -> dict[str, Any]:
    horizons = np.array([100, 300, 1_000, 3_000, 10_000, 30_000, 100_000][: 4 if small else None])
    figure, axes = common.panels(3)
    numbers = {
        "length": length_of_exploration(axes[0], runs=500 if small else 5_000),
        "worst_case": worst_case(axes[1], horizons, runs=64),
        "known_gap": known_gap(axes[2], horizons[:6], runs=500 if small else 4_000),
    }
    plots.share_legend(figure)
    return common.save(out, "explore_first", figure, numbers)


if __name__ == "__main__":
    common.main(run)
