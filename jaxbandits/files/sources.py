"""A table's lines of text, from a file of any format that pandas reads, or from standard input."""

import io
import sys
import warnings
from pathlib import Path

import pandas as pd
from pandas.io.common import get_handle

MAX_CHARACTERS = 500_000_000
_EXTRAS = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), "excel"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    ".zst": "zstd",
}


def read_lines(path: str | Path, encoding: str | None) -> list[str]:
    """The path "-" is standard input. A sheet or a Parquet file gives the lines of its CSV."""
    extra = _EXTRAS.get(Path(path).suffix.lower())
    try:
        text = _text(path, extra, encoding or "utf-8")
    except ImportError:
        install = f"pip install 'jaxbandits[{extra}]'"
        raise ValueError(f"this format needs the extra {extra}: {install}") from None
    except UnicodeError:
        text = "\0"
    except Exception as error:  # each format's library has its own errors for a damaged file
        raise ValueError(f"cannot read it: {error}") from error
    if "\0" in text:
        raise ValueError(
            f"this is not {encoding or 'UTF-8'} text; save it as CSV in UTF-8, "
            "or give its encoding, as in --encoding cp1252 or --encoding utf-16"
        )
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"the limit is {MAX_CHARACTERS:,} characters; drop the unused columns")
    return io.StringIO(text.replace("\N{BYTE ORDER MARK}", ""), newline=None).readlines()


def _text(path: str | Path, extra: str | None, encoding: str) -> str:
    source = sys.stdin.buffer if path == "-" else Path(path).absolute()  # and so never a URL
    if extra == "parquet":
        table = pd.read_parquet(source)
        return table.to_csv(index=any(table.index.names))
    if extra == "excel":
        with pd.ExcelFile(source) as book:
            first, *others = book.sheet_names
            sheet = pd.read_excel(book, first, header=None, dtype=object, na_filter=False)
        if others:
            warnings.warn(f"{path}: only the first sheet, {first!r}, is read", stacklevel=2)
        return sheet.to_csv(header=False, index=False)
    with get_handle(source, "r", encoding=encoding, compression="infer") as opened:
        return opened.handle.read(MAX_CHARACTERS + 1)
