"""Arms from a table: one observation a row, successes and trials, or one column an arm."""

import csv
import decimal
import re
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..arms.discrete import Bernoulli
from ..arms.empirical import Empirical
from .columns import Column, drop_advice, like_a_value, listed, read_columns
from .groups import InstanceGroup
from .numerals import read_numbers
from .sources import Source, naming, read_headers
from .totals import TOTAL, labelled, summing, wide_totals

Rows = dict[str, dict[str, np.ndarray]]  # of each arm of each instance, in order of appearance
Laws = dict[str, dict[str, Any]]  # likewise, what the family takes for each arm
_ALIKE = str.maketrans("‘’“”‐–—−", "''\"\"----", "\u200c\u200d\ufe0f")
_MISSING = "give --missing zero if that means none, or --missing skip if it means not measured"
_LIST = "list the columns that are arms, as in --arm 'A,B'"
_IDENTIFIER = re.compile(
    r"(.*[\W_])?(id|index|timestamp)|.*(?-i:[a-z]I[dD])|#|unnamed: 0|(row|no|nr|num(ber)?|date|day"
    r"|week|month|year|time|round|user|visitor|customer|subject|patient|participant|session)\.?(id)?",
    re.IGNORECASE,
)


class Table(NamedTuple):
    """Checked rows. Those of a wide table are its cells, column after column."""

    labels: list[Column]  # of instances or batches, if there is one, and of arms
    columns: list[Column]  # that hold the values
    values: np.ndarray  # [rows, 1] of rewards or [rows, 2] of counts, with 0 where one is absent
    absent: np.ndarray  # likewise
    used: np.ndarray  # [rows]: whether it counts, as one that is skipped does not
    rows: Rows
    are_counts: bool


def read_instances(path: str | Path, **options: Any) -> list[InstanceGroup]:
    """A table's instances, in one group for each number of arms, fewest first.

    Counts, and rewards that are all 0 or 1, give `Bernoulli` arms. Other rewards give `Empirical`
    ones. Rows of counts for the same arm are added up. The options are those of `read_table`.
    """
    labels, columns, values, absent, used, rows, are_counts = read_table(path, **options)
    with naming(path):
        if are_counts:
            family, laws = Bernoulli, _rates(rows, values * used[:, None], columns[1])
        else:
            family, laws = _observed(rows, values[:, 0], used, absent, labels[-1])
        tries = used * (values[:, 1] if are_counts else 1)
        return _grouped(family, laws, rows, labels[-1].lines, absent, tries)


def read_table(
    path: Source,
    *,
    arm: str | None = None,
    reward: str | None = None,
    successes: str | None = None,
    trials: str | None = None,
    instance: str | None = None,
    batch: str | None = None,
    wide: bool = False,
    missing: str | None = None,
    no_totals: bool = False,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    drop: Sequence[str] = (),
    exact_names: bool = False,
) -> Table:
    """It takes an `instance` or a `batch`. If `wide`, `arm` may list the arms' columns."""
    measured = [name for name in (reward, successes, trials) if name is not None]
    if wide and measured:
        raise ValueError("--wide takes no --reward, --successes or --trials: each cell is a reward")
    if not wide and arm is None:
        raise ValueError("give --arm, the column that names each row's arm, or else --wide")
    if not wide and len(measured) != (2 if reward is None else 1):
        raise ValueError("a table needs either --reward, or both --successes and --trials")
    if missing not in (None, "zero", "skip"):
        raise ValueError(f"--missing must be zero or skip, not {missing!r}")
    if decimal not in (None, ".", ","):
        raise ValueError(f"--decimal must be '.' or ',', not {decimal!r}")
    keys = [name for name in (instance, batch, None if wide else arm) if name is not None]
    names = keys + (next(csv.reader((arm or "").splitlines()), []) if wide else measured)
    drop = [drop] if isinstance(drop, str) else drop
    first = int(batch is not None)  # of the labels that tell arms apart
    with naming(path):
        headers = read_headers(path, sep, encoding or "UTF-8", sheet)
        table, places, sep = read_columns(headers, names, drop, wide and missing == "zero")
        labels, columns = ([table[p] for p in part] for part in np.split(places, [len(keys)]))
        if wide:
            # R and pandas number the rows in a first column with no name.
            others = [c for p, c in enumerate(table) if p not in places and (p or c.name)]
            columns, values = _read_wide(columns, others, decimal, sep)
        else:
            values = read_numbers(columns, decimal, sep)
        idle = (trials is not None) & (values[:, -1:] == 0)  # no trials, so no successes to miss
        absent, values = np.isnan(values) & ~idle, np.nan_to_num(values)
        if not no_totals:
            _check_totals(table, labels, labels[first:], columns, values, wide)
        for row, place in () if missing else np.argwhere(absent):
            cell = repr(text) if (text := columns[place].text(row)) else "an empty cell"
            raise columns[place].error(row, f"expected a number, not {cell}; {_MISSING}")
        _check_filled(table, labels)
        if wide:
            kinds, lines = np.indices(values.T.shape).reshape(2, -1)
            titles = np.array([column.name for column in columns], object)
            header = Column("header", titles, titles, kinds, table[0].lines[lines])
            labels = [*(column.take(lines) for column in labels), header]
            values, absent = values.T.reshape(-1, 1), absent.T.reshape(-1, 1)
        rows = _rows(labels[first:])
        if not exact_names:
            _check_spelling(rows, labels[first:])
        used = ~absent.any(axis=1) | (missing == "zero")
        for row in np.flatnonzero(used & (values[:, 0] > values[:, -1])).tolist():
            problem = "expected at most the {1:.15g} trials, not {0:.15g} successes"
            raise columns[0].error(row, problem.format(*values[row]))
        return Table(labels, columns, values, absent, used, rows, trials is not None)


