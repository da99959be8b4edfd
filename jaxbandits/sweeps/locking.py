"""One writer for a sweep's folder."""

import contextlib
import errno
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import filelock


@contextlib.contextmanager
def held(folder: Path) -> Iterator[None]:
    """The system frees the lock if its holder is killed. Without `flock`, the file is the lock."""
    file = folder / ".lock"
    message = (
        "another process is writing this sweep, or else one was killed on a file system "
        f"that has no locks; if none is running, delete {file}"
    )
    busy = BlockingIOError(errno.EAGAIN, message, str(folder))
    # One with contents is a user's file, or the lock of a host that has no `flock`.
    if file.is_symlink() or (file.is_file() and file.stat().st_size):
        raise busy
    lock = filelock.FileLock(file) if _has_locks(folder) else filelock.SoftFileLock(file)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise busy from None
    try:
        yield
    finally:
        lock.release()


def _has_locks(folder: Path) -> bool:
    """Some releases of filelock report a failure to lock as a lock that is held."""
    if sys.platform == "win32":
        return True
    import fcntl

    with tempfile.TemporaryFile(dir=folder) as probe:
        try:
            fcntl.flock(probe, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:  # nobody else has this file, so it is never contention
            return False
    return True
