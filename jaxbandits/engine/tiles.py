"""Laying many runs out on a device. A lane is one run of one cell; a tile is lanes in step."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ..numerics import backend
from ..numerics.streams import Words, word
from ..parameters import batch_shape, split_cells
from ..policies.base import Learner
from . import leaps
from . import run as one
from .lanes import across_lanes, one_kernel

_ACCELERATOR_CELLS = 2**24  # state entries in one tile
_CALL_WORK = 2**23  # state entries times rounds that make a call's overhead negligible


class Tiling(NamedTuple):
    """How one compiled call holds its lanes. Outcomes are bitwise equal for one `width`."""

    width: int  # lanes in a tile
    tiles: int  # tiles that each device plays in turn
    devices: tuple[jax.Device, ...]

    @property
    def lanes(self) -> int:
        return self.width * self.tiles * len(self.devices)

    def sharding(self, *axes: str) -> NamedSharding:
        """Split along "lanes", or with no axis copied to every device."""
        return NamedSharding(Mesh(np.array(self.devices), ("lanes",)), PartitionSpec(*axes))


def state_size(setting: one.Setting, horizon: int) -> int:
    """The entries of the largest array that one run carries."""
    cell = eqx.combine(*split_cells(setting, batch_shape(setting), 0))
    if cell.policy.learner is not None:  # its memory is quicker to trace than its first choice
        state = eqx.filter_eval_shape(_first_memory, cell.policy.learner, len(cell.gaps))
    else:
        state = eqx.filter_eval_shape(one.begin, cell, (word(0), word(0)), horizon)
    return max(leaf.size for leaf in jax.tree.leaves((state, cell.gaps)))


@eqx.filter_jit
def _first_memory(learner: Learner, n_arms: int) -> Any:
    return jax.tree.map(jnp.asarray, learner.start(n_arms))


def choose_tiling(
    setting: one.Setting,
    horizon: int,
    lanes: int,
    width: int | None = None,
    devices: tuple[jax.Device, ...] | None = None,
) -> Tiling:
    size, devices = state_size(setting, horizon), devices or tuple(backend.devices())
    if width is None and backend.on_cpu():
        # Runs in step share SIMD lanes. Large states fill the lanes by themselves, and runs that
        # commit to stretches would wait for each other.
        ragged = setting.committing is not None or setting.leaps
        alone = ragged or size > max(32, setting.gaps.shape[-1]) or lanes <= 12
        width = 1 if alone else 64
    elif width is None:
        size += one.BLOCK if setting.committing else 0
        width = min(_power_of_two(lanes / len(devices)), _power_of_two(_ACCELERATOR_CELLS / size))
    devices = devices[: math.ceil(lanes / width)]
    worthwhile = _power_of_two(_CALL_WORK / (width * (size + 8) * min(horizon, 2**20)))
    available = _power_of_two(lanes / (8 * width * len(devices)))
    return Tiling(width, min(worthwhile, available), devices)


def _power_of_two(least: float) -> int:
    return 1 << max(math.ceil(least) - 1, 0).bit_length()


class Lanes(NamedTuple):
    """The inputs of some lanes. `own`, `instance` and `run` have an entry for each."""

    own: Any
    instance: Any
    run: Any


def begin(tiling: Tiling, shared: Any, lanes: Lanes, key: Words, horizon: Any) -> Any:
    def first(lane: Lanes) -> Any:
        setting = eqx.combine(lane.own, shared)
        start = leaps.begin if setting.leaps else one.begin
        return start(setting, one.run_key(key, lane.instance, lane.run), horizon)

    return _over_lanes(tiling, functools.partial(on_tile, first, tiling.width), lanes)


def advance(
    tiling: Tiling,
    shared: Any,
    own: Any,
    runs: Any,
    schedule: tuple[Array, Array, Array],
    trace: bool,
) -> tuple[Any, one.Snapshot, Array, Array]:
    """`run.advance` for each lane."""

    def play(lane: tuple[Any, Any]) -> Any:
        setting = eqx.combine(lane[0], shared)
        play_on = leaps.advance if setting.leaps else one.advance
        return play_on(setting, lane[1], *schedule, trace)

    return _over_lanes(tiling, functools.partial(on_tile, play, tiling.width), (own, runs))


def on_tile(function: Callable[[Any], Any], width: int, tile: Any) -> Any:
    """Map a one-run function across the lanes of a tile."""
    batched = _alone(function) if width == 1 else across_lanes(function)
    return one_kernel(batched, tile) if backend.on_cpu() else batched(tile)


def _alone(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """`vmap` over one lane, with branches and loops left as they are."""
    return lambda tile: jax.tree.map(
        lambda x: x[None], function(jax.tree.map(lambda x: x[0], tile))
    )


def _over_lanes(tiling: Tiling, play: Callable[[Any], Any], lanes: Any) -> Any:
    """Share the leading axis of `lanes` among the devices, and cut each share into tiles."""

    def on_device(lanes: Any) -> Any:
        if tiling.tiles == 1:
            return play(lanes)
        tiles = jax.tree.map(lambda x: x.reshape(-1, tiling.width, *x.shape[1:]), lanes)
        return jax.tree.map(lambda x: lax.collapse(x, 0, 2), lax.map(play, tiles))

    if len(tiling.devices) == 1:
        return on_device(lanes)
    split = tiling.sharding("lanes")
    specs: Any = {"in_specs": split.spec, "out_specs": split.spec}
    return jax.shard_map(on_device, mesh=split.mesh, check_vma=False, **specs)(lanes)
