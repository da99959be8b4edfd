"""Running the Python files that a user names, for the classes that they hold."""

import inspect
import runpy
import sys
from collections.abc import Iterable
from pathlib import Path

from .names import KINDS
from .places import IMPORTED, users_place


def import_classes(paths: Iterable[Path]) -> list[type]:
    """The policies, models, arm families and rules that the files define or import."""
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
        return runpy.run_path(str(file), run_name=IMPORTED + file.stem).values()
    except Exception as error:
        place = users_place(error) or f"{file}: {type(error).__name__}"
        raise ValueError(f"--import {place}: {error}") from error
