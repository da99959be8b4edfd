"""Plain array operations, in forms that spare work where each run has its own branches."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend import core
from jax.interpreters import batching, mlir

from .backend import KERNEL, target

_in_any_lane = core.Primitive("in_any_lane")
_in_any_lane.def_impl(lambda flag: flag)
_in_any_lane.def_abstract_eval(lambda flag: flag)
mlir.register_lowering(_in_any_lane, lambda _, flag: [flag])
batching.primitive_batchers[_in_any_lane] = lambda flags, _: (in_any_lane(flags[0].any()), None)


def in_any_lane(flag: Any) -> Any:
    """Whether it holds for any of the runs that move in step. For a run alone it is `flag`."""
    return _in_any_lane.bind(flag)
