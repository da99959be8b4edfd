"""Named axes, and the values in a sweep that vary along them."""

import dataclasses
import itertools
import math
import numbers
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..parameters import as_count
from .settings import SettingError, at, check_keys

MAX_CELLS = 1_000_000
INSTANCE = "instance"
_SPACINGS: dict[str, Any] = {"linspace": np.linspace, "geomspace": np.geomspace}

Choice = Mapping[str, np.ndarray]
"""Some cells, as their positions along each axis."""


@dataclasses.dataclass(frozen=True)
class Axis:
    name: str
    place: str
    labels: Sequence[Any]
    kinds: Sequence[Hashable]  # positions of one kind can be played by one compiled program
    joins: bool = False  # it may move together with an earlier axis of its name

    def __len__(self) -> int:
        return len(self.labels)

    def groups(self) -> list[np.ndarray]:
        """The positions of each kind."""
        positions: dict[Hashable, list[int]] = {}
        for position, kind in enumerate(self.kinds):
            positions.setdefault(kind, []).append(position)
        return list(map(np.array, positions.values()))


class Term(NamedTuple):
    """A value in a sweep. `build` gives it for cells of one kind, with one batch axis or none."""

    axes: tuple[Axis, ...]
    build: Callable[[Choice], Any]
    n_arms: int = 1  # the most that it has in any cell


def constant(value: Any, n_arms: int = 1) -> Term:
    return Term((), lambda choice: value, n_arms)


def merged(axes: Iterable[Axis]) -> tuple[Axis, ...]:
    """One axis for each name, with the labels of its first use."""
    found: dict[str, Axis] = {}
    for axis in axes:
        first = found.setdefault(axis.name, axis)
        if first is axis:
            continue
        clash = f"{axis.place}: {first.place} has an axis named {axis.name} too"
        if not axis.joins:
            raise SettingError(
                f'{clash}; write {{ axis = "NAME", values = [...] }}, with a new name to cross '
                "them or the same name to pair their values"
            )
        if len(axis) != len(first):
            raise SettingError(f"{clash}, with {len(first)} values and not {len(axis)}")
        kinds = list(zip(first.kinds, axis.kinds, strict=True))
        found[axis.name] = dataclasses.replace(first, kinds=kinds)
    return tuple(found.values())


def shape_of(axes: Iterable[Axis]) -> tuple[int, ...]:
    return tuple(map(len, axes))


def choices(axes: Sequence[Axis]) -> Iterator[Choice]:
    """The grid, cut into the cells of each kind, in row-major order."""
    for groups in itertools.product(*(axis.groups() for axis in axes)):
        positions = np.meshgrid(*groups, indexing="ij")
        yield {axis.name: along.ravel() for axis, along in zip(axes, positions, strict=True)}


def numbers_in(axes: Sequence[Axis], choice: Choice) -> np.ndarray:
    """Each chosen cell's row-major position in the grid of these axes."""
    number = np.zeros(max(map(len, choice.values()), default=1), np.int64)
    for axis in axes:
        number = number * len(axis) + choice[axis.name]
    return number


class Listing(NamedTuple):
    """The values that a sweep lists for one key."""

    values: Sequence[Any]
    name: str
    place: str
    joins: bool

    def axis(self, kinds: Sequence[Hashable], labels: Sequence[Any] | None = None) -> Axis:
        if self.name == INSTANCE:
            labels = range(len(self.values))
        elif labels is None:
            labels = [_label(value) for value in self.values]
        return Axis(self.name, self.place, labels, kinds, self.joins)


def listing(value: Any, place: str, depth: int = 0, name: str | None = None) -> Listing | None:
    """The axis in `value`, if any: a table of values, or a list nested deeper than `depth`.

    It is named by its table, or else by `name` if it is a plain list, or else by its key.
    """
    key = place.rpartition(".")[2]
    if isinstance(value, Mapping):
        found = _tabled(value, place, key)
    elif _depth(value) > depth:
        found = Listing(plain(value), name or key, place, name == INSTANCE)
    else:
        return None
    if not 1 <= len(found.values) <= MAX_CELLS:
        count = f"{len(found.values):,}"
        raise SettingError(f"{place}: an axis takes 1 to {MAX_CELLS:,} values, not {count}")
    return found


