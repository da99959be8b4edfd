"""Traced programs: what they depend on, and when a compiled one may be used again.

JAX reuses a program whenever the shapes match, though a user's method may read a global or a
closure that has since changed. So users' code is traced at every call, and known by its digest.
"""

import collections
import functools
import hashlib
import re
import weakref
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import equinox as eqx
import jax
import numpy as np
from jax.extend import core

_Function = TypeVar("_Function", bound=Callable[..., Any])


def depends(function: Callable[[Any], Any], array: Any) -> bool:
    """Whether a function's result may change with its argument."""
    jaxpr = jax.make_jaxpr(function)(array).jaxpr
    reached = set(map(id, jaxpr.invars))
    for equation in jaxpr.eqns:
        if reached.intersection(map(id, equation.invars)):
            reached.update(map(id, equation.outvars))
    return bool(reached.intersection(map(id, jaxpr.outvars)))


class Recent(collections.OrderedDict[Hashable, Any]):
    """The last few hundred things made, by key."""

    def made(self, key: Hashable, make: Callable[[], Any]) -> Any:
        value = self.pop(key) if key in self else make()
        self[key] = value
        if len(self) > 256:
            self.popitem(last=False)
        return value


def has_users_code(tree: Any) -> bool:
    """Whether `tree` holds a function, or an object of a class, from outside the package."""

    def is_users(node: Any) -> bool:
        if not isinstance(node, eqx.Module):
            return callable(node) and not is_ours(node)
        return not is_ours(type(node)) or has_users_code(list(vars(node).values()))

    return any(map(is_users, jax.tree.leaves(tree, lambda node: isinstance(node, eqx.Module))))


def is_ours(code: Any) -> bool:
    return str(getattr(code, "__module__", "")).startswith("jaxbandits.")


def signature(tree: Any) -> Hashable:
    """All that a trace can depend on in `tree`, besides users' code."""

    def of_leaf(leaf: Any) -> Any:
        if eqx.is_array(leaf) or isinstance(leaf, jax.ShapeDtypeStruct):
            return leaf.shape, leaf.dtype
        return None if has_users_code(leaf) else (type(leaf), leaf)

    leaves, structure = jax.tree.flatten(tree)
    return structure, tuple(map(of_leaf, leaves)), jax.enable_x64.value


_digests: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()


def digest(program: Any) -> str:
    """It changes with any operation or constant of a jaxpr, and is the same in every process."""
    if program not in _digests:
        jaxpr, names = getattr(program, "jaxpr", program), dict[Any, int]()

        def name(atom: Any) -> Any:
            literal = isinstance(atom, core.Literal)
            return _text(atom.val) if literal else names.setdefault(atom, len(names))

        lines: list[Any] = [_text(value) for value in getattr(program, "consts", ())]
        lines.append([(name(atom), atom.aval) for atom in (*jaxpr.constvars, *jaxpr.invars)])
        for each in jaxpr.eqns:
            params = [(key, _text(value)) for key, value in sorted(each.params.items())]
            lines.append((each.primitive.name, params, *map(name, (*each.invars, *each.outvars))))
        lines.append(list(map(name, jaxpr.outvars)))
        _digests[program] = hashlib.sha256(repr(lines).encode()).hexdigest()
    return _digests[program]


def callbacks(program: Any) -> tuple[Any, ...]:
    """The Python functions that a jaxpr calls as it runs. No digest can say what those do."""
    jaxpr = getattr(program, "jaxpr", program)
    own = (each.params["callback"] for each in jaxpr.eqns if "callback" in each.params)
    inner = (x for each in jaxpr.eqns for x in core.jaxprs_in_params(each.params))
    return (*own, *(function for each in inner for function in callbacks(each)))


def _text(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return list(map(_text, value))
    if hasattr(value, "eqns"):
        return digest(value)
    if isinstance(value, jax.core.Tracer):
        return str(value.aval)
    if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        value = jax.random.key_data(value)
    if hasattr(value, "__array__") and not isinstance(value, type):
        array = np.asarray(value)
        return array.dtype.str, array.shape, hashlib.sha256(array.tobytes()).hexdigest()
    return None if callable(value) else re.sub(r" at 0x\w+", "", repr(value))


def jit(function: _Function) -> _Function:
    """`equinox.filter_jit`, for a function that may be given users' policies, arms or models."""
    ours, users = eqx.filter_jit(function), Recent()

    @functools.wraps(function)
    def compiled(*arguments: Any, **named: Any) -> Any:
        if not has_users_code((arguments, named)):
            return ours(*arguments, **named)
        # A new closure each time, so that JAX's own cache of traces is passed by.
        program = eqx.filter_make_jaxpr(lambda *x, **y: function(*x, **y))(*arguments, **named)[0]
        if any(isinstance(value, jax.core.Tracer) for value in program.consts):
            return function(*arguments, **named)
        key = signature((arguments, named)), digest(program), callbacks(program)
        return users.made(key, lambda: eqx.filter_jit(lambda *x, **y: function(*x, **y)))(
            *arguments, **named
        )

    return compiled  # type: ignore[return-value]