def _rows(labels: list[Column], kept: Any = slice(None)) -> Rows:
    """`labels` are the column of instances, if there is one, and that of arms."""
    numbers, rows = np.arange(len(labels[0].lines))[kept], defaultdict[str, Any](dict)
    # Cells that differ only in spaces share a name.
    keys = sum(pd.factorize(c.texts)[0][c.codes[kept]] << 32 * n for n, c in enumerate(labels))
    codes = pd.factorize(keys)[0]
    for own in np.split(numbers[codes.argsort(kind="stable")], np.bincount(codes).cumsum()[:-1]):
        rows[labels[0].text(own[0]) if labels[1:] else ""][labels[-1].text(own[0])] = own
    return rows


def _check_totals(
    table: list[Column],
    labels: list[Column],
    groups: list[Column],
    columns: list[Column],
    values: np.ndarray,
    wide: bool,
) -> None:
    """Sums are sought among the `groups`, which are the labels but for that of batches."""
    found = labelled(table, labels, counts=not wide and len(columns) == 2)
    if wide:
        for own in _rows(groups)[""].values() if groups else [np.arange(len(values))]:
            found[own] |= wide_totals(values[own])
        for column, sums in zip(columns, wide_totals(values.T), strict=True):
            if sums or re.fullmatch(TOTAL, column.name):
                way = "list the arms, as in --arm 'A,B', or give --no-totals if it is one"
                raise ValueError(f"column {column.name!r} looks like totals; {way}")
    elif not (sums := _sums(labels, groups, values)) and 0 < found.sum() < len(found):
        found[_sums(labels, groups, values, ~found)] = True  # the labelled ones may hide these
    else:
        found[sums] = True
    if rows := np.flatnonzero(found).tolist():
        lines = ", ".join([f"line {n}" for n in table[0].lines[rows[:200]]])
        names = listed(dict.fromkeys((labels or table[:1])[-1].text(row) for row in rows))
        raise ValueError(
            f"{lines}{', ...' * (len(rows) > 200)} ({names}): these rows look like totals; give "
            f"--no-totals if they are real, or else {drop_advice([*labels[::-1], *table], found)}"
        )


def _sums(
    labels: list[Column], groups: list[Column], values: np.ndarray, kept: Any = slice(None)
) -> list[int]:
    """A log's small counts often add up by chance, but a total does so within batches too."""
    rows = summing(_rows(groups, kept), values)
    if not rows or len(labels) == len(groups):
        return rows
    batches, arms = labels[0].codes, labels[1].codes
    some = np.isin(batches, pd.unique(batches[rows])[:20])
    within = set(arms[summing(_rows(labels, np.arange(len(arms))[kept][some[kept]]), values)])
    spans = pd.Series(batches[rows]).groupby(arms[rows]).nunique()
    return [row for row in rows if arms[row] in within or spans[arms[row]] == 1]


def _check_filled(table: list[Column], labels: list[Column]) -> None:
    for column in labels:
        if (empty := column.where("".__eq__)).any():
            problem = "expected a name, but the cell is empty; if such rows are totals or notes"
            way = drop_advice([column, *table], empty)
            raise column.error(int(empty.argmax()), f"{problem}, {way}")


def _check_spelling(rows: Rows, labels: list[Column]) -> None:
    instances = {name: next(iter(arms.values())) for name, arms in rows.items()}
    for column, parts in [(labels[0], instances), *((labels[-1], a) for a in rows.values())]:
        spellings: dict[Any, str] = {}
        for name, own in parts.items():
            key: Any = unicodedata.normalize("NFKC", name).translate(_ALIKE).casefold().rstrip(".")
            if re.fullmatch(r"-?\d+([.,]\d+)?", key):
                key = decimal.Decimal(key.replace(",", "."))
            if (other := spellings.setdefault(key, name)) != name:
                raise column.error(
                    own[0],
                    f"{name!r} and {other!r} differ only in letter case, width, punctuation or "
                    "zeros; spell them alike if they are the same, or else give --exact-names",
                )


