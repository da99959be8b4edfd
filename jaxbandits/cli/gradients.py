"""`jaxbandits sensitivity` and `jaxbandits tune`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .inputs import (
    Count,
    arms_options,
    engine_option,
    feedback_options,
    horizon_option,
    out_option,
    seed_option,
)
from .outputs import claim
from .startup import devices_in_use
from .table import decimals_for, print_table

if TYPE_CHECKING:
    from ..engine.loop.feedback import Feedback
    from ..gradients.sensitivities import Row
    from ..policies.base import Policy
    from .bandits import Bandits

_RUNS = 10_000  # over all instances

policy_option = click.option(
    "--policy",
    "texts",
    multiple=True,
    metavar="TEXT",
    help='A policy, such as UCB or "SoftElim(0.5)". Repeat it for more.  [default: UCB]',
)
smoothing_option = click.option(
    "--smoothing",
    type=click.FloatRange(1e-4, 2),
    default=0.1,
    show_default=True,
    help="The relative width of the noise that smooths a deterministic policy's parameters.",
)


@click.command()
@arms_options
@policy_option
@horizon_option(1000)
@click.option(
    "--runs", type=Count(), help=f"Runs on each instance.  [default: about {_RUNS:,} in all]"
)
@feedback_options
@smoothing_option
@click.option(
    "--estimator",
    type=click.Choice(["auto", "paired"]),
    default="auto",
    show_default=True,
    help="paired moves each number both ways by --smoothing: less noise at long horizons.",
)
@seed_option
@engine_option
@out_option
def sensitivity(
    bandits: "Bandits",
    texts: tuple[str, ...],
    horizon: int,
    runs: int | None,
    feedback: "Feedback | None",
    smoothing: float,
    estimator: str,
    seed: int,
    engine: str | None,
    out: Path,
) -> None:
    """Show how regret changes with each parameter.

    The gradients are by the parameters of the policy and of the arms, of the regret averaged over
    the instances. It writes summary.csv and sensitivity.png.
    """
    from ..files.output import csv_bytes, figure_bytes
    from ..gradients.sensitivities import table
    from ..plots.gradients import sensitivities
    from .notices import print_feedback, print_if_single

    policies = bandits.policies(texts, ["UCB"])
    outputs = claim(out, ["summary.csv", "sensitivity.png"])
    runs = runs or max(10, math.ceil(_RUNS / bandits.instances))
    click.echo(f"Device: {devices_in_use()}.")
    schedule = print_feedback(feedback)
    bandits.announce()
    settings = {
        "horizon": horizon,
        "runs": runs,
        "smoothing": smoothing,
        "estimator": estimator,
        "engine": engine or "auto",
        "feedback": feedback,
    }
    records, found, freedoms = [], {}, {}
    for text, policy in policies.items():
        regret, stderr, found[text], freedoms[text] = _over_groups(policy, bandits, seed, settings)
        click.echo(f"{text}: {table(regret, stderr, found[text], smoothing)}\n")
        records += [
            {"policy": text, "regret": regret, "regret_stderr": stderr, **row._asdict()}
            for row in found[text]
        ]
    print_if_single(runs)
    figure = figure_bytes(sensitivities(found, freedoms, schedule))
    outputs.write({"summary.csv": csv_bytes(records), "sensitivity.png": figure})
    click.echo(f"Wrote summary.csv and sensitivity.png to {out}")


def _over_groups(
    policy: "Policy", bandits: "Bandits", seed: int, settings: Any
) -> "tuple[float, float, list[Row], list[int]]":
    """The regret over all instances, its standard error, the rows, and their degrees of freedom."""
    import numpy as np

    from ..gradients.estimators import PAIRED, SCORE
    from ..gradients.sensitivities import sensitivity
    from ..numerics.estimates import Estimate
    from .bandits import arm_labels

    regrets, of_arms = [], []
    of_policy: dict[str, list[Row]] = {}
    for number, group in enumerate(bandits.groups):
        found = sensitivity(
            policy, group.arms, key=number * 2**32 + seed, progress=None, **settings
        )
        share = len(group.names) / bandits.instances
        regrets.append(Estimate(share * float(found.regret), share * float(found.stderr)))
        labels, rates = arm_labels(group), np.asarray(bandits.given[number].arms.means).flat
        for row in found.rows():
            row = row._replace(gradient=share * row.gradient, stderr=share * row.stderr)
            if row.parameter.startswith("arms."):
                if bandits.minimize and group.arms.are_coins:  # it was played as 1 - p
                    row = row._replace(value=float(str(next(rates))), gradient=-row.gradient)
                label, instances = labels.get(row.parameter, (row.parameter, 1))
                of_arms.append((row._replace(parameter=label), instances))
            else:
                of_policy.setdefault(row.parameter, []).append(row)
    rows = [*((_added(shares), bandits.instances) for shares in of_policy.values()), *of_arms]
    runs = settings["runs"]
    pairs = max(min(runs, 2), runs // 2)  # the samples of the estimators that take differences
    freedoms = [n * ((runs if row.estimator in (SCORE, PAIRED) else pairs) - 1) for row, n in rows]
    return *Estimate.total(regrets), [row for row, _ in rows], freedoms


def _added(rows: "list[Row]") -> "Row":
    """One parameter's independent shares. A note stands if it explains a NaN or holds for all."""
    from ..numerics.estimates import Estimate

    notes = [row.note for row in rows if math.isnan(row.gradient) or all(r.note for r in rows)]
    gradient, stderr = Estimate.total([Estimate(row.gradient, row.stderr) for row in rows])
    name, note = rows[0].parameter.replace("policy.", ""), notes[0] if notes else ""
    return rows[0]._replace(parameter=name, gradient=gradient, stderr=stderr, note=note)


