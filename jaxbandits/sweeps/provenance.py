"""What a sweep records of its origin, and how two sweeps are told apart."""

import functools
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
import numpy as np
import xarray as xr

from ..engine.execution.job import Job
from ..numerics import backend
from ..parameters import replaced
from ..policies.klucb import KLUCB
from .axes import plain
from .methods import methods
from .plan import Plan

CODE, ORDER = "code of ", "order of policies"
CALLS_BACK = "calls Python as it runs"  # in place of a fingerprint, so it is always replayed
_MAY_CHANGE = ("runs", "tile_width", "engine")
# Format 1 leaves KLUCB's scale out of an object's text and numbers where it is 1.
_DEFAULT_SCALE = re.compile(r"(threshold='\w+', batch=[^,]+), scale=1(?=[,)])")
# These say how a data file is read.
_SETTLING = ("decimal", "no_totals", "missing", "sep", "encoding", "sheet", "drop", "exact_names")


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


def scheme() -> str:
    """It changes with all that shapes a traced program, besides the sweep and users' code."""
    return _digest(f"{_sources()} {environment()} {eqx.__version__}".encode())[:16]


@functools.cache
def _sources() -> str:
    return _digest(b"".join(map(Path.read_bytes, sorted(Path(__file__).parents[1].rglob("*.py")))))


def origin(plan: Plan) -> dict[str, Any]:
    """The attributes that say which sweep a dataset holds."""
    settings = plan.settings
    given = {  # with no defaults, so that a release may add keys
        name: getattr(settings, name)
        for name, field in type(settings).model_fields.items()
        if field.is_required() or getattr(settings, name) != field.default
    }
    if plan.has_trials and settings.states_method:
        given["method"] = settings.method
    if given.pop("observe", None):
        named = sorted(plan.observe.items())
        given["observe"] = {name: x if isinstance(x, str) else "a function" for name, x in named}
    return {
        "specification": json.dumps(_described(given), ensure_ascii=False),
        "fingerprints": json.dumps(dict(_fingerprints(plan))),
        "seed": np.uint64(settings.seed),
        "runs": settings.runs,
        "method": settings.method,
        "precision": plan.precision,
        "methods": methods(plan),
    }


def differences(stored: xr.Dataset, wanted: xr.Dataset) -> tuple[list[str], list[str]]:
    """What rules out joining the runs of two grids, and the policies that need a replay."""

    def identity(attrs: Mapping[str, Any]) -> dict[str, Any]:
        facts = json.loads(attrs["specification"]) | json.loads(attrs["fingerprints"])
        observed = json.loads(attrs.get("observed", "{}")).items()
        layouts = {name: (sizes, dtype.replace("32", "64")) for name, (sizes, dtype) in observed}
        return facts | layouts | dict.fromkeys(_MAY_CHANGE)

    old, new = identity(stored.attrs), identity(wanted.attrs)
    if "data file" in old.keys() & new.keys():  # a key that is added is judged by the arms it gives
        old["arms"] = {key: x for key, x in new["arms"].items() if key in _SETTLING} | old["arms"]
    changed = [key for key in old | new if old.get(key) != new.get(key)]
    unsure = [k for k in changed if k.startswith(CODE) and not old.get(k, "").startswith(scheme())]
    unsure += [key for key, x in new.items() if x == CALLS_BACK and key not in unsure]
    changed = [key for key in changed if key not in unsure]
    if not (changed or _same_arms(stored, wanted)):
        changed = ["arms"]
    return changed, [key.removeprefix(CODE) for key in unsure]


def _same_arms(old: xr.Dataset, new: xr.Dataset) -> bool:
    before, now = old["arm_mean"].values, new["arm_mean"].values
    if "arm_name" in new:
        names = old["arm_name"].values.tolist() == new["arm_name"].values.tolist()
        return names and np.allclose(before, now, 1e-6, 0, equal_nan=True)
    # An object is known by its float32 numbers, so only the means show its further digits.
    is_object = '"sha256"' in json.dumps(json.loads(new.attrs["specification"])["arms"])
    has_digits = not np.array_equal(before, before.astype(np.float32), equal_nan=True)
    share = 1e-12 if is_object and has_digits else 1e-6
    rounding = share * np.nanmax(np.abs(now))
    return before.shape == now.shape and np.allclose(before, now, 10 * share, rounding, True)


def _described(value: Any) -> Any:
    """`value` in JSON's types."""
    if isinstance(value, eqx.Module):
        return {"object": _text(value), "sha256": _digest(_contents(value))}
    if isinstance(value, Mapping):
        return {str(key): _described(item) for key, item in value.items()}
    if inspect.isclass(value):
        return value.__name__
    value = plain(value)
    if isinstance(value, list):
        return [item if type(item) is float else _described(item) for item in value]
    return value if value is None or isinstance(value, str | int | float) else _text(value)


def _contents(tree: Any) -> bytes:
    def stated(node: Any) -> Any:
        is_default = isinstance(node, KLUCB) and np.array_equal(node.scale, 1)
        return replaced(node, scale=None) if is_default else node

    tree = jax.tree.map(stated, tree, is_leaf=lambda node: isinstance(node, KLUCB))
    arrays = filter(eqx.is_array, jax.tree.leaves(tree))
    return b"".join(repr(x.shape).encode() + np.asarray(x).tobytes() for x in arrays)


def _text(value: Any) -> str:
    text = re.sub(r" at 0x\w+", "", str(value) if isinstance(value, Path) else repr(value))
    return _DEFAULT_SCALE.sub(r"\1", text)


def _digest(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()


def _fingerprints(plan: Plan) -> Iterator[tuple[str, str]]:
    """What the specification's text does not pin down."""
    yield ORDER, _digest("\n".join(plan.policies).encode())
    if plan.has_trials:  # then every policy stores more
        yield "whether a Trial is among the policies", "yes"
    if plan.data:
        yield "data file", _digest((plan.folder / plan.settings.arms["data"]).read_bytes())
    for label in plan.policies:
        jobs = [
            part.job for part in plan.parts if part.label == label and part.job.trace_info.digest
        ]
        if any(job.trace_info.callbacks for job in jobs):
            yield CODE + label, CALLS_BACK
        elif jobs:
            yield CODE + label, f"{scheme()}:{_digest(b''.join(map(_code, jobs)))}"


def _code(job: Job) -> bytes:
    """A user's formulas with any constants that they read, and what they computed beforehand."""
    cells = np.arange(0, job.size, job.runs)
    return f"{job.trace_info.digest}".encode() + _contents(
        (job.shared, job.take(cells, len(cells)).own)
    )
