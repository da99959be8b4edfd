"""Equal sampling, greedy and constant epsilon all have linear regret, as their formulas say."""

from functools import partial
from pathlib import Path
from typing import Any

import jaxbandits as jb
from jaxbandits import plots, theory

from . import common


def run(out: Path, small: bool = False) -> dict[str, Any]:
    arms = jb.Bernoulli([0.9, 0.6])
    horizon, runs = (1_000, 2_000) if small else (5_000, 10_000)
    cases = {
        "RoundRobin": (jb.RoundRobin(), theory.round_robin_regret, "T × mean gap"),
        "Greedy": (jb.Greedy(), theory.greedy_lower, "0.018 (T − 2)"),
        "EpsilonGreedy": (
            jb.EpsilonGreedy(0.1),
            partial(theory.epsilon_greedy_lower, epsilon=0.1),
            "0.1 T × mean gap",
        ),
    }
    figure, axes = common.panels(3)
    numbers = {}
    for ax, (name, (policy, formula, label)) in zip(axes, cases.items(), strict=True):
        result = jb.simulate(policy, arms, horizon=horizon, runs=runs)
        common.curve(ax, result.t, result.mean, result.stderr, "simulated")
        plots.overlay_bound(ax, partial(formula, arms), label=label)
        ax.set(title=name, xlabel="round", ylabel="regret")
        late = result.t >= horizon / 2
        numbers[name] = {
            "t": result.t,
            "regret": result.mean,
            "stderr": result.stderr,
            "formula": formula(arms, result.t),
            "late_slope": common.slope(result.t[late], result.mean[late]),
        }
    return common.save(out, "linear_regret", figure, numbers)


if __name__ == "__main__":
    common.main(run)
