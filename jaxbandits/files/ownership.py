"""Which files in a folder the commands wrote, so that they replace and delete no others."""

import errno
import hashlib
import itertools
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from .output import drafted, require_writable

RECORD = ".jaxbandits-outputs"


class Outputs:
    """A file is ours if the folder's record has its name with the digest of what it now holds.

    The record only grows, and before the files change, so neither a kill nor a second command
    in the same folder can disown a file. It also names the `command` that wrote each, since one
    command replaces only its own results.
    """

    def __init__(
        self,
        folder: Path,
        command: str,
        inputs: Sequence[os.stat_result] = (),
        tell: Callable[[str], None] = print,
    ) -> None:
        self.folder, self.command, self.inputs, self.tell = folder, command, inputs, tell
        self.record = folder / RECORD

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
        if others := [str(self.folder / name) for name in present if not self.writer(name)]:
            them = "it" if len(others) == 1 else "them"
            raise ValueError(
                f"{', '.join(others)} would be replaced, but jaxbandits has no record of writing "
                f"{them} in this state; move or delete {them}, or choose another --out"
            )

    def write(self, contents: Mapping[str, bytes]) -> None:
        self.require_free(contents)  # again, since the work may have taken hours
        digests = {name: hashlib.sha256(data).hexdigest() for name, data in contents.items()}
        lines = [f"{self.command} ".encode() + _line(*each) for each in digests.items()]
        recorded = self._recorded()
        with drafted(self.folder, contents), self.record.open("ab") as record:
            self.make_way(contents)
            record.write(b"".join(line for line in lines if line not in recorded))

    def make_way(self, names: Iterable[str]) -> None:
        """Rename those of these files that another command wrote, as to summary.compare1.csv."""
        for name in names:
            writer = self.writer(name)
            if writer and writer != self.command and not self._is_input(name):
                self.set_aside(name, writer)

    def set_aside(self, name: str, mark: str) -> None:
        file = self.folder / name
        names = (file.with_stem(f"{file.stem}.{mark}{n}") for n in itertools.count(1))
        kept = file.rename(next(each for each in names if not os.path.lexists(each)))
        self.tell(f"Kept the earlier {name} as {kept}")

    def discard(self, names: Iterable[str]) -> None:
        """Delete those of these files that this command wrote."""
        for name in names:
            if self.writer(name) == self.command and not self._is_input(name):
                (self.folder / name).unlink(missing_ok=True)

    def writer(self, name: str) -> str | None:
        """The command that wrote the file as it is now, if any did."""
        if not (is_plain_file(self.folder / name) and self.has_written(name)):
            return None
        with (self.folder / name).open("rb") as file:
            line = _line(name, hashlib.file_digest(file, "sha256").hexdigest())
        found = re.findall(rb"(?m)^([a-z]+) " + re.escape(line), self._recorded())
        return found[-1].decode() if found else None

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
