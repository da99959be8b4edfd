"""Numeric parameters of policies, arms and models: their ranges, checks and batch shapes."""

import dataclasses
import math
import numbers
import typing
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .digits import as_given, is_concrete_float, with_digits

Parameter: TypeAlias = Any
"""Given as a number, a list or an array; read back as a floating-point JAX array.

The digits that float32 loses are kept beside it, for gaps and for whatever is played in float64.
"""


@dataclasses.dataclass(frozen=True)
class Domain:
    """The finite values from `low` to `high`. `open` leaves out the ends, and `whole` fractions."""

    low: float = -math.inf
    high: float = math.inf
    open: bool = False
    whole: bool = False

    def contains(self, value: Any) -> Any:
        inside = (abs(value) < math.inf) & (value >= self.low) & (value <= self.high)
        if self.open:
            inside &= (value != self.low) & (value != self.high)
        return inside & (value.round() == value) if self.whole else inside

    def __str__(self) -> str:
        kind = "a whole number" if self.whole else "a finite number"
        above, below = ("above", "below") if self.open else ("at least", "at most")
        ends = [(above, self.low), (below, self.high)]
        limits = " and ".join(f"{side} {end:g}" for side, end in ends if math.isfinite(end))
        return f"{kind}, {limits}" if limits else kind


REAL = Domain()
POSITIVE = Domain(0, open=True)
NON_NEGATIVE = Domain(0)
PROBABILITY = Domain(0, 1)


class Spec(NamedTuple):
    """How a leaf is declared; see `parameter`."""

    domain: Domain = REAL
    ndim: int | None = 0
    assumption: bool = False
    floats: bool = True


def parameter(
    domain: Domain = REAL,
    *,
    default: Any = dataclasses.MISSING,
    ndim: int | None = 0,
    assumption: bool = False,
) -> Any:
    """Declare a numeric field of a policy, a model or an arm family.

    Args:
        domain: The values allowed.
        default: The default value, if any.
        ndim: How many trailing axes one run sees, such as 1 for a value for each arm. Axes before
            them form a grid. With None, every run sees the whole array.
        assumption: It states a fact about the rewards, so it is tuned only when named.
    """
    return eqx.field(default=default, metadata={"spec": Spec(domain, ndim, assumption)})


def _check_declaration(spec: Spec, name: str) -> None:
    if not isinstance(spec.domain, Domain):
        raise TypeError(
            f"{name}: parameter takes a range such as Domain(0, 1), and a default only by name, "
            f"as in default=0.5, not {spec.domain!r}"
        )
    if not (spec.ndim is None or (isinstance(spec.ndim, int) and spec.ndim >= 0)):
        raise TypeError(f"{name}: ndim must be None or a whole number from 0, not {spec.ndim!r}")


class Constraint(NamedTuple):
    """A condition, the message for where it fails, and the values that fill the message's {}."""

    holds: Any
    message: str
    values: tuple[Any, ...] = ()

    def enforce(self) -> None:
        """Raise for the first failure, unless the condition is being traced."""
        if is_traced(self.holds) or np.asarray(self.holds).all():
            return
        holds, *values = np.broadcast_arrays(self.holds, *self.values)
        first = np.unravel_index(np.argmin(holds), holds.shape)
        raise ValueError(self.message.format(*(f"{value[first]:.7g}" for value in values)))


def ordered(low: Any, high: Any, owner: str) -> Constraint:
    """By the digits given, since ends that float32 rounds together are played in float64."""
    xp: Any = jnp if is_traced((low, high)) else np
    low, high = xp.broadcast_arrays(as_given(low), as_given(high))
    return Constraint(low < high, f"{owner}: low, {{}}, must be below high, {{}}", (low, high))


