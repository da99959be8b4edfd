"""Putting a log's batches in order: by their numbers, by their dates, or else as in the file."""

import re
import warnings

import numpy as np
import pandas as pd

from .columns import Column
from .numerals import read_numbers

_NUMBER = re.compile(r"[-+−]?(\d+|\d{1,3}([,. ]\d{3})+)([.,]\d+)?(e[-+]?\d+)?", re.IGNORECASE)
_NUMBERED = re.compile(r"(\D*)(\d{1,15})(\D*)")  # such as "week 3"
_YEAR_LAST = re.compile(r"(\d\d?)([./-]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?!\d)")
_YEAR_FIRST = re.compile(r"\d{4}[./-](0?[1-9]|1[0-2])(?!\d)")
_MONTH = r"\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_SPELT = re.compile(rf"(?=.*{_MONTH})(.*\d{{4}}|\d\d?-\w+-\d\d$)|\d\d?[./-]\d{{4}}$", re.IGNORECASE)
_WAY = "number the batches, or write their dates as 2024-01-31"


def ordered_batches(
    column: Column, arms: np.ndarray, decimal: str | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's batch, numbered from 0, and the first row of each. `arms` has each row's arm."""
    codes = pd.factorize(column.texts)[0][column.codes]
    rows = np.unique(codes, return_index=True)[1]
    labels = column.take(rows)  # with a row for each
    for read in (lambda labels: _numbers(labels, decimal), _dates, _numbered):
        if (keys := read(labels)) is not None:
            _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
            return places[codes], rows[firsts]
    _check_sequence(column, codes, arms)
    return codes, rows


def _numbers(labels: Column, decimal: str | None) -> np.ndarray | None:
    if not _all_or_none(labels, labels.where(_NUMBER.fullmatch), "a number"):
        return None
    if labels.where(str.isdecimal).all():  # a time in nanoseconds has more digits than a float
        numbers = np.array(list(map(int, labels.texts)))
    else:
        numbers = read_numbers([labels], decimal, ",")[:, 0]
    for row in np.flatnonzero(pd.Index(numbers).duplicated()).tolist():
        twin = labels.text(int(np.argmax(numbers == numbers[row])))
        raise labels.error(row, f"{labels.text(row)!r} and {twin!r} are the same number; {_WAY}")
    return numbers


def _numbered(labels: Column) -> np.ndarray | None:
    parts = [_NUMBERED.fullmatch(text) for text in labels.texts]
    if len({part and (part[1].casefold(), part[3].casefold()) for part in parts}) > 1:
        return None
    return np.array([int(part[2]) for part in parts if part]) if parts[0] else None


def _dates(labels: Column) -> np.ndarray | None:
    """Day and month may come in either order, if only one reading fits or both agree."""
    texts = pd.Series(labels.texts)
    year_last = texts.str.match(_YEAR_LAST).to_numpy(bool)
    dated = year_last | labels.where(lambda x: _YEAR_FIRST.match(x) or _SPELT.match(x))
    if not dated.any():
        return None
    orders = ("dmy", "mdy", "ymd") if year_last.any() else ("dmy",)
    readings = [_times(texts.where(dated, ""), year_last, order) for order in orders]
    fits = [times for times in readings if not np.isnat(times).any()]
    if not fits:
        known = max((~np.isnat(times) for times in readings), key=np.sum)
        _all_or_none(labels, known, "a date")
        return None
    first, *others = (times.argsort(kind="stable") for times in fits)
    for other in others:
        for place in np.flatnonzero(first != other).tolist():
            pair = f"{labels.text(first[place])!r} and {labels.text(other[place])!r}"
            problem = f"which of {pair} is earlier depends on whether the day or the month is first"
            raise labels.error(first[place], f"{problem}; {_WAY}")
    return fits[0]


def _times(texts: pd.Series, year_last: np.ndarray, order: str) -> np.ndarray:
    def rewritten(text: str) -> str:
        first, mark, second, third = (found := _YEAR_LAST.match(text)).groups()  # type: ignore[union-attr]
        part = dict(zip(order, (first, second, third), strict=True))
        is_used = {"dmy": True, "mdy": mark != ".", "ymd": mark == "-" and len(third) == 2}
        if not is_used[order] or len(part["y"]) == 1 or not 1 <= int(part["m"]) <= 12:
            return ""
        year = part["y"] if part["y"][2:] else ("19" if part["y"] > "68" else "20") + part["y"]
        return f"{year}-{part['m']:0>2}-{part['d']:0>2}{found.string[found.end() :]}"  # type: ignore[union-attr]

    texts = texts.where(~year_last, texts[year_last].map(rewritten))
    with warnings.catch_warnings(action="ignore"):  # of time zones that it does not know
        times = pd.to_datetime(texts, format="mixed", errors="coerce", utc=True)
    return times.dt.tz_localize(None).to_numpy()


def _all_or_none(labels: Column, known: np.ndarray, kind: str) -> bool:
    if known.any() and not known.all():
        row, other = int(known.argmin()), labels.text(int(known.argmax()))
        problem = f"{other!r} is {kind} and {labels.text(row)!r} is not, so they have no order"
        raise labels.error(row, f"{problem}; {_WAY}, or leave such rows out with --drop")
    return bool(known.all())


def _check_sequence(column: Column, batches: np.ndarray, arms: np.ndarray) -> None:
    """The file's order is clear only if no arm goes back to an earlier batch."""
    rows = np.argsort(arms, kind="stable")
    back = np.flatnonzero((np.diff(batches[rows]) < 0) & (np.diff(arms[rows]) == 0))
    if back.size:
        place = back[rows[back + 1].argmin()]
        own, before = column.text(rows[place + 1]), column.text(rows[place])
        problem = f"{own!r} comes both before and after {before!r}, so their order is not clear"
        raise column.error(rows[place + 1], f"{problem}; sort the rows by batch, or {_WAY}")
