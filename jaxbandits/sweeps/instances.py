"""A sweep's arms: listed, made from a gap, drawn from a prior, or read from a data file."""

import functools
import inspect
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..arms.base import MAX_ARMS, Arms
from ..arms.concatenation import concatenate
from ..arms.discrete import Bernoulli
from ..arms.empirical import Empirical
from ..arms.family import Family
from ..arms.precision import as_float64
from ..arms.spread import spreads
from ..files.groups import InstanceGroup
from ..files.names import Names
from ..files.tables import read_instances, read_table
from ..numerics import programs
from ..numerics.streams import Stream, Words, key_words, threefry, word
from ..parameters import NON_NEGATIVE, Constraint, as_count
from .axes import (
    INSTANCE,
    MAX_CELLS,
    Axis,
    Choice,
    Term,
    as_numbers,
    constant,
    counts,
    listing,
    merged,
    numeric,
    plain,
)
from .calls import arguments, call, cells_of, declared
from .settings import SettingError, Settings, at, check_keys

_DATA_KEYS = tuple(key for key in inspect.signature(read_table).parameters if key != "batch")[1:]
_SWITCHES = ("wide", "no_totals", "exact_names", "minimize")
_NARROWEST = 1e-4  # of a prior's spread over its values, at which float32 keeps three digits of it
_PRIOR_INSTANCE = np.uint32(2**32 - 1)  # no instance has this number, so no reward shares its key


class Instances(NamedTuple):
    term: Term
    groups: Sequence[InstanceGroup]  # if they come from a data file
    minimize: bool


def read_arms(settings: Settings, folder: Path, names: Names) -> Instances:
    """A sweep's `arms`, as outcomes. A data file is looked for in `folder`."""
    entry, minimize = settings.arms, settings.minimize
    if isinstance(entry, Mapping):
        for key in _SWITCHES:
            if not isinstance(value := entry.get(key, False), bool):
                raise SettingError(f"arms.{key}: expected true or false, not {value!r:.80}")
        entry = dict(entry)
        minimize |= entry.pop("minimize", False)
        if "data" in entry:
            return Instances(*_from_data(entry, folder), minimize)
    term = read_laws(entry, "arms", settings.seed, names)
    axes = sorted(merged(term.axes), key=lambda axis: axis.name == INSTANCE)
    return Instances(term._replace(axes=tuple(axes)), (), minimize)


def read_laws(entry: Any, place: str, seed: int, names: Names) -> Term:
    """Arms given as text, an object or a table."""
    if isinstance(entry, str):
        with at(place):
            entry = names.parse(entry, Arms)
    if isinstance(entry, Arms):
        return _object(entry, place)
    if not isinstance(entry, Mapping):
        raise SettingError(f"{place}: expected one table, headed [arms], not {entry!r:.80}")
    if "parts" in entry:
        return _concatenated(entry, place, seed, names)
    if "family" not in entry:
        found = ", ".join(map(str, entry)) or "no keys"
        raise SettingError(f"{place}: expected a key family, data or parts; found {found}")
    with at(f"{place}.family"):
        family = names.find(entry["family"], Arms)
    if family is Empirical:
        return _empirical(entry, place)
    return _Family(family, entry, place, seed, names).term()


def _numbered(count: int, place: str) -> Axis:
    return Axis(INSTANCE, place, range(count), [0] * count, joins=True)


def _object(arms: Arms, place: str) -> Term:
    if len(arms.shape) == 1:
        return constant(arms, arms.n_arms)
    axis = _numbered(int(np.prod(arms.shape[:-1])), place)
    return Term((axis,), lambda choice: cells_of(arms, choice[INSTANCE]), arms.n_arms)


def _concatenated(table: Mapping[str, Any], place: str, seed: int, names: Names) -> Term:
    check_keys(table, place, ("parts",))
    if not (isinstance(table["parts"], list | tuple) and table["parts"]):
        raise SettingError(f"{place}.parts: expected tables, each headed [[{place}.parts]]")
    parts = [
        read_laws(part, f"{place}.parts[{n}]", seed, names) for n, part in enumerate(table["parts"])
    ]
    return Term(
        tuple(axis for part in parts for axis in part.axes),
        lambda choice: concatenate(part.build(choice) for part in parts),
        sum(part.n_arms for part in parts),
    )


