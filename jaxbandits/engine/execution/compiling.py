"""The two programs that play a job: one begins its lanes, and one advances them for a while."""

import dataclasses
import functools
import logging
import math
import threading
import warnings
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import numpy as np

from ...compiler import DoesNotFit, HostKernel, Kernel, PtxKernel
from ...compiler.ffi import call_in_trace
from ...compiler.host import host_target
from ...numerics import backend
from ...numerics.paired_gammas import as_first_released
from ...numerics.programs import Recent, signature
from ..loop import run as one
from .job import Job, Lanes
from .tiles import Tiling

_FEW_OPERATIONS = 512  # which take a lane less time than its reports take to store
_compiled = Recent()


def fixed_inputs(job: Job) -> tuple[Any, Any]:
    """What all of a job's lanes share: its arrays, and the rest."""
    return eqx.partition((job.shared, job.key, job.horizon_given), eqx.is_array)


def functions(job: Job, by_rounds: bool = False) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """`begin(fixed, lane) -> run`, and `advance((fixed, schedule), (own, run)) -> run, report`."""
    rest, like = fixed_inputs(job)[1], job.trace_info.report

    def setting(fixed: Any, own: Any) -> one.Setting:
        whole = eqx.combine(own, eqx.combine(fixed, rest)[0])
        return dataclasses.replace(whole, stepper=whole.stepper.by_rounds()) if by_rounds else whole

    def begin(fixed: Any, lane: Lanes) -> one.Run:
        own, (_, key, horizon) = setting(fixed, lane.own), eqx.combine(fixed, rest)
        return own.stepper.begin(own, one.run_key(key, lane.instance, lane.run), horizon)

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
    target, draft = _host_target(job, tiling, tiling.lanes), tiling.is_slight
    tiling = tiling._replace(is_brief=False, is_slight=False)  # which change no other program

    def on_host() -> Programs:
        begin, advance = _kernels(job, tiling)
        lanes = 1 if begin.operations < _FEW_OPERATIONS else tiling.lanes  # scalars compile soonest
        first = HostKernel(begin, host_target(lanes, ragged=False, brief=True), draft=True)
        later = HostKernel(advance, target, draft=draft)
        return Programs(Lazy(first), Lazy(later), "kernel")

    def by_kernel() -> Programs | None:
        if tiling.platform == "cpu":
            return _made(job, ("host", tiling.slots, target), on_host)
        if nvidia_capability(tiling.devices[0]) is None:
            kind = tiling.devices[0].device_kind
            raise DoesNotFit(f"it runs on CPUs and NVIDIA cards, and this device is {kind}")
        settle = _launched if job.engine == "kernel" else _launched_if_sound
        return _made(job, (job.engine, tiling), lambda: settle(job, tiling))

    with job.precision(), backend.compiling_for(tiling.platform):
        return _by_either(job, by_kernel, lambda: _made(job, tiling, lambda: lowered(job, tiling)))


def whole_runs(job: Job, tiling: Tiling) -> Callable[[Any, Lanes], one.Report]:
    """Both programs as one operation of a caller's trace, on (fixed, schedule) and the lanes."""
    (fixed, schedule, lane), (begin, advance) = _inputs(job, tiling), functions(job)
    target, tiling = _host_target(job, tiling, job.size), tiling._replace(is_slight=False)

    def play(shared: Any, lane: Lanes) -> one.Report:
        return advance(shared, (lane.own, begin(shared[0], lane)))[1]

    def on_host() -> Any:
        with backend.compiling_for(backend.KERNEL):
            kernel = HostKernel(Kernel(play, (fixed, schedule), lane), target)
        return functools.partial(call_in_trace, kernel)

    def by_kernel() -> Any:
        if not backend.on_cpu():  # a failed launch would be the caller's, with no way back
            raise DoesNotFit("on an accelerator it runs only outside jit and vmap")
        return _made(job, ("whole", tiling.slots, target), on_host)

    def by_xla() -> Any:
        return _made(
            job, ("whole", tiling), lambda: jax.jit(functools.partial(tiling.mapped, play))
        )

    with job.precision():
        return _by_either(job, by_kernel, by_xla)


def nvidia_capability(device: Any) -> Any:
    """None for other devices, such as AMD's cards, whose platform is "gpu" too."""
    is_nvidia = device.platform == "gpu" and "cuda" in device.client.platform_version.lower()
    return float(device.compute_capability) if is_nvidia else None


def ptx_kernels(job: Job, tiling: Tiling, capability: float) -> list[PtxKernel]:
    """A thread has its own branches, and no room for a block of rewards."""
    lanes = tiling.lanes // len(tiling.devices)
    return [PtxKernel(each, lanes, capability) for each in _kernels(job, tiling, by_rounds=True)]


