"""Six published comparisons, rerun: each paper's figure beside ours and our standard error.

The first and fourth papers' figures were read from their plots. A row is a mismatch when it is off
by more than three combined standard errors.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

import jaxbandits as jb
from jaxbandits import theory
from jaxbandits.plots.style import BOUND

from . import common

MISMATCH = 3


class Row(NamedTuple):
    quantity: str
    published: float
    ours: float
    stderr: float
    published_stderr: float = 0.0

    @property
    def deviation(self) -> float | None:
        """Ours less the paper's, in combined standard errors. A computed bound has none."""
        error = np.hypot(self.stderr, self.published_stderr)
        return float((self.ours - self.published) / error) if error else None


def garivier_cappe(runs: int) -> Iterator[Row]:
    """COLT 2011, at T = 20,000. Their UCB has alpha = 1/2."""
    horizon, model = 20_000, jb.models.Bernoulli()
    policies = {
        "KL-UCB": jb.KLUCB(),
        "UCB": jb.UCB(alpha=0.5),
        "UCB-Tuned": jb.UCBTuned(),
        "KL-UCB+": jb.KLUCB(threshold="plus"),
    }
    # A few runs stay on the worse of two arms for very long, so that problem gets more runs.
    two = jb.Bernoulli([0.9, 0.8])
    for name, published in {"KL-UCB": 175.5, "UCB": 362.3, "UCB-Tuned": 212.8}.items():
        result = jb.simulate(policies[name], two, horizon=horizon, runs=16 * runs)
        yield Row(
            f"Two arms, pulls, {name}", published, *jb.Estimate.over_runs(result.pulls[:, 1], 0)
        )
    needed = theory.asymptotic_pulls(two, horizon, model)[1]
    yield Row("Two arms, pulls, lower bound", 223.2, float(needed), 0)

    ten = jb.Bernoulli([0.1, *np.repeat([0.05, 0.02, 0.01], 3)])
    for name, published in zip(policies, [131.7, 393.7, 242.3, 79.2], strict=True):
        result = jb.simulate(policies[name], ten, horizon=horizon, runs=runs)
        yield Row(f"Ten arms, regret, {name}", published, result.mean[-1], result.stderr[-1])
    least = theory.asymptotic_regret(ten, horizon, model)
    yield Row("Ten arms, regret, lower bound", 172.9, float(least), 0)


def uniform_coins(instances: int) -> jb.Arms:
    return jb.Bernoulli(jax.random.uniform(jax.random.key(1), (instances, 10)))


def russo_van_roy(instances: int, for_ids: int) -> Iterator[Row]:
    """July 2014 version: ten coins with uniform means, at T = 1,000."""
    for name, policy, published, stderr in [
        ("IDS", jb.IDS(), 18.16, 0.55),
        ("Thompson", jb.Thompson(), 28.5, 0.5),
        ("Bayes-UCB", jb.BayesUCB(), 23.1, 0.4),
        ("UCB1", jb.UCB(), 131.3, 0.6),
        ("UCB-Tuned", jb.UCBTuned(), 36.1, 0.3),
        ("MOSS", jb.MOSS(), 46.6, 0.3),
    ]:
        arms = uniform_coins(for_ids if name == "IDS" else instances)
        regret = jb.simulate(policy, arms, horizon=1_000, save_at=[1_000]).regret[:, 0, -1]
        yield Row(f"Regret, {name}", published, *jb.Estimate.over_runs(regret, 0), stderr)


def baudry_kaufmann_maillard(instances: int) -> Iterator[Row]:
    """NeurIPS 2020, Table 4: ten coins with uniform means. Its own errors are not counted."""
    rounds = [100, 1_000, 10_000]
    for policy, regrets in [(jb.Thompson(), [13.8, 27.8, 45.8]), (jb.IMED(), [15.1, 31.9, 51.2])]:
        result = jb.simulate(policy, uniform_coins(instances), horizon=10_000, save_at=rounds)
        ours = jb.Estimate.over_runs(result.regret[:, 0], 0)
        for t, *figures in zip(rounds, regrets, *ours, strict=True):
            yield Row(f"Regret at {t:,}, {type(policy).__name__}", *figures)


def agrawal_juneja_koolen(runs: int) -> Iterator[Row]:
    """COLT 2021. The paper's errors are taken to be those of 100 of our runs."""
    easy = jb.GeneralizedPareto(loc=-1, scale=[2, 1], xi=0.2)
    hard = jb.GeneralizedPareto(loc=[2.17, -1], scale=[3.7, 2], xi=[0.5, 0.71])

    def row(quantity: str, published: float, ours: float, stderr: float) -> Row:
        return Row(quantity, published, ours, stderr, stderr * np.sqrt(runs / 100))

    model = jb.models.MomentBound(7, 0.7)
    for threshold, published in {"log": 117.3, "proved": 255.3}.items():
        result = jb.simulate(jb.KLUCB(model, threshold, 0.1), easy, horizon=1e5, runs=runs)
        yield row(f'Easy, regret, "{threshold}"', published, result.mean[-1], result.stderr[-1])
    yield Row("Easy, lower bound", 131.2, float(theory.asymptotic_regret(easy, 1e5, model)), 0)

    for name, arms, bound, epsilon, published in [
        ("Easy", easy, 7, 0.7, 19.5),
        ("Hard", hard, 13, 0.1, 40.5),
    ]:
        klucb = jb.KLUCB(jb.models.MomentBound(bound, epsilon), batch=0.1)
        robust, ours = (
            np.asarray(jb.simulate(policy, arms, horizon=1e4, runs=runs).regret[:, -1], float)
            for policy in (jb.RobustUCB(bound, epsilon), klucb)
        )
        ratio = robust.mean() / ours.mean()
        stderr = jb.Estimate.over_runs(robust - ratio * ours, 0).stderr / ours.mean()
        yield row(f"{name}, Robust-UCB / KL_inf-UCB", published, ratio, stderr)


