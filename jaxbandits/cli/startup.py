"""Settings of the process that shorten a command, most of which is importing and compiling."""

import atexit
import contextlib
import gc
import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import platformdirs

CACHE_BYTES = 2**29
_UNREADABLE = re.compile(r"Error reading persistent compilation cache entry for '([\w.-]+)")


@contextlib.contextmanager
def compilation_cache() -> Iterator[None]:
    """Turn on JAX's persistent cache, through the variables that JAX reads as it is imported."""
    own = platformdirs.user_cache_path("jaxbandits")
    defaults = {
        "JAX_COMPILATION_CACHE_DIR": str(own),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "JAX_TRACEBACK_IN_LOCATIONS_LIMIT": "0",  # source lines in programs only slow the lowering
    }
    added = {name: value for name, value in defaults.items() if name not in os.environ}
    os.environ.update(added)
    folder, show = Path(os.environ["JAX_COMPILATION_CACHE_DIR"]), warnings.showwarning
    if folder == own:
        _trim(folder)

    def show_or_mend(message: Any, *details: Any) -> None:
        """JAX never overwrites an entry that it cannot read, and gives only its program's name."""
        if not (program := _UNREADABLE.match(str(message))):
            return show(message, *details)
        with contextlib.suppress(OSError):
            for entry in folder.glob(f"{program[1]}-*-cache"):
                entry.unlink(missing_ok=True)

    try:
        with warnings.catch_warnings():
            # Where the cache cannot be read or written, JAX compiles afresh and nothing is lost.
            warnings.filterwarnings("ignore", "Error writing persistent compilation")
            warnings.filterwarnings("always", _UNREADABLE.pattern)
            warnings.showwarning = show_or_mend  # type: ignore[assignment]
            yield
    finally:
        for name in added:
            del os.environ[name]


def _trim(folder: Path) -> None:
    """Drop the entries least lately read. JAX's own limit reads the whole folder at each write."""
    with contextlib.suppress(OSError):
        entries, size = {file: file.stat() for file in folder.glob("*-cache")}, 0
        for file in sorted(entries, key=lambda file: -entries[file].st_atime):
            if (size := size + entries[file].st_size) > CACHE_BYTES:
                file.unlink()


@contextlib.contextmanager
def rare_garbage_collection() -> Iterator[None]:
    """Imports and traces make many lasting objects, which the collector searches in vain."""
    thresholds = gc.get_threshold()
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # spares the last search, as the interpreter exits
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
