"""KL_inf-UCB against UCB and Robust UCB on two instances, and a confidence sequence for a mean.

The instances are those of the sweep files `heavy_tails_rare.toml` and `heavy_tails_pareto.toml`.
"""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes

import jaxbandits as jb
from jaxbandits.plots.style import BAND_ALPHA, BOUND, COLOURS

from . import common

SWEEPS = Path(__file__).parent / "sweeps"
MODEL = jb.models.MomentBound(bound=7, epsilon=0.7)
INSTANCES = {
    "rare": (
        "A rare 100 against a sure 1/2",
        jb.ScaledBernoulli(p=[0.01, 1], value=[100, 0.5]),
        jb.models.MomentBound(150, 1),
    ),
    "pareto": ("Two Pareto arms", jb.GeneralizedPareto(loc=-1, scale=[2, 1], xi=0.2), MODEL),
}


def regrets(ax: Axes, name: str, size: dict[str, int]) -> dict[str, Any]:
    title, arms, model = INSTANCES[name]
    results = jb.sweep(SWEEPS / f"heavy_tails_{name}.toml", **size)
    horizon, constant = int(results["horizon"]), float(jb.lower_bound(arms, model))
    jb.plots.regret_over_time(results, ax, lower_bound=constant, log_x=True, log_y=True)
    ax.set(title=title, xlim=(10, horizon), ylim=(1, None))
    numbers = jb.summarize(results).set_index("policy").to_dict("index")
    return numbers | {"horizon": horizon, "lower_bound": constant * np.log(horizon)}


def intervals(ax: Axes, size: int) -> dict[str, Any]:
    best = jb.GeneralizedPareto(loc=-1, scale=[2], xi=0.2)
    samples = jb.simulate(jb.RoundRobin(), best, horizon=size, trace=True).trace.reward[0]
    n, lower, upper = jb.confidence_sequence(samples, MODEL)
    band = {"color": COLOURS[-1], "alpha": BAND_ALPHA, "linewidth": 0}
    ax.fill_between(n, lower, upper, label="95% confidence sequence", **band)
    ax.plot(n, np.cumsum(np.asarray(samples, float))[n - 1] / n, color=COLOURS[-1])
    ax.axhline(float(best.means[0]), **BOUND)
    ax.set(xscale="log", xlim=(1, size), xlabel="Samples", ylabel="Sample mean")
    ax.set_title("The better Pareto arm")
    return {"samples": size, "lower": lower[-1], "upper": upper[-1]}


def run(out: Path, small: bool = False) -> dict[str, Any]:
    size = {"horizon": 1000, "runs": 8} if small else {}
    figure, (*left, right) = common.panels(3)
    numbers = {name: regrets(ax, name, size) for name, ax in zip(INSTANCES, left, strict=True)}
    numbers["interval"] = intervals(right, 100 if small else 10_000)
    jb.plots.share_legend(figure)
    return common.save(out, "heavy_tail_example", figure, numbers)


if __name__ == "__main__":
    common.main(run)
