"""Results of `simulate`, laid out as a sweep's are."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import xarray as xr

from ..parameters import as_given, is_traced
from ..simulation.result import Result
from ..sweeps.axes import INSTANCE

Results: TypeAlias = xr.Dataset | Result | Mapping[Any, Result]
STOPS = ("stopped", "correct", "stopped_at")


def as_dataset(results: Results, *wanted: str) -> xr.Dataset:
    """A sweep as it is, or else the same of results. "regret" and "pulls" come only if `wanted`.

    The axes of a batch along which the arms vary become `instance`, and the others `setting`.
    """
    if isinstance(results, xr.Dataset) and "tile_width" in results:
        return results
    labels, listed = _labelled(results)
    if "regret" in wanted and not all(np.array_equal(x.t, listed[0].t) for x in listed):
        raise ValueError("the results differ in horizon or save_at; draw them with regret_curves")
    counts = [_counts(result) for result in listed]
    settings, instances = np.transpose(counts)
    if np.ptp(instances):
        found = ", ".join(f"'{x}' has {n}" for x, n in zip(labels, instances, strict=True))
        raise ValueError(f"the results must have as many instances, but {found:.200}")

    def variable(dims: tuple[str, ...], values: Sequence[Any], missing: Any) -> Any:
        arranged = list(map(_arranged, listed, values))
        return ("variant", INSTANCE, *dims), _stacked(arranged, missing)

    final = [np.asarray(x.regret)[..., -1] for x in listed]
    variables = {
        "final_regret": variable(("run",), final, np.nan),
        "done": variable(("run",), [np.ones(x.shape, bool) for x in final], False),
        "arm_mean": variable(("arm",), list(map(_arm_means, listed)), np.nan),
        # A sweep's cells are those of this variable.
        "tile_width": (("variant", INSTANCE), np.ones((settings.sum(), instances[0]), int)),
    }
    coords: dict[str, Any] = {"policy": ("variant", np.repeat(np.array(labels, object), settings))}
    if settings.max() > 1:
        numbers = [np.arange(count) if count > 1 else [np.nan] for count in settings]
        coords["setting"] = ("variant", np.concatenate(numbers))
    horizons = np.array([np.ravel(x.t)[-1] for x in listed])
    coords["horizon"] = ("variant", horizons.repeat(settings)) if np.ptp(horizons) else horizons[0]
    attrs: dict[str, Any] = {"policies": "\n".join(labels)}
    if "regret" in wanted:
        variables["regret"] = variable(("run", "t"), [x.regret for x in listed], np.nan)
        coords["t"] = np.reshape(listed[0].t, (-1, listed[0].regret.shape[-1]))[0]
    if "pulls" in wanted:
        variables["pulls"] = variable(("run", "arm"), [x.pulls for x in listed], 0)
    if all(x.stopped is not None for x in listed):
        variables |= {y: variable(("run",), [getattr(x, y) for x in listed], 0) for y in STOPS}
        attrs["stops"] = 1
    dataset = xr.Dataset(variables, coords, attrs)
    dataset = dataset.assign_coords({x: np.arange(dataset.sizes[x]) for x in (INSTANCE, "arm")})
    has_instances = any(x.instance_shape for x in listed)
    return dataset if has_instances else dataset.isel({INSTANCE: 0}, drop=True)


def require_pairs(results: Results) -> None:
    """Refuse results of `simulate` that cannot be subtracted or added run by run."""
    if not isinstance(results, xr.Dataset):
        labels, listed = _labelled(results)
        sizes = {
            f"{x.regret.shape[-2]:,} runs to horizon {np.ravel(x.t)[-1]:,}": label
            for label, x in zip(labels, listed, strict=True)
        }
        if len(sizes) > 1:
            found = " and ".join(f"'{label}' has {size}" for size, label in list(sizes.items())[:2])
            raise ValueError(f"pairing results needs the same runs and horizon, but {found}")


def _labelled(results: Any) -> tuple[list[str], list[Result]]:
    is_dict = isinstance(results, Mapping) and not isinstance(results, xr.Dataset)
    labelled = results if is_dict else {"": results}
    for result in labelled.values():
        if not isinstance(result, Result):
            raise TypeError(
                "expected a sweep's results, a result of simulate or a dict of those of simulate, "
                f"not {'a dict with ' * is_dict}{type(result).__name__}"
            )
        if is_traced(result):
            raise TypeError("tables and figures cannot be made inside jit, vmap or grad")
    if not (labels := list(map(str, labelled))):
        raise ValueError("results is empty")
    if len(set(labels)) < len(labels):
        raise ValueError(f"the labels must differ as text, not {list(labelled)!r:.200}")
    return labels, list(labelled.values())


def _counts(result: Result) -> tuple[int, int]:
    """Its settings and its instances."""
    instances = math.prod(result.instance_shape)
    return math.prod(result.regret.shape[:-2]) // instances, instances


def _arranged(result: Result, values: Any) -> np.ndarray:
    """From [*batch, ...] to [settings, instances, ...]."""
    ndim, values = result.regret.ndim - 2, np.asarray(values)
    shape = result.instance_shape
    axes = [ndim - len(shape) + axis for axis, size in enumerate(shape) if size > 1]
    moved = np.moveaxis(values, axes, range(ndim - len(axes), ndim))
    return moved.reshape(*_counts(result), *values.shape[ndim:])


def _arm_means(result: Result) -> np.ndarray:
    """[*batch, K]. They are NaN in a result that was made by hand."""
    means = np.nan if result.arm_means is None else as_given(result.arm_means)
    return np.broadcast_to(means, result.regret.shape[:-2] + result.pulls.shape[-1:])


def _stacked(arrays: Sequence[np.ndarray], missing: Any) -> np.ndarray:
    """Joined along the first axis, with the runs and arms that some lack filled in."""
    shape = np.max([x.shape[1:] for x in arrays], axis=0)
    stacked = np.full((sum(map(len, arrays)), *shape), missing, np.result_type(*arrays))
    for x, end in zip(arrays, np.cumsum([len(x) for x in arrays]), strict=True):
        stacked[(slice(end - len(x), end), *map(slice, x.shape[1:]))] = x
    return stacked
