"""Hoeffding, the clean event, Sanov, Ville, the mixture inequality and the anytime bound."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.random import Generator
from scipy import special, stats

import jaxbandits as jb
from jaxbandits import plots, theory
from jaxbandits.plots.style import BOUND, COLOURS

from . import common


def hoeffding(ax: Axes, rng: Generator, runs: int) -> dict[str, Any]:
    n, excess = 50, np.arange(11)
    seen = (rng.binomial(n, 0.5, (runs, 1)) >= n // 2 + excess).mean(axis=0)
    ax.semilogy(excess / n, seen, "o", label="simulated")
    plots.overlay_bound(ax, partial(theory.hoeffding, n), label="exp(−2ne²)")
    ax.set(title="Hoeffding: 50 fair coins", xlabel="e", ylabel="P(sample mean − mean ≥ e)")
    return {"deviation": excess / n, "frequency": seen, "bound": theory.hoeffding(n, excess / n)}


def clean_event(ax: Axes) -> dict[str, Any]:
    """Failures are too rare to simulate, so the law of a fair coin's heads is pushed forward."""
    horizons, counts = np.array([40, 70, 100, 200, 400, 700, 1_000]), np.arange(1, 1_001)
    radii = np.asarray(theory.clean_radius(counts, horizons[:, None]))
    last, ever = [], []
    for horizon, radius in zip(horizons, radii, strict=True):
        clean, failed = np.ones(1), 0.0
        for n in counts[:horizon]:
            clean = np.convolve(clean, [0.5, 0.5])
            outside = np.abs(np.arange(n + 1) / n - 0.5) > radius[n - 1]
            failed += clean[outside].sum()
            clean[outside] = 0
        last.append(stats.binom.pmf(np.flatnonzero(outside), horizon, 0.5).sum())
        ever.append(failed * (2 - failed))  # of two independent arms
    ax.loglog(horizons, ever, marker="o", label="either arm, at any count")
    ax.loglog(horizons, last, marker="s", label="one arm, at count T")
    plots.overlay_bound(ax, partial(theory.clean_event_failure, 2), label="2K/T³", color=COLOURS[0])
    plots.overlay_bound(ax, theory.interval_failure, label="2/T⁴", color=COLOURS[1])
    ax.legend(ncols=2)
    ax.set(title="Clean event: two fair coins", xlabel="T", ylabel="exact P(an interval fails)")
    ax.set_ylim(top=1e1)
    return {
        "horizon": horizons,
        "one_interval": last,
        "one_interval_bound": theory.interval_failure(horizons),
        "any_interval": ever,
        "any_interval_bound": theory.clean_event_failure(2, horizons),
    }


def sanov(ax: Axes, rng: Generator, runs: int) -> dict[str, Any]:
    law, empirical = np.array([0.5, 0.3, 0.2]), np.array([0.3, 0.3, 0.4])
    sizes = np.array([10, 20, 30, 50, 100, 200, 500, 1_000, 2_000, 5_000])
    types = np.rint(np.outer(sizes, empirical))
    log_chance = stats.multinomial.logpmf(types, sizes, law)
    seen = [(rng.multinomial(sizes[i], law, runs) == types[i]).all(axis=1).mean() for i in range(3)]
    ax.semilogx(sizes, -log_chance / sizes, label="exact")
    ax.plot(sizes[:3], -np.log(seen) / sizes[:3], "o", label="simulated")
    rate = theory.kl(empirical, law)
    plots.overlay_bound(ax, lambda _: rate, label="KL(η, ν)")
    ax.set(title="Sanov: a three-sided die", xlabel="n", ylabel="−log P(empirical law = η) / n")
    return {
        "n": sizes,
        "rate": -log_chance / sizes,
        "kl": rate,
        "frequency": seen,
        "estimate": theory.sanov(sizes[:3], empirical, law),
    }


