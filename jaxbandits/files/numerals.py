"""Columns of numbers, with either decimal mark, a currency or a percent sign."""

import re

import numpy as np

from .delimited import Column

LARGEST = 1e30  # sums of rewards must fit in float32
_WORDS = {"true": 1.0, "t": 1.0, "yes": 1.0, "y": 1.0, "false": 0.0, "f": 0.0, "no": 0.0, "n": 0.0}
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "--", "–", "—", "."}
_CURRENCY = "[$¢£¥₠-₿]"
_UNIT = re.compile(rf"(?:^|(?<=^[-+])){_CURRENCY} ?| ?(?:{_CURRENCY}|%)$")


def _pattern(mark: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{thousands} '’]\d{{3}})+)"
    return re.compile(rf"[+-]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?", re.ASCII)


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_PLAIN = {
    ".": str.maketrans("", "", ", '’"),
    ",": str.maketrans(",", ".", ". '’"),
}


def read_numbers(
    column: Column, decimal: str | None = None, missing: str | None = None, counts: bool = False
) -> np.ndarray:
    """The column's values, with NaN where one is missing, if `missing` says what that means.

    With no `decimal`, the mark is the one that all the cells allow.
    """
    if decimal not in (None, *_PATTERNS):
        raise ValueError(f"--decimal must be '.' or ',', not {decimal!r}")
    cells = [c for c in dict.fromkeys(column.cells) if not (missing and c.lower() in _MISSING)]

    def error(index: int, problem: str) -> ValueError:
        return column.error(column.cells.index(cells[index]), problem)

    # Only commas between the cells show that a point is no separator of thousands.
    in_doubt = column.sep != "," or any("," in cell for cell in cells)
    readings = [_read(cells, mark, counts) for mark in decimal or (".," if in_doubt else ".")]
    whole = [values for values in readings if not np.isnan(values).any()]
    if not whole:
        index = max(int(np.isnan(values).argmax()) for values in readings)
        raise error(index, _complaint(cells[index], counts))
    if (differ := whole[0] != whole[-1]).any():
        index = int(differ.argmax())
        raise error(
            index,
            f"{cells[index]!r} is {whole[0][index]:.15g} with --decimal '.' and "
            f"{whole[1][index]:.15g} with --decimal ','; give one of them",
        )
    if unlike := _unlike(cells, whole[0]):
        odd, other = (cells[index] for index in unlike)
        problem = f"{odd!r} and {other!r} are not the same kind of value; write the column one way"
        raise error(unlike[0], problem)
    known = dict(zip(cells, whole[0], strict=True))
    return np.array([known.get(cell, np.nan) for cell in column.cells])


def _read(cells: list[str], mark: str, counts: bool) -> np.ndarray:
    """NaN where a cell is not allowed."""
    values = np.array([_number(cell, mark) for cell in cells])
    allowed = abs(values) <= LARGEST
    if counts:
        plain = np.array([not _UNIT.search(cell) for cell in cells], bool)
        allowed &= (values >= 0) & (values == values.round()) & plain
    return np.where(allowed, values, np.nan)


def _number(cell: str, mark: str) -> float:
    text = _UNIT.sub("", _signed(cell), count=1).lower()
    if _PATTERNS[mark].fullmatch(text):
        return float(text.translate(_PLAIN[mark])) / (100 if "%" in cell else 1)
    return _WORDS.get(cell.lower(), np.nan)


def _signed(cell: str) -> str:
    """Accountants write a loss in brackets."""
    text = f"-{cell[1:-1]}" if cell[:1] + cell[-1:] == "()" else cell
    return text.replace("\N{MINUS SIGN}", "-")


def _unlike(cells: list[str], values: np.ndarray) -> tuple[int, int] | None:
    """Two cells that cannot share a column. Among numbers, N may be "none" and T "a trace"."""
    first: dict[str, int] = {}
    for index, (cell, value) in enumerate(zip(map(str.lower, cells), values, strict=True)):
        if cell in _WORDS:
            kind = "word" if len(cell) > 1 else "t or f" if cell in "tf" else "y or n"
        else:
            kind = "".join(_UNIT.findall(_signed(cell))).strip() or {0: "0", 1: "1"}.get(
                value, "number"
            )
        first.setdefault(kind, index)
    letters, units = {"t or f", "y or n"}, set(first) - {"word", "0", "1", "number"}
    for kind in first:
        if kind in letters:
            allowed = {"word"}
        elif kind == "word":
            allowed = {"0", "1", *letters}
        elif kind in units:
            allowed = {"0"} if kind == "%" else {"0", "1", "number"}
        else:
            continue
        if other := next((other for other in first if other not in (kind, *allowed)), None):
            return first[kind], first[other]
    return None


def _complaint(cell: str, counts: bool) -> str:
    expected = "a whole number, at least 0" if counts else "a number, or TRUE or FALSE"
    if cell.lower() in _MISSING:
        return (
            f"expected {expected}, {f'not {cell!r}' if cell else 'but the cell is empty'}; give "
            "--missing zero if that means none, or --missing skip if it means not measured"
        )
    if marks := [mark for mark in _PATTERNS if not np.isnan(_read([cell], mark, counts)[0])]:
        return f"{cell!r} needs --decimal {marks[0]!r}, and so must the rest of the column"
    too_large = abs(_number(cell, ".")) > LARGEST
    return (
        f"expected {f'a size of at most {LARGEST:g}' if too_large else expected}, not {cell!r:.60}"
    )
