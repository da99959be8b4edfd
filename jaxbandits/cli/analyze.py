"""`jaxbandits analyze`."""

import csv
from pathlib import Path
from typing import Any

import click

from ..files import output
from . import inputs
from .outputs import outputs_in

FILES = ("verdict.txt", "arms.csv", "history.csv", "history.png")


@click.command()
@click.option(
    "--data",
    required=True,
    type=click.Path(exists=True, dir_okay=False, allow_dash=True),
    help="The log: CSV, Excel or Parquet, or - for standard input. It is never changed.",
)
@click.option(
    "--batch",
    metavar="COLUMN",
    help="The column of days, or other batches, between which the policy learnt.  "
    "[default: the log is one batch]",
)
@inputs.table_options(but="instance")
@click.option("--control", metavar="NAME", help="The arm to compare with.  [default: the first]")
@click.option(
    "--arms", metavar="A,B,...", help="All the arms in order, with any that the log lacks."
)
@click.option("--minimize", is_flag=True, help="A smaller outcome is better.")
@click.option(
    "--policy",
    metavar="TEXT",
    help="The policy that shared out the trials, such as RoundRobin or "
    '"Allocation(Thompson, floor=0.05)". Naming it gives a p-value.  [default: Thompson\'s shares]',
)
@click.option(
    "--model",
    metavar="TEXT",
    help='What is known of outcomes that are not 0 or 1, such as "Bounded(0, 500)".',
)
@click.option(
    "--delta",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.05,
    show_default=True,
    metavar="RATE",
    help="The chance that a range ever misses, or that a winner is ever wrong.",
)
@click.option(
    "--stop", metavar="TEXT", help='A rule to check after each batch, such as "ZTest(z=2.5)".'
)
@click.option("--horizon", type=inputs.Count(), help="The planned trials, if the policy reads it.")
@click.option(
    "--replays",
    type=inputs.Count(0),
    help="For the p-value. 0 leaves it out.  [default: 10000, unless they would take long]",
)
@click.option(
    "--seed", type=inputs.Count(0, 2**32 - 1), default=0, show_default=True, help="Of the replays."
)
@inputs.import_option
@inputs.out_option
def analyze(
    data: str, arms: str | None, seed: int, imports: Any, out: Path, **options: Any
) -> None:
    """From an experiment's log to a verdict and the next batch's shares.

    It writes verdict.txt, arms.csv, history.csv and history.png.

    \b
      jaxbandits analyze --data trial.csv --arm treatment --reward improved --policy RoundRobin
      jaxbandits analyze --data log.csv --arm headline --successes clicks --trials views \\
                         --batch day --control A --policy Thompson --out today
    """
    from ..files.names import Names
    from ..files.user_code import import_classes
    from ..logs import analyzing
    from ..models.base import Model
    from ..plots.logs import log_history
    from ..policies.base import Policy
    from ..stopping.base import Rule

    (outputs := outputs_in(out)).require_free(FILES)
    names = Names(import_classes(imports))
    for option, kind in {"policy": Policy, "model": Model, "stop": Rule}.items():
        options[option] = None if options[option] is None else names.parse(options[option], kind)
    listed = None if arms is None else next(csv.reader([arms], skipinitialspace=True), [])
    report = analyzing.analyze(data, arms=listed, key=seed, progress=None, **options)
    click.echo(f"{report}\n")
    tables = map(_csv_bytes, (report.arms.reset_index(), report.history))
    contents = f"{report}\n".encode(), *tables, output.figure_bytes(log_history(report))
    outputs.write(dict(zip(FILES, contents, strict=True)))
    click.echo(f"Wrote {', '.join(FILES)} in {click.format_filename(out)}.")


def _csv_bytes(table: Any) -> bytes:
    """A figure that is not known leaves its cell empty."""
    return output.csv_bytes(table.astype(object).where(table.notna(), None).to_dict("records"))
