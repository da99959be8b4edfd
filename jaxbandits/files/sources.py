"""The rows that may head a table, from a file of any format or from standard input."""

import codecs
import contextlib
import io
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

import pandas as pd
import webencodings
from pandas.io.common import get_handle

from .columns import HEADER_LINES, MAX_BYTES, MAX_CELLS, Header
from .delimited import text_headers
from .workbooks import workbook_headers

Source: TypeAlias = str | Path | pd.DataFrame  # the path "-" is standard input


@contextlib.contextmanager
def naming(path: Source) -> Iterator[None]:
    """Errors say which table they are about."""
    try:
        yield
    except ValueError as error:
        if isinstance(path, pd.DataFrame):
            path = "the DataFrame, whose first row counts as line 2"
        raise ValueError(f"{'standard input' if path == '-' else path}: {error}") from None


def read_headers(
    path: Source, sep: str | None, encoding: str, sheet: str | None
) -> Iterator[Header]:
    if isinstance(path, pd.DataFrame):
        yield _frame_header(path)
        return
    source = sys.stdin.buffer if path == "-" else Path(path).absolute()  # and so never a URL
    parquet = Path(path).suffix.lower() in (".parquet", ".pq")
    try:
        with get_handle(source, "rb", compression="infer", is_text=False) as opened:
            if len(data := opened.handle.read(MAX_BYTES + 1)) > MAX_BYTES:
                raise ValueError(f"the limit is {MAX_BYTES:,} bytes, once unpacked")
        if data.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):  # exports named .xls may be text
            yield from workbook_headers(data, sheet)
        elif sheet is not None:
            raise ValueError("it is no workbook, so it takes no --sheet")
        elif parquet:
            yield _parquet_header(data)
        else:
            codec = webencodings.Encoding(encoding, codecs.lookup(encoding))
            if "\0" in (text := webencodings.decode(data, codec, "strict")[0]):
                raise UnicodeError
            yield from text_headers(text, sep)
    except ImportError:
        extra = "parquet" if parquet else "zstd"
        raise ValueError(f"this format needs an extra: pip install 'jaxbandits[{extra}]'") from None
    except UnicodeError:
        way = "save it as CSV in UTF-8, or give its encoding, as in --encoding cp1252"
        raise ValueError(f"this is not {encoding} text; {way}") from None
    except Exception as error:  # each format's library has its own errors for a damaged file
        raise ValueError(f"cannot read it: {error}") from error


def _parquet_header(data: bytes) -> Header:
    from pyarrow.parquet import read_metadata

    if (size := read_metadata(io.BytesIO(data))).num_rows * size.num_columns > MAX_CELLS:
        raise ValueError(f"the limit is {MAX_CELLS:,} cells")
    return _frame_header(pd.read_parquet(io.BytesIO(data)))


def _frame_header(table: pd.DataFrame) -> Header:
    """An index with a name is a column too, unless one has that name."""
    names = [name for name in table.index.names if name is not None]
    table = table.reset_index(drop=set(names) <= set(table), allow_duplicates=True)
    top = [list(table), *table[:HEADER_LINES].dropna(how="all").to_numpy(object).tolist()]
    return Header(top, table)
