"""The rows in delimited text, as spreadsheets and people save them."""

import csv
import functools
import io
import itertools
import re
from collections.abc import Iterator
from typing import Any

from .columns import HEADER_LINES, MAX_BYTES, Header, like_a_value

SEPARATORS = ("\t", ";", "|", ",", " ")  # those that names seldom hold come first
_SEPARATOR_NAMES = {"\\t": "\t", "tab": "\t", "space": " "}


def text_headers(text: str, sep: str | None) -> Iterator[Header]:
    separators = SEPARATORS if sep is None else (_SEPARATOR_NAMES.get(sep, sep),)
    if len(separators[0]) != 1 or separators[0] in '"\r\n':
        raise ValueError(f"--sep must be one character, such as ';' or 'tab', not {sep!r}")
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    # Files that were joined each bring a byte-order mark.
    lines = io.StringIO(text.replace("\N{BYTE ORDER MARK}", ""), newline=None).readlines()
    for sep, start in itertools.product(separators, range(min(len(lines), HEADER_LINES))):
        if sep != " " or "\t" not in lines[start].strip():
            top = list(_reader(lines[start : start + 10], sep))
            yield Header(top, functools.partial(_rows, lines, start, sep), sep)


def _reader(lines: list[str], sep: str) -> Any:
    spaced = (line.expandtabs().strip(" \n") + "\n" for line in lines)
    return csv.reader(spaced if sep == " " else lines, delimiter=sep, skipinitialspace=True)


def _rows(lines: list[str], start: int, sep: str, place: int) -> Iterator[tuple[int, list[str]]]:
    def is_row(line: str) -> bool:
        line = re.sub('"([^"]*)"', lambda quoted: quoted[1].replace(sep, ""), line)
        cells = line.split(None if sep == " " else sep)
        return len(cells) > max(place, 1) and bool(like_a_value(cells[place].strip() or "0"))

    reader = _reader([*lines[start:], "\n"], sep)  # only an unclosed quote takes in the last
    width, last, short = len(next(reader)), start + reader.line_num, 0
    for cells in reader:
        line, last = last + 1, start + reader.line_num
        if last > line and (last > len(lines) or sum(map(is_row, lines[line - 1 : last])) > 1):
            raise ValueError(
                f"line {line} seems to have an unclosed quote, which takes in the rows below; "
                'remove it, or put the cell in quotes and write its own quote as ""'
            )
        if len(cells) == width:
            yield line, cells
        elif "".join(cells[width:]).strip():
            sizes = f"line {line} has {len(cells)} cells, and the header has {width}"
            raise ValueError(f"{sizes}; put quotes round any value that holds {sep!r}")
        elif cells[1:] or "".join(cells).strip():
            short = short or line
            yield line, (cells + [""] * width)[:width]
    if sep == " " and short and not _lined_up(lines[start:]):
        raise ValueError(
            f"line {short} has fewer cells than the header, and spaces do not show which is empty; "
            "write NA in it, or separate cells by commas"
        )


def _lined_up(lines: list[str]) -> bool:
    titles, *rows = ([m.span() for m in re.finditer(r'"[^"]*"|\S+', line)] for line in lines)
    return all(a == c or b == d for r in rows for (a, b), (c, d) in zip(r, titles, strict=False))
