"""Which of a policy's parameters act only through the density of its choice."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..choices import Proportional
from ..compiler import DoesNotFit, Kernel
from ..compiler.programs import Program, varying_outputs
from ..models.priors import has_density
from ..numerics.streams import Stream
from ..parameters import (
    batch_shape,
    by_path,
    overrides,
    plays_as,
    specs_by_path,
    split_cells,
    with_values,
)
from ..policies.base import Learner, Policy, Round, choice_of, plays_by
from ..policies.greedy import UniformExploration
from ..policies.softmax import Softmax
from ..policies.thompson import Thompson
from ..policies.unwrapping import unwrapped
from ..policies.wrapper import steps_as_learner

_STEPWISE = {"floor", "ceil", "round", "rem", "while", "cond", "scan"}  # the last may hide a step


def scored_paths(policy: Policy, n_arms: int) -> set[str]:
    own, wrappers = unwrapped(policy)
    if kind := plays_as(own, [UniformExploration, Softmax, Thompson]):
        paths = set(by_path(own)) if kind is not Thompson or has_density(own.model) else set()
    else:
        paths = _smooth_in_weights(own, n_arms)
    return {"policy." * len(wrappers) + path for path in paths}


def sightings(policy: Policy, n_arms: int, rounds: Array) -> dict[str, Array]:
    """In how many of so many rounds a scored parameter acts. At 0 a policy may stop drawing."""
    leaves, specs = by_path(policy), specs_by_path(policy)
    is_rate = plays_as(unwrapped(policy).policy, [UniformExploration])
    return {
        path: leaves[path] * rounds if is_rate else jnp.where(leaves[path] > 0, jnp.inf, 0)
        for path in scored_paths(policy, n_arms)
        if specs[path].domain.low == 0
    }


def _smooth_in_weights(policy: Any, n_arms: int) -> set[str]:
    """The parameters that move a choice's weights with no jump, and never reach the memory."""
    if not (steps_as_learner(policy) and plays_by(policy, "choice")):
        return set()
    if overrides(policy, Learner, "prepare", "select", "committed_rounds"):
        return set()
    cell = eqx.combine(*split_cells(policy, batch_shape(policy), 0))
    values = {path: x for path, x in by_path(cell).items() if eqx.is_inexact_array(x)}
    memory = jax.eval_shape(lambda: cell.start(n_arms))
    t, word = np.int32(0), np.uint32(0)

    def one_round(values: Any, given: Any) -> Any:
        own, (memory, t, word, reward) = with_values(cell, values), given
        stream = Stream((word, word), word, span=64)
        after, choice = choice_of(own, memory, Round(t, t + 1, stream))
        if not isinstance(choice, Proportional):
            raise DoesNotFit("its choice has no weights")
        return own.start(n_arms), own.update(memory, t, reward, stream), after, choice.weights

    try:
        program = Kernel(one_round, values, (memory, t, word, jnp.zeros(()))).program
    except DoesNotFit:
        return set()
    first = len(program.inputs) - len(jax.tree.leaves(memory)) - 3 - len(values)
    return {path for n, path in enumerate(sorted(values), first) if _is_smooth(program, n)}


def _is_smooth(program: Program, number: int) -> bool:
    """Whether that input reaches only the last output, and by no comparison or rounding."""
    reached = {program.inputs[number]}
    for step in program.steps:
        flags = [x in reached for x in step.inputs]
        moved = [x for x, f in zip(step.outputs, varying_outputs(step, flags), strict=True) if f]
        if moved and (step.name in _STEPWISE or any(x.dtype.kind != "f" for x in moved)):
            return False
        reached.update(moved)
    return not reached.intersection(program.outputs[:-1])
