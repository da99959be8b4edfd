"""The fused GPU kernel: the one loop, with each run in the registers of one thread."""

import contextlib
import math
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ...numerics import backend
from .. import run as one
from ..job import Job
from ..tiles import Tiling
from .scalars import DoesNotFit, Rules, Table, entries, evaluate, flattened, regrouped

MAX_ARMS = 32
MAX_WORDS = 200  # of a run's state and its own parameters; a thread has 255 registers
_OLDEST_JAX = (0, 11)
_PROVEN: tuple[str, ...] = ()  # compute capabilities, such as "9.0" for Hopper


def is_proven(device: Any) -> bool:
    """Whether `scripts/check-device` has passed on this generation of cards."""
    return device.platform == "gpu" and getattr(device, "compute_capability", "") in _PROVEN


def require_fit(job: Job, device: Any) -> None:
    """Refuse what is known not to fit before it is traced."""
    if job.needs_x64:
        raise DoesNotFit("leaps and jobs in float64 need 64-bit types, and it computes in 32")
    if job.arms.n_arms > MAX_ARMS:
        raise DoesNotFit(f"there are {job.arms.n_arms:,} arms, and it holds at most {MAX_ARMS}")
    if device.platform == "cpu":
        return
    capability = str(getattr(device, "compute_capability", ""))
    if not (capability.replace(".", "").isdecimal() and float(capability) >= 9):
        raise DoesNotFit(f"it needs an NVIDIA Hopper card or a later one, not {device.device_kind}")
    if jax.__version_info__ < _OLDEST_JAX:
        raise DoesNotFit(f"it needs JAX 0.11 or later, not {jax.__version__}")


@contextlib.contextmanager
def naming_what_is_missing(fused: bool) -> Iterator[None]:
    """The survey has traced the same run, so any failure to lower it is the kernel's."""
    try:
        yield
    except Exception as error:
        if not fused or isinstance(error, DoesNotFit):
            raise
        raise DoesNotFit(f"Pallas cannot lower it ({error!r:.200})") from error


def advance(
    tiling: Tiling,
    setting: Callable[[Any, Any], one.Setting],
    fixed: Any,
    own: Any,
    runs: Any,
    schedule: one.Schedule,
    like: one.Report,
) -> tuple[Any, one.Report]:
    """`run.advance` for each lane, as one kernel on each device."""
    lane = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[1:], x.dtype), (own, runs))
    program = one_run_program(setting, fixed, *lane)
    carried, slots = jax.tree.leaves(lane[1]), len(schedule.stops)
    n_fixed, n_lane = len(jax.tree.leaves(fixed)), len(jax.tree.leaves(lane))
    rows = [(slots,)] * len(jax.tree.leaves(like[:2])) + [()] * len(jax.tree.leaves(like.final))
    reports = [
        jax.ShapeDtypeStruct(row + x.shape, x.dtype)
        for row, x in zip(rows, jax.tree.leaves(like), strict=True)
    ]
    launch, rules = _launcher(tiling.platform)

    def thread(number: Any, counts: Any, stops: Any, *references: Any) -> None:
        inputs, outputs = references[: n_fixed + n_lane], references[n_fixed + n_lane :]
        loaded = [
            _load(reference, aval, None if position < n_fixed else number)
            for position, (reference, aval) in enumerate(
                zip(inputs, program.in_avals, strict=False)
            )
        ]
        constant = loaded[: -len(carried)]

        def play(run: list[Any], *scalars: Any) -> tuple[list[Any], list[Any]]:
            given = [*constant, *regrouped(run, carried), *(entries([x], ()) for x in scalars)]
            results = evaluate(program, given, rules)
            return flattened(results[: len(carried)]), results[len(carried) :]

        def keep(kept: None, index: Any, report: list[Any]) -> None:
            for reference, row, values in zip(outputs[len(carried) :], rows, report, strict=True):
                _store(reference, number, index * math.prod(values.shape) if row else 0, values)

        first, plan = flattened(loaded[-len(carried) :]), one.Schedule(counts[0], stops, counts[1])
        last, _ = one.through_stops(play, keep, first, None, plan)
        for reference, values in zip(outputs, regrouped(last, carried), strict=False):
            _store(reference, number, 0, values)

    def on_device(lanes: Any) -> Any:
        count, like_each = tiling.width * tiling.tiles, carried + reports
        outputs = [jax.ShapeDtypeStruct((count, x.size), _stored(x.dtype)) for x in like_each]
        results = launch(thread, count, outputs)(
            jnp.stack([schedule.start, schedule.count]),
            schedule.stops,
            *(x.ravel().astype(_stored(x.dtype)) for x in jax.tree.leaves(fixed)),
            *(x.reshape(count, -1).astype(_stored(x.dtype)) for x in jax.tree.leaves(lanes)),
        )
        return [
            result.reshape(count, *x.shape).astype(x.dtype)
            for result, x in zip(results, like_each, strict=True)
        ]

    results = tiling.on_each_device(on_device, (own, runs))
    return jax.tree.unflatten(jax.tree.structure((runs, like)), results)


def one_run_program(setting: Callable[..., one.Setting], fixed: Any, own: Any, run: Any) -> Any:
    """`run.play_to`, traced for the kernel."""
    leaves = jax.tree.leaves((own, run))
    if (words := sum(leaf.size for leaf in leaves)) > MAX_WORDS:
        raise DoesNotFit(
            f"a run carries {words:,} numbers, and registers hold {MAX_WORDS}, "
            "so there are too many arms or bins"
        )
    if odd := [leaf.dtype for leaf in leaves if leaf.dtype.itemsize > 4]:
        raise DoesNotFit(f"the policy's state holds {odd[0]}, and registers hold plain numbers")
    with backend.compiling_for(backend.KERNEL):
        return jax.make_jaxpr(lambda fixed, own, *rest: one.play_to(setting(fixed, own), *rest))(
            fixed, own, run, np.int32(0), np.int32(0), np.True_
        )


def _launcher(platform: str) -> tuple[Callable[..., Any], Rules]:
    from jax.experimental import pallas as pl

    if platform != "cpu":
        from . import mosaic

        return mosaic.launch, mosaic.RULES

    def interpret(thread: Callable[..., None], lanes: int, outputs: Any) -> Any:
        def kernel(*references: Any) -> None:
            thread(pl.program_id(0), *references)

        return pl.pallas_call(kernel, outputs, grid=(lanes,), interpret=True)

    warnings.warn('with no GPU, engine="kernel" runs in Pallas\'s slow interpreter', stacklevel=2)
    return interpret, {}


def _stored(dtype: Any) -> Any:
    return jnp.int32 if dtype == jnp.bool_ else dtype


def _load(reference: Any, like: Any, lane: Any) -> Any:
    if lane is None and like.size > 1 and like.dtype != jnp.bool_:
        return Table(reference, like.shape)  # loaded where it is read, which spares registers
    values = (reference[n] if lane is None else reference[lane, n] for n in range(like.size))
    return entries((x != 0 if like.dtype == jnp.bool_ else x for x in values), like.shape)


def _store(reference: Any, lane: Any, first: Any, values: np.ndarray) -> None:
    for offset, value in enumerate(flattened([values])):
        reference[lane, first + offset] = value.astype(reference.dtype)