def _tabled(table: Mapping[str, Any], place: str, key: str) -> Listing:
    forms = ("values", *_SPACINGS)
    check_keys(table, place, ("axis", *forms))
    given, name = [form for form in forms if form in table], table.get("axis", key)
    if len(given) != 1:
        raise SettingError(f"{place}: an axis needs exactly one of {', '.join(forms)}")
    if not (isinstance(name, str) and name.isidentifier()):
        raise SettingError(f"{place}.axis: expected letters, digits and _, not {name!r:.80}")
    with at(f"{place}.{given[0]}"):
        values = plain(table[given[0]])
        if not isinstance(values, list):
            raise ValueError(f"expected a list, not {values!r:.80}")
        values = _spaced(given[0], values) if given[0] in _SPACINGS else values
    return Listing(values, name, place, "axis" in table)


def _spaced(form: str, arguments: list[Any]) -> list[float]:
    if as_numbers(arguments).shape != (3,) or not np.isfinite(arguments).all():
        raise ValueError(f"expected [first, last, count], not {arguments!r:.80}")
    first, last, count = *arguments[:2], as_count(arguments[2], "the count")
    if count > MAX_CELLS:
        raise ValueError(f"an axis takes at most {MAX_CELLS:,} values, not {count:,}")
    if form == "geomspace" and first * last <= 0:
        raise ValueError(f"expected ends of one sign, not {first} and {last}")
    # Rounded, so that 0.3 can be selected as 0.3.
    digits = 12 - math.floor(math.log10(max(abs(first), abs(last)) or 1))
    values = _SPACINGS[form](first, last, count).tolist()
    return [round(x, digits) if form == "linspace" else float(f"{x:.13g}") for x in values]


def plain(value: Any) -> Any:
    """Arrays, tuples and ranges as lists. A float32 0.1 becomes 0.1."""
    if isinstance(value, list | tuple | range):
        return [item if type(item) in (int, float) else plain(item) for item in value]
    if not hasattr(value, "__array__"):
        return value
    array = np.asarray(value)
    return (array.astype(str).astype(float) if array.dtype == np.float32 else array).tolist()


def _depth(value: Any) -> int:
    if isinstance(value, list | tuple | range):
        return 1 + (_depth(value[0]) if len(value) else 0)
    return np.ndim(value) if hasattr(value, "__array__") else 0


def _label(value: Any) -> Any:
    return value if isinstance(value, numbers.Real | str) else str(value)


def as_numbers(value: Any) -> np.ndarray:
    """A number, or nested lists of them. Unlike NumPy, it takes no text and no true or false."""
    entries = np.array(value, object)
    for entry in entries.flat:
        if isinstance(entry, list):
            raise ValueError(f"expected lists of equal length and depth, not {value!r:.80}")
        if isinstance(entry, bool) or not isinstance(entry, numbers.Real):
            raise ValueError(f"expected a number, not {entry!r:.80}")
    return entries.astype(float)


def numeric(value: Any, place: str, ndim: int = 0, name: str | None = None) -> Term:
    """A parameter of which each cell has `ndim` axes. Its values share a compiled program."""
    found = listing(value, place, ndim, name)

    def read(value: Any, place: str) -> np.ndarray:
        with at(place):
            array = as_numbers(value)
            if array.ndim > ndim:
                expected = "one number" if ndim == 0 else f"lists nested at most {ndim} deep"
                raise ValueError(f"expected {expected}, not {value!r:.80}")
            return array

    def widest(array: np.ndarray) -> int:
        return array.shape[-ndim] if 0 < ndim <= array.ndim else 1

    if found is None:
        only = read(plain(value), place)
        return constant(only, widest(only))
    arrays = [read(value, f"{place}[{index}]") for index, value in enumerate(found.values)]

    def build(choice: Choice) -> np.ndarray:
        used, order = np.unique(choice[found.name], return_inverse=True)
        return np.stack([np.array(arrays[index], ndmin=ndim) for index in used])[order]

    return Term((found.axis([array.shape for array in arrays]),), build, max(map(widest, arrays)))


def alternatives(
    found: Listing, values: Sequence[Any], labels: Sequence[Any] | None = None
) -> Term:
    """A setting of which each value is played apart."""
    axis = found.axis(range(len(values)), labels)
    return Term((axis,), lambda choice: values[choice[axis.name][0]])


def counts(value: Any, place: str, high: int, low: int = 1) -> tuple[Term, list[int]]:
    """A whole number that sets a size, and all of its values."""
    found = listing(value, place)
    given = [plain(value)] if found is None else found.values
    with at(place):
        if isinstance(value, Mapping) and "values" not in value:
            given = [round(number) for number in given]
        values = [as_count(number, "each value" if found else "it", low) for number in given]
        if max(values) > high:
            raise ValueError(f"the limit is {high:,}, not {max(values):,}")
    return constant(values[0]) if found is None else alternatives(found, values, values), values