def garivier_kaufmann(runs: int) -> Iterator[Row]:
    """COLT 2016, Table 1: δ = 0.1 and the heuristic threshold, in 3,000 runs."""
    rule = jb.stopping.GLR(0.1, threshold="heuristic")
    for name, means, published, rounds in [
        ("Four arms", [0.5, 0.45, 0.43, 0.4], [41.7, 39.0, 13.6, 5.7], 4_052),
        ("Five arms", [0.3, 0.21, 0.2, 0.19, 0.18], [33.6, 25.1, 17.7, 13.2, 10.4], 1_406),
    ]:
        weights = jb.characteristic_time(jb.Bernoulli(means), jb.models.Bernoulli()).weights
        for mean, theirs, ours in zip(means, published, weights, strict=True):
            yield Row(f"{name}, weight of {mean}, %", theirs, 100 * float(ours), 0)
        result = jb.simulate(
            jb.TrackAndStop(), jb.Bernoulli(means), horizon=1e7, runs=runs, stop=rule
        )
        mean, stderr = jb.Estimate.over_runs(result.stopped_at, 0)
        yield Row(
            f"{name}, Track-and-Stop, rounds", rounds, mean, stderr, stderr * (runs / 3_000) ** 0.5
        )


def wang_tzeng_proutiere(runs: int) -> Iterator[Row]:
    """NeurIPS 2023, appendix K: how often the wrong one of ten coins is named, in 40,000 runs."""
    problems = {
        "One gap": (jb.Bernoulli([0.5] + [0.45] * 9), [6_400, 7_200, 8_000]),
        "Even gaps": (jb.Bernoulli(0.75 - 0.05 * np.arange(10)), [3_200, 3_600, 4_000]),
    }
    for problem, name, policy, errors in [
        ("One gap", "rejects", jb.SuccessiveRejects(), [7.86, 5.86, 4.29]),
        ("One gap", "halving", jb.SequentialHalving(), [19.64, 16.85, 14.46]),
        ("Even gaps", "rejects", jb.SuccessiveRejects(), [2.09, 1.53, 1.03]),
        ("Even gaps", "halving", jb.SequentialHalving(), [4.97, 4.21, 3.49]),
    ]:
        arms, budgets = problems[problem]
        for budget, published in zip(budgets, errors, strict=True):
            result = jb.simulate(
                policy,
                arms,
                horizon=budget,
                runs=runs,
                save_at=[budget],
                stop=jb.stopping.AtHorizon(),
            )
            ours = jb.Estimate.over_runs(100.0 * ~result.correct, 0)
            theirs = np.sqrt(published * (100 - published) / 40_000)
            yield Row(f"{problem}, {name}, {budget:,} rounds, error %", published, *ours, theirs)


def table(papers: dict[str, list[Row]]) -> str:
    lines = ["| Quantity | Paper | Ours | Standard errors apart |", "|---|---|---|---|"]
    for paper, rows in papers.items():
        lines.append(f"| **{paper}** | | | |")
        for row in rows:
            digits = 2 if "%" in row.quantity else 1
            theirs = f" ± {row.published_stderr:.{digits}f}" if row.published_stderr else ""
            ours = f"{row.ours:.{digits}f}" + (f" ± {row.stderr:.{digits}f}" if row.stderr else "")
            apart = "" if row.deviation is None else f"{row.deviation:+.1f}"
            if abs(row.deviation or 0) > MISMATCH:
                apart += ", **mismatch**"
            lines.append(f"| {row.quantity} | {row.published}{theirs} | {ours} | {apart} |")
    return "\n".join(lines) + "\n"


def run(out: Path, small: bool = False) -> dict[str, Any]:
    papers = {
        "Garivier and Cappé": list(garivier_cappe(128 if small else 1_024)),
        "Russo and Van Roy": list(
            russo_van_roy(1_000, 64) if small else russo_van_roy(5_000, 5_000)
        ),
        "Baudry, Kaufmann and Maillard": list(baudry_kaufmann_maillard(256 if small else 5_000)),
        "Agrawal, Juneja and Koolen": list(agrawal_juneja_koolen(32 if small else 400)),
        "Garivier and Kaufmann": list(garivier_kaufmann(128 if small else 3_000)),
        "Wang, Tzeng and Proutiere": list(wang_tzeng_proutiere(1_024 if small else 40_000)),
    }
    heights = [len(rows) + 1 for rows in papers.values()]
    figure, axes = common.panels(1, rows=len(papers), size=(5, 10.2), height_ratios=heights)
    for ax, (paper, rows) in zip(axes, papers.items(), strict=True):
        names, published, ours, stderr, theirs = map(np.array, zip(*rows, strict=True))
        error = 100 * 1.96 * np.hypot(stderr, theirs) / published
        ax.errorbar(100 * (ours / published - 1), names, xerr=error, fmt="o")
        ax.axvline(0, **BOUND)
        ax.set(title=paper, ylim=(len(rows) - 0.5, -0.5))
    axes[-1].set_xlabel("ours above theirs, %")
    numbers = {
        paper: [row._asdict() | {"deviation": row.deviation} for row in rows]
        for paper, rows in papers.items()
    }
    numbers = common.save(out, "papers", figure, numbers)
    (out / "papers.md").write_text(table(papers), encoding="utf-8")
    return numbers


if __name__ == "__main__":
    common.main(run)
