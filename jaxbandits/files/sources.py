"""The rows that may head a table, from a file of any format or from standard input."""

import codecs
import io
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import webencodings
from pandas.io.common import get_handle

from .columns import HEADER_LINES, MAX_BYTES, MAX_CELLS, Header
from .delimited import text_headers
from .workbooks import workbook_headers


def read_headers(
    path: str | Path, sep: str | None, encoding: str, sheet: str | None
) -> Iterator[Header]:
    """The path "-" is standard input."""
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
    table = pd.read_parquet(io.BytesIO(data))
    table = table.reset_index(drop=not any(table.index.names), allow_duplicates=True)
    columns = [_cells(column) for _, column in table.items()]
    top = [list(table), *table[:HEADER_LINES].dropna(how="all").to_numpy(object).tolist()]
    return Header(top, lambda _: enumerate(zip(*columns, strict=True), 2))


def _cells(column: pd.Series) -> np.ndarray:
    """Times are named as briefly as they all allow. Lists and records are only ever names."""
    if column.dtype.kind in "mM" or pd.api.types.infer_dtype(column) == "mixed":
        column = column.astype(str).where(column.notna())
    return column.to_numpy()
