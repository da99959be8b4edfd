"""Tables that name a class and give its arguments, such as a sweep's policies."""

import dataclasses
import functools
import inspect
import unicodedata
from collections.abc import Callable, Collection, Mapping
from typing import Any

import equinox as eqx
import jax
import numpy as np

from ..files.names import Names, kind_of
from ..parameters import (
    Spec,
    as_given,
    batch_shape,
    leaf_batch,
    leaf_specs,
    split_cells,
    with_digits,
)
from ..policies.base import Policy
from ..stopping.base import Rule
from .axes import Axis, Choice, Term, alternatives, constant, listing, numbers_in, numeric, plain
from .settings import SettingError, at, check_keys
from .thresholds import is_special, read_bound, read_threshold

MAX_POLICIES = 100
_AXIS_KEYS = {"axis", "values"}


def arguments(
    maker: Any,
    table: Mapping[str, Any],
    place: str,
    others: Collection[str],
    read: Callable[[str, Any, str], Term],
) -> Term:
    """The entries of `table`, less `others`, as arguments for `maker`. `read` reads each one.

    The axes follow the order of the arguments, so the order of keys in a file is immaterial.
    """
    parameters = inspect.signature(maker).parameters.values()
    names = [parameter.name for parameter in parameters]
    required = [parameter.name for parameter in parameters if parameter.default is parameter.empty]
    check_keys(table, place, (*others, *names), required)
    terms = {name: read(name, table[name], f"{place}.{name}") for name in names if name in table}
    return Term(
        tuple(axis for term in terms.values() for axis in term.axes),
        lambda choice: {name: term.build(choice) for name, term in terms.items()},
        max((term.n_arms for term in terms.values()), default=1),
    )


def call(maker: Any, given: Term, place: str) -> Term:
    def build(choice: Choice) -> Any:
        with at(place):
            return maker(**given.build(choice))

    return given._replace(build=build)


def _field(maker: Any, name: str) -> Any:
    return next((field for field in dataclasses.fields(maker) if field.name == name), None)


def declared(maker: Any, name: str) -> Spec | None:
    """How a class declares an argument, if as numbers."""
    if (field := _field(maker, name)) is None or field.metadata.get("static"):
        return None
    return field.metadata.get("spec", Spec() if field.type in (float, "float") else None)


def cells_of(tree: Any, positions: np.ndarray | int) -> Any:
    """A policy or arms at some row-major positions of its batch, with one batch axis or none."""
    shape = batch_shape(tree)
    own, shared = split_cells(tree, shape, positions)
    given = split_cells(jax.tree.map(as_given, tree), shape, positions)[0]
    return eqx.combine(jax.tree.map(with_digits, jax.device_put(own), given), shared)


def read_policies(entries: Any, names: Names) -> dict[str, Term]:
    """Each policy of a sweep under its label."""
    labelled = isinstance(entries, Mapping)
    if (labelled and "name" in entries) or not isinstance(entries, Mapping | list | tuple):
        raise SettingError("policies: expected a list; in TOML, head each one with [[policies]]")
    if not 1 <= len(entries) <= MAX_POLICIES:
        raise SettingError(f"policies: expected 1 to {MAX_POLICIES}, not {len(entries)}")
    listed = list(entries.values() if isinstance(entries, Mapping) else entries)
    places = [f"policies[{key!r}]" for key in (entries if labelled else range(len(listed)))]
    terms = [
        read_object(names, *each, Policy, ("label",)) for each in zip(listed, places, strict=True)
    ]
    labels = list(entries) if labelled else _labels(listed)
    for index, (label, place) in enumerate(zip(labels, places, strict=True)):
        if not (isinstance(label, str) and is_line(label)):
            raise SettingError(f"{place}.label: expected a line of text, not {label!r:.80}")
        if label in labels[:index]:
            raise SettingError(f"{place}: {label} is listed twice; give one another label")
    return dict(zip(labels, terms, strict=True))


def read_rule(entry: Any, names: Names) -> Term:
    if isinstance(entry, list | tuple):
        raise SettingError(f"stop: expected one rule, headed [stop], not {entry!r:.80}")
    return constant(None) if entry is None else read_object(names, entry, "stop", Rule)


def is_line(text: str) -> bool:
    return bool(text) and not {"Cc", "Cs", "Zl", "Zp"} & set(map(unicodedata.category, text))


