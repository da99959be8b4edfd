"""Arms from a table: one observation a row, successes and trials, or one column an arm."""

import decimal
import re
import unicodedata
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ..arms.base import Arms
from ..arms.discrete import Bernoulli
from ..arms.empirical import Empirical
from .delimited import Column, read_columns
from .groups import InstanceGroup
from .numerals import read_numbers
from .sources import read_lines
from .totals import totals, wide_totals

Rows = dict[str, dict[str, list[int]]]
"""The rows of each arm of each instance, in the order that they first appear."""

_ALIKE = str.maketrans("‘’“”‐–—−", "''\"\"----", "\u200c\u200d\ufe0f")
_TOTAL = re.compile(r"((grand )?totals?|sum):?", re.IGNORECASE)
_IF_REAL = "delete it and any like it, or give --no-totals if it is real"


def read_instances(
    path: str | Path,
    *,
    arm: str | None = None,
    reward: str | None = None,
    successes: str | None = None,
    trials: str | None = None,
    instance: str | None = None,
    wide: bool = False,
    missing: str | None = None,
    no_totals: bool = False,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> list[InstanceGroup]:
    """A table's instances, in one group for each number of arms, fewest first.

    Counts, and rewards that are all 0 or 1, give `Bernoulli` arms. Other rewards give `Empirical`
    ones. Rows of counts for the same arm are added up. If `wide`, `arm` may list the arms' columns.
    """
    measured = [name for name in (reward, successes, trials) if name is not None]
    if wide and measured:
        raise ValueError("--wide takes no --reward, --successes or --trials: each cell is a reward")
    if not wide and arm is None:
        raise ValueError("give --arm, the column that names each row's arm, or else --wide")
    if not wide and len(measured) != (2 if reward is None else 1):
        raise ValueError("a table needs either --reward, or both --successes and --trials")
    if missing not in (None, "zero", "skip"):
        raise ValueError(f"--missing must be zero or skip, not {missing!r}")
    names = [instance] * (instance is not None) + (arm.split(",") if wide and arm else [arm])
    named, unlisted = [name for name in names + measured if name is not None], wide and not arm
    try:
        lines = read_lines(path, encoding)
        columns = read_columns(lines, named, sep, unlisted, empty_rows=wide and missing == "zero")
        if len({column.name for column in columns[: len(named)]}) < len(named):
            raise ValueError(f"each option needs its own column, not {', '.join(named)}")
        instances = columns.pop(0) if instance is not None else None
        if wide:
            instances, arms, values = _stacked(instances, columns, decimal, missing, unlisted)
        else:
            arms, counts = columns.pop(0), reward is None
            values = np.stack([read_numbers(c, decimal, missing, counts) for c in columns], -1)
        rows = _rows_by_label(arms, instances)
        absent, values = np.isnan(values), np.nan_to_num(values)
        if not no_totals:
            (_check_wide_totals if wide else _check_totals)(rows, values, arms)
        used = ~absent.any(axis=1) | (missing == "zero")
        if trials is None:
            law = _observed(values[:, 0], used, absent[:, 0], arms)
        else:
            law = _counted(values, used, *columns)
        return _grouped(rows, *law, np.array(arms.lines), absent)
    except ValueError as error:
        raise ValueError(f"{'standard input' if path == '-' else path}: {error}") from None


def _stacked(
    instances: Column | None, columns: list[Column], mark: Any, missing: Any, unlisted: bool
) -> tuple[Column | None, Column, np.ndarray]:
    """The instance, arm and reward of each cell of a wide table, column after column."""
    columns = [column for column in columns if column.name or any(column.cells)]
    titles, values = [column.name for column in columns], []
    if len(titles) < 2 or "" in titles or len(set(titles)) < len(titles):
        found = f"not {', '.join(map(repr, titles)):.200}"
        raise ValueError(f"--wide needs a header with a name of its own for each arm, {found}")
    if unlisted and not any(map(str.isalpha, "".join(titles))):
        warnings.warn(f"{', '.join(titles):.200} are read as the arms' names", stacklevel=3)
    advice = "; if that column is no arm, list those that are, as in --arm 'A,B'" * unlisted
    for column in columns:
        try:
            values.append(read_numbers(column, mark, missing))
        except ValueError as error:
            raise ValueError(f"{error}{advice}") from None
        if unlisted and len(column.cells) > 4 and (np.diff(values[-1]) == 1).all():
            raise column.error(0, f"it seems to number the rows{advice}")
    cells = [column.name for column in columns for _ in column.cells]
    arms = Column("header", cells, columns[0].lines * len(columns), columns[0].sep)
    if instances:
        instances = instances._replace(cells=instances.cells * len(columns), lines=arms.lines)
    return instances, arms, np.concatenate(values)[:, None]


def _rows_by_label(arm: Column, instance: Column | None) -> Rows:
    rows: Rows = {}
    for row, name in enumerate(arm.cells):
        arms = rows.setdefault(instance.cells[row] if instance else "", {})
        arms.setdefault(name, []).append(row)
    if instance:
        _check_labels(instance, {name: next(iter(arms.values())) for name, arms in rows.items()})
    for arms in rows.values():
        _check_labels(arm, arms)
    return rows


def _check_labels(column: Column, rows: dict[str, list[int]]) -> None:
    spellings: dict[Any, str] = {}
    for name, (first, *_) in rows.items():
        if not name:
            raise column.error(
                first, "expected a name, but the cell is empty; is it a total or a note?"
            )
        plain: Any = unicodedata.normalize("NFKC", name).translate(_ALIKE).casefold().rstrip(".")
        if re.fullmatch(r"-?\d+([.,]\d+)?", plain):
            plain = decimal.Decimal(plain.replace(",", "."))
        if (other := spellings.setdefault(plain, name)) != name:
            raise column.error(
                first,
                f"{name!r} and {other!r} differ only in letter case, width, punctuation or zeros; "
                "spell them alike if they are the same, and otherwise rename one",
            )


def _check_totals(rows: Rows, values: np.ndarray, arms: Column) -> None:
    for row in totals(rows, values):
        problem = f"{arms.cells[row]!r} sums up other rows, so it looks like totals and not an arm"
        raise arms.error(row, f"{problem}; {_IF_REAL}")
    if _TOTAL.fullmatch(name := arms.cells[-1]) and arms.cells.count(name) == 1:
        message = (
            f"line {arms.lines[-1]}: {name!r} is not the other rows' sum, and is read as an arm"
        )
        warnings.warn(message, stacklevel=3)


def _check_wide_totals(rows: Rows, values: np.ndarray, arms: Column) -> None:
    for columns in rows.values():
        cells = np.array(list(columns.values()))
        for column in wide_totals(values[cells, 0]):
            name = list(columns)[column]
            raise ValueError(f"column {name!r} sums up the others, like totals; {_IF_REAL}")
        for row in wide_totals(values[cells.T, 0]):
            line = arms.lines[cells[0, row]]
            raise ValueError(f"line {line} sums up the other rows, like totals; {_IF_REAL}")


Law = tuple[Callable[[Any], Arms], Callable[[list[int]], Any]]
"""An arm family, and what it takes for the arm with these rows."""


def _observed(rewards: np.ndarray, used: np.ndarray, absent: np.ndarray, arms: Column) -> Law:
    def sample(rows: list[int]) -> np.ndarray:
        if not used[rows].any() or (len(rows) == 1 and absent[rows[0]]):  # a footnote, perhaps
            raise arms.error(rows[0], f"every reward of {arms.cells[rows[0]]!r} is missing")
        return rewards[rows][used[rows]]

    if np.isin(rewards, (0, 1)).all():
        return Bernoulli, lambda rows: sample(rows).mean()
    return Empirical, sample


def _counted(counts: np.ndarray, used: np.ndarray, successes: Column, trials: Column) -> Law:
    wins, tries = counts.T * used
    if (wins > tries).any():
        row = int((wins > tries).argmax())
        raise successes.error(
            row, f"expected at most the {tries[row]:.0f} trials, not {wins[row]:.0f} successes"
        )

    def rate(rows: list[int]) -> float:
        if not (total := tries[rows].sum()):
            raise trials.error(rows[0], "expected at least 1 trial of this arm, not 0")
        return wins[rows].sum() / total

    return Bernoulli, rate


def _grouped(
    rows: Rows, family: Any, parameter: Any, lines: np.ndarray, absent: np.ndarray
) -> list[InstanceGroup]:
    names, by_size = list(rows), dict[int, list[int]]()
    for number, name in enumerate(names):
        by_size.setdefault(len(rows[name]), []).append(number)
    if names != [""] and 1 in by_size:  # most often a mistyped or missing name
        warnings.warn(
            f"{len(by_size[1]):,} of {len(rows):,} instances have a single arm, and so no regret; "
            f"the first is {names[by_size[1][0]]!r}",
            stacklevel=3,
        )

    def group(numbers: list[int]) -> InstanceGroup:
        own = {names[number]: rows[names[number]] for number in numbers}
        arms = family([list(map(parameter, arms.values())) for arms in own.values()])
        read = [row for arms in own.values() for rows in arms.values() for row in rows]
        sizes = len(np.unique(lines[read])), int(absent[read].sum())
        labels = tuple(own), tuple(map(tuple, own.values()))
        return InstanceGroup(arms, np.array(numbers), *labels, *sizes)

    return [group(by_size[size]) for size in sorted(by_size)]
