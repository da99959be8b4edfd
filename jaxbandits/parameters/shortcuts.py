"""Keeping a subclass from inheriting a shortcut for behaviour that it has changed.

A leap rule, a closed form or a density is right only for the methods that it was written against.
So a subclass that overrides one of those loses the shortcut, as a class that overrides `__eq__`
loses `__hash__`. It gets the definition before it, which is a general method or a refusal.
"""

from collections.abc import Callable
from typing import Any, TypeVar

_Method = TypeVar("_Method", bound=Callable[..., Any])


def stands_for(*methods: str) -> Callable[[_Method], _Method]:
    """Mark a method as right only while these others stay as its own class has them."""

    def mark(shortcut: Any) -> Any:
        shortcut.stands_for = methods
        return shortcut

    return mark


def drop_stale_shortcuts(cls: type) -> None:
    def sources(member: Any) -> tuple[str, ...]:
        return getattr(member.fget if isinstance(member, property) else member, "stands_for", ())

    def holds(owner: type, name: str) -> bool:
        methods = sources(vars(owner)[name])
        return all(getattr(cls, each, None) is getattr(owner, each, None) for each in methods)

    for name in {name for base in cls.__mro__ for name, x in vars(base).items() if sources(x)}:
        owners = [base for base in cls.__mro__ if name in vars(base)]
        if not holds(owners[0], name):
            setattr(cls, name, next(vars(base)[name] for base in owners if holds(base, name)))
