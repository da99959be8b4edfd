"""`jaxbandits compare`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from . import inputs
from .outputs import COMPARE_FILES, claim
from .startup import devices_in_use
from .table import counted

if TYPE_CHECKING:
    from ..engine.loop.feedback import Feedback
    from .bandits import Bandits
    from .comparison import Jobs

DEFAULT_POLICIES = {
    "step": ("ExploreThenCommit", "EpsilonGreedy", "UCB", "KLUCB", "IMED", "Thompson"),
    "leap": ("ExploreThenCommit", "UCB", "KLUCB"),
}
LEAP_BY_BATCHES = ("RoundRobin", "EpsilonGreedy", "IMED", "Thompson")
DEFAULT_RUNS = 1000  # shared among the instances
MAX_POLICIES = 100
_UNBOUNDED = {name: f"{name}(Gaussian(std=None))" for name in ("KLUCB", "Thompson")}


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
    help="First set each policy's rule, or a Trial's superiority, so that this share of runs "
    "declares a winner when every arm is the even mix of all.",
)
@click.option(
    "--ranges/--no-ranges",
    default=True,
    help="With --data, give ranges that cover the table's own sampling error. They take up to as "
    "many runs again.  [default: ranges]",
)
@inputs.seed_option
@click.option(
    "--method",
    type=click.Choice(list(DEFAULT_POLICIES), case_sensitive=False),
    default="step",
    show_default=True,
    help="Leaps reach horizons up to 1e12, for some policies on Bernoulli arms. Unless you "
    "choose, a Trial leaps where it can.",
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
    ranges: bool,
    seed: int,
    method: str,
    engine: str | None,
    out: Path,
) -> None:
    """Rank policies by their regret on the same rewards.

    It writes summary.csv, curves.csv and regret.png, and with --stop or a Trial also stopping.png.

    \b
      jaxbandits compare --means 0.9,0.6
      jaxbandits compare --means 0.2,0.25 --every 100 --stop ZTest --false-winners 0.05
      jaxbandits compare --arms "Gaussian([1, 0])" --policy "KLUCB(Gaussian)"
      jaxbandits compare --data trial.csv --arm treatment --reward improved
      jaxbandits compare --data tests.csv --instance test --arm headline \\
                         --successes clicks --trials impressions
    """
    from ..engine.execution.progress import reporting
    from ..stopping.trial import Trial
    from . import comparison, findings
    from .notices import print_feedback, print_if_single
    from .ranges import Plausible

    if len(texts) > MAX_POLICIES:
        raise ValueError(f"that is {len(texts)} policies, and the limit is {MAX_POLICIES}")
    runs = runs or max(2, math.ceil(DEFAULT_RUNS / bandits.instances))
    policies = bandits.policies(texts, [] if texts else _defaults(bandits, method, feedback))
    stops = stop is not None or comparison.has_trials(policies)
    if rate and not stops:
        raise click.UsageError("--false-winners goes with --stop, or with a Trial")
    if stop is not None and all(isinstance(policy, Trial) for policy in policies.values()):
        raise click.UsageError("a Trial stops by its own rules, so --stop is for other policies")
    outputs = claim(out, [name for name in COMPARE_FILES if stops or name != "stopping.png"])
    source = click.get_current_context().get_parameter_source("method")
    options: dict[str, Any] = {"horizon": horizon, "key": seed, "engine": engine or "auto"}
    options |= {"method": None if source is ParameterSource.DEFAULT else method}  # a Trial may leap
    options |= {"feedback": feedback, "stop": None if stop is None else bandits.rule(stop)}
    jobs = comparison.plan(policies, bandits.groups, runs=runs, **options)
    # With no --stop, the policies beside a trial play to the horizon and have nothing to set.
    stopping = {text: own for text, own in jobs.items() if stop or comparison.trial_of(own[0])}
    calibrations = comparison.calibrations(stopping, rate) if rate else {}
    setting = _describe(bandits, runs)
    click.echo(f"{setting} of {'up to ' * stops}{counted(horizon, 'round')}, seed {seed}.")
    click.echo(f"Device: {devices_in_use()}.")
    schedule = print_feedback(feedback)
    bandits.announce()
    findings.print_controls(bandits, jobs)

    is_table = bandits.groups[0].trials is not None
    ranges &= is_table and runs * bandits.instances > 1
    plausible = Plausible(bandits.groups, runs, seed) if ranges else None
    if is_table:
        findings.print_leader(bandits, seed)

    def plans(jobs: "Jobs") -> "list[Jobs]":
        nulls = comparison.on_null_arms(jobs) if stops else {}
        return [jobs, plausible.jobs(jobs) if plausible else {}, nulls]

    rounds = sum(map(comparison.rounds_in, (calibrations, *plans(jobs))))
    with reporting(None, rounds) as report:
        if rate:
            jobs = comparison.with_calibrated_rules(jobs, calibrations, rate, report)
        results, drawn, nulls = comparison.averages_of(plans(jobs), report)
    ranked = comparison.ranking(results)
    findings.print_ranking(ranked)
    print_if_single(runs)
    spans = plausible.ranges(results, drawn, next(iter(ranked))) if plausible else {}
    if spans:
        findings.print_ranges(ranked, spans)
    more, bound = findings.report_designs(ranked, results, nulls, jobs, rate) if stops else {}, None
    if not stops:
        bound = comparison.applicable_bound(list(policies.values()), bandits.groups, horizon)
    if bound is not None:
        reached = bound * math.log(horizon)
        click.echo(f"Asymptotic lower bound: {bound:.5g} log T = {reached:.5g}.")
    files = findings.files(results, ranked, spans, more, bound, f"{setting}\n{schedule}".strip())
    outputs.write(files)
    outputs.discard(name for name in COMPARE_FILES if name not in files)
    click.echo(f"Wrote {', '.join(files)} in {click.format_filename(out)}.")


def _defaults(bandits: "Bandits", method: str, feedback: "Feedback | None") -> list[str]:
    texts = LEAP_BY_BATCHES if feedback and method == "leap" else DEFAULT_POLICIES[method]
    if click.get_current_context().params["data"] is not None and "RoundRobin" not in texts:
        texts = (*texts, "RoundRobin")  # the A/B test that a bandit would replace
    if bandits.bounded:
        return list(texts)
    click.echo(
        "The rewards have no known bounds, so KLUCB and Thompson take them as normal with unknown "
        "variances, and IMED is left out. For heavy tails, give a model such as "
        '--policy "KLUCB(MomentBound(7, 0.7))".'
    )
    return [_UNBOUNDED.get(text, text) for text in texts if text != "IMED"]


def _describe(bandits: "Bandits", runs: int) -> str:
    fewest, most = bandits.given[0].arms.n_arms, bandits.given[-1].arms.n_arms
    family = type(bandits.given[0].arms).__name__
    kind = {"Empirical": "empirical", "Concatenation": "mixed"}.get(family, family)
    arms = (f"{fewest} to " if fewest < most else "") + counted(most, f"{kind} arm")
    if bandits.instances == 1:
        return f"{arms}, {counted(runs, 'run')}"
    return f"Mean over {bandits.instances:,} instances of {arms}, each with {counted(runs, 'run')}"
