"""Building large tables on the host, once."""

import concurrent.futures
import functools
import os
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import jax

_Function = TypeVar("_Function", bound=Callable[..., Any])
_ROOM = 2**30  # bytes
_LARGE = 10_000  # entries of an array on which NumPy works for longer than Python does
_tables: dict[Hashable, Any] = {}
_lock = threading.RLock()


def kept(build: _Function) -> _Function:
    """`functools.cache`, with one room for all tables, from which the least recently used go."""

    @functools.wraps(build)
    def table(*arguments: Hashable) -> Any:
        key = build, arguments
        with _lock:
            found = _tables[key] = _tables.pop(key) if key in _tables else build(*arguments)
            while sum(x.nbytes for x in jax.tree.leaves(list(_tables.values()))) > _ROOM:
                del _tables[next(iter(_tables))]
        return found

    return table  # type: ignore[return-value]


def in_threads(function: Callable[[Any], Any], items: Sequence[Any], size: float) -> list[Any]:
    """`map`, on several cores if it works on arrays of such a size that threads pay."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    if (threads := min(cores or 1, int(size // _LARGE), 8)) < 2:
        return list(map(function, items))
    with concurrent.futures.ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))
