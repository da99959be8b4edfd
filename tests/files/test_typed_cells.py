"""Workbooks and Parquet files, whose cells have types."""

import datetime
import decimal
import struct
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from jaxbandits.files import sources, workbooks
from jaxbandits.files.tables import read_instances

COLUMNS = {"arm": "arm", "reward": "y"}
TABLE = [["arm", "y"], ["A", 1.125], ["B", 2]]


@pytest.fixture
def book(tmp_path):
    def book(**sheets):
        made = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = made.create_sheet(name)
            sheet.sheet_state = "hidden" if name == "hidden" else "visible"
            for row in rows:
                sheet.append(row)
        made.save(tmp_path / "book.xlsx")  # its first sheet is empty
        return tmp_path / "book.xlsx"

    return book


def means(path, **options):
    (group,) = read_instances(path, **COLUMNS | options)
    return dict(zip(group.arm_names[0], np.asarray(group.arms.means)[0].tolist(), strict=True))


def zipped(path, parts):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return path


def test_the_one_visible_sheet_with_the_columns_is_read(book):
    path = book(hidden=[["arm", "y"], ["stale", 9]], notes=[["See", "arm"]], data=[[], *TABLE])
    assert means(path) == {"A": 1.125, "B": 2}
    assert means(path, sheet="hidden") == {"stale": 9}


def test_several_sheets_with_the_columns_are_listed(book):
    path = book(May=TABLE, notes=[["Notes"]], June=[["arm", "y"], ["C", 3]])
    with pytest.raises(ValueError, match=r"sheets 'May', 'June' .*--sheet"):
        means(path)
    with pytest.raises(ValueError, match=r"no sheet 'July'.*'May', 'notes', 'June'"):
        means(path, sheet="July")
    assert means(path, sheet="June") == {"C": 3}


def test_cells_keep_their_values(book):
    rows = [[1, 1.125], [2.5, "1,5"], [datetime.date(2024, 3, 1), 4], ['6" | x\ny', 5]]
    found = means(book(data=[["arm", "y"], *rows]), decimal=",")
    assert found == {"1": 1.125, "2.5": 1.5, "2024-03-01 00:00:00": 4, '6" | x y': 5}
    wide = book(data=[["Buy now | red", 20], [True, False], [True, True]])
    assert means(wide, arm=None, reward=None, wide=True) == {"Buy now | red": 1, "20": 0.5}


@pytest.mark.parametrize(
    ("cell", "shown"),
    [("#DIV/0!", "#DIV/0!"), ("=1+1", "never computed"), (datetime.time(1, 30), "01:30")],
)
def test_a_cell_that_is_no_number_is_named_and_never_taken_for_zero(book, cell, shown):
    with pytest.raises(ValueError, match=f"line 5, column 'y'.*{shown}"):
        means(book(data=[[], *TABLE, ["B", cell]]), missing="zero")


@pytest.mark.parametrize(
    "error",
    [
        'office:value-type="string" office:string-value="" calcext:value-type="error"',
        'office:value-type="float" office:value="0"',
    ],
)
def test_opendocument(tmp_path, error):
    def cell(text, kind='office:value-type="string"'):
        return f"<table:table-cell {kind}><text:p>{text}</text:p></table:table-cell>"

    truth = 'office:value-type="boolean" office:boolean-value="{}"'.format
    rows = [
        cell("arm") + cell("y") + cell("rate"),
        cell("A") + cell("WAHR", truth("true")) + cell("#DIV/0!", error),
        cell("A") + cell("FALSCH", truth("false")) + cell("1"),
    ]
    table = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    parts = {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<manifest/>",
        "content.xml": f'<table:table table:name="data">{table}</table:table>',
    }
    path = zipped(tmp_path / "book.ods", parts)
    assert means(path) == {"A": 0.5}
    with pytest.raises(ValueError, match=r"line 2, column 'rate'.*#DIV/0!"):
        means(path, reward="rate", missing="zero")


def test_the_old_binary_format():
    """LibreOffice saved the file. Row 3 has =1/0 under `rate`, and =NA() under `y`."""
    path = Path(__file__).with_name("errors.xls")
    assert means(path, missing="skip") == {"A": 1.125}
    with pytest.raises(ValueError, match=r"line 3, column 'rate'.*#DIV/0!"):
        means(path, reward="rate", missing="zero")


