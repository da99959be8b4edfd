"""A sweep's top-level settings, and errors that name their place in its file."""

import contextlib
import tomllib
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import pydantic

from ..files.names import unknown
from ..parameters import as_count

MAX_FILE_BYTES = 16 * 2**20
Model = TypeVar("Model", bound=pydantic.BaseModel)


class SettingError(ValueError):
    """A fault whose message already names its place."""


@contextlib.contextmanager
def at(place: str) -> Iterator[None]:
    """Put `place` before the message of any complaint about a value."""
    try:
        yield
    except SettingError:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        raise SettingError(f"{place}: {error}") from error


def check_keys(
    table: Mapping[str, Any], place: str, allowed: Collection[str], required: Collection[str] = ()
) -> None:
    for key in table:
        if key not in allowed:
            misplaced = place and key in (*Settings.model_fields, "title", "calibrate")
            advice = f"; {key} belongs above the file's first [table]" if misplaced else ""
            raise SettingError(f"{place or 'top level'}: {unknown('key', key, allowed)}{advice}")
    if missing := [key for key in required if key not in table]:
        raise SettingError(f"{place or 'top level'}: {missing[0]} is missing")


def whole(low: int, high: int) -> pydantic.BeforeValidator:
    def check(value: Any) -> int:
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            if (count := as_count(value, "", low)) <= high:
                return count
        raise ValueError(f"expected a whole number from {low} to {high:,}, not {value!r:.80}")

    return pydantic.BeforeValidator(check)


class Settings(pydantic.BaseModel):
    """The keys at the top of a sweep file. Those that may hold axes are read by `terms`."""

    horizon: Any
    runs: Annotated[int, whole(1, 10**9)] = 1
    seed: Annotated[int, whole(0, 2**64 - 1)] = 0
    method: Literal["step", "leap"] = "step"
    save_at: list[Annotated[int, whole(1, 10**12)]] | None = None
    tile_width: Annotated[int, whole(1, 2**24)] | None = None
    minimize: pydantic.StrictBool = False
    observe: Any = None
    engine: Literal["auto", "xla", "kernel"] = "auto"
    feedback: Any = None
    stop: Any = None
    arms: Any
    policies: Any

    @property
    def states_method(self) -> bool:
        """Or else a trial leaps where it can."""
        return "method" in self.model_fields_set


def read_settings(source: str | Path | Mapping[str, Any] | None, **overrides: Any) -> Settings:
    """The settings in a TOML file or a mapping, with `overrides` in place of their own."""
    table = read_toml(Path(source)) if isinstance(source, str | Path) else source or {}
    if not isinstance(table, Mapping):
        raise TypeError(f"a sweep is described by a TOML file or a mapping, not {source!r:.80}")
    return validated(Settings, {**table, **overrides})


def validated(kind: type[Model], table: Mapping[str, Any], place: str = "") -> Model:
    check_keys(table, place, kind.model_fields)
    try:
        return kind(**table)
    except pydantic.ValidationError as error:
        faults = (f"{place}." * bool(place) + _describe(x) for x in error.errors()[:5])
        raise SettingError("; ".join(faults)) from None


def read_toml(path: Path) -> dict[str, Any]:
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        limit = f"the limit is {MAX_FILE_BYTES // 2**20} MiB"
        raise SettingError(f"the file has {size:,} bytes, and {limit}; use data = for tables")
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise SettingError(f"TOML must be saved as UTF-8, and byte {error.start} is not") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SettingError(f"not valid TOML: {error}") from None


def _describe(fault: Any) -> str:
    key, *indices = fault["loc"]
    place = key + "".join(f"[{index}]" for index in indices)
    if fault["type"] == "missing":
        return f"{place} is missing from the top level"
    if fault["type"] == "value_error":
        return f"{place}: {fault['ctx']['error']}"
    expected = fault["msg"].replace("Input should be", "expected")
    return f"{place}: {expected}, not {fault['input']!r:.80}"
