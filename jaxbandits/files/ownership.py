"""Which files in a folder the commands wrote, so that they replace and delete no others."""

import errno
import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from .output import drafted, require_writable

RECORD = ".jaxbandits-outputs"


class Outputs:
    """A file is ours if the folder's record has its name with the digest of what it now holds.

    The record only grows, and before the files change, so neither a kill nor a second command
    in the same folder can disown a file.
    """

    def __init__(self, folder: Path, inputs: Sequence[os.stat_result] = ()) -> None:
        self.folder, self.inputs, self.record = folder, inputs, folder / RECORD

    def require_free(self, names: Iterable[str]) -> None:
        """Refuse unless these files can be written with nothing lost."""
        require_writable(self.folder)
        if os.path.lexists(self.record) and not (
            is_plain_file(self.record) and os.access(self.record, os.R_OK | os.W_OK)
        ):
            raise PermissionError(errno.EACCES, "expected a writable file", str(self.record))
        present = [name for name in names if os.path.lexists(self.folder / name)]
        if read := [name for name in present if self._is_input(name)]:
            raise ValueError(
                f"{self.folder / read[0]} is an input of this command, and its output would "
                "replace it; choose another --out"
            )
        if others := [str(self.folder / name) for name in present if not self.is_ours(name)]:
            them = "it" if len(others) == 1 else "them"
            raise ValueError(
                f"{', '.join(others)} would be replaced, but jaxbandits has no record of writing "
                f"{them} in this state; move or delete {them}, or choose another --out"
            )

    def write(self, contents: Mapping[str, bytes]) -> None:
        self.require_free(contents)  # again, since the work may have taken hours
        lines = (_line(name, hashlib.sha256(data).hexdigest()) for name, data in contents.items())
        recorded = self._recorded()
        with drafted(self.folder, contents), self.record.open("ab") as record:
            record.write(b"".join(line for line in lines if line not in recorded))

    def discard(self, names: Iterable[str]) -> None:
        """Delete those of these files that are ours."""
        for name in names:
            if self.is_ours(name) and not self._is_input(name):
                (self.folder / name).unlink(missing_ok=True)

    def is_ours(self, name: str) -> bool:
        if not (is_plain_file(self.folder / name) and self.has_written(name)):
            return False
        with (self.folder / name).open("rb") as file:
            return _line(name, hashlib.file_digest(file, "sha256").hexdigest()) in self._recorded()

    def has_written(self, name: str) -> bool:
        """At any time, whatever the file holds now."""
        return _line(name, "") in self._recorded()

    def _recorded(self) -> bytes:
        return self.record.read_bytes() if is_plain_file(self.record) else b""

    def _is_input(self, name: str) -> bool:
        file = self.folder / name
        return file.exists() and any(os.path.samestat(file.stat(), x) for x in self.inputs)


def is_plain_file(path: Path) -> bool:
    """The commands make no links, so a link is the user's, wherever it leads."""
    return path.is_file() and not path.is_symlink()


def _line(name: str, digest: str) -> bytes:
    return os.fsencode(f"{digest}  {name}\n")
