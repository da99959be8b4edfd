"""Writing tables and figures whole or not at all."""

import contextlib
import csv
import errno
import io
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from .markup import Number

DOTS_PER_INCH = 300
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def csv_bytes(rows: Iterable[Mapping[str, Any]]) -> bytes:
    """A CSV file with a column for each key. No text in it is a spreadsheet formula."""
    rows = list(rows)
    columns = list(dict.fromkeys(column for row in rows for column in row))
    text = io.StringIO()
    lines: list[list[Any]] = [columns, *([row.get(column) for column in columns] for row in rows)]
    csv.writer(text).writerows(map(_inert, line) for line in lines)
    return text.getvalue().encode()


def _inert(cell: Any) -> Any:
    is_text = isinstance(cell, str) and not isinstance(cell, Number)
    return f"'{cell}" if is_text and cell.startswith(_FORMULA_STARTS) else cell


def figure_bytes(figure: Any, format: str = "png") -> bytes:
    """A matplotlib figure as a file's contents."""
    image = io.BytesIO()
    figure.savefig(image, format=format, dpi=DOTS_PER_INCH, bbox_inches="tight")
    return image.getvalue()


def require_writable(folder: Path) -> None:
    """Refuse, before any work is done, a folder that cannot be made or written to."""
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not existing.is_dir():
        raise NotADirectoryError(errno.ENOTDIR, "expected a folder", str(existing))
    if not os.access(existing, os.W_OK | os.X_OK):
        raise PermissionError(errno.EACCES, "cannot write to this folder", str(existing))


def write_files(folder: Path, contents: Mapping[str, bytes]) -> None:
    """Write files by name. None replaces an older one until all are on the disk."""
    with drafted(folder, contents):
        pass


@contextlib.contextmanager
def drafted(folder: Path, contents: Mapping[str, bytes]) -> Iterator[None]:
    """The block runs once all the files are on the disk. They take their names as it ends."""
    folder.mkdir(parents=True, exist_ok=True)
    drafts = {name: folder / f".{name}.{uuid.uuid4().hex}.tmp" for name in contents}
    try:
        for name, draft in drafts.items():
            if (folder / name).is_dir():
                raise IsADirectoryError(errno.EISDIR, "a folder is in the way", str(folder / name))
            with draft.open("xb") as file:
                file.write(contents[name])
                file.flush()
                os.fsync(file.fileno())
        yield
        for name, draft in drafts.items():
            draft.replace(folder / name)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)