class Parametrised(eqx.Module):
    """A pytree whose numeric fields become floating-point arrays, checked on construction.

    A field is numeric if it is declared with `parameter` or annotated `float`.
    """

    def constraints(self) -> Iterator[Constraint]:
        """Conditions beyond each parameter's own domain."""
        yield from ()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name, field in vars(cls).items():
            if isinstance(field, dataclasses.Field) and "spec" in field.metadata:
                _check_declaration(field.metadata["spec"], f"{cls.__name__}: {name}")

    def __check_init__(self) -> None:
        for field in dataclasses.fields(self):
            plain = field.type in (int, "int") and "spec" not in field.metadata
            if plain and isinstance(value := getattr(self, field.name), list | tuple):
                raise TypeError(
                    f"{type(self).__name__}: {field.name} takes one whole number, not "
                    f"{value!r:.80}. For a grid, declare it with parameter(Domain(whole=True))"
                )
        with jax.ensure_compile_time_eval():
            for name, spec in _numeric_fields(self):
                value = getattr(self, name)
                if not isinstance(value, Group | eqx.Module):
                    optional = value is None and self.__dataclass_fields__[name].default is None
                    convert = _as_counts if spec.domain.whole else as_floats
                    array = None if optional else convert(value, f"{type(self).__name__}: {name}")
                    object.__setattr__(self, name, _inside(spec.domain, array))
            self._check_structure()
            batch_shape(self)
            check(self)

    def _check_structure(self) -> None:
        """Refuse what would make `constraints` fail obscurely."""

    def __getstate__(self) -> dict[str, Any]:
        """A copy keeps the digits that were given."""
        return vars(self) | {"__digits__": list(map(as_given, jax.tree.leaves(self)))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for pair in zip(jax.tree.leaves(self), vars(self).pop("__digits__", ()), strict=False):
            with_digits(*pair)

    def __repr__(self) -> str:
        names = (x.name for x in dataclasses.fields(self) if x.repr)
        fields = (f"{name}={_show(getattr(self, name))}" for name in names)
        return f"{type(self).__name__}({', '.join(fields)})"


class Group(tuple[Array, ...]):
    """Several parameters under one name, such as a prior's pair. Each broadcasts by itself."""


jax.tree_util.register_pytree_with_keys(
    Group,
    lambda group: ([(jax.tree_util.SequenceKey(i), item) for i, item in enumerate(group)], None),
    lambda _, items: Group(items),
)


def is_traced(tree: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def in_trace(tree: Any) -> bool:
    """Whether `tree` is traced, or the caller is inside a `jit`."""
    return is_traced((tree, jnp.arange(1)))


def as_floats(value: Any, name: str) -> Array:
    """`value` as an array of JAX's default float type, which keeps its digits."""
    if isinstance(value, jax.Array) or (isinstance(value, list | tuple) and _holds_tracer(value)):
        floats = jnp.asarray(value, float)
        return floats if floats is value else with_digits(floats, as_given(value))
    if _holds_mask(value):
        raise TypeError(f"{name} must not be a masked array; use its filled(...) or compressed()")
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError(f"{name} has rows of different lengths") from None
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be a number or an array of numbers, not {value!r:.80}")
    with np.errstate(over="ignore"):  # the domain check names an overflow
        return with_digits(jnp.asarray(array.astype(jnp.result_type(float))), as_given(array))


def _inside(domain: Domain, array: Any) -> Any:
    """`array`, less any digits that lie just outside the domain, as in 1.0000000000000002."""
    if not is_concrete_float(array) or (inside := domain.contains(as_given(array))).all():
        return array
    return with_digits(array, np.where(inside, as_given(array), np.asarray(array)))


def _as_counts(value: Any, name: str) -> Any:
    """As `as_floats`, but whole numbers that float32 would round stay in NumPy's float64."""
    array = as_floats(value, name)
    if is_traced(array):
        return array
    exact = np.asarray(value, np.float64)
    return exact if np.any((exact != np.asarray(array)) & (abs(exact) > 2**24)) else array


def _holds_tracer(items: list[Any] | tuple[Any, ...]) -> bool:
    return not set(map(type, items)) <= {float, int} and is_traced(items)


def _holds_mask(value: Any) -> bool:
    nested = isinstance(value, list | tuple) and not set(map(type, value)) <= {float, int}
    return any(map(_holds_mask, value)) if nested else np.ma.isMA(value)


def as_count(value: Any, name: str, low: int = 1) -> int:
    """A whole number, which may be typed as a float such as 1e5."""
    if is_traced(value):
        raise TypeError(f"{name} sets a shape, so it must be a Python number and not be traced")
    number: Any = value.item() if getattr(value, "shape", None) == () else value
    if isinstance(number, bool) or not isinstance(number, numbers.Real):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not (math.isfinite(number) and number == math.floor(number) and not number < low):
        raise ValueError(f"{name} must be a whole number, at least {low}, not {number!r}")
    return typing.cast(int, math.floor(number))


def leaf_specs(tree: Any, inherited: Spec | None = None) -> list[Spec]:
    """The declaration of each of `jax.tree.leaves(tree)`."""
    inherited, specs = inherited or Spec(), []
    for node in jax.tree.leaves(tree, is_leaf=lambda node: isinstance(node, eqx.Module)):
        if not isinstance(node, eqx.Module):
            specs.append(inherited)
            continue
        for field in dataclasses.fields(node):
            if not field.metadata.get("static"):
                spec = field.metadata.get("spec", inherited)
                specs += leaf_specs(getattr(node, field.name), spec)
    return specs


def leaf_batch(leaf: Any, spec: Spec) -> tuple[int, ...]:
    """The axes of a leaf that belong to the grid."""
    if spec.ndim is None or not eqx.is_array(leaf):
        return ()
    return leaf.shape[: max(leaf.ndim - spec.ndim, 0)]


def batch_shape(tree: Any) -> tuple[int, ...]:
    """The shape of the grid that all the parameters in `tree` broadcast to."""
    shapes = list(map(leaf_batch, jax.tree.leaves(tree), leaf_specs(tree)))
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(str(shape) for shape in dict.fromkeys(shapes) if shape)
        raise ValueError(
            f"parameters with batch shapes {listed} do not broadcast; "
            "add axes, as in alpha[:, None], to cross them"
        ) from None


def constraints(tree: Any) -> Iterator[Constraint]:
    """Every condition on the parameters in `tree`."""
    for node in jax.tree.leaves(tree, is_leaf=lambda node: isinstance(node, Parametrised)):
        if not isinstance(node, Parametrised):
            continue
        for name, spec in _numeric_fields(node):
            for leaf in filter(eqx.is_array, jax.tree.leaves(getattr(node, name))):
                value = leaf if is_traced(leaf) else np.asarray(leaf)
                message = f"{type(node).__name__}: {name} must be {spec.domain}, not {{}}"
                yield Constraint(spec.domain.contains(value), message, (value,))
        yield from constraints([getattr(node, field.name) for field in dataclasses.fields(node)])
        yield from node.constraints()


def check(tree: Any) -> None:
    """Raise a `ValueError` for the first concrete value that breaks a constraint."""
    on_host = jax.tree.map(
        lambda x: with_digits(np.array(x), as_given(x)) if is_concrete_float(x) else x, tree
    )
    with np.errstate(all="ignore"):  # NumPy compiles nothing, and a constraint names the fault
        for constraint in constraints(on_host):
            constraint.enforce()


def is_valid(tree: Any, extra: Iterable[Constraint] = ()) -> Array:
    """Whether every constraint holds. It is for use under a trace, where nothing can raise."""
    valid = jnp.array(True)
    for constraint in (*constraints(tree), *extra):
        valid &= jnp.all(constraint.holds)
    return valid


def _numeric_fields(module: Parametrised) -> Iterator[tuple[str, Spec]]:
    for field in dataclasses.fields(module):
        if "spec" in field.metadata:
            if field.metadata["spec"].floats:
                yield field.name, field.metadata["spec"]
        elif field.type in (float, "float") and not field.metadata.get("static"):
            yield field.name, Spec()


def _digits(number: Any) -> str:
    """Seven, or as many as a count needs."""
    text = f"{number:.7g}"
    is_cut = abs(number) < 2**53 and number.is_integer() and type(number)(text) != number
    return f"{number:.0f}" if is_cut else text


def _show(value: Any) -> str:
    if isinstance(value, Group):
        return f"({', '.join(map(_show, value))})"
    if not eqx.is_array(value) or is_traced(value):
        return repr(value)
    formatter: Any = {"float_kind": _digits}
    text = np.array2string(np.asarray(value), separator=", ", threshold=20, formatter=formatter)
    return " ".join(text.split())
