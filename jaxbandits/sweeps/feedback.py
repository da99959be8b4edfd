"""A sweep's `[feedback]`. Each schedule sets the sizes of a program, so each is played apart."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

from ..arms.base import Arms
from ..engine.loop.feedback import Feedback
from ..files.names import Names
from ..simulation.requests import MAX_HORIZON
from .axes import Term, alternatives, constant, counts, listing, plain
from .calls import arguments, call, cells_of
from .instances import read_laws
from .settings import SettingError


def read_feedback(entry: Any, seed: int, names: Names) -> Term:
    if isinstance(entry, Feedback | None):
        return constant(entry)
    if not isinstance(entry, Mapping):
        raise SettingError(f"feedback: expected one table, headed [feedback], not {entry!r:.80}")
    read = functools.partial(_argument, seed, names)
    return call(Feedback, arguments(Feedback, entry, "feedback", (), read), "feedback")


def _argument(seed: int, names: Names, name: str, value: Any, place: str) -> Term:
    if name == "at" or value is None:
        return constant(plain(value))
    if name == "delay":
        keys = set(value) if isinstance(value, Mapping) else set()
        if isinstance(value, str | Arms) or keys & {"family", "parts"}:
            return _one_at_a_time(read_laws(value, place, seed, names))
        found = listing(value, place)
        if found and any(isinstance(delays, list) for delays in found.values):  # one for each arm
            return alternatives(found, found.values)
    return counts(value, place, MAX_HORIZON["leap"], low=int(name == "every"))[0]


def _one_at_a_time(laws: Term) -> Term:
    axes = tuple(dataclasses.replace(axis, kinds=range(len(axis))) for axis in laws.axes)
    return Term(axes, lambda choice: cells_of(laws.build(choice), 0))
