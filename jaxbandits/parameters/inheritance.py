"""Whether an object still behaves as a class that it inherits from.

A leap rule or a closed form is right only for the methods that it was written against. So the code
that has one asks here first, and otherwise takes a general path or refuses.
"""

import functools
import inspect
from collections.abc import Iterable
from typing import Any

from ..numerics.programs import is_ours
from .declaring import Parametrised

# These describe or check an object, and change nothing that it plays.
_DESCRIPTIVE = {*dir(Parametrised), "assumptions", "survivors", "unconverged"}


def overrides(thing: Any, kind: type, *methods: str) -> bool:
    """Whether it has replaced any of these methods of `kind`."""
    return any(getattr(type(thing), name, None) is not getattr(kind, name) for name in methods)


def plays_as(thing: Any, kinds: Iterable[type]) -> Any:
    """The first of these classes of which it is an instance that overrides nothing, or None.

    It may fill in abstract methods, and add methods and fields.
    """
    return next((x for x in kinds if isinstance(thing, x) and not overridden(thing, x)), None)


def built_in_class(thing: Any) -> type:
    """Its nearest ancestor in this package."""
    return next(x for x in type(thing).__mro__ if is_ours(x))


def defining_class(thing: Any, name: str) -> type:
    """The ancestor from which it has this attribute."""
    return next(x for x in type(thing).__mro__ if name in vars(x))


def overridden(thing: Any, kind: type) -> list[str]:
    """The methods of `kind` that it has replaced, of those that could change a number."""
    return [name for name in _methods(kind) if overrides(thing, kind, name)]


@functools.cache
def _methods(kind: type) -> list[str]:
    members = inspect.getmembers(kind, lambda x: inspect.isroutine(x) or isinstance(x, property))
    free = _DESCRIPTIVE | kind.__abstractmethods__  # type: ignore[attr-defined]
    named = (name for name, x in members if not (name.startswith("__") or inspect.ismethod(x)))
    return [name for name in named if name not in free]