def test_the_new_binary_format(tmp_path):
    def record(kind, body=b""):
        return (
            bytes([kind] if kind < 128 else [kind & 127 | 128, kind >> 7])
            + bytes([len(body)])
            + body
        )

    def text(value):
        return struct.pack("<I", len(value)) + value.encode("utf-16-le")

    def row(number, *cells):
        cells = [
            record(kind, struct.pack("<II", n, 0) + body) for n, (kind, body) in enumerate(cells)
        ]
        return record(0, struct.pack("<I", number) + bytes(13)) + b"".join(cells)

    rows = row(0, *((6, text(name)) for name in ("arm", "y", "rate")))
    rows += row(1, (6, text("A")), (5, struct.pack("<d", 1.125)), (3, b"\x07"))
    span = record(0x94, struct.pack("<4I", 0, 1, 0, 2))
    sheet = record(0x9C, bytes(8) + text("rId1") + text("data"))
    link = '<Relationship Id="rId1" Target="worksheets/sheet1.bin" Type="{}"/>'
    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships/worksheet"
    parts = {
        "xl/workbook.bin": sheet + record(0x90) + record(0x9D),
        "xl/_rels/workbook.bin.rels": f"<Relationships>{link.format(kind)}</Relationships>",
        "xl/worksheets/sheet1.bin": span + record(0x91) + rows + record(0x92),
    }
    path = zipped(tmp_path / "book.xlsb", parts)
    assert means(path) == {"A": 1.125}
    with pytest.raises(ValueError, match=r"line 2, column 'rate'.*#DIV/0!"):
        means(path, reward="rate", missing="zero")


def test_text_that_is_named_as_a_workbook(tmp_path):
    (tmp_path / "report.xls").write_text("arm\ty\nA\t1.5\n", "utf-16")
    assert means(tmp_path / "report.xls") == {"A": 1.5}


def test_a_sheet_with_a_far_cell_is_refused_before_it_is_filled(book):
    path = book(data=TABLE)
    made = openpyxl.load_workbook(path)
    made["data"]["XFD1048576"] = 1
    made.save(path)
    with pytest.raises(ValueError, match="limit"):
        means(path)


@pytest.mark.parametrize(("name", "limit"), [("MAX_BYTES", 9000), ("MAX_CELLS", 5)])
def test_a_workbook_past_a_limit_is_refused(book, monkeypatch, name, limit):
    monkeypatch.setattr(workbooks, name, limit)
    with pytest.raises(ValueError, match=f"limit is {limit:,}"):
        means(book(data=TABLE))


def test_parquet(tmp_path, monkeypatch):
    table = {
        "arm": np.float32([0.1, 0.1, 2]),
        "day": pd.to_datetime(["2024-03-01", "2024-03-02", "2024-03-02"]),
        "y": [1.125, np.nan, 2],
        "price": [decimal.Decimal("1.125"), None, decimal.Decimal("2.000")],
        "won": pd.array([True, None, False]),
        "count": pd.array([3, None, 4]),
        "note": ['a\nb,1,2,3,"', None, "c\nd,1,2,3"],
        "tags": [[1, 2], None, []],
        "record": [{"a": 1}, None, {"a": 2}],
        "bytes": [b"\xff", None, b""],
    }
    pd.DataFrame(table).to_parquet(path := tmp_path / "log.parquet")
    for reward, own in {
        "y": (1.125, 2),
        "price": (1.125, 2),
        "won": (1, 0),
        "count": (3, 4),
    }.items():
        found = means(path, reward=reward, decimal=",", missing="skip")
        assert found == {"0.1": own[0], "2.0": own[1]}
    assert means(path, arm="day", missing="zero") == {"2024-03-01": 1.125, "2024-03-02": 1}
    with pytest.raises(ValueError, match=r"line 3, column 'y'.*--missing"):
        means(path)
    monkeypatch.setattr(sources, "MAX_CELLS", 29)
    with pytest.raises(ValueError, match="limit is 29 cells"):
        means(path)
