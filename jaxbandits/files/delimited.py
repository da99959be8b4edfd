"""The columns in lines of delimited text, as spreadsheets and people save them."""

import csv
import difflib
import functools
import io
import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

HEADER_LINES = 100  # how far down the header may lie
SEPARATORS = ("\t", ";", "|", ",", " ")  # those that names seldom hold come first
_SEPARATOR_NAMES = {"\\t": "\t", "tab": "\t", "space": " "}
_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u202a\u202c\u2060"))
_like_a_value = re.compile(r"\W*(\d[\W\de]*|true|false|yes|no|[tfyn])\W*", re.IGNORECASE).fullmatch


class Column(NamedTuple):
    """A column's cells as tidied text, and the line that each is on."""

    name: str
    cells: list[str]
    lines: list[int]
    sep: str

    def error(self, row: int, problem: str) -> ValueError:
        return ValueError(f"line {self.lines[row]}, column {self.name!r}: {problem}")


def read_columns(
    lines: list[str],
    names: Sequence[str],
    sep: str | None = None,
    others: bool = False,
    empty_rows: bool = False,
) -> list[Column]:
    """The named columns, and with `others` all the rest. The last must hold numbers.

    Rows of separators alone are dropped, unless `empty_rows`.
    """
    separators = SEPARATORS if sep is None else (_SEPARATOR_NAMES.get(sep, sep),)
    if len(separators[0]) != 1 or separators[0] in '"\r\n':
        raise ValueError(f"--sep must be one character, such as ';' or 'tab', not {sep!r}")
    start, sep, header = _find_header(lines, names, separators)
    places = [_place(name, header) for name in names]
    if others:  # a first column with no name numbers the rows, as R and pandas write them
        places += [p for p, name in enumerate(header) if p not in places and (name or p)]
    table = _split(lines, start, sep, len(header))
    _check_quotes(table.index, lines, sep, places[-1])
    if sep == " ":
        _check_alignment(table, lines)

    cells = table[places].iloc[1:].map(functools.cache(_tidy))
    titles = [header[place] for place in places]
    blank = '" \t\n\xa0' + sep * (not empty_rows)
    kept = np.array([bool(lines[line - 1].strip(blank)) for line in cells.index], bool)
    if not all(map(_like_a_value, titles)):
        kept &= (cells != titles).any(axis=1).to_numpy()  # files that were joined repeat the header
    if not kept.any():
        raise ValueError("there are no rows under the header")
    numbers, values = cells.index[kept].tolist(), cells.to_numpy()[kept].T.tolist()
    return [Column(*named, numbers, sep) for named in zip(titles, values, strict=True)]


def _tidy(cell: str) -> str:
    return unicodedata.normalize("NFC", " ".join(cell.translate(_INVISIBLE).split()))


def _find_header(
    lines: list[str], names: Sequence[str], separators: Sequence[str]
) -> tuple[int, str, list[str]]:
    """The index of the header's first line, its separator, and its cells.

    It has all the names. With none to look for, it has several cells, and numbers under it.
    """
    wanted = {_tidy(name).casefold() for name in names}
    nearest: tuple[tuple[int, ...], list[str]] = ((0, 0, 0), [])
    for sep, start in itertools.product(separators, range(min(len(lines), HEADER_LINES))):
        if sep == " " and "\t" in lines[start].strip():
            continue
        reader = csv.reader(lines[start : start + 10], delimiter=sep, skipinitialspace=True)
        try:
            cells = list(map(_tidy, next(reader)))
            below = next(filter(any, reader), []) if not names else []
        except csv.Error:  # a cell too long for any header
            continue
        found, filled = wanted & {cell.casefold() for cell in cells}, sum(map(bool, cells))
        if found == wanted and (names or (filled > 1 and any(map(_like_a_value, below)))):
            return start, sep, cells
        # To name the file's columns, prefer a line of text, with some of the names, and a wide one.
        doubtful = any(map(_like_a_value, cells[:1])) or (sep == " " and "," in lines[start])
        score = (not doubtful and (filled > 1 or bool(found)), len(found), filled * (sep != " "))
        nearest = max(nearest, (score, cells), key=lambda candidate: candidate[0])
    header = [cell for cell in nearest[1] if cell]
    if not (header and names):
        columns = ", ".join(map(repr, names)) or "of two or more arms, over rows of numbers"
        raise ValueError(f"there is no header line with the columns {columns}")
    present = {cell.casefold() for cell in header}
    missing = next(name for name in names if _tidy(name).casefold() not in present)
    close = difflib.get_close_matches(missing, header, n=1)
    hint = f" (did you mean {close[0]!r}?)" if close else ""
    listed = ", ".join(f"{cell!r:.60}" for cell in header[:40]) + ", ..." * (len(header) > 40)
    advice = (
        "that is several columns, give --sep" if len(header) == 1 else "each is an arm, give --wide"
    )
    raise ValueError(f"no column {missing!r}{hint}; the columns are {listed}; if {advice}")


def _place(name: str, header: list[str]) -> int:
    exact = [place for place, cell in enumerate(header) if cell == _tidy(name)]
    loose = [p for p, cell in enumerate(header) if cell.casefold() == _tidy(name).casefold()]
    if len(exact or loose) > 1:
        raise ValueError(f"{len(exact or loose)} columns are named {name!r}; rename all but one")
    return (exact or loose)[0]


def _split(lines: list[str], start: int, sep: str, width: int) -> pd.DataFrame:
    """The header and the rows under it, as text, by the number of the line that each begins on."""
    delimiter = sep if sep.isascii() else "\x1f"  # pandas' fast parser splits at one byte
    # Empty cells at the end of a row do not make it too long.
    text = "".join(line.rstrip(f"{sep} \n") + "\n" for line in lines[start:]).replace(
        sep, delimiter
    )

    def read(rows: int | None = None) -> tuple[pd.DataFrame, np.ndarray]:
        table = pd.read_csv(
            io.BytesIO(f"{delimiter.join('x' * width)}\n{text}".encode()),  # it sets the width
            sep=r"\s+" if sep == " " else delimiter,
            header=None,
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
            nrows=rows,
        ).iloc[1:]
        spans = np.ones(len(table), int)
        if len(table) < len(lines) - start:  # a quoted cell may hold line breaks
            spans += ["".join(row).count("\n") for row in table.to_numpy()] or 0
        return table, start + 1 + np.append(0, spans.cumsum())

    try:
        table, firsts = read()
    except pd.errors.ParserError as error:
        if long := re.search(r"in line (\d+), saw (\d+)", str(error)):
            raise ValueError(
                f"line {read(int(long[1]) - 1)[1][-1]} has {long[2]} cells, and the header has "
                f"{width}; put quotes round any value that holds {sep!r}"
            ) from None
        if unclosed := re.search(r"string starting at row (\d+)", str(error)):
            raise _stray_quote(read(int(unclosed[1]))[1][-1]) from None
        raise
    return table.set_axis(firsts[:-1])


def _stray_quote(line: int) -> ValueError:
    return ValueError(
        f"line {line} seems to have an unclosed quote, which takes in the rows below; "
        'remove it, or put the cell in quotes and write its own quote as ""'
    )


def _check_quotes(firsts: pd.Index, lines: list[str], sep: str, place: int) -> None:
    """Refuse a row that spans lines, if several of them could be rows by themselves."""

    def is_row(line: str) -> bool:
        line = re.sub('"([^"]*)"', lambda quoted: quoted[1].replace(sep, ""), line)
        cells = line.split(None if sep == " " else sep)
        return len(cells) > max(place, 1) and bool(_like_a_value(cells[place].strip() or "0"))

    for first, end in itertools.pairwise([*firsts, len(lines) + 1]):
        if end > first + 1 and sum(map(is_row, lines[first - 1 : end - 1])) > 1:
            raise _stray_quote(first)


def _check_alignment(table: pd.DataFrame, lines: list[str]) -> None:
    """Spaces do not show which cell of a short row is empty, unless all cells line up."""

    def spans(line: int) -> Iterator[tuple[int, int]]:
        return (cell.span() for cell in re.finditer(r'"[^"]*"|\S+', lines[line - 1]))

    titles = list(spans(table.index[0]))
    short = [line for line in table.index if 0 < len(list(spans(line))) < len(titles)]
    for line in (*short, *table.index) if short else ():
        if any(a[0] != b[0] and a[1] != b[1] for a, b in zip(spans(line), titles, strict=False)):
            raise ValueError(
                f"line {line if line in short else short[0]} has fewer cells than the header, and "
                "spaces do not show which is empty; write NA in it, or separate cells by commas"
            )
