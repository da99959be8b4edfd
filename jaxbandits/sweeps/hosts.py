"""The processes that `jax.distributed` has joined. They share a folder, and exchange no arrays."""

import contextlib
import itertools
import logging
import time
from collections.abc import Iterator
from typing import Any

import jax

_meetings = itertools.count()


def is_leader() -> bool:
    return jax.process_index() == 0


@contextlib.contextmanager
def together() -> Iterator[None]:
    """Wait at the end for all the processes. If any has failed, each raises an error."""
    try:
        yield
    except Exception as error:
        if jax.process_count() > 1:  # the others may play on for hours
            message = "process %d has failed, and waits for the others: %s"
            logging.getLogger(__name__).error(message, jax.process_index(), error)
        _gather(f"{type(error).__name__}: {error}")
        raise
    for process, failure in enumerate(_gather("")):
        if failure:
            raise ValueError(f"process {process} stopped: {failure}")


def _gather(message: str) -> list[str]:
    """Each process's message. JAX's heartbeats notice a host that has died."""
    if jax.process_count() == 1:
        return []
    from jax._src.distributed import global_state  # its key-value store has no public name

    client: Any = global_state.client
    topic = f"jaxbandits/{next(_meetings)}/"
    client.key_value_set(f"{topic}{jax.process_index():09}", f":{message}")
    # A collective would time out while it waited for a slower host, and would not heed Ctrl-C.
    while len(posted := client.key_value_dir_get(topic)) < jax.process_count():
        time.sleep(0.2)
    return [text[1:] for _, text in sorted(posted)]
