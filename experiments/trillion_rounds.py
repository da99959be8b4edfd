"""Regret over log T up to a trillion rounds, by leaps, against the lower bound's constant."""

from pathlib import Path
from typing import Any

import numpy as np

import jaxbandits as jb
from jaxbandits.plots.style import BOUND

from . import common

POLICIES = {"UCB1": jb.UCB, "KL-UCB": jb.KLUCB}


def run(out: Path, small: bool = False) -> dict[str, Any]:
    arms, runs, decades = jb.Bernoulli([0.9, 0.8]), 16 if small else 48, 7 if small else 12
    rounds = np.rint(np.logspace(2, decades, 4 * decades - 7))
    bound = float(jb.lower_bound(arms, jb.models.Bernoulli()))
    figure, (ax,) = common.panels(1)
    numbers: dict[str, Any] = {"horizon": rounds[-1], "lower_bound": bound}
    for name, policy in POLICIES.items():
        result = jb.simulate(
            policy(), arms, horizon=rounds[-1], runs=runs, save_at=rounds, method="leap"
        )
        ratio, stderr = result.mean / np.log(rounds), result.stderr / np.log(rounds)
        common.curve(ax, rounds, ratio, stderr, name)
        numbers[name] = {"regret_over_log_t": ratio[-1], "stderr": stderr[-1]}
    ax.axhline(bound, label="Lower bound", **BOUND)
    ax.set(
        xscale="log", xlabel="Rounds T", ylabel="Regret / log T", ylim=0, title="Arms 0.9 and 0.8"
    )
    ax.legend()
    return common.save(out, "trillion_rounds", figure, numbers)


if __name__ == "__main__":
    common.main(run)
