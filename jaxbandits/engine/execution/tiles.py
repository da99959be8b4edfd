"""Laying a job's lanes out on devices. A tile is a set of lanes that move in step."""

import math
import os
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ...numerics import backend
from ..loop.steps import BLOCK, takes_blocks
from .job import Job

_WIDEST = 2**18  # lanes on an accelerator: enough to fill it, while the last tile is copied out
_TILE_BYTES = 2**28  # of their parameters, states and reports
_CALL_WORK = 2**25  # state entries times rounds that make a call's overhead negligible
_BRIEF_WORK = 2**26  # and those that a whole job plays in about a tenth of a second
_SLIGHT_WORK = 2**23


class Tiling(NamedTuple):
    """How one compiled call holds its lanes. Outcomes are bitwise equal for one `width`."""

    width: int  # lanes in a tile
    tiles: int  # tiles that each device plays in turn
    slots: int  # stops that it can report
    devices: tuple[Any, ...]
    is_brief: bool = False  # whether compiling for a CPU takes longer than playing
    is_slight: bool = False  # and whether even unoptimised code would be done sooner

    @property
    def lanes(self) -> int:
        return self.width * self.tiles * len(self.devices)

    @property
    def platform(self) -> str:
        return self.devices[0].platform

    def sharding(self, *axes: str) -> NamedSharding:
        """Split along "lanes", or with no axis copied to every device."""
        return NamedSharding(Mesh(np.array(self.devices), ("lanes",)), PartitionSpec(*axes))

    def mapped(self, function: Callable[[Any, Any], Any], shared: Any, lanes: Any) -> Any:
        """`function(shared, lane)` along the leading axis of `lanes`, a tile at a time, in XLA."""
        batch = self.width if self.width > 1 else None  # a lane alone keeps its branches
        return self.on_each_device(
            lambda lanes: lax.map(lambda lane: function(shared, lane), lanes, batch_size=batch),
            lanes,
        )

    def on_each_device(self, function: Callable[[Any], Any], lanes: Any) -> Any:
        if len(self.devices) == 1:
            return function(lanes)
        split = self.sharding("lanes")
        specs: Any = {"in_specs": split.spec, "out_specs": split.spec}
        return jax.shard_map(function, mesh=split.mesh, check_vma=False, **specs)(lanes)


def choose_tiling(
    job: Job,
    width: int | None = None,
    devices: tuple[Any, ...] | None = None,
    processes: int = 1,
    platform: str | None = None,
    jobs: int = 1,
) -> Tiling:
    """For a job that so many processes share, each with devices like these.

    One of many `jobs` that are played together needs fewer blocks to keep the cores busy.
    """
    devices, found = devices or tuple(backend.devices()), job.trace_info
    platform = platform or devices[0].platform
    if job.method == "leap":
        backend.require_float64('method="leap"', platform)
    elif job.is_widened:
        backend.require_float64("telling these arms' rewards apart", platform)
    on_cpu, several = platform == "cpu", len(job.save_at) > 1 or job.observer.traces
    slots = (1024 if job.observer.traces else 128) if on_cpu else 32 if several else 2
    own = _bytes(job.take(np.arange(1), 1).own)
    slots = min(slots, max(_power_of_two(2**16 / max(_bytes(found.report[:2]), 1)), 2))
    lane_bytes = own + found.run_bytes + slots * _bytes(found.report[:2])
    if width is None and on_cpu:
        # Runs in step share SIMD lanes. Large states fill the lanes by themselves, and runs that
        # commit to stretches would wait for each other.
        ragged = job.is_ragged or 64 * lane_bytes > _TILE_BYTES // 4
        width = 1 if ragged or found.widest > max(32, job.arms.n_arms) or job.size <= 12 else 64
    elif width is None:
        widest = min(_WIDEST, _TILE_BYTES / (lane_bytes + 8 * BLOCK * takes_blocks(job.policy)))
        share = job.size / (len(devices) * processes)
        width = _rounded_up(share / math.ceil(share / max(widest, 1)))
    devices = devices[: math.ceil(job.size / width)]
    rounds = min(job.horizon, 2**16 if job.method == "leap" else 2**20)  # that a run may cost
    worthwhile = _CALL_WORK / (width * (found.widest + 8) * rounds)
    available = job.size / (max(16 / jobs, 1) * width * len(devices) * processes)
    room = min(_TILE_BYTES / (8 * width * lane_bytes), 4096 / width)
    vector = min(16, job.size / cores(), _TILE_BYTES / lane_bytes) / width if on_cpu else 1
    tiles = _power_of_two(max(min(worthwhile, available, room), vector))
    work = max(job.size, 8) * (found.widest + 4) * rounds
    return Tiling(width, tiles, slots, devices, work < _BRIEF_WORK, work < _SLIGHT_WORK)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _bytes(tree: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def _power_of_two(least: float) -> int:
    return 1 << max(math.ceil(least) - 1, 0).bit_length()


def _rounded_up(least: float) -> int:
    """To one of four widths an octave, so that nearby sizes share a program."""
    step = max(_power_of_two(least) // 8, 1)
    return math.ceil(least / step) * step
