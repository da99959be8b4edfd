"""The lower bound's tools: the divergence decomposition, data processing and Donsker-Varadhan."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes

import jaxbandits as jb
from jaxbandits import theory
from jaxbandits.plots.style import BOUND

from . import common

MU, NU = np.array([0.6, 0.4]), np.array([0.55, 0.65])  # the best arm differs
HORIZON = 100


def decomposition(ax: Axes, arm: np.ndarray, reward: np.ndarray) -> dict[str, Any]:
    """The mean log likelihood ratio of histories drawn under μ, against Σ E[pulls] × KL."""
    t = np.arange(1, HORIZON + 1)
    ratio = np.where(reward == 1, (MU / NU)[arm], ((1 - MU) / (1 - NU))[arm])
    measured = jb.Estimate.over_runs(np.log(ratio).cumsum(axis=-1))
    pulls = (arm[..., None] == [0, 1]).mean(axis=0).cumsum(axis=0)
    formula = theory.history_kl(pulls, theory.binary_kl(MU, NU))
    common.curve(ax, t, *measured, "log likelihood ratio")
    ax.plot(t, formula, label="Σ E[pulls] × KL", **BOUND)
    ax.set(title="Divergence decomposition", xlabel="round", ylabel="nats")
    return {"log_ratio": measured.mean, "stderr": measured.stderr, "formula": formula}


def data_processing(ax: Axes, arm: np.ndarray, history_kl: Any) -> dict[str, Any]:
    """What the event "arm 0 has had most of the pulls" keeps of that divergence."""
    t = np.arange(1, HORIZON + 1)
    under_mu, under_nu = ((arm == 0).cumsum(axis=-1) > t / 2).mean(axis=1)
    ahead = t > 2  # in the first pass the event says nothing
    event_kl = theory.binary_kl(under_mu, under_nu)
    ax.plot(t, history_kl, label="KL of the histories", **BOUND)
    ax.plot(t[ahead], event_kl[ahead], label='kl of "arm 0 leads"')
    ax.set(title="Data processing", xlabel="round", ylabel="nats")
    return {"event_kl": event_kl, "history_kl": history_kl}


def donsker_varadhan(ax: Axes) -> dict[str, Any]:
    """Multiples of g = log(p/q), alone and with noise added."""
    p, q = np.array([0.5, 0.3, 0.15, 0.05]), np.array([0.1, 0.2, 0.3, 0.4])
    scale = np.linspace(0, 2, 201)
    g = np.outer(scale, np.log(p / q))
    along = theory.donsker_varadhan(g, p, q)
    noisy = theory.donsker_varadhan(g + np.random.default_rng(0).normal(0, 0.5, g.shape), p, q)
    ax.plot(scale, along, label="g = s log(p/q)")
    ax.plot(scale, noisy, ".", markersize=2, label="the same plus noise")
    ax.axhline(theory.kl(p, q), label="KL(p, q)", **BOUND)
    ax.set(title="Donsker-Varadhan", xlabel="s", ylabel="E_p g − log E_q exp(g)")
    return {
        "kl": theory.kl(p, q),
        "supremum": along.max(),
        "best_scale": scale[along.argmax()],
        "best_noisy": noisy.max(),
    }


def run(out: Path, small: bool = False) -> dict[str, Any]:
    runs = 2_000 if small else 50_000
    result = jb.simulate(jb.UCB(), jb.Bernoulli([MU, NU]), horizon=HORIZON, runs=runs, trace=True)
    arm, reward = map(np.asarray, result.trace)
    figure, axes = common.panels(3)
    numbers = {"decomposition": decomposition(axes[0], arm[0], reward[0])}
    numbers["data_processing"] = data_processing(axes[1], arm, numbers["decomposition"]["formula"])
    numbers["donsker_varadhan"] = donsker_varadhan(axes[2])
    for ax in axes:
        low, high = ax.get_ylim()
        ax.set_ylim(top=high + 0.35 * (high - low))  # room for the legend
        ax.legend(loc="upper left", handlelength=2)
    return common.save(out, "change_of_measure", figure, numbers)


if __name__ == "__main__":
    common.main(run)
