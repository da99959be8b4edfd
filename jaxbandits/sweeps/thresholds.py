"""The values in a file that a list cannot spell, since a list is an axis."""

from collections.abc import Mapping
from typing import Any

from ..files.names import WORDS
from ..stopping.looks import ByLook
from .axes import Term, alternatives, constant, listing, numeric
from .settings import SettingError, at, check_keys

_BOUND = ("margin", "probability")


def is_special(name: str, value: Any) -> bool:
    """Whether it is a word or a table of looks, or lists any."""
    if isinstance(value, Mapping) and "values" in value:
        value = value["values"]
    if isinstance(value, list):
        return any(is_special(name, each) for each in value)
    if isinstance(value, str):
        return any(name == known for known, _ in WORDS)
    return isinstance(value, ByLook) or (isinstance(value, Mapping) and "by_look" in value)


def read_threshold(name: str, value: Any, place: str) -> Term:
    """A number, a word or `{by_look = [...]}`, or an axis of them."""
    if not is_special(name, value):
        return numeric(value, place, name=name)
    if isinstance(value, str):
        if (name, value.lower()) not in WORDS:
            words = " or ".join(f'"{word}"' for known, word in WORDS if known == name)
            raise SettingError(f"{place}: expected a number or {words}, not {value!r:.80}")
        return constant(WORDS[name, value.lower()])
    if isinstance(value, ByLook):
        return constant(value)
    if isinstance(value, Mapping) and "by_look" in value:
        check_keys(value, place, ["by_look"])
        looks = numeric(value["by_look"], place, ndim=1, name=name)

        def build(choice: Any) -> ByLook:
            with at(place):
                return ByLook(looks.build(choice))

        return looks._replace(build=build)
    return _one_by_one(read_threshold, name, value, place)


def read_bound(name: str, value: Any, place: str) -> Term:
    """`{margin = ..., probability = ...}`, or an axis of them."""
    if isinstance(value, tuple) and len(value) == 2:  # as it is written in Python
        value = dict(zip(_BOUND, value, strict=True))
    entries = value.get("values") if isinstance(value, Mapping) else value
    if isinstance(entries, list) and all(isinstance(each, Mapping | tuple) for each in entries):
        return _one_by_one(read_bound, name, value, place)
    if not isinstance(value, Mapping):
        expected = "a table such as { margin = 0.05, probability = 0.9 }"
        raise SettingError(f"{place}: expected {expected}, not {value!r:.80}")
    check_keys(value, place, _BOUND, _BOUND)
    terms = [read_threshold(f"{name}_{key}", value[key], f"{place}.{key}") for key in _BOUND]
    return Term(terms[0].axes + terms[1].axes, lambda choice: [x.build(choice) for x in terms])


def _one_by_one(read: Any, name: str, value: Any, place: str) -> Term:
    found = listing(value, place, name=name)
    assert found is not None
    terms = [read(name, each, f"{place}[{n}]") for n, each in enumerate(found.values)]
    if inner := [axis for term in terms for axis in term.axes]:
        raise SettingError(f"{inner[0].place}: axes cannot nest")
    return alternatives(found, [term.build({}) for term in terms])
