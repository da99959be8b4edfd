"""`jaxbandits table` and `jaxbandits plot`, which show a stored sweep."""

import functools
import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .inputs import import_option
from .outputs import SweepFigure, outputs_in
from .table import LEADERS, in_columns, print_table, rounded

if TYPE_CHECKING:
    import xarray as xr

_KINDS = {
    "time": "regret_over_time",
    "against": "regret_against",
    "heat": "heat_map",
    "final": "final_regret",
    "pulls": "pulls_by_arm",
}

folder_argument = click.argument(
    "folder", type=click.Path(exists=True, file_okay=False, path_type=Path)
)
select_option = click.option(
    "--select", metavar="AXIS=VALUE", multiple=True, help="Keep one value of an axis."
)
average_option = click.option(
    "--average", metavar="AXIS", multiple=True, help="Average over an axis."
)
optimum_option = click.option(
    "--optimum",
    is_flag=True,
    default=None,
    help="Show the least regret of any policy, for an average over instances from a Beta prior.",
)
math_option = click.option(
    "--math", is_flag=True, help="Set what labels hold between dollar signs as mathematics."
)


@click.command()
@folder_argument
@select_option
@average_option
@click.option(
    "--against",
    metavar="POLICY",
    help='Add the paired difference from a policy, such as UCB or "UCB, alpha=0.5".',
)
@click.option(
    "--columns",
    type=click.Choice(["policy"]),
    help="Give each policy a column of mean ± error, with the best of each row in bold.",
)
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "csv", "markdown", "latex"], case_sensitive=False),
    default="text",
    show_default=True,
)
@optimum_option
@math_option
@import_option
def table(
    folder: Path,
    select: Sequence[str],
    average: Sequence[str],
    against: str | None,
    columns: str | None,
    form: str,
    optimum: bool | None,
    math: bool,
    imports: Sequence[Path],
) -> None:
    """Print the final regret of the sweep in FOLDER.

    Each figure is rounded to two digits of its standard error. Averaged over instances from a
    prior, it is the Bayesian regret, and its error covers the draw of the instances.
    """
    if math and form not in ("markdown", "latex"):
        raise click.UsageError("--math goes with --format markdown or latex")
    if columns and against is not None:
        raise click.UsageError("--columns tests against each row's best, so takes no --against")
    from ..analysis.columns import by_policy
    from ..analysis.summaries import summarize
    from ..files import markup
    from ..files.output import csv_bytes
    from ..files.user_code import import_classes

    import_classes(imports)
    if columns:
        header, rows = in_columns(by_policy(_loaded(folder, select), average, bool(optimum)), form)
    else:
        found = summarize(_loaded(folder, select), average, against, optimum=bool(optimum))
        header, rows = list(found), rounded(found)
    if form == "text":
        print_table(header, rows)
        click.echo(f"\n{LEADERS}\n" * bool(columns), nl=False)
    elif form == "csv":
        click.echo(csv_bytes(dict(zip(header, row, strict=True)) for row in rows), nl=False)
    else:  # as bytes, so that the file is UTF-8 whatever the console's encoding
        click.echo(getattr(markup, form)(header, rows, math).encode())


@click.command()
@folder_argument
@click.option(
    "--kind",
    type=click.Choice(list(_KINDS)),
    help="Regret over time, against --x, as a heat map over --x and --y, its final distribution, "
    "or pulls by arm.  [default: the one that --x and --y imply, or else an overview]",
)
@click.option("--x", metavar="AXIS", help="The horizontal axis.")
@click.option("--y", metavar="AXIS", help="The vertical axis of a heat map.")
@select_option
@average_option
@click.option("--log-x/--linear-x", default=None, help="The scale of the horizontal axis.")
@click.option("--log-y/--linear-y", default=None, help="The scale of the vertical axis.")
@click.option("--log/--linear", default=None, help="The scale of the rounds, of --x or of pulls.")
@click.option(
    "--lower-bound",
    metavar="MODEL",
    help='Draw c log t, for a model such as Bernoulli or "Gaussian(std=2)", or for a number c.',
)
@click.option(
    "--ranked", is_flag=True, default=None, help="Show pulls by the arm's rank, best first."
)
@optimum_option
@math_option
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A .png, .pdf or .svg file.  [default: FOLDER/KIND.png]",
)
@import_option
def plot(
    folder: Path,
    kind: str | None,
    x: str | None,
    y: str | None,
    select: Sequence[str],
    average: Sequence[str],
    out: Path | None,
    imports: Sequence[Path],
    **looks: Any,
) -> None:
    """Draw the results of the sweep in FOLDER."""
    looks = {name: value for name, value in looks.items() if value is not None}
    if kind is None and (x or y or select or average or looks.keys() - {"math"}):
        kind = "heat" if y else "against" if x else "pulls" if "ranked" in looks else "time"
    axes = {"against": [x], "heat": [x, y]}.get(kind or "", [])
    if [bool(x), bool(y)] != [len(axes) > 0, len(axes) > 1]:
        needs = ("neither --x nor --y", "--x and no --y", "both --x and --y")[len(axes)]
        raise click.UsageError(f"--kind {kind} takes {needs}")
    out = out or folder / f"{kind or 'regret'}.png"
    if (form := out.suffix.lower()[1:]) not in ("png", "pdf", "svg"):
        raise click.UsageError(f"--out takes a .png, .pdf or .svg file, not {out}")
    from ..files.output import figure_bytes
    from ..files.user_code import import_classes
    from ..plots import sweeps

    draw = getattr(sweeps, _KINDS[kind] if kind else "overview")
    if strangers := [name for name in looks if name not in inspect.signature(draw).parameters]:
        raise click.UsageError(f"--kind {kind} takes no --{strangers[0].replace('_', '-')}")
    figure = SweepFigure(outputs_in(out.parent), out.name)
    classes = import_classes(imports)
    if "lower_bound" in looks:
        looks["lower_bound"] = _bound(looks["lower_bound"], classes)
    ax = draw(_loaded(folder, select), *axes, **looks, **({"average": average} if kind else {}))
    figure.write(figure_bytes(ax.figure, form))
    click.echo(f"Wrote {out}")


def _bound(text: str, classes: Any) -> Any:
    from ..files.names import Names
    from ..models import Model

    try:
        return float(text)
    except ValueError:
        return Names(classes).parse(text, Model)


def _loaded(folder: Path, select: Sequence[str]) -> "xr.Dataset":
    from ..sweeps.api import load

    return functools.reduce(_selected, select, load(folder))


def _selected(results: "xr.Dataset", choice: str) -> "xr.Dataset":
    """Numbers match to the digits that a table prints."""
    import numpy as np
    import pandas as pd

    from ..sweeps.dataset import cell_table

    name, _, text = choice.partition("=")
    if name not in (axes := list(cell_table(results))):
        raise ValueError(f"--select takes AXIS=VALUE, not {choice!r}; found {', '.join(axes)}")
    values = np.atleast_1d(results[name].values)
    if values.dtype.kind in "iuf":
        error = np.abs(values - pd.to_numeric(text, errors="coerce"))
        matches = (error <= 1e-6 * np.abs(values)) & (error == np.fmin.reduce(error))
    else:
        matches = values == text
    if not matches.any():
        found = ", ".join(map(str, pd.Series(values).dropna().unique()[:20]))
        raise ValueError(f"--select: {name} has no value {text!r}; found {found}")
    chosen = np.flatnonzero(matches)
    return results.isel(
        {dim: chosen if dim == "variant" else chosen[0] for dim in results[name].dims}
    )
