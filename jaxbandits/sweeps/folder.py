"""A sweep's files. Each appears whole or not at all, so a kill at any moment leaves a valid folder.

A finished sweep is `results.nc`. While there is work to do, `unfinished/grid.nc` describes it, and
blocks of finished runs gather beside that. If fewer runs are then asked for, the blocks of the
later ones stay, and the results' attribute `spare` is their token.
"""

import contextlib
import errno
import functools
import io
import os
import re
import uuid
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from ..files.output import csv_bytes, require_writable, write_files
from ..files.ownership import Outputs, is_plain_file
from ..stopping.figures import columns
from . import locking
from .additions import kept_cells
from .dataset import FORMAT_VERSION, Arrays, designs, filled, summary

_OUTPUTS = ("summary.csv", "regret.png")
CHECKPOINT = "flight"  # starts the name of a checkpoint's file, which is part of the format
_WORK = rf"(block-[0-9a-f]{{12}}-[0-9a-f]{{32}}|{CHECKPOINT}-[0-9a-f]{{12}}-\d+-\d+)\.npz"
_DRAFT = rf"\.(results\.nc|grid\.nc|(summary\.csv|regret\.png|{_WORK})\.[0-9a-f]{{32}})\.tmp"
# It ends a file, with the checksum of all before it, since HDF5 can hang on a damaged one. Each
# variable has a checksum too, for a file whose end is damaged or that another program has copied.
_SEAL = b"jaxbandits crc32"


def new_token() -> str:
    return uuid.uuid4().hex[:12]


