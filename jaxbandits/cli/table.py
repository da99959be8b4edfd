"""Printing tables."""

import math
from collections.abc import Iterable, Sequence

import click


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
    values = [abs(value) for value in values if 0 < abs(value) < math.inf]
    least = min(values, default=1)
    error = min((stderr for stderr in stderrs if stderr > least * 1e-6), default=least / 100)
    return max(0, 1 - math.floor(math.log10(error)))
