"""Printing tables."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

from ..files.markup import Number

if TYPE_CHECKING:
    import pandas as pd

    from ..analysis.columns import PolicyColumns
    from ..numerics.estimates import Estimate

_HEADINGS = {
    "stopped": "stopped",
    "correct": "named the best",
    "rounds_mean": "rounds played",
    "rounds_p90": "90th percentile",
    "false_winners": "false winners",
}

_MARKS = {  # a mean with its error, and that figure in plain and in bold type
    "markdown": ("{} ± {}", "{}", "**{}**"),
    "latex": (r"{} \pm {}", "${}$", r"$\mathbf{{{}}}$"),
}
LEADERS = "* is the least in its row, or one that a paired test at 5% cannot tell from it."


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """The first column is aligned to the left, and the others to the right."""
    lines = [[" ".join(cell.split()) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for first, *rest in lines:
        cells = [first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]
        click.echo("  ".join(cells).rstrip())


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def decimals_for(values: Iterable[float], stderrs: Iterable[float]) -> int:
    """Enough decimals for two digits of the least standard error, or else four of any value."""
    return max(0, _place(values, stderrs))


def _place(values: Iterable[float], stderrs: Iterable[float]) -> int:
    values = [abs(value) for value in values if 0 < abs(value) < math.inf]
    least = min(values, default=1)
    error = min((stderr for stderr in stderrs if stderr > least * 1e-6), default=least / 100)
    return 1 - math.floor(math.log10(error))


def rounded(table: "pd.DataFrame") -> list[list[str]]:
    """A summary's rows as text. Each figure keeps two digits of its error, the next column."""
    errors = [
        n for n, name in enumerate(table) if name in ("stderr", f"{table.columns[n - 1]}_stderr")
    ]
    rows = []
    for values in table.itertuples(index=False):
        row = [_cell(value, ".7g") for value in values]
        for n in errors:
            row[n - 1 : n + 1] = _with_error(*values[n - 1 : n + 1])
        rows.append(row)
    return rows


def _with_error(value: float, error: float) -> list[str]:
    place = _place([value], [error]) if value or error > 0 else 0
    return [_cell(round(x, place), f"z.{max(place, 0)}f") for x in (value, error)]


def in_columns(table: "PolicyColumns", form: str) -> tuple[list[str], list[list[str]]]:
    """The header and the rows. A format that has no bold type puts a star first instead."""
    paired, plain, bold = _MARKS.get(form, ("{} ± {}", "{}", "*{}"))

    def figure(mean: float, stderr: float, leads: bool) -> str:
        value, error = _with_error(mean, stderr)
        text = paired.format(value, error) if error else value
        return Number(text and (bold if leads else plain).format(text))

    figures = zip(*(x.tolist() for x in (table.mean, table.stderr, table.leads)), strict=True)
    labels = zip(*(table.rows[name].tolist() for name in table.rows), strict=True)
    rows = [
        [*(_cell(value, ".7g") for value in next(labels, ())), *map(figure, *row)]
        for row in figures
    ]
    return [*table.rows, *table.policies], rows


def _cell(value: Any, form: str) -> str:
    if isinstance(value, str):
        return value
    return Number(
        "" if math.isnan(value) else format(value, form if isinstance(value, float) else "")
    )


def print_designs(labels: Sequence[str], designs: Sequence[Mapping[str, "Estimate"]]) -> None:
    """The figures of a stopping rule, with a row for each label."""
    from ..stopping.figures import QUANTILE

    def cell(name: str, design: Mapping[str, "Estimate"]) -> str:
        mean, stderr = design[name]
        if name == "rounds_p90" and design["stopped"].mean < QUANTILE:
            return "the horizon"
        is_share = not name.startswith("rounds")
        form = ".2%" if is_share else f",.{min(decimals_for([mean], [stderr]), 1)}f"
        return f"{mean:{form}}" + f" ({stderr:{form}})" * (not math.isnan(stderr))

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