def ville(ax: Axes, rng: Generator, runs: int) -> dict[str, Any]:
    """A gambler stakes a fifth of their wealth on each of 400 fair coins."""
    wealth = np.cumprod(rng.choice([0.8, 1.2], (runs, 400)), axis=1)
    levels = np.geomspace(1.5, 100, 10)
    ever = (wealth.max(axis=1)[:, None] >= levels).mean(axis=0)
    ax.loglog(levels, ever, "o", label="simulated")
    plots.overlay_bound(ax, theory.ville, label="1/c")
    ax.set(title="Ville: betting on fair coins", xlabel="c", ylabel="P(wealth ever reaches c)")
    return {"level": levels, "frequency": ever, "bound": theory.ville(levels), "runs": runs}


def mixture(ax: Axes, rng: Generator, runs: int) -> dict[str, Any]:
    """g(λ) = log(1 - λ(X - 1/2)) on [0, 2], for coins X of every bias."""
    n = np.geomspace(1, 1_000, 25).round().astype(int)
    heads = (rng.random((runs, n[-1])) < np.linspace(0, 1, runs)[:, None]).cumsum(axis=1)[:, n - 1]
    bets = (np.arange(4_000) + 0.5) / 2_000
    shortfall = np.empty(heads.shape)
    for row, won in zip(shortfall, heads, strict=True):
        total = np.outer(won, np.log1p(-bets / 2)) + np.outer(n - won, np.log1p(bets / 2))
        row[:] = total.max(axis=1) - special.logsumexp(total, axis=1, b=1 / len(bets))
    ax.semilogx(n, shortfall.T, "-", color=COLOURS[0], alpha=0.3, linewidth=0.7)
    plots.overlay_bound(ax, theory.mixture_slack, label="log(n + 1) + 1")
    ax.set(title="Exp-concave sums: coins of every bias", xlabel="n")
    ax.set_ylabel("max Σg − log E exp(Σg)")
    return {"n": n, "largest": shortfall.max(axis=0), "bound": theory.mixture_slack(n)}


def anytime(ax: Axes, rng: Generator, runs: int) -> dict[str, Any]:
    """The largest n KL_inf(first n draws, true mean) over many sequences, at every n."""
    n, delta, probs = np.arange(1, 201), 0.05, np.array([0.6, 0.3, 0.1])
    counts = rng.multinomial(1, probs, (runs, len(n))).cumsum(axis=1)
    numbers = {"delta": delta, "runs": runs}
    for model, values in [
        (jb.models.Bounded(), np.array([0.1, 0.5, 1.0])),
        (jb.models.MomentBound(4, 1), np.array([-0.5, 1.0, 5.0])),
    ]:
        name = type(model).__name__
        samples = np.broadcast_to(values, counts.shape)
        evidence = n * np.asarray(jb.klinf(samples, values @ probs, model, weights=counts))
        threshold = np.asarray(theory.anytime_threshold(n, delta, model))
        (line,) = ax.plot(n, evidence.max(axis=0), **common.looks(ax, name))
        ax.plot(n, threshold, **BOUND | {"color": line.get_color()})
        crossed = (evidence >= threshold).any(axis=1).mean()
        numbers[name] = {"crossed": crossed, "largest": evidence.max()}
    ax.set(title="Anytime bound (thin dashes), at 5%", xlabel="n")
    ax.set_ylabel(f"largest n KL_inf of {runs:,}")
    ax.legend()
    return numbers


def run(out: Path, small: bool = False) -> dict[str, Any]:
    rng, runs = np.random.default_rng(0), 10_000 if small else 200_000
    figure, axes = common.panels(2, rows=3, size=(6.8, 6.3))
    numbers = {
        "runs": runs,
        "hoeffding": hoeffding(axes[0], rng, runs),
        "clean_event": clean_event(axes[1]),
        "sanov": sanov(axes[2], rng, runs),
        "ville": ville(axes[3], rng, runs // 5),
        "mixture": mixture(axes[4], rng, 21),
        "anytime": anytime(axes[5], rng, runs // 200),
    }
    return common.save(out, "concentration", figure, numbers)


if __name__ == "__main__":
    common.main(run)
