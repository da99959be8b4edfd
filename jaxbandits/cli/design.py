"""`jaxbandits design`."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from .inputs import Count, engine_option, import_option, out_option
from .outputs import outputs_in
from .table import print_table

FILES = ("design.html", "characteristics.csv")


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@out_option
@import_option
@click.option("--runs", type=Count(), help="The trials of each scenario, in place of the file's.")
@click.option("--minimize", is_flag=True, help="A smaller outcome is better.")
@engine_option
def design(file: Path, out: Path, imports: Sequence[Path], **options: object) -> None:
    """Calibrate the trial that a TOML FILE describes, and report on its scenarios."""
    from ..analysis.characteristics import played, table_of
    from ..designs import wording
    from ..designs.file import read_design
    from ..designs.page import page
    from ..files.names import Names
    from ..files.output import csv_bytes
    from ..files.user_code import import_classes
    from ..simulation.calibration import calibrate

    given = {key: value for key, value in options.items() if value}
    plan = read_design(file, Names(import_classes(imports)), **given)
    (outputs := outputs_in(out, file)).require_free(FILES)
    if plan.rate is not None:
        null = plan.rewards[str(plan.null)]
        how: Any = plan.options | {"runs": plan.calibration_runs, "progress": None}
        found = calibrate(plan.played, null, rate=plan.rate, key=plan.seed, **how)
        plan = plan._replace(trial=dataclasses.replace(plan.trial, superiority=found.superiority))
    results = played(plan.jobs(), None)
    table = table_of(plan.trial, results, plan.names)
    table["bias"] *= -1 if plan.minimize else 1  # of the outcomes, and not of the rewards
    rows = table.astype(object).where(table.notna(), None).reset_index().to_dict("records")
    outputs.write(dict(zip(FILES, (page(plan, table, results), csv_bytes(rows)), strict=True)))

    click.echo("\n".join(wording.rules(plan)))
    click.echo(f"{wording.calibration(plan)}\n")
    print_table(["", *plan.outcomes], wording.overall(plan, table))
    click.echo(f"\nStandard errors are in brackets. Wrote {' and '.join(FILES)} in {out}")
