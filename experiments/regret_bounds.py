"""Elimination, UCB and KL-UCB between their upper bounds and the asymptotic lower bound."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import jaxbandits as jb
from jaxbandits import plots, theory

from . import common


def regret_at(policy: jb.Policy, arms: jb.Arms, t: np.ndarray, runs: int) -> jb.Estimate:
    """Elimination's radius depends on the horizon, so each t is a horizon of its own for it."""
    if isinstance(policy, jb.SuccessiveElimination):
        ends = [jb.simulate(policy, arms, horizon=each, runs=runs).regret for each in t]
        return jb.Estimate.over_runs(np.stack([np.asarray(end)[:, -1] for end in ends], axis=-1))
    return jb.Estimate.over_runs(
        jb.simulate(policy, arms, horizon=t[-1], runs=runs, save_at=t).regret
    )


def run(out: Path, small: bool = False) -> dict[str, Any]:
    arms, model = jb.Bernoulli([0.9, 0.6]), jb.models.Bernoulli()
    horizon, runs = (10_000, 128) if small else (200_000, 256)
    cases = {
        "SuccessiveElimination": (jb.SuccessiveElimination(), theory.elimination_upper),
        "UCB": (jb.UCB(), theory.ucb1_upper),
        'KLUCB, "proved"': (jb.KLUCB(threshold="proved"), theory.klucb_upper),
        'KLUCB, "log"': (jb.KLUCB(), None),
    }
    t = np.geomspace(10, horizon, 25).round()
    needed = theory.asymptotic_pulls(arms, t, model)[:, 1]
    numbers: dict[str, Any] = {"t": t, "log_t_over_klinf": needed}
    figure, (regret_ax, pulls_ax) = common.panels(2)
    for name, (policy, bound) in cases.items():
        result = regret_at(policy, arms, t, runs)
        colour = common.curve(regret_ax, t, result.mean, result.stderr, name)
        pulls = result.mean / float(arms.gaps[1])  # only one arm has a gap
        pulls_ax.plot(needed, pulls, **common.looks(pulls_ax, name))
        numbers[name] = {"regret": result.mean, "stderr": result.stderr, "pulls": pulls}
        if bound:
            plots.overlay_bound(regret_ax, partial(bound, arms), color=colour)
            numbers[name]["bound"] = bound(arms, t)
    plots.overlay_bound(regret_ax, partial(theory.asymptotic_regret, arms, model=model))
    regret_ax.set(xscale="log", yscale="log", xlabel="horizon", ylabel="regret")
    regret_ax.set_title("Arms (0.9, 0.6); thin dashes: each upper bound")
    plots.overlay_bound(pulls_ax, lambda x: x, label="asymptotic lower bound")
    pulls_ax.set(yscale="log", xlabel="log t / KL_inf", ylabel="pulls of the worse arm")
    pulls_ax.set_title("Pulls against the lower bound")
    plots.share_legend(figure)
    return common.save(out, "regret_bounds", figure, numbers)


if __name__ == "__main__":
    common.main(run)
