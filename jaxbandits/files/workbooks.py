"""The rows in a workbook's sheets."""

import datetime
import functools
import io
import re
import zipfile
from collections.abc import Iterator
from typing import Any

import python_calamine as calamine

from .columns import HEADER_LINES, MAX_BYTES, MAX_CELLS, Header, listed

# Calamine gives these cells of .xlsx and of .ods as empty or as 0, which would pass for data.
_ERRORS_AS_TEXT = {
    rb'(<c r="\w+"(?: s="\d+")?)><f>[^<]*</f>(?:<v ?/>|<v></v>)?</c>': (
        rb'\1 t="str"><v>=a formula that was never computed</v></c>'
    ),
    rb'(?:office:[\w-]+="[^"]*" ?)+(?:calcext:value-type="error"|(?=[^<>]*><text:p>#[A-Z]))': (
        b'office:value-type="string" '
    ),
}


def workbook_headers(data: bytes, name: str | None) -> Iterator[Header]:
    """Those of the named sheet, or else of every visible one."""
    if data.startswith(b"PK"):
        old, copy = zipfile.ZipFile(io.BytesIO(data)), io.BytesIO()
        with zipfile.ZipFile(copy, "w") as new:
            if sum(part.file_size for part in old.infolist()) > MAX_BYTES:
                raise ValueError(f"the limit is {MAX_BYTES:,} bytes, once unpacked")
            for part in old.namelist():
                content = old.read(part)
                if re.fullmatch(r"xl/worksheets/[^/]*\.xml|content\.xml", part):
                    for pattern, text in _ERRORS_AS_TEXT.items():
                        content = re.sub(pattern, text, content)
                new.writestr(part, content)
        data = copy.getvalue()
    book = calamine.load_workbook(io.BytesIO(data))
    sheets = [s for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
    names = [s.name for s in sheets if s.visible == calamine.SheetVisibleEnum.Visible]
    if name is not None and name not in book.sheet_names:
        raise ValueError(f"there is no sheet {name!r}; the sheets are {listed(names)}")
    for title in names if name is None else [name]:
        sheet = book.get_sheet_by_name(title, load_merged_cells=False)
        if sheet.end and (sheet.end[0] + 1) * (sheet.end[1] + 1) > MAX_CELLS:
            raise ValueError(f"the limit is {MAX_CELLS:,} cells, and {sheet.name!r} spans more")
        cells = sheet.to_python(False, HEADER_LINES + 10, preserve_errors=True)
        top = [list(map(_value, row)) for row in cells]
        for start in range(min(len(top), HEADER_LINES)):
            rows = functools.partial(_rows, sheet, start + 1)
            yield Header(top[start : start + 10], rows, sheet=sheet.name)


def _rows(sheet: Any, start: int, _: int) -> Iterator[tuple[int, list[Any]]]:
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    return enumerate((list(map(_value, row)) for row in rows[start:]), start + 1)


def _value(cell: Any) -> Any:
    """Whole numbers and dates may be names."""
    if isinstance(cell, calamine.CellError):
        return cell.value
    if type(cell) is datetime.date:
        return f"{cell} 00:00:00"
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell
