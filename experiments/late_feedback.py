"""What it costs to learn in batches, or late.

Three policies play five coins. One panel lengthens the batches, with no delay, and the other the
delay, with a refresh in every round. Every point meets the same rewards.
"""

from pathlib import Path
from typing import Any

import numpy as np

import jaxbandits as jb
from jaxbandits.plots.style import BOUND

from . import common

MEANS = [0.5, 0.4, 0.4, 0.3, 0.3]
POLICIES = {"Thompson": jb.Thompson(), "KL-UCB": jb.KLUCB(), "UCB": jb.UCB()}
AXES = {"every": "Rounds in a batch", "delay": "Delay in rounds"}


def run(out: Path, small: bool = False) -> dict[str, Any]:
    horizon, runs = (2_000, 128) if small else (10_000, 512)
    waits = [1_000] if small else [3, 10, 30, 100, 300, 1_000, 3_000]
    sizes = [1, *waits]
    numbers: dict[str, Any] = {"horizon": horizon, "runs": runs, "sizes": sizes}
    figure, axes = common.panels(2, sharey=True)
    for ax, (axis, label) in zip(axes, AXES.items(), strict=True):
        results = jb.sweep(
            horizon=horizon,
            runs=runs,
            save_at=[horizon],
            arms=jb.Bernoulli(MEANS),
            policies=POLICIES,
            feedback={axis: sizes},
        ).sel(t=horizon)
        numbers[axis] = {}
        for name in POLICIES:
            own = results.sel(policy=name)
            regret, stderr = own["regret_mean"].values, own["regret_stderr"].values
            numbers[axis][name] = {"regret": regret, "stderr": stderr}
            common.curve(ax, sizes, regret, stderr, name)
        ax.set(xscale="log", xlabel=label)
    uniform = horizon * (max(MEANS) - np.mean(MEANS))
    for ax in axes:
        ax.axhline(uniform, label="Equal shares", **BOUND)
    axes[0].set(ylabel=f"Regret after {horizon:,} rounds", ylim=(0, None))
    jb.plots.share_legend(figure)
    return common.save(out, "late_feedback", figure, numbers)


if __name__ == "__main__":
    common.main(run)
