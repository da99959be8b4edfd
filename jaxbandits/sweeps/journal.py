"""Saving one job's work as it goes: finished runs, and the state of long ones."""

import functools
import time
import uuid
from pathlib import Path
from typing import Any

import jax
import numpy as np

from ..engine.execution.executor import Block, Task
from ..engine.execution.tiles import Tiling
from .folder import CHECKPOINT, Folder, read_arrays
from .observed import variables_of
from .plan import Part

SAVE_SECONDS = 1.5
_FILE_BYTES = 4 * 2**20  # a smaller file of runs is rewritten with more, which keeps files few


class Journal:
    """A checkpoint is a block that is saved part of the way, known by the first of its lanes.

    One that was saved in another `environment` is played again from its start.
    """

    def __init__(self, folder: Folder, token: str, part: Part, environment: str) -> None:
        self.folder, self.token, self.part, self.environment = folder, token, part, environment
        self._flushed, self._checkpoints = time.monotonic(), dict[int, float]()
        self._superseded: list[Path] = []
        self._lanes_left = 0
        self._start_file()

    def _start_file(self) -> None:
        self._name = f"block-{self.token}-{uuid.uuid4().hex}.npz"
        self._rows: list[dict[str, np.ndarray]] = []
        self._unsaved = False

    def _rows_of(self, lanes: np.ndarray) -> dict[str, np.ndarray]:
        cell, run = np.divmod(lanes, self.part.job.runs)
        return {"cell": self.part.cells[cell], "run": run}

    def _checkpoint_file(self, lanes: np.ndarray) -> Path:
        first = self._rows_of(lanes[0])
        return self.folder.work / f"{CHECKPOINT}-{self.token}-{first['cell']}-{first['run']}.npz"

    def task(self, tiling: Tiling, to_do: np.ndarray, checkpoints: list[Any]) -> Task:
        """The task that plays the lanes marked in `to_do`, from any checkpoints that fit."""
        part, resumed, self._lanes_left = self.part, [], int(to_do.sum())
        for cells, runs, environment in checkpoints:
            if environment != self.environment or cells[0] not in part.cells:
                continue
            lanes = np.searchsorted(part.cells, cells) * part.job.runs + runs
            if runs.max() < part.job.runs and len(lanes) <= tiling.lanes and to_do[lanes].all():
                resumed.append((lanes, functools.partial(_restore, self._checkpoint_file(lanes))))
                to_do[lanes] = False
        return Task(part.job, np.flatnonzero(to_do), tiling, resumed=resumed, tag=self)

    def keep(self, block: Block) -> None:
        first = block.lanes[0]
        if block.finished:
            self._rows.append({**self._rows_of(block.lanes), **variables_of(block.report)})
            self._superseded.append(self._checkpoint_file(block.lanes))
            self._unsaved, self._lanes_left = True, self._lanes_left - len(block.lanes)
            self._checkpoints.pop(first, None)
        elif is_due(self._checkpoints.setdefault(first, time.monotonic())):
            leaves = enumerate(jax.tree.leaves((block.t, block.runs, block.report)))
            labels = self._rows_of(block.lanes) | {"environment": np.array(self.environment)}
            state = {f"leaf{n}": _stored(leaf) for n, leaf in leaves}
            self.folder.save(self._checkpoint_file(block.lanes).name, labels | state)
            self._checkpoints[first] = time.monotonic()
        if is_due(self._flushed) or not self._lanes_left:
            self.flush()

    def flush(self) -> None:
        if not self._unsaved:
            return
        rows = {key: np.concatenate([row[key] for row in self._rows]) for key in self._rows[0]}
        self.folder.save(self._name, rows)
        self._rows, self._unsaved, self._flushed = [rows], False, time.monotonic()
        while self._superseded:
            self._superseded.pop().unlink(missing_ok=True)
        if sum(array.nbytes for array in rows.values()) >= _FILE_BYTES or not self._lanes_left:
            self._start_file()


def _restore(file: Path, fresh: Block) -> Block:
    """The block that a checkpoint holds, if it has the form of the fresh one."""
    leaves, structure = jax.tree.flatten((fresh.t, fresh.runs, fresh.report))
    arrays = [array for key, array in read_arrays(file).items() if key.startswith("leaf")]
    if [(x.shape, x.dtype) for x in arrays] != [(x.shape, x.dtype) for x in map(_stored, leaves)]:
        return fresh
    t, runs, report = jax.tree.unflatten(structure, map(_restored, arrays, leaves))
    return fresh._replace(t=int(t), runs=runs, report=report)


def is_due(since: float) -> bool:
    return time.monotonic() - since >= SAVE_SECONDS


def _is_key(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _stored(leaf: Any) -> np.ndarray:
    return np.asarray(jax.random.key_data(leaf) if _is_key(leaf) else leaf)


def _restored(array: Any, like: Any) -> Any:
    if not _is_key(like):
        return array
    keys = jax.random.wrap_key_data(array, impl=jax.random.key_impl(like))
    return jax.device_put(keys, like.sharding)
