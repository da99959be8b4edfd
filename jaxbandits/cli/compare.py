"""`jaxbandits compare`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..files import output
from . import inputs
from .outputs import COMPARE_FILES, claim
from .startup import devices_in_use
from .table import counted, decimals_for, print_designs, print_table

if TYPE_CHECKING:
    from ..engine.loop.feedback import Feedback
    from .bandits import Bandits
    from .comparison import Average, Jobs, Ranking

DEFAULT_POLICIES = {
    "step": ("ExploreThenCommit", "EpsilonGreedy", "UCB", "KLUCB", "IMED", "Thompson"),
    "leap": ("ExploreThenCommit", "UCB", "KLUCB"),
}
LEAP_BY_BATCHES = ("RoundRobin", "EpsilonGreedy", "IMED", "Thompson")
DEFAULT_RUNS = 1000  # shared among the instances
MAX_POLICIES = 100
_NEED_A_RANGE = ("KLUCB", "IMED", "Thompson")  # under their default model


@click.command()
@inputs.arms_options
@click.option(
    "--policy",
    "texts",
    multiple=True,
    help='A policy, such as UCB or "EpsilonGreedy(epsilon=0.05)". Repeat it for each.  '
    f"[default: {', '.join(DEFAULT_POLICIES['step'])}, and with --data also RoundRobin]",
)
@inputs.horizon_option(10_000)
@click.option(
    "--runs",
    type=inputs.Count(),
    help=f"Runs on each instance.  [default: {DEFAULT_RUNS} over all instances, at least 2 each]",
)
@inputs.feedback_options
@click.option(
    "--stop",
    metavar="TEXT",
    help='A rule that ends each run and names a winner, such as "ZTest(z=2.5)", ProbabilityBest, '
    "GLR or AtHorizon. It is checked whenever the policies learn.",
)
@click.option(
    "--false-winners",
    "rate",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    metavar="RATE",
    help="First set the rule, for each policy, so that this share of runs stops when every arm "
    "is the even mix of all.",
)
@inputs.seed_option
@click.option(
    "--method",
    type=click.Choice(list(DEFAULT_POLICIES), case_sensitive=False),
    default="step",
    show_default=True,
    help="Leaps reach horizons up to 1e12, for some policies on Bernoulli arms.",
)
@inputs.engine_option
@inputs.out_option
def compare(
    bandits: "Bandits",
    texts: tuple[str, ...],
    horizon: int,
    runs: int | None,
    feedback: "Feedback | None",
    stop: str | None,
    rate: float | None,
    seed: int,
    method: str,
    engine: str | None,
    out: Path,
) -> None:
    """Rank policies by their regret on the same rewards.

    It writes summary.csv, curves.csv and regret.png, and with --stop also stopping.png.

    \b
      jaxbandits compare --means 0.9,0.6
      jaxbandits compare --means 0.2,0.25 --every 100 --stop ZTest --false-winners 0.05
      jaxbandits compare --arms "Gaussian([1, 0])" --policy "KLUCB(Gaussian)"
      jaxbandits compare --data trial.csv --arm treatment --reward improved
      jaxbandits compare --data tests.csv --instance test --arm headline \\
                         --successes clicks --trials impressions
    """
    from ..engine.execution.progress import reporting
    from . import comparison
    from .notices import print_feedback, print_if_single

    if len(texts) > MAX_POLICIES:
        raise ValueError(f"that is {len(texts)} policies, and the limit is {MAX_POLICIES}")
    if rate and stop is None:
        raise click.UsageError("--false-winners goes with --stop")
    outputs = claim(out, [name for name in COMPARE_FILES if stop or name != "stopping.png"])
    runs = runs or max(2, math.ceil(DEFAULT_RUNS / bandits.instances))
    policies = bandits.policies(texts, [] if texts else _defaults(bandits, method, feedback))
    options = {"horizon": horizon, "key": seed, "method": method, "engine": engine or "auto"}
    options |= {"feedback": feedback, "stop": None if stop is None else bandits.rule(stop)}
    jobs = comparison.plan(policies, bandits.groups, runs=runs, **options)
    calibrations = comparison.calibrations(jobs, rate) if rate else {}
    setting = _describe(bandits, runs)
    click.echo(f"{setting} of {'up to ' * bool(stop)}{counted(horizon, 'round')}, seed {seed}.")
    click.echo(f"Device: {devices_in_use()}.")
    schedule = print_feedback(feedback)
    bandits.announce()

    planned = jobs, calibrations, comparison.on_null_arms(jobs) if stop else {}
    rounds = sum(map(comparison.rounds_in, planned))
    with reporting(None, rounds) as report:
        if rate:
            jobs = comparison.with_calibrated_rules(jobs, calibrations, rate, report)
        results = comparison.averages(jobs, report)
        nulls = comparison.averages(comparison.on_null_arms(jobs) if stop else {}, report)
    ranked = comparison.ranking(results)
    _print_ranking(ranked)
    print_if_single(runs)
    more, bound = _report_designs(ranked, nulls, jobs, rate) if stop else {}, None
    if not stop:
        bound = comparison.applicable_bound(list(policies.values()), bandits.groups, horizon)
    if bound is not None:
        reached = bound * math.log(horizon)
        click.echo(f"Asymptotic lower bound: {bound:.5g} log T = {reached:.5g}.")
    files = _files(results, ranked, more, bound, f"{setting}\n{schedule}".strip())
    outputs.write(files)
    outputs.discard(name for name in COMPARE_FILES if name not in files)
    click.echo(f"Wrote {', '.join(files)} in {click.format_filename(out)}.")


def _defaults(bandits: "Bandits", method: str, feedback: "Feedback | None") -> list[str]:
    texts = LEAP_BY_BATCHES if feedback and method == "leap" else DEFAULT_POLICIES[method]
    if click.get_current_context().params["data"] is not None and "RoundRobin" not in texts:
        texts = (*texts, "RoundRobin")  # the A/B test that a bandit would replace
    left_out = [text for text in texts if text in _NEED_A_RANGE and not bandits.bounded]
    if left_out:
        click.echo(
            f"The rewards have no known bounds, so {', '.join(left_out)} are left out. Give each a "
            'model, as in --policy "KLUCB(Gaussian(std=1))" or "KLUCB(MomentBound(7, 0.7))".'
        )
    return [text for text in texts if text not in left_out]


def _describe(bandits: "Bandits", runs: int) -> str:
    fewest, most = bandits.given[0].arms.n_arms, bandits.given[-1].arms.n_arms
    family = type(bandits.given[0].arms).__name__
    kind = {"Empirical": "empirical", "Concatenation": "mixed"}.get(family, family)
    arms = (f"{fewest} to " if fewest < most else "") + counted(most, f"{kind} arm")
    if bandits.instances == 1:
        return f"{arms}, {counted(runs, 'run')}"
    return f"Mean over {bandits.instances:,} instances of {arms}, each with {counted(runs, 'run')}"


def _print_ranking(ranked: "Ranking") -> None:
    rows = [
        (text, [*figures["regret"], *(figures["difference"] if place else ())])
        for place, (text, figures) in enumerate(ranked.items())
    ]
    places = decimals_for((row[0] for _, row in rows), (row[1] for _, row in rows))
    cells = [[text, *(f"{value:.{places}f}" for value in row), "", ""][:5] for text, row in rows]
    click.echo()
    print_table(["policy", "regret", "stderr", "above best", "paired stderr"], cells)
    click.echo()


def _report_designs(
    ranked: "Ranking", nulls: "dict[str, Average]", jobs: "Jobs", rate: float | None
) -> dict[str, Any]:
    """Print how long and how sure each policy is, and return its columns for summary.csv."""
    from ..stopping.figures import columns
    from .comparison import judged

    found = {text: judged(figures, nulls.get(text)) for text, figures in ranked.items()}
    print_designs(list(found), list(found.values()))
    rules = {text: repr(jobs[text][0].rule) for text in ranked}
    if rate:
        click.echo(f"The rules, set on other runs for {100 * rate:g}% of false winners:")
        click.echo("\n".join(f"  {text}: {rule}" for text, rule in rules.items()))
    return {text: columns(found[text]) | {"rule": rules[text]} for text in ranked}


def _files(
    results: "dict[str, Average]",
    ranked: "Ranking",
    more: dict[str, Any],
    bound: float | None,
    title: str,
) -> dict[str, bytes]:
    from ..plots.curves import comparison_figure
    from ..plots.stopping import design_figure

    summary = (  # it has the ends of the curves, so that the two files agree to the last digit
        {"policy": text, "regret": results[text].mean[-1], "stderr": results[text].stderr[-1]}
        | more.get(text, {})
        for text in ranked
    )
    curves = (
        {"policy": text, "t": t, "regret": mean, "stderr": stderr}
        for text in ranked
        for t, mean, stderr in zip(*results[text][:3], strict=True)
    )
    return {
        "summary.csv": output.csv_bytes(summary),
        "curves.csv": output.csv_bytes(curves),
        # In the order typed, so that a policy keeps its colour from one figure to the next.
        "regret.png": output.figure_bytes(comparison_figure(results, bound, title)),
    } | ({"stopping.png": output.figure_bytes(design_figure(results, title))} if more else {})
