"""The two programs that play a job: one begins its lanes, and one advances them for a while."""

import dataclasses
import functools
import logging
import math
import os
import threading
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import numpy as np

from ..compiler import DoesNotFit, HostKernel, Kernel
from ..numerics import backend
from ..numerics.programs import Recent, signature
from . import run as one
from .job import Job, Lanes
from .tiles import Tiling, cores

_compiled = Recent()


def fixed_inputs(job: Job) -> tuple[Any, Any]:
    """What all of a job's lanes share: its arrays, and the rest."""
    return eqx.partition((job.shared, job.key, job.horizon_given), eqx.is_array)


def functions(job: Job, by_rounds: bool = False) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """`begin(fixed, lane) -> run`, and `advance((fixed, schedule), (own, run)) -> run, report`."""
    rest, like = fixed_inputs(job)[1], job.survey.report

    def setting(fixed: Any, own: Any) -> one.Setting:
        whole = eqx.combine(own, eqx.combine(fixed, rest)[0])
        return dataclasses.replace(whole, way=whole.way.by_rounds()) if by_rounds else whole

    def begin(fixed: Any, lane: Lanes) -> one.Run:
        own, (_, key, horizon) = setting(fixed, lane.own), eqx.combine(fixed, rest)
        return own.way.begin(own, one.run_key(key, lane.instance, lane.run), horizon)

    def advance(shared: Any, lane: Any) -> Any:
        return one.advance(setting(shared[0], lane[0]), lane[1], shared[1], like)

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
    reach: int = 16  # rounds in one call, adapted as calls are timed
    quickest: float = math.inf  # of those calls, in seconds, which bounds their fixed cost


def programs_for(job: Job, tiling: Tiling) -> Programs:
    """Trace in the caller's thread, whose JAX settings other threads would not see."""
    fixed, schedule, lane = _inputs(job, tiling)

    def on_host() -> Programs:
        begin, advance = functions(job)
        first = Kernel(begin, fixed, lane)
        later = Kernel(advance, (fixed, schedule), (lane.own, first.like))
        width = _vector_width(job, tiling.lanes)
        return Programs(Lazy(HostKernel(first, width)), Lazy(HostKernel(later, width)), "kernel")

    def by_xla() -> Programs:
        begin, advance = (functools.partial(tiling.mapped, each) for each in functions(job))
        return _lowered(tiling, begin, advance, (fixed, schedule, lane), "xla")

    return _chosen(job, tiling, "in parts", on_host, by_xla)


def whole_runs(job: Job, tiling: Tiling) -> Callable[[Any, Lanes], one.Report]:
    """Both programs as one operation of a caller's trace, on (fixed, schedule) and the lanes."""
    (fixed, schedule, lane), (begin, advance) = _inputs(job, tiling), functions(job)

    def play(shared: Any, lane: Lanes) -> one.Report:
        return advance(shared, (lane.own, begin(shared[0], lane)))[1]

    def on_host() -> Any:
        kernel = HostKernel(Kernel(play, (fixed, schedule), lane), _vector_width(job, job.size))
        return functools.partial(kernel.compile().in_trace, threads=cores())

    return _chosen(
        job, tiling, "whole", on_host, lambda: jax.jit(functools.partial(tiling.mapped, play))
    )


def _inputs(job: Job, tiling: Tiling) -> tuple[Any, one.Schedule, Lanes]:
    """The types of what lanes share, and of one lane."""
    lane = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct(x.shape[1:], x.dtype), job.take(np.arange(1), 1)
    )
    schedule = one.Schedule(job.rounds(0), np.zeros(tiling.slots, job.rounds), np.int32(0))
    return fixed_inputs(job)[0], schedule, lane


def _chosen(job: Job, tiling: Tiling, kind: str, on_host: Any, by_xla: Any) -> Any:
    """What the job's engine makes, or made for a job like it."""

    def made(engine: str, shape: Any, make: Callable[[], Any]) -> Any:
        if job.is_traced and job.survey.digest is not None:  # it may hold a caller's tracers
            return make()
        lane = signature(job.take(np.arange(1), 1))
        return _compiled.made((job.survey.identity, lane, kind, engine, shape), make)

    def kernel() -> Any:
        try:
            with backend.compiling_for(backend.KERNEL):
                return on_host()
        except DoesNotFit as reason:
            logging.getLogger("jaxbandits").info("XLA takes over, as %s", reason)
            return str(reason)

    with job.precision(), backend.compiling_for(tiling.platform):
        if job.engine != "xla" and tiling.platform == "cpu":
            found = made("kernel", (tiling.slots, _vector_width(job, tiling.lanes)), kernel)
            if not isinstance(found, str):
                return found
            if job.engine == "kernel":
                raise DoesNotFit(found)
        return made("xla", tiling, by_xla)


def _vector_width(job: Job, lanes: int) -> int:
    return int(os.environ.get("W", 0)) or (1 if lanes <= 2 else 8)


def _lowered(tiling: Tiling, begin: Any, advance: Any, inputs: Any, engine: str) -> Programs:
    fixed, schedule, lane = inputs
    lanes = jax.tree.map(lambda x: jax.ShapeDtypeStruct((tiling.lanes, *x.shape), x.dtype), lane)
    placed: Any = {"in_shardings": (tiling.sharding(), tiling.sharding("lanes"))}
    placed["out_shardings"] = tiling.sharding("lanes")
    first = jax.jit(begin, **placed).lower(fixed, lanes)
    later = jax.jit(advance, **placed).lower((fixed, schedule), (lanes.own, first.out_info))
    return Programs(Lazy(first), Lazy(later), engine)