def _empirical(table: Mapping[str, Any], place: str) -> Term:
    check_keys(table, place, ("family", "samples"), ("samples",))
    found = listing(table["samples"], f"{place}.samples", 2, INSTANCE)
    with at(f"{place}.samples"):
        given = [plain(table["samples"])] if found is None else found.values
        if not all(isinstance(arms, list) for arms in given):
            raise ValueError("expected a list of rewards for each arm")
        samples = [list(map(as_numbers, arms)) for arms in given]
        if found is None:
            return _object(Empirical(samples[0]), place)

    def build(choice: Choice) -> Arms:
        used, order = np.unique(choice[found.name], return_inverse=True)
        with at(f"{place}.samples"):
            return cells_of(Empirical([samples[index] for index in used]), order)

    sizes = list(map(len, samples))
    return Term((found.axis(sizes, range(len(sizes))),), build, max(sizes))


def _from_data(table: Mapping[str, Any], folder: Path) -> tuple[Term, list[InstanceGroup]]:
    check_keys(table, "arms", ("data", *_DATA_KEYS, "minimize"))
    if not isinstance(drop := table.get("drop", []), list | tuple):
        table = {**table, "drop": [drop]}
    for key, value in table.items():
        texts = value if key == "drop" else [value]
        kind = str | Path if key == "data" else str
        if key not in _SWITCHES and not all(isinstance(text, kind) for text in texts):
            raise SettingError(f"arms.{key}: expected text in quotes, not {value!r:.80}")
    path = folder / table["data"]
    if not path.is_file():
        raise SettingError(f"arms.data: there is no file {path}")
    try:
        groups = read_instances(path, **{key: table[key] for key in _DATA_KEYS if key in table})
    except ValueError as error:
        keys = '; here an option is a key of [arms], as in missing = "zero" or drop = ["Total:*"]'
        raise SettingError(f"arms.data: {error}{keys * (' --' in f' {error}')}") from error
    if "instance" not in table:
        arms = groups[0].arms
        return constant(arms, arms.n_arms), groups
    rows = sorted(
        (number, name, kind)
        for kind, group in enumerate(groups)
        for number, name in zip(group.numbers, group.names, strict=True)
    )
    _, names, kinds = zip(*rows, strict=True)

    def build(choice: Choice) -> Arms:
        group = groups[kinds[choice[INSTANCE][0]]]
        return cells_of(group.arms, np.searchsorted(group.numbers, choice[INSTANCE]))

    axis = Axis(INSTANCE, "arms.instance", names, kinds)
    return Term((axis,), build, max(group.arms.n_arms for group in groups)), groups


