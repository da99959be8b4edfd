"""Heavy tails: why a model is needed, and what it buys when rare large rewards mislead UCB."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes

import jaxbandits as jb
from jaxbandits import plots, theory

from . import common

MODEL = jb.models.MomentBound(150, 1)  # E X² ≤ 150


def close_laws(ax: Axes) -> dict[str, Any]:
    """A fair coin, and the same coin with a thousandth of its mass moved far out."""
    mass = 0.001
    point, cost = theory.contamination(mean=0.5, target=10, mass=mass)
    coin, moved = [0.5, 0.5, 0], [(1 - mass) / 2, (1 - mass) / 2, mass]
    means = jb.Discrete([0, 1, float(point)], [coin, moved]).means
    for n, (probs, mean) in enumerate(zip((coin, moved), means, strict=True)):
        bars = {"color": ("0.3", "0.7")[n], "label": f"mean {mean:.3g}"}
        ax.bar(np.arange(3) - 0.2 + 0.4 * n, probs, 0.4, log=True, **bars)
    ax.set_xticks(range(3), ["0", "1", f"{point:,.1f}"])
    ax.set(title=f"Two laws {cost:.4f} apart in KL", xlabel="reward", ylabel="probability")
    ax.set_ylim(top=5)
    ax.legend(handlelength=1)

    targets = np.array([1.0, 2, 5, 10])
    within_model = jb.klinf(np.broadcast_to([0.0, 1.0], (len(targets), 2)), targets, MODEL)
    return {
        "means": means,
        "kl": theory.kl(coin, moved),
        "cost": cost,
        "target": targets,
        "klinf_within_model": within_model,
    }


def rare_rewards(mean_ax: Axes, spread_ax: Axes, horizon: int, runs: int) -> dict[str, Any]:
    """The better arm pays 100 once in a hundred pulls; the other always pays 1/2."""
    arms = jb.ScaledBernoulli(p=[0.01, 1], value=[100, 0.5])
    numbers = {}
    for name, policy in {"UCB": jb.UCB(), "KL_inf-UCB": jb.KLUCB(MODEL, batch=0.1)}.items():
        result = jb.simulate(policy, arms, horizon=horizon, runs=runs)
        common.curve(mean_ax, result.t, result.mean, result.stderr, name)
        share = result.pulls[:, 0] / horizon
        bins, looks = np.linspace(0, 1, 21), common.looks(spread_ax, name)
        spread_ax.hist(share, bins, histtype="step", **looks)
        numbers[name] = {
            "regret": result.mean[-1],
            "stderr": result.stderr[-1],
            "misled": np.mean(share < 0.5),
        }
    plots.overlay_bound(
        mean_ax, lambda t: theory.asymptotic_regret(arms, t, MODEL), label="lower bound"
    )
    mean_ax.set(title="A rare 100 against a sure 1/2", xlabel="round", ylabel="regret")
    spread_ax.set(title="Each run", xlabel="the better arm's share", ylabel="runs")
    return numbers


def run(out: Path, small: bool = False) -> dict[str, Any]:
    horizon, runs = (50_000, 64) if small else (100_000, 500)
    figure, axes = common.panels(3)
    numbers = {
        "close_laws": close_laws(axes[0]),
        "rare_rewards": rare_rewards(axes[1], axes[2], horizon, runs),
    }
    return common.save(out, "heavy_tails", figure, numbers)


if __name__ == "__main__":
    common.main(run)
