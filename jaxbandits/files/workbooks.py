"""The rows in a workbook's sheets. Calamine gives an error cell as empty, which would pass as 0."""

import datetime
import functools
import io
import re
import struct
import zipfile
from collections.abc import Iterator
from typing import Any

import python_calamine as calamine

from .columns import HEADER_LINES, MAX_BYTES, MAX_CELLS, Header, listed

_ERRORS_AS_TEXT = {  # in the XML of .xlsx, twice, and of .ods
    rb"""( t=["'])e(?=["'])""": rb"\1str",
    rb'(<c r="\w+"(?: s="\d+")?)><f>[^<]*</f>(?:<v ?/>|<v></v>)?</c>': (
        rb'\1 t="str"><v>=a formula that was never computed</v></c>'
    ),
    rb'(?:office:[\w-]+="[^"]*" ?)+(?:calcext:value-type="error"|(?=[^<>]*><text:p>#[A-Z]))': (
        b'office:value-type="string" '
    ),
}
# In the binary formats, the byte "*" stands for #N/A, which is rightly read as empty.
_XLS_ERROR = rb"(?s)\x05\x02\x08\0(.{4})..[^*]\x01|\x06\0..(.{4})..\x02\0[^*]\0\0\0\xff\xff"
_XLSB_RECORD = re.compile(rb"(?s)([\x80-\xff]?.)([\x80-\xff]*.)")


def workbook_headers(data: bytes, name: str | None) -> Iterator[Header]:
    """Those of the named sheet, or else of every visible one."""
    errors: set[tuple[int, ...]] = set()  # the row and column of each, in the binary formats
    if data.startswith(b"PK"):
        old, copy = zipfile.ZipFile(io.BytesIO(data)), io.BytesIO()
        with zipfile.ZipFile(copy, "w") as new:
            if sum(part.file_size for part in old.infolist()) > MAX_BYTES:
                raise ValueError(f"the limit is {MAX_BYTES:,} bytes, once unpacked")
            for part in old.namelist():
                content = old.read(part)
                if re.fullmatch(r"xl/worksheets/[^/]*\.bin", part):
                    errors.update(_xlsb_errors(content))
                elif re.fullmatch(r"xl/worksheets/[^/]*|content\.xml", part):
                    for pattern, text in _ERRORS_AS_TEXT.items():
                        content = re.sub(pattern, text, content)
                new.writestr(part, content)
        data = copy.getvalue()
    else:
        errors = {struct.unpack("<HH", a or b) for a, b in re.findall(_XLS_ERROR, data)}
    book = calamine.load_workbook(io.BytesIO(data))
    sheets = [s for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
    names = [s.name for s in sheets if s.visible == calamine.SheetVisibleEnum.Visible]
    if name is not None and name not in book.sheet_names:
        raise ValueError(f"there is no sheet {name!r}; the sheets are {listed(names)}")
    for sheet in map(book.get_sheet_by_name, names if name is None else [name]):
        if sheet.end and (sheet.end[0] + 1) * (sheet.end[1] + 1) > MAX_CELLS:
            raise ValueError(f"the limit is {MAX_CELLS:,} cells, and {sheet.name!r} spans more")
        top = [list(map(_value, row)) for row in sheet.to_python(False, HEADER_LINES + 10)]
        for start in range(min(len(top), HEADER_LINES)):
            rows = functools.partial(_rows, sheet, errors, start + 1)
            yield Header(top[start : start + 10], rows, sheet=sheet.name)


def _rows(sheet: Any, errors: set[Any], start: int, _: int) -> Iterator[tuple[int, list[Any]]]:
    rows = sheet.to_python(skip_empty_area=False)
    for row, place in errors:
        if row < len(rows) and rows[row][place : place + 1] == [""]:
            rows[row][place] = "#ERROR"
    return enumerate((list(map(_value, row)) for row in rows[start:]), start + 1)


def _value(cell: Any) -> Any:
    """Whole numbers and dates may be names."""
    if type(cell) is datetime.date:
        return f"{cell} 00:00:00"
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def _xlsb_errors(sheet: bytes) -> Iterator[tuple[int, int]]:
    """A record has a kind, a size in groups of 7 bits, and then the number of its row or column."""
    end = row = 0
    while record := _XLSB_RECORD.match(sheet, end):
        end = record.end() + sum((byte & 127) << 7 * n for n, byte in enumerate(record[2]))
        number = int.from_bytes(sheet[record.end() : record.end() + 4], "little")
        row = number if record[1] == b"\0" else row
        if record[1] in (b"\x03", b"\x0b") and sheet[record.end() + 8] != ord("*"):
            yield row, number
