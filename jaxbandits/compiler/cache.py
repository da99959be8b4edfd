"""Object code that lasts from one process to the next, wherever JAX keeps its own programs."""

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

import jax

_SUFFIX = "-kernel"  # and not JAX's own, whose entries it expects to have records beside them
_DIGEST_BYTES = 32


class Entry:
    """The code that a description determines. A file that is damaged or out of reach is a miss."""

    def __init__(self, *description: object) -> None:
        folder = jax.config.jax_compilation_cache_dir  # type: ignore[attr-defined]
        is_on = jax.config.jax_enable_compilation_cache  # type: ignore[attr-defined]
        self._file = None
        if is_on and folder and "://" not in folder:
            self._key = hashlib.sha256("\0".join(map(str, description)).encode()).hexdigest()
            self._file = Path(folder, self._key + _SUFFIX)

    def _digest(self, code: bytes) -> bytes:
        return hashlib.sha256(self._key.encode() + code).digest()

    def read(self) -> bytes | None:
        try:
            stored = self._file.read_bytes() if self._file else b""
        except OSError:
            return None
        digest, code = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        return code if code and digest == self._digest(code) else None

    def write(self, code: bytes, seconds: float) -> None:
        """If it took as long to compile as JAX asks of what it keeps."""
        least = jax.config.jax_persistent_cache_min_compile_time_secs  # type: ignore[attr-defined]
        if self._file is None or seconds < least:
            return
        with contextlib.suppress(OSError):
            self._file.parent.mkdir(0o700, exist_ok=True)
            handle, draft = tempfile.mkstemp(_SUFFIX, "draft-", self._file.parent)
            try:
                with open(handle, "wb") as file:
                    file.write(self._digest(code) + code)
                os.replace(draft, self._file)
            finally:
                Path(draft).unlink(missing_ok=True)
