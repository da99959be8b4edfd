"""The devices that a command plays on. JAX takes the CPU in silence if it sees no card."""

import os
import sys


def devices_in_use() -> str:
    from ..numerics.backend import devices

    first, *others = devices()
    return f"{len(others) + 1} x " * bool(others) + first.device_kind


def failure_to_start() -> str | None:
    """Why JAX has no device, if it is loaded and has none."""
    try:
        if "jax" in sys.modules:
            devices_in_use()
    except (RuntimeError, AssertionError) as error:  # the second, if all that it may use are absent
        asked = os.environ.get("JAX_PLATFORMS", "")
        return f"JAX found no device that works, with JAX_PLATFORMS={asked}. {error}".strip()
    return None
