"""Columns of numbers: typed, or text with either decimal mark, a currency or a percent sign."""

import functools
import math
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from .columns import Column

LARGEST = 1e30  # sums of rewards must fit in float32
_TYPED = (float, int, Decimal, np.floating, np.integer, np.bool_)
_WORDS = {"true": 1.0, "t": 1.0, "yes": 1.0, "y": 1.0, "false": 0.0, "f": 0.0, "no": 0.0, "n": 0.0}
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "--", "–", "—", "."}
_UNIT = re.compile(r"(?:^|(?<=^[-+]))[$¢£¥₠-₿] ?| ?[$¢£¥₠-₿%]$")
_NUMBER = r"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{1} '’]\d{{3}})+)(?:[{0}]\d*)?|[{0}]\d+)(?:e[+-]?\d+)?"
_PATTERNS = {marks[0]: re.compile(_NUMBER.format(*marks), re.ASCII) for marks in (".,", ",.")}
_ASCII = str.maketrans("−－．，０１２３４５６７８９", "--.,0123456789")
_PLAIN = {".": str.maketrans("", "", ", '’"), ",": str.maketrans(",", ".", ". '’")}


def read_numbers(columns: Sequence[Column], decimal: str | None, sep: str) -> np.ndarray:
    """[rows, 1] of rewards or [rows, 2] of successes and trials, with NaN where one is missing.

    With no `decimal`, the mark is the one that all the cells allow.
    """
    # Only commas between the cells show that a point is no separator of thousands.
    texts = "".join(_signed(x) for column in columns for x in column.cells if isinstance(x, str))
    in_doubt = "," in texts or (sep != "," and "." in texts)
    readings = {mark: _read(columns, mark) for mark in decimal or (".," if in_doubt else ".")}
    fits = [values for values in readings.values() if not np.isinf(values).any()]
    if not fits:
        row, place = max(np.argwhere(np.isinf(values))[0].tolist() for values in readings.values())
        cell, counts = (
            columns[place].text(row),
            ("a count, at least 0", "a whole number, at least 0"),
        )
        if marks := [m for m in _PATTERNS if np.isfinite(_read(columns, m)[row, place])]:
            problem = f"{cell!r} needs --decimal {marks[0]!r}, and so must the other numbers"
            raise columns[place].error(row, problem)
        kind = counts[place] if columns[1:] else "a number, or TRUE or FALSE"
        large = LARGEST < abs(_number(".", True, cell, cell)) < np.inf
        kind = f"a size of at most {LARGEST:g}" if large else kind
        raise columns[place].error(row, f"expected {kind}, not {cell!r:.60}")
    least = np.min(fits, axis=0)[:, 0]  # 30 successes show that "1,000" trials are not 1
    fits = [values for values in fits if not (values[:, -1] < least).any()] or fits
    for row, place in np.argwhere(abs(fits[0] - fits[-1]) > 0):
        both = "{:.15g} with --decimal '.' and {:.15g} with --decimal ','; give one of them"
        ways = both.format(*(values[row, place] for values in fits))
        raise columns[place].error(row, f"{columns[place].text(row)!r} is {ways}")
    for column, values in zip(columns, fits[0].T, strict=True):
        _check_kinds(column, values)
    return fits[0]


def _read(columns: Sequence[Column], mark: str) -> np.ndarray:
    """Infinite where a cell is not allowed."""
    number = functools.partial(_number, mark, len(columns) == 1)
    values = np.stack(
        [np.fromiter(map(number, c.cells, c.texts), float)[c.codes] for c in columns], -1
    )
    if columns[1:]:  # platforms share a conversion among adverts, but not a trial
        values[(values < 0) | ((values != values.round()) & (values > 0) & [False, True])] = np.inf
    return np.where(abs(values) > LARGEST, np.inf, values)


def _number(mark: str, units: bool, cell: Any, text: str) -> float:
    if isinstance(cell, _TYPED):
        return float(cell)
    digits = _UNIT.sub("", _signed(text), count=1).lower() if units else _signed(text).lower()
    if _PATTERNS[mark].fullmatch(digits):
        return float(digits.translate(_PLAIN[mark])) / (100 if "%" in text else 1)
    return np.nan if text.lower() in _MISSING else _WORDS.get(text.lower(), np.inf)


def _signed(cell: str) -> str:
    """Accountants write a loss in brackets."""
    text = f"-{cell[1:-1]}" if cell[:1] + cell[-1:] == "()" else cell
    return text if text.isascii() else text.translate(_ASCII)


def _check_kinds(column: Column, values: np.ndarray) -> None:
    """Refuse cells that cannot share a column. Among numbers, N may be "none" and T "a trace"."""
    first: dict[str, int] = {}
    rows = np.unique(column.codes, return_index=True)[1]
    for cell, row, value in zip(column.texts, rows.tolist(), values[rows].tolist(), strict=True):
        if (text := cell.lower()) in _WORDS:
            first.setdefault("word" if len(text) > 1 else "tf" if text in "tf" else "yn", row)
        elif not math.isnan(value):
            unit = "".join(_UNIT.findall(_signed(text))).strip()
            first.setdefault(unit or {0: "0", 1: "1"}.get(value, "number"), row)
    plain = {"0", "1", "number"}
    allowed = {"word": {"0", "1", "tf", "yn"}, "tf": {"word"}, "yn": {"word"}, "%": {"0"}}
    for kind in (kind for kind in first if kind not in plain):
        for other in (other for other in first if other not in {kind, *allowed.get(kind, plain)}):
            pair = f"{column.text(first[kind])!r} and {column.text(first[other])!r}"
            raise column.error(first[kind], f"{pair} are not the same kind of value")