def lowered(job: Job, tiling: Tiling, kernels: list[PtxKernel] | None = None) -> Programs:
    """XLA's programs, which launch these kernels or else do the work themselves."""

    def launch(kernel: PtxKernel, shared: Any, lanes: Any) -> Any:
        return tiling.on_each_device(functools.partial(kernel, shared), lanes)

    mapped: Any = launch if kernels else tiling.mapped
    begin, advance = (functools.partial(mapped, each) for each in kernels or functions(job))
    fixed, schedule, lane = _inputs(job, tiling)
    fixed = jax.eval_shape(lambda x: x, fixed)  # wherever its arrays now lie
    lanes = jax.tree.map(lambda x: jax.ShapeDtypeStruct((tiling.lanes, *x.shape), x.dtype), lane)
    placed: Any = {"in_shardings": (tiling.sharding(), tiling.sharding("lanes"))}
    placed["out_shardings"] = tiling.sharding("lanes")
    first = jax.jit(begin, **placed).lower(fixed, lanes)
    later = jax.jit(advance, **placed).lower((fixed, schedule), (lanes.own, first.out_info))
    return Programs(Lazy(first), Lazy(later), "kernel" if kernels else "xla")


def _inputs(job: Job, tiling: Tiling) -> tuple[Any, one.Schedule, Lanes]:
    """The types of what lanes share, and of one lane."""
    lane = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct(x.shape[1:], x.dtype), job.take(np.arange(1), 1)
    )
    schedule = one.Schedule(job.rounds(0), np.zeros(tiling.slots, job.rounds), np.int32(0))
    return fixed_inputs(job)[0], schedule, lane


def _kernels(job: Job, tiling: Tiling, by_rounds: bool = False) -> tuple[Kernel, Kernel]:
    (fixed, schedule, lane), (begin, advance) = _inputs(job, tiling), functions(job, by_rounds)
    with backend.compiling_for(backend.KERNEL):
        first = Kernel(begin, fixed, lane)
        return first, Kernel(advance, (fixed, schedule), (lane.own, first.like))


def _made(job: Job, purpose: Any, make: Callable[[], Any]) -> Any:
    """What `make` gives, or gave for a job like this one. A refusal is remembered too."""

    def attempt() -> Any:
        try:
            return make()
        except DoesNotFit as refusal:
            return refusal

    if job.is_traced and job.trace_info.digest is not None:  # it may hold a caller's tracers
        return make()
    lane = signature(job.take(np.arange(1), 1))
    context = backend.target(), as_first_released.value
    found = _compiled.made((job.trace_info.identity, lane, context, purpose), attempt)
    if isinstance(found, DoesNotFit):
        raise found.with_traceback(None)
    return found


def _by_either(job: Job, by_kernel: Callable[[], Any], by_xla: Callable[[], Any]) -> Any:
    """By the engine that the job asks for. `by_kernel` may give None, to leave it to XLA."""
    try:
        found = None if job.engine == "xla" else by_kernel()
    except Exception as error:
        if job.engine == "kernel":
            raise
        found = by_xla()  # which raises too, if the fault lies in a user's code
        if isinstance(error, DoesNotFit):
            logging.getLogger("jaxbandits").info("XLA takes over, as %s", error)
        else:
            _warn_once(
                f"XLA plays in place of the kernel, as it raised {type(error).__name__}: {error}"
            )
    return found or by_xla()


def _launched(job: Job, tiling: Tiling) -> Programs:
    """A driver first reads PTX at its launch, and the executor cannot change engines by then."""
    programs = lowered(job, tiling, ptx_kernels(job, tiling, nvidia_capability(tiling.devices[0])))
    fixed, schedule, _ = jax.device_get(_inputs(job, tiling))
    lanes, one_round = job.take(np.arange(1), tiling.lanes), np.ones_like(schedule.stops)
    runs = programs.begin.compiled()(fixed, lanes)
    shared = fixed, schedule._replace(stops=one_round)
    jax.block_until_ready(programs.advance.compiled()(shared, (lanes.own, runs)))
    return programs


def _launched_if_sound(job: Job, tiling: Tiling) -> Programs | None:
    from .first_use import objection  # which plays through the executor, and so imports this

    if (reason := objection(tiling.devices[0])) is None:
        try:
            return _launched(job, tiling)
        except DoesNotFit:
            raise
        except Exception as error:  # caught here, so that the failure is remembered
            reason = f"it raised {type(error).__name__}: {error}"
    _warn_once(f"XLA plays in place of the kernel on {tiling.devices[0].device_kind}, as {reason}")
    return None


@functools.cache
def _warn_once(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=2)


def _host_target(job: Job, tiling: Tiling, lanes: int) -> Any:
    return host_target(lanes, job.method == "leap" or job.rule is not None, tiling.is_brief)
