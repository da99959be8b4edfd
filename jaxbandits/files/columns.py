"""Finding a table's header, and the columns under it."""

import difflib
import fnmatch
import glob
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

HEADER_LINES = 100  # how far down the header may lie
MAX_BYTES, MAX_CELLS = 1_000_000_000, 100_000_000
_ROWS_AT_ONCE = 2**16
_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u202a\u202c\u2060"))
like_a_value = re.compile(r"\W*(\d[\W\de]*|true|false|yes|no|[tfyn])\W*", re.IGNORECASE).fullmatch


Lines = Iterable[tuple[int, Sequence[Any]]]  # each with its number and its cells
Coded = tuple[np.ndarray, np.ndarray]  # a column's codes, with -1 for a null, and distinct cells


class Header(NamedTuple):
    """A row that may be the header. `rows` takes the place of a column that holds numbers."""

    top: list[list[Any]]  # its cells, and those of the next few rows
    rows: Callable[[int], Lines] | pd.DataFrame  # under it
    sep: str = ""
    sheet: str = ""


class Column(NamedTuple):
    """Each distinct cell is held once, since a long log has few."""

    name: str
    cells: np.ndarray  # as the file has them: text, numbers, booleans or dates
    texts: np.ndarray  # the same as tidied text, for names and patterns
    codes: np.ndarray  # each row's place in those
    lines: np.ndarray

    def where(self, test: Callable[[str], Any]) -> np.ndarray:
        return np.fromiter(map(test, self.texts), bool)[self.codes]

    def take(self, rows: np.ndarray) -> "Column":
        codes, used = pd.factorize(self.codes[rows])
        return Column(self.name, self.cells[used], self.texts[used], codes, self.lines[rows])

    def text(self, row: int) -> str:
        return self.texts[self.codes[row]]

    def error(self, row: int, problem: str) -> ValueError:
        return ValueError(f"line {self.lines[row]}, column {self.name!r}: {problem}")


def read_columns(
    headers: Iterable[Header], names: Sequence[str], drop: Sequence[str], empty_rows: bool
) -> tuple[list[Column], list[int], str]:
    """Every column, the places of the named ones, and the separator."""
    header = _choose(headers, names)
    titles = list(map(tidy, header.top[0]))
    places = [_place(name, titles) for name in names]
    if len(set(places)) < len(places):
        raise ValueError(f"each option needs its own column, not {', '.join(names)}")
    used = places or [place for place, title in enumerate(titles) if title]
    if isinstance(header.rows, pd.DataFrame):
        lines = np.arange(len(header.rows)) + 2
        coded: Iterable[Coded] = (_coded_column(each) for _, each in header.rows.items())
    else:
        lines, coded = _coded_rows(iter(header.rows(used[-1])), len(titles))
    columns = []
    for title, (codes, cells) in zip(titles, coded, strict=True):
        cells = np.append(cells, "")  # a null has the code -1
        columns.append(Column(title, cells, np.fromiter(map(tidy, cells), "O"), codes, lines))
    kept = np.any([(column.texts != "")[column.codes] for column in columns], 0) | empty_rows
    if not all(like_a_value(titles[place]) for place in used):  # joined files repeat the header
        kept &= np.any([columns[place].where(titles[place].__ne__) for place in used], 0)
    for pattern in drop:
        kept &= ~matching(columns, pattern)
    if not kept.any():
        raise ValueError("there are no rows under the header" + " that --drop leaves" * bool(drop))
    return [column.take(kept) for column in columns], places, header.sep


def _coded_rows(rows: Iterator[Any], width: int) -> tuple[np.ndarray, Iterable[Coded]]:
    """Some rows at a time, so that a long log's cells are never all held."""
    lines, parts = [np.zeros(0, int)], []
    while True:
        numbers, flat = [], list[Any]()
        for line, row in itertools.islice(rows, _ROWS_AT_ONCE):
            numbers.append(line)
            flat.extend(row)
        lines.append(np.array(numbers, int))
        parts.append([pd.factorize(np.fromiter(flat[p::width], "O")) for p in range(width)])
        if len(numbers) < _ROWS_AT_ONCE:
            return np.concatenate(lines), map(_joined, zip(*parts, strict=True))


