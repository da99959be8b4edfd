"""Telling the caller how much work has been done."""

import contextlib
import sys
from collections.abc import Callable, Iterator

Progress = Callable[[int], object]
"""Called with each amount of work done."""


def ignore(amount: int) -> None:
    pass


def is_watched() -> bool:
    """Whether standard error is a terminal or a notebook, and no log."""
    return (sys.stderr is not None and sys.stderr.isatty()) or "ipykernel" in sys.modules


@contextlib.contextmanager
def reporting(
    progress: bool | Progress | None, total: int, unit: str = " rounds"
) -> Iterator[Progress]:
    """True draws a bar, and None draws one if someone is watching."""
    if callable(progress):
        yield progress
    elif progress or (progress is None and is_watched()):
        from tqdm.auto import tqdm

        with tqdm(total=total, unit=unit, unit_scale=True) as bar:
            yield bar.update
    else:
        yield ignore