class Folder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.results_file, self.work = self.path / "results.nc", self.path / "unfinished"
        self.grid_file, self.summary_file = self.work / "grid.nc", self.path / "summary.csv"

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """For writing. A folder in which that would lose a user's work is refused, untouched."""
        require_writable(self.path)
        self._require_unedited()
        self.path.mkdir(parents=True, exist_ok=True)
        with locking.held(self.path):
            yield

    def _require_unedited(self) -> None:
        """The results vouch for the summary, which is made from them alone."""
        summary_file = self.summary_file
        with self._earlier() as earlier:
            if self.results_file.is_symlink() or (earlier is not None and _is_rewritten(earlier)):
                raise ValueError(
                    f"{self.results_file} is a link, or another program has saved it, so this "
                    "sweep will not replace it; choose another folder"
                )
            if earlier is not None and is_plain_file(summary_file):
                with _reading(self.results_file):
                    if summary_file.read_bytes() == _summary_bytes(earlier):
                        return
                _verified(self.results_file, earlier, load=False)  # the fault may be theirs
        if os.path.lexists(summary_file):
            raise ValueError(
                f"{summary_file} is not as this sweep wrote it, and would be replaced; "
                "move or delete it"
            )

    def grid(self) -> xr.Dataset | None:
        """The grid of the sweep here, if any. If it is unfinished, `token` marks its blocks."""
        for file in (self.grid_file, self.results_file):
            with contextlib.suppress(FileNotFoundError, NotADirectoryError), _open(file) as stored:
                grid = stored.drop_dims("run", errors="ignore")
                grid = grid.drop_vars(["regret_mean", "regret_stderr"], errors="ignore")
                return _verified(file, grid, load=True)
        return None

    def finished_runs(self) -> int:
        with self._earlier() as earlier:
            return 0 if earlier is None else earlier.sizes["run"]

    def require_no_strangers(self) -> None:
        for name in _OUTPUTS:
            if os.path.lexists(self.path / name):
                raise ValueError(f"{self.path} holds a {name} of no sweep; choose another folder")

    def begin(self, grid: xr.Dataset) -> None:
        self.work.mkdir(exist_ok=True)
        grid = grid.copy()
        token = grid.attrs.get("token", grid.attrs.pop("spare", new_token()))
        with self._drafted(self.grid_file, grid.assign_attrs(token=token)):
            pass

    def save(self, name: str, arrays: Mapping[str, np.ndarray]) -> None:
        if not self.grid_file.exists():
            raise FileNotFoundError(errno.ENOENT, "removed as the sweep ran", str(self.grid_file))
        contents = io.BytesIO()
        np.savez(contents, **arrays)  # type: ignore[arg-type]
        with _naming(self.work):
            write_files(self.work, {name: contents.getvalue()})

    def files(self, grid: xr.Dataset, kind: str) -> list[Path]:
        return sorted(self.work.glob(f"{kind}-{grid.attrs.get('token')}-*.npz"))

    def saved(self, grid: xr.Dataset, kind: str, *keys: str) -> Iterator[Arrays]:
        """The arrays, or some of them, in each of this sweep's files of one kind."""
        for file in self.files(grid, kind):
            with contextlib.suppress(FileNotFoundError):  # its writer has since removed it
                yield read_arrays(file, *keys)

    def done(self, grid: xr.Dataset) -> np.ndarray:
        """Which runs of which cells are saved."""
        done = np.zeros((grid["tile_width"].size, int(grid.attrs["runs"])), bool)
        with self._earlier() as earlier:
            if earlier is not None:
                done[kept_cells(earlier, grid), : earlier.sizes["run"]] = True
        for block in self.saved(grid, "block", "cell", "run"):
            wanted = block["run"] < done.shape[1]
            done[block["cell"][wanted], block["run"][wanted]] = True
        return done

    def finished(self) -> xr.Dataset:
        with _open(self.results_file) as stored:
            return _verified(self.results_file, stored, load=True)

    def results(self, grid: xr.Dataset) -> xr.Dataset:
        """All the runs that are saved, in memory."""
        if "token" not in grid.attrs:
            return self.finished()
        with self._earlier() as earlier:
            checked = None if earlier is None else _verified(self.results_file, earlier, load=False)
            results = filled(grid, checked, self.saved(grid, "block"))
        token = results.attrs.pop("token")
        return results.assign_attrs(spare=token) if self._spares(token, grid) else results

    def _spares(self, token: str | None, grid: xr.Dataset) -> set[Path]:
        """The blocks that hold more runs than are asked for."""
        blocks = self.work.glob(f"block-{token}-*.npz")
        return {x for x in blocks if read_arrays(x, "run")["run"].max() >= grid.attrs["runs"]}

    def finish(self, results: xr.Dataset) -> None:
        """Write the results, and only then clear away the work."""
        self._require_unedited()  # again, since the work may have taken hours
        if self.grid_file.exists():
            with self._drafted(self.results_file, results):
                # They show the earlier results, and after a kill nothing would vouch for them.
                self.summary_file.unlink(missing_ok=True)
                Outputs(self.path, "sweep").discard(["regret.png"])
        with _naming(self.path):
            write_files(self.path, {self.summary_file.name: _summary_bytes(results)})
        self.grid_file.unlink(missing_ok=True)
        self.clear_drafts()
        work = _named(self.work, _WORK)
        for file in work - self._spares(results.attrs.get("spare"), results):
            file.unlink(missing_ok=True)
        with contextlib.suppress(OSError):  # it is gone, or holds spares or a user's file
            self.work.rmdir()

    def clear_drafts(self) -> None:
        """Remove what a killed process was writing."""
        for file in _named(self.path, _DRAFT) | _named(self.work, _DRAFT):
            file.unlink(missing_ok=True)

    def _earlier(self) -> contextlib.AbstractContextManager[xr.Dataset | None]:
        return _open(self.results_file) if self.results_file.exists() else contextlib.nullcontext()

    @contextlib.contextmanager
    def _drafted(self, file: Path, dataset: xr.Dataset) -> Iterator[None]:
        """The block runs once the file is on the disk. It takes its name as the block ends."""
        draft, dataset = self.work / f".{file.name}.tmp", dataset.drop_encoding()
        for variable in dataset.variables.values():
            variable.attrs = {"crc32": _checksum(variable)}
        try:
            with _naming(file), _Draft(draft, "w+") as target:
                dataset.to_netcdf(target, engine="h5netcdf")
                target.commit()
            yield
            draft.replace(file)
            _sync(file.parent)
        finally:
            draft.unlink(missing_ok=True)