def _observed(
    rows: Rows, rewards: np.ndarray, used: np.ndarray, absent: np.ndarray, arms: Column
) -> tuple[Any, Laws]:
    coins = np.isin(rewards, (0, 1)).all()

    def law(own: np.ndarray) -> Any:
        if not used[own].any() or (len(own) == 1 and absent[own].all()):  # a footnote, perhaps
            raise arms.error(own[0], f"every reward of {arms.text(own[0])!r} is missing")
        return rewards[own[used[own]]].mean() if coins else rewards[own[used[own]]]

    laws = {name: {arm: law(own) for arm, own in parts.items()} for name, parts in rows.items()}
    return Bernoulli if coins else Empirical, laws


def _rates(rows: Rows, counts: np.ndarray, trials: Column) -> Laws:
    laws, idle = defaultdict[str, Any](dict), []
    for name, parts in rows.items():
        for arm, own in parts.items():
            wins, tries = counts[own].sum(axis=0)
            if tries:
                laws[name][arm] = wins / tries
            else:
                idle.append(f"{name}: {arm}" if name else arm)
    if not laws:
        raise trials.error(0, "expected at least 1 trial of some arm")
    if idle:
        warnings.warn(
            f"arms with 0 trials are left out ({len(idle):,}): {listed(idle)}", stacklevel=3
        )
    return laws


def _grouped(
    family: Any, laws: Laws, rows: Rows, lines: np.ndarray, absent: np.ndarray, tries: np.ndarray
) -> list[InstanceGroup]:
    names, sizes = np.array(list(laws), object), np.array(list(map(len, laws.values())))
    if "" not in laws and (single := names[sizes == 1]).size:  # most often a mistyped name
        some = f"{single.size:,} of {names.size:,} instances have a single arm, and so no regret"
        warnings.warn(f"{some}; the first is {single[0]!r}", stacklevel=3)

    def group(numbers: np.ndarray) -> InstanceGroup:
        own = tuple(names[numbers])
        arms = family([list(laws[name].values()) for name in own])
        read = np.concatenate([each for name in own for each in rows[name].values()])
        counted = len(pd.unique(lines[read])), int(absent[read].sum())
        named = tuple(tuple(laws[name]) for name in own)
        trials = np.array([[tries[rows[name][arm]].sum() for arm in laws[name]] for name in own])
        return InstanceGroup(arms, numbers, own, named, *counted, trials)

    return [group(np.flatnonzero(sizes == size)) for size in np.unique(sizes)]


def _read_wide(
    chosen: list[Column], others: list[Column], decimal: str | None, sep: str
) -> tuple[list[Column], np.ndarray]:
    """The arms' columns and their values. Those that the user has not chosen are checked."""
    arms = chosen or [column for column in others if column.name or any(column.texts)]
    titles = [column.name for column in arms]
    if len(titles) < 2 or "" in titles or len(set(titles)) < len(titles):
        raise ValueError(f"--wide needs a name of its own for each arm, not {listed(titles)}")
    advice = "" if chosen else f"; {_LIST}"
    try:
        values = np.hstack([read_numbers([column], decimal, sep) for column in arms])
    except ValueError as error:
        raise ValueError(f"{error}{advice}") from None
    if not chosen:
        _check_arms(arms, [own[~np.isnan(own)] for own in values.T])
    return arms, values


def _check_arms(arms: list[Column], cells: list[np.ndarray]) -> None:
    """Refuse a header that may be a row of rewards, and a column that may be an identifier."""
    titles, coins = [arm.name for arm in arms], np.isin(np.concatenate(cells), (0, 1)).all()
    if all(map(like_a_value, titles)) and not (coins and re.search("[2-9]|10", " ".join(titles))):
        raise ValueError(f"the header {listed(titles)} may be rewards; add names, or {_LIST}")
    sizes = np.array([abs(own).max(initial=0) for own in cells])
    sorts = [(np.diff(own) >= 0).all() or (np.diff(own) <= 0).all() for own in cells]
    for place, own in enumerate(cells):
        if sizes[place] <= 1:
            continue
        rest, distinct = np.delete(sizes, place).max(), len(np.unique(own))
        ordered = sorts[place] and (not all(sorts) or (np.diff(own) == 1).all())
        above = own.min() > rest * (1 if ordered or rest == 1 else 10)
        odd = _IDENTIFIER.fullmatch(titles[place]) or (above and (distinct > 2 or rest == 1))
        if (ordered and distinct > 4) or (odd and not (own % 1).any()):
            raise arms[place].error(0, f"it seems to identify or number the rows; {_LIST}")