@click.command()
@arms_options
@policy_option
@click.option(
    "--parameter",
    "names",
    multiple=True,
    metavar="NAME",
    help="A parameter to tune. Repeat it for more.  [default: all but the assumptions]",
)
@horizon_option(1000)
@click.option("--steps", type=Count(), default=100, show_default=True, help="Steps of descent.")
@click.option(
    "--runs", type=Count(), help="Runs on each instance in a step.  [default: about 1,000 in all]"
)
@feedback_options
@smoothing_option
@seed_option
@engine_option
@out_option
def tune(
    bandits: "Bandits",
    texts: tuple[str, ...],
    names: tuple[str, ...],
    horizon: int,
    steps: int,
    runs: int | None,
    feedback: "Feedback | None",
    smoothing: float,
    seed: int,
    engine: str | None,
    out: Path,
) -> None:
    """Find the parameters with the least regret.

    It descends the regret averaged over the instances, from each policy as typed, and judges the
    result on fresh runs. It writes summary.csv and tuning.png.
    """
    from ..files.output import csv_bytes, figure_bytes
    from ..gradients import tuning
    from ..plots.gradients import descents
    from .notices import print_feedback

    policies, parameters = bandits.policies(texts, ["UCB"]), names or None
    outputs = claim(out, ["summary.csv", "tuning.png"])
    for policy in policies.values():  # refuse a later policy before any work on the first
        tuning.chosen_paths(policy, parameters)
    click.echo(f"Device: {devices_in_use()}.")
    schedule = print_feedback(feedback)
    bandits.announce()
    settings: Any = {"horizon": horizon, "steps": steps, "runs": runs, "smoothing": smoothing}
    settings |= {"engine": engine or "auto", "feedback": feedback}
    arms = [group.arms for group in bandits.groups]
    tuned = {
        text: tuning.tune(policy, arms, key=seed, parameters=parameters, **settings)
        for text, policy in policies.items()
    }
    columns = ("regret", "stderr", "initial_regret", "initial_stderr")
    figures = {text: [float(getattr(tuned[text], name)) for name in columns] for text in tuned}
    records = [
        {"policy": text, "tuned": repr(tuned[text].policy), **dict(zip(columns, row, strict=True))}
        for text, row in figures.items()
    ]
    decimals = decimals_for(*([row[i] for row in figures.values()] for i in (0, 1)))
    print_table(
        ("policy", "tuned", "regret", "stderr", "before", "stderr"),
        (
            (text, repr(tuned[text].policy), *(f"{number:.{decimals}f}" for number in row))
            for text, row in figures.items()
        ),
    )
    figure = figure_bytes(descents(tuned, schedule))
    outputs.write({"summary.csv": csv_bytes(records), "tuning.png": figure})
    click.echo(f"Wrote summary.csv and tuning.png to {out}")
