"""How far each policy is from the optimum, as the horizon grows.

Each instance draws its coins' means uniformly. Every policy meets the same instances and rewards as
BayesOptimal, whose Bayesian regret is known exactly, so only the difference from it is estimated.
"""

from pathlib import Path
from typing import Any

import jaxbandits as jb
from jaxbandits.plots.style import BOUND

from . import common

POLICIES = {
    "Gittins": jb.Gittins(),
    "OptimisticGittins": jb.OptimisticGittins(),
    "IDS": jb.IDS(),
    "KnowledgeGradient": jb.KnowledgeGradient(),
    "Thompson": jb.Thompson(),
    "kl-UCB++": jb.KLUCB(threshold="plus-plus"),
    "MED": jb.MED(),
}
HORIZONS = {2: [5, 10, 20, 50, 100, 200, 300], 3: [5, 10, 20, 50, 100]}  # by the number of arms


def run(out: Path, small: bool = False) -> dict[str, Any]:
    horizons, instances, runs = ({2: [20]}, 4_000, 1) if small else (HORIZONS, 16_000, 4)
    numbers: dict[str, Any] = {"instances": instances, "runs": runs}
    figure, axes = common.panels(len(horizons), sharey=True)
    for ax, (n_arms, rounds) in zip(axes, horizons.items(), strict=True):
        uniform = {"prior": "Beta", "a": 1, "b": 1}
        results = jb.sweep(
            horizon=rounds,
            runs=runs,
            save_at=rounds,
            arms={"family": "Bernoulli", "n_arms": n_arms, "instances": instances, "p": uniform},
            policies={"BayesOptimal": jb.BayesOptimal(), **POLICIES},
        )
        table = jb.summarize(results, over="instance", against="BayesOptimal", optimum=True)
        table["ratio"] = 1 + table["difference"] / table["optimum"]
        table["ratio_stderr"] = table["difference_stderr"] / table["optimum"]
        rows = dict(list(table.set_index("policy").groupby("policy", sort=False)))
        numbers[f"{n_arms} arms"] = {name: own.to_dict("list") for name, own in rows.items()}
        for name in POLICIES:
            common.curve(ax, rounds, rows[name]["ratio"], rows[name]["ratio_stderr"], name)
        ax.axhline(1, label="BayesOptimal", **BOUND)
        ax.set(xscale="log", xlabel="Horizon T", title=f"{n_arms} uniform arms")
    axes[0].set(ylabel="Bayesian regret / optimum")
    jb.plots.share_legend(figure)
    return common.save(out, "optimum", figure, numbers)


if __name__ == "__main__":
    common.main(run)
