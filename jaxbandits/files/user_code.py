"""A user's own Python files: the classes that they hold, and where in them an error arose."""

import inspect
import runpy
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import FrameType

_INSTALLED = {"site-packages", "dist-packages"}
_IMPORTED = "imported "  # starts the module name of a file that --import runs


def import_classes(paths: Iterable[Path]) -> list[type]:
    """The policies, models, arm families and rules that the files define or import."""
    from .names import KINDS  # it imports JAX, which the command's error handling must not wait for

    files = list(dict.fromkeys(path.resolve() for path in paths))
    # Where one file imports from another, the classes come from that other.
    elsewhere = {"jaxbandits", *(file.stem for file in files)}
    return [
        value
        for file in files
        for value in _run(file)
        if inspect.isclass(value) and issubclass(value, KINDS)
        if value.__module__.partition(".")[0] not in elsewhere
    ]


def _run(file: Path) -> Iterable[object]:
    sys.path.append(str(file.parent))  # like a script, it may import its neighbours
    try:
        return runpy.run_path(str(file), run_name=_IMPORTED + file.stem).values()
    except Exception as error:
        place = users_place(error) or f"{file}: {type(error).__name__}"
        raise ValueError(f"--import {place}: {error}") from error


def users_place(error: BaseException | None) -> str | None:
    """The last line of the user's that led to this error or to one behind it, and its type."""
    chain: list[BaseException] = []
    while error is not None and error not in chain:
        chain.append(error)
        error = error.__cause__ or error.__context__
    for error in chain:
        if frames := [x for x in traceback.walk_tb(error.__traceback__) if _is_users(x[0])]:
            frame, line = frames[-1]
            return f"{frame.f_code.co_filename}, line {line}: {type(error).__name__}"
    return None


def _is_users(frame: FrameType) -> bool:
    module, file = frame.f_globals.get("__name__", ""), Path(frame.f_code.co_filename)
    if not file.is_absolute():  # generated or compiled code
        return False
    is_library = module.partition(".")[0] in {"jaxbandits", *sys.stdlib_module_names}
    return module.startswith(_IMPORTED) or not (is_library or _INSTALLED & set(file.parts))
