"""The two programs that play a job: one begins its lanes, and one advances them for a while."""

import dataclasses
import math
import threading
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import numpy as np

from ..numerics import backend
from ..numerics.programs import Recent, signature
from . import kernel
from . import run as one
from .job import Job, Lanes
from .tiles import Tiling

_compiled = Recent()


def fixed_inputs(job: Job) -> tuple[Any, Any]:
    """What all of a job's lanes share: its arrays, and the rest."""
    return eqx.partition((job.shared, job.key, job.horizon_given), eqx.is_array)


def functions(
    job: Job, tiling: Tiling, fused: bool
) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """`begin(fixed, lanes) -> runs`, and `advance(fixed, own, runs, schedule) -> runs, report`."""
    rest, like = fixed_inputs(job)[1], job.survey.report

    def setting(fixed: Any, own: Any) -> one.Setting:
        whole = eqx.combine(own, eqx.combine(fixed, rest)[0])
        # A thread has its own branches, and no room for a block of rewards.
        return dataclasses.replace(whole, way=whole.way.by_rounds()) if fused else whole

    def begin(fixed: Any, lanes: Lanes) -> Any:
        _, key, horizon = eqx.combine(fixed, rest)

        def first(lane: Lanes) -> one.Run:
            own = setting(fixed, lane.own)
            return own.way.begin(own, one.run_key(key, lane.instance, lane.run), horizon)

        return tiling.mapped(first, lanes)

    def advance(fixed: Any, own: Any, runs: Any, schedule: one.Schedule) -> Any:
        if fused:
            return kernel.advance(tiling, setting, fixed, own, runs, schedule, like)
        return tiling.mapped(
            lambda lane: one.advance(setting(fixed, lane[0]), lane[1], schedule, like), (own, runs)
        )

    return begin, advance


class Lazy:
    """A lowered program, which the first thread to need it compiles."""

    def __init__(self, lowered: Any) -> None:
        self._lowered, self._compiled, self._lock = lowered, None, threading.Lock()

    def compiled(self) -> Any:
        with self._lock:
            if self._compiled is None:
                self._compiled, self._lowered = self._lowered.compile(), None
            return self._compiled


@dataclasses.dataclass
class Programs:
    begin: Lazy
    advance: Lazy
    engine: str  # "xla" or "kernel"
    reach: int  # rounds in one call, adapted as calls are timed
    quickest: float = math.inf  # of those calls, in seconds, which bounds their fixed cost


def programs_for(job: Job, tiling: Tiling) -> Programs:
    """Trace in the caller's thread, whose JAX settings other threads would not see."""
    lanes = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct((tiling.lanes, *x.shape[1:]), x.dtype),
        job.take(np.arange(1), 1),
    )

    def make() -> Programs:
        if job.engine == "kernel" or (job.engine == "auto" and kernel.is_proven(tiling.devices[0])):
            try:
                kernel.require_fit(job, tiling.devices[0])
                return _lowered(job, tiling, lanes, fused=True)
            except kernel.DoesNotFit:
                if job.engine == "kernel":
                    raise
        return _lowered(job, tiling, lanes, fused=False)

    with job.precision(), backend.compiling_for(tiling.platform):
        return _compiled.made((job.survey.identity, signature(lanes), tiling, job.engine), make)


def _lowered(job: Job, tiling: Tiling, lanes: Lanes, fused: bool) -> Programs:
    begin, advance = functions(job, tiling, fused)
    whole, split = tiling.sharding(), tiling.sharding("lanes")
    fixed = jax.eval_shape(lambda x: x, fixed_inputs(job)[0])
    schedule = one.Schedule(job.rounds(0), np.zeros(tiling.slots, job.rounds), np.int32(0))
    first = jax.jit(begin, in_shardings=(whole, split), out_shardings=split).lower(fixed, lanes)
    later = jax.jit(
        advance,
        in_shardings=(whole, split, split, whole),
        out_shardings=split,
        compiler_options=backend.compiler_options(),
    )
    with kernel.naming_what_is_missing(fused):
        lowered = later.lower(fixed, lanes.own, first.out_info, schedule)
    return Programs(Lazy(first), Lazy(lowered), "kernel" if fused else "xla", 16)
