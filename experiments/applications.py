"""Choosing a headline, a treatment and an advert. The instances are made up."""

from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from matplotlib.axes import Axes

import jaxbandits as jb

from . import common


class KnownValue(jb.IndexPolicy):
    """KL-UCB on each advert's click rate, times the known value of its click."""

    value: jax.Array = jb.parameter(ndim=1, assumption=True)

    def index(self, stats: jb.Stats) -> jax.Array:
        click_rate = jnp.minimum(stats.mean / self.value, 1)
        level = jnp.log(stats.t) / stats.pulls
        return self.value * jb.models.Bernoulli().kl_upper(click_rate, level)


def contest(
    ax: Axes, title: str, arms: jb.Arms, policies: dict[str, jb.Policy], horizon: int, runs: int
) -> dict[str, Any]:
    numbers = {}
    for name, policy in policies.items():
        result = jb.simulate(policy, arms, horizon=horizon, runs=runs)
        common.curve(ax, result.t, result.mean, result.stderr, name)
        numbers[name] = {"regret": result.mean[-1], "stderr": result.stderr[-1]}
    ax.set(title=title, xlabel="round", ylabel="regret")
    return numbers


def run(out: Path, small: bool = False) -> dict[str, Any]:
    figure, axes = common.panels(3)
    shorter, runs = (2, 128) if small else (1, 256)
    general = {"UCB": jb.UCB(), "KLUCB": jb.KLUCB()}

    headlines = jb.Bernoulli([0.022, 0.017, 0.015, 0.015, 0.014, 0.013, 0.012, 0.01, 0.01, 0.008])
    for_clicks = general | {"Thompson": jb.Thompson()}

    treatments = jb.Beta(a=[14, 12, 10], b=[6, 8, 10])
    for_scores = general | {"KLUCB(Bounded)": jb.KLUCB(jb.models.Bounded(), batch=0.1)}

    adverts = jb.ScaledBernoulli(p=[0.6, 0.25, 0.05, 0.02], value=[0.05, 0.2, 0.7, 1])
    for_adverts = general | {"KnownValue": KnownValue(adverts.value)}

    numbers = {
        "headlines": contest(
            axes[0], "Headlines: clicks near 1.5%", headlines, for_clicks, 40_000 // shorter, runs
        ),
        "treatments": contest(
            axes[1], "Treatments: a score in [0, 1]", treatments, for_scores, 8_000 // shorter, runs
        ),
        "adverts": contest(
            axes[2],
            "Adverts: known click values",
            adverts,
            for_adverts,
            40_000 // shorter,
            runs,
        ),
    }
    jb.plots.share_legend(figure)
    return common.save(out, "applications", figure, numbers)


if __name__ == "__main__":
    common.main(run)
