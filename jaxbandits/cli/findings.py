"""What `compare` prints and writes."""

import math
from typing import Any

import click

from ..arms.gaps import exact_means
from ..files import output
from ..numerics.estimates import Estimate
from ..stopping.figures import columns
from .bandits import Bandits
from .comparison import Average, Jobs, Ranking, judged, outcomes, trial_of
from .ranges import Range, leaders_chance
from .table import decimals_for, print_designs, print_table

Ranges = dict[str, dict[str, Range]]

_HEADINGS = {"regret": "regret", "regret_if_shipped": "if shipped", "difference": "above best"}


def print_controls(bandits: Bandits, jobs: Jobs) -> None:
    """A trial knows its control by number, which a table does not show."""
    trials = filter(None, (trial_of(own[0]) for own in jobs.values()))
    names = bandits.groups[0].arm_names[0]
    for number in sorted({trial.control for trial in trials if trial.control is not None}):
        if bandits.instances == 1 and (name := names[number]) != str(number):
            click.echo(f"The control, arm {number}, is {name!r}.")


def print_leader(bandits: Bandits, seed: int) -> None:
    (group, *_), chance = bandits.groups, leaders_chance(bandits.groups, seed)
    leader = "an instance's leader is on average"
    if bandits.instances == 1:
        leader = f"its leader, {group.arm_names[0][exact_means(group.arms).argmax()]!r}, is"
    shown = "above 99%" if chance > 0.99 else f"{chance:.0%}"
    click.echo(f"The table is only a sample: {leader} truly the best with probability {shown}.")


def print_ranking(ranked: Ranking) -> None:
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


def print_ranges(ranked: Ranking, spans: Ranges) -> None:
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
        click.echo(f"The table does not show that {best} does better than {', '.join(unsure)}.\n")


def report_designs(
    ranked: Ranking,
    results: dict[str, Average],
    nulls: dict[str, Average],
    jobs: Jobs,
    rate: float | None,
) -> dict[str, Any]:
    """Print how long and how sure each policy is, and return its columns for summary.csv."""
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


def _print_outcomes(ends: Ranking, names: list[str]) -> None:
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


def files(
    results: dict[str, Average],
    ranked: Ranking,
    spans: Ranges,
    more: dict[str, Any],
    bound: float | None,
    title: str,
) -> dict[str, bytes]:
    from ..plots.curves import comparison_figure  # which is slow to import
    from ..plots.stopping import design_figure

    def losses(text: str) -> dict[str, float]:
        found: dict[str, float] = {}
        for name in (name for name in _HEADINGS if name in ranked[text]):
            column = "above_best" if name == "difference" else name
            if name != "regret" and (spans or more):
                found |= columns({column: ranked[text][name]})
            if spans:
                found[f"{column}_low"], found[f"{column}_high"] = spans[text][name]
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