def _summary_bytes(results: xr.Dataset) -> bytes:
    table = summary(results).assign(**columns(designs(results)))
    return csv_bytes(table.astype(object).where(table.notna(), None).to_dict("records"))


def _is_rewritten(stored: xr.Dataset) -> bool:
    """It was saved from `load`, which adds `policies`, or has gained a variable since."""
    checked = {"crc32" in variable.attrs for variable in stored.variables.values()}
    return "policies" in stored.attrs or len(checked) > 1


def _named(folder: Path, pattern: str) -> set[Path]:
    return {file for file in folder.glob("*") if re.fullmatch(pattern, file.name)}


class _Draft(io.FileIO):
    """Holds a failure back until `commit`: HDF5 cannot close a file once a write has failed."""

    failure: OSError | None = None

    @contextlib.contextmanager
    def _deferring(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.failure = self.failure or error

    def write(self, data: bytes) -> int:  # type: ignore[override]
        whole = rest = memoryview(data).cast("B")
        with self._deferring():
            while rest:
                rest = rest[super().write(rest) :]
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        with self._deferring():
            super().truncate(size)
        return size or 0

    def commit(self) -> None:
        self.write(_SEAL + _crc(self, self.seek(0, os.SEEK_END)))
        if self.failure:
            raise self.failure
        os.fsync(self.fileno())


def _sync(folder: Path) -> None:
    """Make a rename outlast a power cut, where the system can."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = f"{error.strerror or error}; the same command resumes from the work saved"
        raise OSError(error.errno, advice, error.filename or str(path)) from error


def read_arrays(file: Path, *keys: str) -> Arrays:
    try:
        with file.open("rb") as source, np.load(source) as arrays:
            return {key: arrays[key] for key in keys or arrays}
    except (zipfile.BadZipFile, EOFError, KeyError, ValueError):
        raise ValueError(f"{file} is damaged; delete it, and the sweep redoes its runs") from None


def _crc(source: Any, size: int) -> bytes:
    """Of the first bytes of a file, which is left just past them."""
    source.seek(crc := 0)
    while chunk := source.read(min(size - source.tell(), 2**22)):
        crc = zlib.crc32(chunk, crc)
    return crc.to_bytes(4)


@functools.lru_cache(8)
def _require_intact(file: Path, *version: int) -> None:
    with file.open("rb") as source:
        size = source.seek(max(source.seek(0, os.SEEK_END) - len(_SEAL) - 4, 0))
        seal, crc = source.read(len(_SEAL)), source.read()
        if seal == _SEAL and crc != _crc(source, size):
            raise ValueError("it does not match its checksum")


def _checksum(variable: xr.Variable) -> int:
    values = variable.values
    is_text = values.dtype.kind in "OU"
    return zlib.crc32(ascii(values.tolist()).encode() if is_text else values.ravel().data)


def _verified(file: Path, stored: xr.Dataset, load: bool) -> xr.Dataset:
    """Without its checksums, which older files lack."""
    with _reading(file):
        for name, variable in (stored.load() if load else stored).variables.items():
            if "crc32" in variable.attrs and variable.attrs.pop("crc32") != _checksum(variable):
                raise ValueError(f"{name} does not match its checksum")
    return stored


@contextlib.contextmanager
def _reading(file: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise ValueError(f"{file} is damaged, or is no sweep's file: {error}") from None


@contextlib.contextmanager
def _open(file: Path) -> Iterator[xr.Dataset]:
    with file.open("rb") as source:
        status = os.fstat(source.fileno())
        with _reading(file):
            _require_intact(file, status.st_ino, status.st_ctime_ns)
            stored = xr.open_dataset(source, engine="h5netcdf", cache=False)
        with stored:
            version = stored.attrs.get("format_version")
            if not isinstance(version, int | np.integer):
                raise ValueError(f"{file} is no sweep's file: it has no format_version")
            if version > FORMAT_VERSION:
                raise ValueError(
                    f"{file} has format version {version}, newer than the {FORMAT_VERSION} that "
                    "this release reads; upgrade jaxbandits"
                )
            yield stored
