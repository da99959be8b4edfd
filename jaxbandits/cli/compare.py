"""`jaxbandits compare`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from ..files import output
from . import inputs
from .outputs import COMPARE_FILES, claim
from .startup import devices_in_use
from .table import counted, decimals_for, print_designs, print_table

if TYPE_CHECKING:
    from ..engine.loop.feedback import Feedback
    from .bandits import Bandits
    from .comparison import Average, Jobs, Ranking
    from .ranges import Range

    Ranges = dict[str, dict[str, Range]]

DEFAULT_POLICIES = {
    "step": ("ExploreThenCommit", "EpsilonGreedy", "UCB", "KLUCB", "IMED", "Thompson"),
    "leap": ("ExploreThenCommit", "UCB", "KLUCB"),
}
LEAP_BY_BATCHES = ("RoundRobin", "EpsilonGreedy", "IMED", "Thompson")
DEFAULT_RUNS = 1000  # shared among the instances
MAX_POLICIES = 100
_HEADINGS = {"regret": "regret", "regret_if_shipped": "if shipped", "difference": "above best"}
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
    from . import comparison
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
    is_chosen = (
        click.get_current_context().get_parameter_source("method") != ParameterSource.DEFAULT
    )
    options: dict[str, Any] = {"horizon": horizon, "key": seed, "method": method if is_chosen else None}
    options |= {"feedback": feedback, "stop": None if stop is None else bandits.rule(stop)}
    jobs = comparison.plan(policies, bandits.groups, runs=runs, engine=engine or "auto", **options)
    # With no --stop, the policies beside a trial play to the horizon and have nothing to set.
    stopping = {text: own for text, own in jobs.items() if stop or comparison.trial_of(own[0])}
    calibrations = comparison.calibrations(stopping, rate) if rate else {}
    setting = _describe(bandits, runs)
    click.echo(f"{setting} of {'up to ' * stops}{counted(horizon, 'round')}, seed {seed}.")
    click.echo(f"Device: {devices_in_use()}.")
    schedule = print_feedback(feedback)
    bandits.announce()
    _print_controls(bandits, jobs)

    is_table = bandits.groups[0].trials is not None
    plausible = Plausible(bandits.groups, runs, seed) if ranges and is_table else None
    if is_table:
        _print_leader(bandits, seed)

    def plans(jobs: "Jobs") -> "list[Jobs]":
        nulls = comparison.on_null_arms(jobs) if stops else {}
        return [jobs, plausible.jobs(jobs) if plausible else {}, nulls]

    rounds = sum(map(comparison.rounds_in, (calibrations, *plans(jobs))))
    with reporting(None, rounds) as report:
        if rate:
            jobs = comparison.with_calibrated_rules(jobs, calibrations, rate, report)
        results, drawn, nulls = comparison.averages_of(plans(jobs), report)
    ranked = comparison.ranking(results)
    _print_ranking(ranked)
    print_if_single(runs)
    spans = plausible.ranges(results, drawn, next(iter(ranked))) if plausible else {}
    if spans:
        _print_ranges(ranked, spans)
    more, bound = _report_designs(ranked, results, nulls, jobs, rate) if stops else {}, None
    if not stops:
        bound = comparison.applicable_bound(list(policies.values()), bandits.groups, horizon)
    if bound is not None:
        reached = bound * math.log(horizon)
        click.echo(f"Asymptotic lower bound: {bound:.5g} log T = {reached:.5g}.")
    files = _files(results, ranked, spans, more, bound, f"{setting}\n{schedule}".strip())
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


def _print_controls(bandits: "Bandits", jobs: "Jobs") -> None:
    """A trial knows its control by number, which a table does not show."""
    from .comparison import trial_of

    trials = filter(None, (trial_of(own[0]) for own in jobs.values()))
    for number in sorted({trial.control for trial in trials if trial.control is not None}):
        if bandits.instances == 1 and (name := bandits.groups[0].arm_names[0][number]) != str(
            number
        ):
            click.echo(f"The control, arm {number}, is {name!r}.")


def _print_leader(bandits: "Bandits", seed: int) -> None:
    from ..arms.gaps import exact_means
    from .ranges import leaders_chance

    (group, *_), chance = bandits.groups, leaders_chance(bandits.groups, seed)
    leader = "an instance's leader is on average"
    if bandits.instances == 1:
        leader = f"its leader, {group.arm_names[0][exact_means(group.arms).argmax()]!r}, is"
    shown = "above 99%" if chance > 0.99 else f"{chance:.0%}"
    click.echo(f"The table is only a sample: {leader} truly the best with probability {shown}.")


def _print_ranking(ranked: "Ranking") -> None:
    first = next(iter(ranked.values()))
    names = [name for name in _HEADINGS if name in first]
    places = decimals_for(*zip(*(figures["regret"] for figures in ranked.values()), strict=True))
    rows = [
        [text, *(f"{value:.{places}f}" for name in names for value in figures[name])]
        for text, figures in ranked.items()
    ]
    rows[0][-2:] = "", ""
    header = [x for name in names for x in (_HEADINGS[name], "stderr")]
    click.echo()
    print_table(["policy", *header[:-1], "paired stderr"], rows)
    click.echo()
    if "regret_if_shipped" in first:
        click.echo(
            "Regret ends at the stop. The ranks are by regret if shipped, where the arm that is "
            "named then plays on to the horizon.\n"
        )


def _print_ranges(ranked: "Ranking", spans: "Ranges") -> None:
    best, *others = ranked
    widths = [high - low for own in spans.values() for low, high in own.values()]
    places = decimals_for(widths, widths)
    rows = [
        [text, *(f"{low:z.{places}f} to {high:z.{places}f}" for low, high in spans[text].values())]
        for text in ranked
    ]
    rows[0][-1] = ""
    click.echo(
        "Those errors take the table as the truth. With its sampling error, 95% ranges are:\n"
    )
    print_table(["policy", *(_HEADINGS[name] for name in spans[best])], rows)
    click.echo()
    if unsure := [text for text in others if spans[text]["difference"].low <= 0]:
        click.echo(f"The table does not show that {best} saves anything on {', '.join(unsure)}.\n")


def _report_designs(
    ranked: "Ranking",
    results: "dict[str, Average]",
    nulls: "dict[str, Average]",
    jobs: "Jobs",
    rate: float | None,
) -> dict[str, Any]:
    """Print how long and how sure each policy is, and return its columns for summary.csv."""
    from ..numerics.estimates import Estimate
    from ..stopping.figures import columns
    from .comparison import judged, outcomes, trial_of

    found = {text: judged(figures, nulls.get(text)) for text, figures in ranked.items()}
    print_designs(list(found), list(found.values()))
    click.echo("Named the best is the share of all runs, stopped or not. It is not the power.")
    trials = {text: trial for text in ranked if (trial := trial_of(jobs[text][0]))}
    ends = {text: outcomes(results[text], trial) for text, trial in trials.items()}
    names = dict.fromkeys(name for own in ends.values() for name in own)
    if trials:
        _print_outcomes(ends, list(names))
    rules = {text: repr(jobs[text][0].rule) for text in ranked}
    if rate:
        click.echo(f"The rules, set on other runs for {100 * rate:g}% of false winners:")
        click.echo("\n".join(f"  {text}: {rule}" for text, rule in rules.items()))
    absent = dict.fromkeys(names, Estimate(math.nan, math.nan))
    return {
        text: columns(found[text] | absent | ends.get(text, {})) | {"rule": rules[text]}
        for text in ranked
    }


def _print_outcomes(ends: "Ranking", names: list[str]) -> None:
    def cell(mean: float, stderr: float) -> str:
        return f"{mean:.2%}" + f" ({stderr:.2%})" * (not math.isnan(stderr))

    rows = (
        [text, *(cell(*own[x]) if x in own else "" for x in names)] for text, own in ends.items()
    )
    click.echo()
    print_table(["trial's outcome", *(name.replace("_", " ") for name in names)], rows)
    click.echo(
        "\nA trial's false winner is an arm that beats the control, or with none is found superior."
    )


def _files(
    results: "dict[str, Average]",
    ranked: "Ranking",
    spans: "Ranges",
    more: dict[str, Any],
    bound: float | None,
    title: str,
) -> dict[str, bytes]:
    from ..plots.curves import comparison_figure
    from ..plots.stopping import design_figure
    from ..stopping.figures import columns

    def losses(text: str) -> dict[str, float]:
        found: dict[str, float] = {}
        for name in (name for name in _HEADINGS if name in ranked[text]):
            column = "above_best" if name == "difference" else name
            if name != "regret" and (spans or more):
                found |= columns({column: ranked[text][name]})
            if spans:
                found |= dict(
                    zip((f"{column}_low", f"{column}_high"), spans[text][name], strict=True)
                )
        return found

    summary = (  # it has the ends of the curves, so that the two files agree to the last digit
        {"policy": text, "regret": results[text].mean[-1], "stderr": results[text].stderr[-1]}
        | losses(text)
        | more.get(text, {})
        for text in ranked
    )
    curves = (
        {"policy": text, "t": t, "regret": mean, "stderr": stderr}
        for text in ranked
        for t, mean, stderr in zip(*results[text][:3], strict=True)
    )
    bars = {text: own["regret"] for text, own in spans.items()}
    return {
        "summary.csv": output.csv_bytes(summary),
        "curves.csv": output.csv_bytes(curves),
        # In the order typed, so that a policy keeps its colour from one figure to the next.
        "regret.png": output.figure_bytes(comparison_figure(results, bound, title, bars)),
    } | ({"stopping.png": output.figure_bytes(design_figure(results, title))} if more else {})
