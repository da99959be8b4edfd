"""Where in a user's own code an error arose."""

import sys
import traceback
from pathlib import Path
from types import FrameType

_INSTALLED = {"site-packages", "dist-packages"}
IMPORTED = "imported "  # starts the module name of a file that --import runs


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
    return module.startswith(IMPORTED) or not (is_library or _INSTALLED & set(file.parts))
