"""One run seen closely: successive elimination's tubes, and the indices of UCB and KL-UCB."""

from pathlib import Path
from typing import Any

import numpy as np

import jaxbandits as jb
from jaxbandits import plots

from . import common

MEANS = np.array([0.8, 0.55, 0.25])


def run(out: Path, small: bool = False) -> dict[str, Any]:
    horizon = 3_000 if small else 4_000
    figure, axes = common.panels(3)
    numbers = {}
    for ax, policy in zip(axes, [jb.SuccessiveElimination(), jb.UCB(), jb.KLUCB()], strict=True):
        name = type(policy).__name__
        seen = jb.record_indices(policy, jb.Bernoulli(MEANS), horizon=horizon)
        plots.indices(seen, arm_names=[f"mean {mean}" for mean in MEANS], ax=ax)
        ax.set(title=name, ylim=(-0.25, 1.25))
        numbers[name] = {
            "pulls": seen.pulls[-1],
            "last_index": seen.index[-1],
            "rounds_active": seen.active.sum(axis=0),
            "coverage": np.mean((seen.lower <= MEANS) & (seen.upper >= MEANS)),
        }
    plots.share_legend(figure)
    return common.save(out, "one_run", figure, {"horizon": horizon} | numbers)


if __name__ == "__main__":
    common.main(run)
