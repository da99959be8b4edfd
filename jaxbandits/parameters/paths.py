"""Addressing parameters by path, such as "alpha", "prior[0]" and "model.std"."""

from collections.abc import Callable, Mapping
from typing import Any

import jax

from .declaring import Spec, leaf_specs


def by_path(tree: Any, is_leaf: Callable[[Any], bool] | None = None) -> dict[str, Any]:
    """Each leaf of `tree` under its path, in the order of the leaves."""
    leaves = jax.tree.leaves_with_path(tree, is_leaf)
    return {jax.tree_util.keystr(path).lstrip("."): leaf for path, leaf in leaves}


def specs_by_path(tree: Any) -> dict[str, Spec]:
    """How each leaf is declared. A class whose ranges vary gives them as `parameter_domains`."""

    def varies(node: Any) -> bool:
        return hasattr(node, "parameter_domains")

    specs = dict(zip(by_path(tree), leaf_specs(tree), strict=True))
    for place, node in by_path(tree, varies).items():
        for name, domain in node.parameter_domains().items() if varies(node) else ():
            path = f"{place}.{name}".lstrip(".")
            specs[path] = specs[path]._replace(domain=domain)
    return specs


def replaced(module: Any, **fields: Any) -> Any:
    """A copy with new values in some fields. No constructor is called, and nothing is checked."""
    changed = object.__new__(type(module))
    vars(changed).update(vars(module) | fields)
    return changed


def with_values(tree: Any, values: Mapping[str, Any]) -> Any:
    """`tree` with new leaves at some paths. Nothing is checked."""
    leaves = [values.get(path, leaf) for path, leaf in by_path(tree).items()]
    return jax.tree.unflatten(jax.tree.structure(tree), leaves)
