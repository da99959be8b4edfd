"""What a sweep records of its origin, and how two sweeps are told apart."""

import hashlib
import importlib.metadata
import inspect
import json
import platform
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from ..numerics import backend
from .axes import plain
from .plan import Plan
from .settings import at

_MAY_CHANGE = ("runs", "tile_width")


def environment() -> dict[str, str]:
    """What decides the last bit of a number, besides the sweep and its tile width."""
    libraries = ("jaxbandits", "jax", "jaxlib", "numpy")
    device = backend.devices()[0]
    return {
        "versions": ", ".join(f"{name} {_version(name)}" for name in libraries),
        "device": f"{device.device_kind} ({platform.machine()})",
    }


def _version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:  # run from a checkout
        return "(not installed)"


def origin(plan: Plan) -> dict[str, Any]:
    """The attributes that say which sweep a dataset holds."""
    settings = plan.settings
    given = {  # with no defaults, so that a release may add keys
        name: getattr(settings, name)
        for name, field in type(settings).model_fields.items()
        if field.is_required() or getattr(settings, name) != field.default
    }
    return {
        "specification": json.dumps(_described(given), ensure_ascii=False),
        "fingerprints": json.dumps(dict(_fingerprints(plan))),
        "seed": np.uint64(settings.seed),
        "runs": settings.runs,
        "method": settings.method,
        "precision": np.dtype(jnp.result_type(float)).name,
    }


def differences(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> list[str]:
    """What differs between the origins of two sweeps, and rules out joining their runs."""

    def identity(attrs: Mapping[str, Any]) -> dict[str, Any]:
        facts = json.loads(attrs["specification"]) | json.loads(attrs["fingerprints"])
        return facts | {"precision": attrs["precision"]} | dict.fromkeys(_MAY_CHANGE)

    old, new = identity(stored), identity(wanted)
    return [key for key in old | new if old.get(key) != new.get(key)]


def _described(value: Any) -> Any:
    """`value` in JSON's types."""
    if isinstance(value, eqx.Module):
        arrays = filter(eqx.is_array, jax.tree.leaves(value))
        contents = b"".join(repr(x.shape).encode() + np.asarray(x).tobytes() for x in arrays)
        return {"object": _text(value), "sha256": _digest(contents)}
    if isinstance(value, Mapping):
        return {str(key): _described(item) for key, item in value.items()}
    if inspect.isclass(value):
        return value.__name__
    value = plain(value)
    if isinstance(value, list):
        return [item if type(item) is float else _described(item) for item in value]
    return value if value is None or isinstance(value, str | int | float) else _text(value)


def _text(value: Any) -> str:
    return re.sub(r" at 0x\w+", "", str(value) if isinstance(value, Path) else repr(value))


def _digest(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()


def _fingerprints(plan: Plan) -> Iterator[tuple[str, str]]:
    """What the specification's text does not pin down."""
    yield "order of policies", _digest("\n".join(plan.policies).encode())
    if plan.data:
        yield "data file", _digest((plan.folder / plan.settings.arms["data"]).read_bytes())
    for label, job in {part.label: part.job for part in plan.parts}.items():
        with at(label):
            if job.survey.digest:  # of a user's formulas, and any constants that they read
                yield f"code of {label}", job.survey.digest
