"""Tracing one run, to learn what it carries and reports before anything is compiled."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp

from ...numerics import backend
from ...numerics.programs import Recent, callbacks, digest, has_users_code, signature
from ...numerics.streams import word
from ...parameters import leaf_batch, leaf_specs
from ...policies.unwrapping import keeps_tally
from ..loop.run import Report, RequiredStats, Setting, View
from ..loop.steps import takes_blocks

_known, _kinds = Recent(), Recent()


class TraceInfo(NamedTuple):
    required: RequiredStats
    report: Report  # its shapes and types
    widest: int  # the entries of the largest array that the policy carries
    run_bytes: int  # at most
    signature: Hashable
    digest: str | None  # of its program, if any of that is a user's
    callbacks: tuple[Any, ...]

    @property
    def identity(self) -> Hashable:
        """Equal for settings that one compiled program can play."""
        return self.signature, self.digest, self.callbacks


def trace_info(setting: Setting, horizon: Any) -> TraceInfo:
    """Of any cell of a grid. `horizon` is an array if the policy can take it as one."""
    leaves, structure = jax.tree.flatten(setting)

    def in_cell(leaf: Any, spec: Any) -> Any:
        if not eqx.is_array(leaf):
            return leaf
        return jax.ShapeDtypeStruct(leaf.shape[len(leaf_batch(leaf, spec)) :], leaf.dtype)

    inputs = jax.tree.unflatten(structure, map(in_cell, leaves, leaf_specs(setting))), horizon
    if has_users_code(setting):
        return _traced(inputs)

    def of_ours() -> TraceInfo:
        """A round shows only refusals and what to carry, which are the same at every size."""
        kind = signature(
            jax.tree.map(
                lambda x: jax.ShapeDtypeStruct((), x.dtype) if hasattr(x, "dtype") else x, inputs
            )
        )
        found = _traced(inputs, _kinds.get(kind))
        _kinds.made(kind, lambda: found.required)
        return found

    return _known.made(signature(inputs), of_ours)


def _traced(inputs: tuple[Setting, Any], required: RequiredStats | None = None) -> TraceInfo:
    """No round is traced if what is `required` is known."""
    arrays, rest = eqx.partition(inputs, lambda leaf: hasattr(leaf, "dtype"))
    needs = {"residues"} if inputs[0].required.residues else set()

    def one_step(arrays: Any) -> Any:
        setting, horizon = eqx.combine(arrays, rest)
        stepper, zero = setting.stepper, jnp.int32(0)
        before = stepper.begin(setting, (word(0), word(0)), horizon)
        run = before if required else stepper.advance(setting, before, zero)
        stop = jnp.ones((), getattr(horizon, "dtype", jnp.int32))
        view = View(setting, stepper.show(setting, run, stop, zero == 0)[1], stop)
        report = setting.observer.report(view)
        if required:
            return run, report
        needs.update(view.read)
        if run.waiting is not None or not _memory_serves(
            setting, before.state, "variance" in needs
        ):
            needs.add("arm_stats")
        return run, report

    with backend.compiling_for(backend.KERNEL):  # whose own trace then finds JAX's caches warm
        program, (run, report) = jax.make_jaxpr(one_step, return_shape=True)(arrays)
    code = digest(program) if has_users_code(inputs) else None
    return TraceInfo(
        required or RequiredStats(*(name in needs for name in RequiredStats._fields)),
        report,
        max(leaf.size for leaf in jax.tree.leaves((run.state, run.stopping, inputs[0].gaps))),
        sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(run)),
        signature(inputs),
        code,
        callbacks(program) if code else (),
    )


def _memory_serves(setting: Setting, state: Any, variance: bool) -> bool:
    """Whether the policy's memory can be the run's `arm_stats`, so nothing is counted twice."""
    policy = setting.policy
    if not (keeps_tally(policy) and hasattr(state, "memory")) or takes_blocks(policy):
        return False
    untouched = policy.select(state.memory, state.round)[0] is state.memory
    return untouched and (state.memory.spread is not None or not variance)
