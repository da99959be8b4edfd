"""The process in which a command runs: its devices, and settings that shorten its start."""

import atexit
import contextlib
import gc
import os
import stat
import sys
import traceback
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import platformdirs

CACHE_BYTES = 2**29
_PROGRAMS, _KERNELS = "*-cache", "*-kernel"
_JAX_CACHE = "jax._src.compilation_cache"


@contextlib.contextmanager
def compilation_cache() -> Iterator[None]:
    """Turn on JAX's persistent cache, through the variables that JAX reads as it is imported.

    The kernel compiler keeps its code in the same folder.
    """
    own = platformdirs.user_cache_path("jaxbandits")
    named = os.environ.get("JAX_COMPILATION_CACHE_DIR", str(own))
    folder, show = Path(named), warnings.showwarning
    defaults = {
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "JAX_TRACEBACK_IN_LOCATIONS_LIMIT": "0",  # source lines in programs only slow the lowering
        # XLA logs a false alarm of 3 KB for each cached program. Real faults are raised as well.
        "TF_CPP_MIN_LOG_LEVEL": "3",
    }
    if "://" not in named:
        with contextlib.suppress(OSError):
            _make_private(folder)
    if in_own := folder == own and _secured(own):
        defaults["JAX_COMPILATION_CACHE_DIR"] = named
        _trim(own)
    added = {name: value for name, value in defaults.items() if name not in os.environ}
    os.environ.update(added)

    def show_or_mend(*warning: Any) -> None:
        """JAX warns while it handles the cache's error, whose type says what went wrong."""
        if not _arose_in_cache(error := sys.exception()):
            show(*warning)
        elif not isinstance(error, OSError):
            _drop_damaged(folder)

    try:
        with warnings.catch_warnings():
            # Where the cache cannot be read or written, JAX compiles afresh and nothing is lost.
            warnings.filterwarnings("always", category=UserWarning, module=r"jax\._src\.compiler")
            warnings.showwarning = show_or_mend  # type: ignore[assignment]
            yield
    finally:
        for name in added:
            del os.environ[name]
        for entry in _entries(own) if in_own else ():  # JAX gave new ones the umask's mode
            with contextlib.suppress(OSError):
                if not (entry.is_symlink() or _is_safe(entry.stat())):
                    entry.chmod(0o600)


def _entries(folder: Path) -> list[Path]:
    return [*folder.glob(_PROGRAMS), *folder.glob(_KERNELS)]


def _arose_in_cache(error: BaseException | None) -> bool:
    frames = traceback.walk_tb(error.__traceback__) if error else ()
    return any(frame.f_globals.get("__name__") == _JAX_CACHE for frame, _ in frames)


def _drop_damaged(folder: Path) -> None:
    """JAX never overwrites an entry that it cannot read, and does not say which it was."""
    for entry in folder.glob(_PROGRAMS):
        with contextlib.suppress(OSError):
            contents = entry.read_bytes()
            try:
                sys.modules[_JAX_CACHE].decompress_executable(contents)
            except AttributeError:  # another JAX, with which nothing shows the entry to be damaged
                return
            except Exception:  # each compression has its own
                entry.unlink()


def _make_private(folder: Path) -> None:
    """Parents too, since one that others can write to lets them swap the folder."""
    for path in (*reversed(folder.parents), folder):
        if not path.exists():
            path.mkdir(0o700, exist_ok=True)


def _is_safe(status: os.stat_result) -> bool:
    """No other user can write to it. Windows has no such modes, and a private cache folder."""
    return os.name == "nt" or (status.st_uid == os.geteuid() and not status.st_mode & 0o022)


def _secured(folder: Path) -> bool:
    """Close the folder to others, and drop each entry that they could have written: it is code."""
    try:
        was_safe = _is_safe(folder.stat())
        if not (folder.is_dir() and (os.name == "nt" or folder.stat().st_uid == os.geteuid())):
            return False
        folder.chmod(0o700)
        for entry in _entries(folder):
            with contextlib.suppress(FileNotFoundError):  # another command has dropped it
                status = entry.lstat()
                if not (was_safe and stat.S_ISREG(status.st_mode) and _is_safe(status)):
                    entry.unlink()
        return _is_safe(folder.stat())
    except OSError:
        return False


def _trim(folder: Path) -> None:
    """Drop the entries least lately read. JAX's own limit reads the whole folder at each write."""
    with contextlib.suppress(OSError):
        entries, size = {file: file.stat() for file in _entries(folder)}, 0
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


@contextlib.contextmanager
def quick_turns() -> Iterator[None]:
    """While this thread traces, the others wait for a turn at each return from LLVM or a kernel."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(2e-4)
    try:
        yield
    finally:
        sys.setswitchinterval(interval)


def devices_in_use() -> str:
    """Commands print it, since JAX takes the CPU in silence if it sees no card."""
    from ..numerics.backend import devices

    first, *others = devices()
    return f"{len(others) + 1} x " * bool(others) + first.device_kind


def failure_to_start() -> str | None:
    """Why JAX has no device, if it is loaded and has none."""
    try:
        if "jax" in sys.modules:
            devices_in_use()
    except (RuntimeError, AssertionError) as error:  # the second, if all that it may use are absent
        asked = os.environ.get("JAX_PLATFORMS", "")
        return f"JAX found no device that works, with JAX_PLATFORMS={asked}. {error}".strip()
    return None