def _joined(parts: Sequence[Coded]) -> Coded:
    places, cells = pd.factorize(np.concatenate([own for _, own in parts]))
    places = np.split(places, np.cumsum([len(own) for _, own in parts])[:-1])
    pairs = zip(places, parts, strict=True)
    return np.concatenate([np.append(new, -1)[codes] for new, (codes, _) in pairs]), cells


def _coded_column(column: pd.Series) -> Coded:
    """Times are named as briefly as they all allow. Lists and records are only ever names."""
    if pd.api.types.infer_dtype(column) == "mixed":
        column = column.astype(str).where(column.notna())
    codes, cells = pd.factorize(column)
    cells = cells.astype(str) if cells.dtype.kind in "mM" else cells
    return codes, np.fromiter(cells.to_numpy(), "O")


def matching(columns: Sequence[Column], pattern: str) -> np.ndarray:
    """Whether each row has a cell that matches the glob."""
    match = re.compile(fnmatch.translate(tidy(pattern))).match
    return np.any([column.where(match) for column in columns], 0)


def drop_advice(columns: Sequence[Column], found: np.ndarray) -> str:
    """Patterns that match the rows found and no other, from the first columns that give any."""
    options, left = list[str](), found.copy()
    while left.any() and len(options) < 50:
        cells = [glob.escape(column.text(int(left.argmax()))) for column in columns]
        patterns = [cell.split(":")[0] + ":*" for cell in cells if ":" in cell] + cells
        exact = (p for p in patterns if p.isprintable() and found[matching(columns, p)].all())
        if (pattern := next(exact, None)) is None:
            break
        options.append("--drop '" + pattern.replace("'", r"'\''") + "'")
        left &= ~matching(columns, pattern)
    return "delete them" if left.any() else f"leave them out with {' '.join(options)}"


def tidy(cell: Any) -> str:
    text = str(cell)
    plain = text if text.isascii() else unicodedata.normalize("NFC", text.translate(_INVISIBLE))
    return " ".join(plain.split())


def _choose(headers: Iterable[Header], names: Sequence[str]) -> Header:
    """It has all the names. With none to look for, it has several cells, and numbers under it."""
    wanted, fits, near = {tidy(name).casefold(): name for name in names}, {}, []
    for header in (header for header in headers if header.sheet not in fits):
        cells = [text for cell in header.top[0] if (text := tidy(cell))]
        absent = [wanted[key] for key in wanted if key not in map(str.casefold, cells)]
        below = [row for row in header.top[1:] if any(map(tidy, row))]
        split = len(cells) > 1 and any(len(row) > 1 for row in below)
        if not absent and (names or (split and any(like_a_value(str(c)) for c in below[0]))):
            if not header.sheet:
                return header
            fits[header.sheet] = header
        elif cells and names:  # to list the columns, prefer text, with some names, and a wide row
            doubtful = like_a_value(cells[0]) or (header.sep == " " and "," in "".join(cells))
            likely = not doubtful and (len(cells) > 1 or len(absent) < len(wanted))
            near.append(((likely, -len(absent), len(cells) * (header.sep != " ")), cells, absent))
    if len(fits) > 1:
        raise ValueError(f"the sheets {listed(fits)} each hold such a table; choose one by --sheet")
    if fits:
        return fits.popitem()[1]
    if not near:
        columns = listed(names) or "of two or more arms, over rows of numbers"
        raise ValueError(f"there is no header line with the columns {columns}")
    _, cells, (name, *_) = max(near, key=lambda candidate: candidate[0])
    hint = "".join(f" (did you mean {c!r}?)" for c in difflib.get_close_matches(name, cells, 1))
    way = "each is an arm, give --wide" if cells[1:] else "that is several columns, give --sep"
    raise ValueError(f"no column {name!r}{hint}; the columns are {listed(cells)}; if {way}")


def _place(name: str, titles: list[str]) -> int:
    loose = [p for p, title in enumerate(titles) if title.casefold() == tidy(name).casefold()]
    places = [place for place in loose if titles[place] == tidy(name)] or loose
    if len(places) > 1:
        raise ValueError(f"{len(places)} columns are named {name!r}; rename all but one")
    return places[0]


def listed(names: Iterable[str]) -> str:
    shown = [f"{name!r:.60}" for name in names]
    return ", ".join(shown[:40]) + ", ..." * (len(shown) > 40)
