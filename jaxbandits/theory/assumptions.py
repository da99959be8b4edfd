"""Checking a statement's assumptions: an error for concrete values, NaN for traced ones."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..arms.base import Arms, require_arms
from ..arms.precision import in_float64, precise
from ..numerics import programs
from ..parameters import (
    Constraint,
    Domain,
    as_floats,
    check,
    in_trace,
    is_traced,
    is_valid,
    map_cells,
)

COUNT = Domain(1, whole=True)

_Arguments = ParamSpec("_Arguments")
_Value = TypeVar("_Value")


def statement(
    **domains: Domain,
) -> Callable[[Callable[_Arguments, _Value]], Callable[_Arguments, _Value]]:
    """Compile a formula, and hand it the named arguments as float arrays inside their domains."""

    def decorate(function: Callable[_Arguments, _Value]) -> Callable[_Arguments, _Value]:
        signature, compiled = inspect.signature(function), programs.jit(function)

        @functools.wraps(function)
        def checked(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Value:
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            for name, domain in domains.items():
                given, label = bound.arguments[name], f"{function.__name__}: {name}"
                if given is not None or signature.parameters[name].default is not None:
                    bound.arguments[name] = inside(domain, given, label)
            with jax.numpy_rank_promotion("allow"):
                value = compiled(*bound.args, **bound.kwargs)
                if not is_traced(value) and np.isnan(np.asarray(value)).any():
                    function(*bound.args, **bound.kwargs)  # uncompiled, it raises the cause
            return value

        @functools.wraps(function)
        def of_numbers(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Value:
            """These formulas are small, and may take the difference of two close numbers."""
            if jax.enable_x64.value or in_trace((args, kwargs)):
                return checked(*args, **kwargs)
            return in_float64(checked, *args, **kwargs)

        return precise(checked) if "arms" in signature.parameters else of_numbers

    return decorate


def inside(domain: Domain, value: Any, label: str) -> Array:
    with jax.ensure_compile_time_eval():  # so that a constant is checked even inside jit
        array = as_floats(value, label)
    holds = domain.contains(array if is_traced(array) else np.asarray(array))
    return assume(array, holds, f"{label} must be {domain}, not {{}}", array)


def assume(value: Array, holds: Any, message: str, *shown: Any) -> Array:
    """`value`, provided that a condition holds. `shown` fills the message's {}."""
    Constraint(holds, message, shown).enforce()
    return jnp.where(holds, value, jnp.nan) if is_traced(holds) else value


def gaps_of(arms: Arms) -> Array:
    """The gaps, which are NaN for an invalid instance."""
    require_arms(arms)
    if not is_traced(arms):
        check(arms)
        return arms.gaps
    return jnp.where(map_cells(is_valid, arms)[..., None], arms.gaps, jnp.nan)


def unit_gaps_of(arms: Arms) -> Array:
    """The gaps of arms whose rewards must lie in [0, 1]."""
    gaps = gaps_of(arms)
    low, high, _ = support = arms.support
    support.known_to("this bound").enforce()
    message = "this bound assumes rewards in [0, 1], but an arm's support runs from {} to {}"
    return assume(gaps, (low >= 0) & (high <= 1), message, low, high)


def require_pair(arms: Arms, family: str) -> None:
    """Two arms that draw as "Bernoulli" or "Gaussian" ones do."""
    known = isinstance(arms, Arms) and (
        arms.are_coins if family == "Bernoulli" else arms.normal_std is not None
    )
    if not known or arms.n_arms != 2:
        raise ValueError(f"this statement is about two {family} arms, not {arms!r}")
