"""What `compare --stop` adds: false winners, calibration, and the table of each design."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import click
import numpy as np

from ..arms.null import pooled
from ..engine.calibration import calibrated, calibrating
from ..engine.job import Job
from ..engine.progress import Progress
from ..numerics.estimates import Estimate
from ..stopping.figures import QUANTILE, mean_of
from .comparison import Average, Jobs, averages, require_few_runs
from .table import decimals_for, print_table

_FALSE_WINNERS = 500  # that a calibration meets, which sets its rate to within 4.5% of itself
_HEADINGS = {
    "stopped": "stopped",
    "correct": "named the best",
    "rounds_mean": "rounds played",
    "rounds_p90": "90th percentile",
    "false_winners": "false winners",
}


def on_null_arms(jobs: Jobs) -> Jobs:
    """Of the instances that have several arms, since a single arm is never a false winner."""
    nulls: Jobs = {}
    for name, each in jobs.items():
        for job in (job for job in each if job.arms.n_arms > 1):
            nulls.setdefault(name, []).append(dataclasses.replace(job, arms=pooled(job.arms)))
    return nulls


def calibrations(jobs: Jobs, rate: float) -> Jobs:
    """On other rewards than any seed's, so that the rate which is then reported is a fresh one."""
    if not (nulls := on_null_arms(jobs)):
        raise ValueError("--false-winners needs at least two arms")
    instances = sum(math.prod(job.shape) for job in next(iter(nulls.values())))

    def of(job: Job) -> Job:
        runs = max(job.runs, math.ceil(_FALSE_WINNERS / rate / instances))
        key = ~job.key[0], job.key[1]
        return calibrating(dataclasses.replace(job, runs=runs, key=key), rate)

    planned = {name: list(map(of, each)) for name, each in nulls.items()}
    require_few_runs(sum(job.size for each in planned.values() for job in each))
    return planned


def with_calibrated_rules(jobs: Jobs, planned: Jobs, rate: float, progress: Progress) -> Jobs:
    """Each policy gets one rule, which meets the rate on average over the instances."""

    def fitted(name: str, null: Average) -> list[Job]:
        rule: Any = jobs[name][0].rule
        try:
            rule = calibrated(rule, null.largest.ravel(), rate)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
        return [dataclasses.replace(job, rule=rule) for job in jobs[name]]

    return {name: fitted(name, null) for name, null in averages(planned, progress).items()}


def judged(summary: Mapping[str, Estimate], null: Average | None) -> dict[str, Estimate]:
    found = {name: summary[name] for name in _HEADINGS if name in summary}
    found["rounds_p90"] = Estimate(int(found["rounds_p90"].mean), found["rounds_p90"].stderr)
    return found | {"false_winners": mean_of(null.stopped) if null else Estimate(0.0, 0.0)}


def print_designs(labels: Sequence[str], designs: Sequence[Mapping[str, Estimate]]) -> None:
    def cell(name: str, design: Mapping[str, Estimate]) -> str:
        mean, stderr = design[name]
        if name == "rounds_p90" and design["stopped"].mean < QUANTILE:
            return "the horizon"
        is_share = not name.startswith("rounds")
        form = ".2%" if is_share else f",.{min(decimals_for([mean], [stderr]), 1)}f"
        return f"{mean:{form}}" + f" ({stderr:{form}})" * (not np.isnan(stderr))

    names = list(designs[0])
    rows = ([x, *(cell(name, d) for name in names)] for x, d in zip(labels, designs, strict=True))
    print_table(["policy", *(_HEADINGS[name] for name in names)], rows)
    click.echo("\nStandard errors are in brackets.")
    if "false_winners" in names:
        click.echo("False winners are the runs that stop when every arm is the even mix of all.")
    if any(design["stopped"].mean < 1 for design in designs):
        click.echo(
            "Some runs reached the horizon without stopping. They count with the rounds that they "
            "played, which are no stopping times."
        )