class _Family:
    """Reads a table that names an arm family."""

    def __init__(
        self, family: Any, table: Mapping[str, Any], place: str, seed: int, names: Names
    ) -> None:
        self.family, self.table, self.place, self.seed = family, table, place, seed
        self.names = names
        self.used: set[str] = set()

    def term(self) -> Term:
        others = ("family", "n_arms", "instances")
        given = arguments(self.family, self.table, self.place, others, self._parameter)
        term = call(self.family, given, self.place)
        for key, use in (("n_arms", "a gap or a prior"), ("instances", "a prior")):
            if key in self.table and key not in self.used:
                raise SettingError(f"{self.place}.{key}: it goes with a parameter made from {use}")
        sizes = self._n_arms if "n_arms" in self.used else constant(None)
        return Term(sizes.axes + term.axes, term.build, max(sizes.n_arms, term.n_arms))

    def _need(self, key: str) -> Any:
        if key not in self.table:
            raise SettingError(f"{self.place}: {key} is missing")
        self.used.add(key)
        return self.table[key]

    @functools.cached_property
    def _n_arms(self) -> Term:
        term, values = counts(self._need("n_arms"), f"{self.place}.n_arms", MAX_ARMS)
        return term._replace(n_arms=max(values))

    def _parameter(self, name: str, value: Any, place: str) -> Term:
        keys = set(value) if isinstance(value, Mapping) else set()
        if "prior" in keys:
            return self._drawn(value, place)
        if keys & {"best", "gap"}:
            return self._gapped(name, value, place)
        if keys:
            check_keys(value, place, ("axis", "values", "linspace", "geomspace", "gap", "prior"))
        return _listed(self.family, name, value, place)

    def _gapped(self, name: str, table: Mapping[str, Any], place: str) -> Term:
        """The first arm has the mean `best`, and the others `gap` less."""
        check_keys(table, place, ("best", "gap"), ("best", "gap"))
        if name not in ("mean", "loc") and self.family is not Bernoulli:
            raise SettingError(f"{place}: a gap needs a parameter mean or loc, or Bernoulli's p")
        best, gap = (numeric(table[key], f"{place}.{key}") for key in ("best", "gap"))
        n_arms = self._n_arms

        def build(choice: Choice) -> np.ndarray:
            gaps, worse = gap.build(choice), np.arange(n_arms.build(choice)) > 0
            message = f"gap must be {NON_NEGATIVE}, not {{}}"
            Constraint(NON_NEGATIVE.contains(gaps), message, (gaps,)).enforce()
            return best.build(choice)[..., None] - gaps[..., None] * worse

        return Term(best.axes + gap.axes, build)

    def _drawn(self, table: Mapping[str, Any], place: str) -> Term:
        """An arm's value depends on the seed, the parameter, the instance and the arm alone."""
        with at(f"{place}.prior"):
            law = self.names.find(table["prior"], Family)
        prior = arguments(law, table, place, ("prior",), functools.partial(_listed, law))
        n_arms = self._n_arms
        with at(f"{self.place}.instances"):
            count = as_count(self._need("instances"), "it")
            if count > MAX_CELLS:
                raise ValueError(f"the limit is {MAX_CELLS:,}, not {count:,}")

        def build(choice: Choice) -> Any:
            shape = (len(choice[INSTANCE]), n_arms.build(choice))
            with at(place):
                laws = law(**{k: _stretched(v, shape) for k, v in prior.build(choice).items()})
            counter = word(_PRIOR_INSTANCE), word(np.uint32(zlib.crc32(place.encode())))
            key = threefry(key_words(self.seed), counter)
            return _finely_drawn(laws, key, word(choice[INSTANCE].astype(np.uint32)))

        return Term((*prior.axes, _numbered(count, f"{self.place}.instances")), build)


def _listed(family: Any, name: str, value: Any, place: str) -> Term:
    spec = declared(family, name)
    if spec is None or spec.ndim is None:
        return constant(value)
    return numeric(value, place, spec.ndim, INSTANCE)


def _stretched(value: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    if value.shape[-1:] not in ((), (1,), shape[1:]):
        raise ValueError(f"expected one number, or one for each of the {shape[1]} arms")
    return np.broadcast_to(value, shape)


def _finely_drawn(laws: Family, key: Words, instances: jax.Array) -> Any:
    """A prior that is too narrow for float32 at its place is drawn from in float64."""
    drawn = np.asarray(_draw(laws, key, instances))
    size = _NARROWEST * abs(drawn)
    doubtful = np.ptp(drawn, axis=-1) < 100 * size.max(axis=-1)
    spread = spreads(laws, doubtful)
    if drawn.dtype != np.float32 or not np.any(narrow := (spread > 0) & (spread < size)):
        return drawn
    return np.where(narrow, as_float64(_draw, laws, key, instances), drawn)


@programs.jit
def _draw(laws: Family, key: Words, instances: jax.Array) -> jax.Array:
    """One draw of each of `laws`, whose shape is [instances, arms]."""

    def one(law: Family, instance: jax.Array, arm: jax.Array) -> jax.Array:
        return law.sample(Stream.of_arm(key, instance, arm))

    each = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, laws.shape), laws)
    arms = jnp.arange(laws.n_arms, dtype=jnp.uint32)
    return jax.vmap(jax.vmap(one, (0, None, 0)), (0, 0, None))(each, instances, arms)
