"""How long it takes to name the best arm, against the lower bound.

Each policy plays until `GLR` with its proved threshold stops it, on coins and on Pareto arms. No
rule that errs at most δ of the time can average fewer than T* kl(δ, 1 - δ) rounds.
"""

from pathlib import Path
from typing import Any

import numpy as np

import jaxbandits as jb
from jaxbandits import models
from jaxbandits.plots import style

from . import common

PROBLEMS = {
    "Coins": (jb.Bernoulli([0.3, 0.21, 0.2, 0.19, 0.18]), models.Bernoulli(), 256),
    "Pareto arms": (jb.GeneralizedPareto(-1, [2, 1, 0.5], 0.2), models.MomentBound(7, 0.7), 16),
}
HORIZON = 10**6  # which no run reaches


def run(out: Path, small: bool = False) -> dict[str, Any]:
    deltas = 10.0 ** -np.array([1, 8] if small else [1, 2, 4, 8, 16, 32])
    x, numbers = -np.log(deltas), dict[str, Any]({"delta": deltas})
    problems = dict(list(PROBLEMS.items())[: 1 if small else None])
    figure, axes = common.panels(len(problems))
    for ax, (title, (arms, model, runs)) in zip(axes, problems.items(), strict=True):
        time = float(jb.characteristic_time(arms, model).time)
        bound = time * (1 - 2 * deltas) * (np.log1p(-deltas) + x)
        numbers[title] = {"runs": runs, "characteristic_time": time, "bound": bound}
        rule = jb.stopping.GLR(deltas, model)
        # Under a moment bound, tracking takes about a millisecond a round.
        tracking = [jb.TrackAndStop(model)] if arms.are_coins else []
        for policy in (*tracking, jb.TopTwo(model), jb.RoundRobin()):
            result = jb.simulate(policy, arms, horizon=HORIZON, runs=runs, stop=rule)
            if not result.stopped.all():
                raise RuntimeError("a run reached the horizon, so the mean is no stopping time")
            name = type(policy).__name__
            mean, stderr = jb.Estimate.over_runs(result.stopped_at, -1)
            numbers[title][name] = {
                "mean": mean,
                "stderr": stderr,
                "wrong": (~result.correct).sum(),
            }
            numbers[title][name]["slope_over_time"] = common.slope(x[-2:], mean[-2:]) / time
            common.curve(ax, x, mean, stderr, name)
        ax.plot(x, bound, label="Lower bound", **style.BOUND)
        ax.set(title=title, xlabel="log(1/δ)", ylabel="Mean stopping time", ylim=(0, None))
    jb.plots.share_legend(figure)
    return common.save(out, "stopping_times", figure, numbers)


if __name__ == "__main__":
    common.main(run)