def _labels(entries: list[Any]) -> list[Any]:
    """A policy goes by its label, or its name, or where names repeat by its arguments too."""
    given = [entry.get("label") if isinstance(entry, Mapping) else None for entry in entries]
    names = [_name(e) if label is None else label for e, label in zip(entries, given, strict=True)]
    return [
        _text(entry) if label is None and names.count(name) > 1 else name
        for entry, label, name in zip(entries, given, names, strict=True)
    ]


def _name(entry: Any) -> str:
    entry = entry["name"] if isinstance(entry, Mapping) else entry
    return entry if isinstance(entry, str) else getattr(entry, "__name__", type(entry).__name__)


def _text(entry: Any) -> str:
    if not (isinstance(entry, Mapping) and "name" in entry):
        return _name(entry) if inspect.isclass(entry) else str(entry)
    given = [f"{key}={_text(value)}" for key, value in sorted(entry.items()) if key != "name"]
    return f"{_name(entry)}({', '.join(given)})" if given else _name(entry)


def read_object(
    names: Names, entry: Any, place: str, base: type, others: tuple[str, ...] = ()
) -> Term:
    """A policy, a model or a rule, given as a table, a name, a class, an object or text."""
    if isinstance(entry, str) and "(" in entry:
        with at(place):
            entry = names.parse(entry, base)
    if isinstance(entry, base):
        return _object(entry, place)
    table = entry if isinstance(entry, Mapping) else {"name": entry}
    if "name" not in table:
        raise SettingError(f"{place}: name is missing; found {', '.join(map(str, table))}")
    with at(f"{place}.name" if table is entry else place):
        maker = names.find(table["name"], base)
    read = functools.partial(_argument, names, maker)
    return call(maker, arguments(maker, table, place, ("name", *others), read), place)


def _argument(names: Names, maker: Any, name: str, value: Any, place: str) -> Term:
    spec, field = declared(maker, name), _field(maker, name)
    if value is None:
        return constant(None)
    if kind := kind_of(inspect.signature(maker).parameters[name]):
        return _part(names, value, place, kind)
    if field and field.metadata.get("group"):  # each number is a parameter
        pairs = numeric(value, place, ndim=1)
        return pairs._replace(build=lambda choice: tuple(np.atleast_1d(pairs.build(choice)).T))
    if field and field.metadata.get("bound"):
        return read_bound(name, value, place)
    if spec is not None and is_special(name, value):
        return read_threshold(name, value, place)
    if spec is not None and spec.ndim is not None:
        term = numeric(value, place, spec.ndim)
        # A class that converts its own numbers may read a plain one, as Allocation does power=1.
        return term if spec.floats else term._replace(build=lambda choice: term.build(choice)[()])
    # Any list is one value of an array that every run sees whole.
    found = listing(value, place) if spec is None or isinstance(value, Mapping) else None
    return constant(value) if found is None else alternatives(found, found.values)


def _part(names: Names, value: Any, place: str, base: type) -> Term:
    """A model or an inner policy, or an axis of them."""
    is_call = isinstance(value, Mapping) and not set(value) & _AXIS_KEYS
    found = None if is_call else listing(value, place)
    if found is None:
        return read_object(names, value, place, base)
    terms = [
        read_object(names, entry, f"{place}[{n}]", base) for n, entry in enumerate(found.values)
    ]
    if inner := [axis for term in terms for axis in term.axes]:
        raise SettingError(f"{inner[0].place}: axes cannot nest; add another [[policies]] table")
    found = found._replace(name="inner_policy") if found.name == "policy" else found
    return alternatives(found, [term.build({}) for term in terms], list(map(_text, found.values)))


def _object(tree: Any, place: str) -> Term:
    """Each batch axis of an object is named after the first parameter that varies along it."""
    shape, axes = batch_shape(tree), dict[int, Axis]()
    for (path, leaf), spec in zip(jax.tree.leaves_with_path(tree), leaf_specs(tree), strict=True):
        batch = leaf_batch(leaf, spec)
        varying = [index for index, size in enumerate(batch, len(shape) - len(batch)) if size > 1]
        if len(varying) == 1 and not spec.ndim:
            name = [key.name for key in path if hasattr(key, "name")][-1]
            labels = plain(leaf.ravel())
            axes.setdefault(varying[0], Axis(name, f"{place}.{name}", labels, [0] * len(labels)))
    if len(axes) < sum(size > 1 for size in shape):
        raise SettingError(
            f"{place}: each axis of the batch {shape} needs a parameter that varies along it alone"
        )
    ordered = tuple(axes[index] for index in sorted(axes))
    return Term(ordered, lambda choice: cells_of(tree, numbers_in(ordered, choice)))
