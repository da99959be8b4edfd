"""Printing tables."""

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import click

from ..files.markup import Number

if TYPE_CHECKING:
    import pandas as pd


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
            value, error = values[n - 1 : n + 1]
            place = _place([value], [error]) if value or error > 0 else 0
            row[n - 1 : n + 1] = (
                _cell(round(x, place), f"z.{max(place, 0)}f") for x in (value, error)
            )
        rows.append(row)
    return rows


def _cell(value: Any, form: str) -> str:
    if isinstance(value, str):
        return value
    return Number(
        "" if math.isnan(value) else format(value, form if isinstance(value, float) else "")
    )
