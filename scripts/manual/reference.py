"""The API reference, with an entry for every public name. mkdocstrings fills in the docstrings."""

import ast
import dataclasses
import functools
import importlib.util
import inspect
import json
import re
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import jaxbandits as jb
from jaxbandits.parameters import Parametrised

# The top-level names go on a page for the package that defines them.
TITLES = {
    "simulation": "Simulating",
    "engine": "Simulating",
    "arms": "Arms",
    "policies": "Policies",
    "stopping": "Policies",
    "sweeps": "Sweeps and summaries",
    "analysis": "Sweeps and summaries",
    "gradients": "Gradients",
    "theory": "Divergences and limits",
}
MODULES = [jb, *filter(inspect.ismodule, (getattr(jb, name) for name in jb.__all__))]
OTHERS = "Building blocks"
PREAMBLE = """Examples assume `import jaxbandits as jb`. In shapes, `*batch` is a grid of instances
and parameters, `K` the arms and `C` the saved rounds."""
SHAPES = {0: "`[*batch]`", 1: "`[*batch, K]`", 2: "`[*batch, K, n]`", None: "any, with no grid"}


def pages() -> dict[str, str]:
    """Each page's Markdown, under its file's stem."""
    groups: dict[str, list[str]] = {title: [] for title in (*TITLES.values(), OTHERS)}
    for module in MODULES:
        prefix, own = module.__name__.replace("jaxbandits", "jb"), module is not jb
        groups |= {prefix: [f"::: {module.__name__}\n{_options(members=False)}"]} if own else {}
        for name, home in _homes(module):
            title = prefix if own else TITLES.get(home.split(".")[1], OTHERS)
            groups[title] += _entry(f"{prefix}.{name}", f"{home}.{name}", getattr(module, name))
    return {
        title.lower().replace(" ", "-").replace(".", "-"): "\n\n".join(
            [f"# {title}", PREAMBLE, *parts]
        )
        for title, parts in groups.items()
    }


def _homes(module: ModuleType) -> Iterator[tuple[str, str]]:
    """Each public name, functions first, and the module that it is imported from."""
    file = Path(str(module.__file__))
    file = stub if (stub := file.with_suffix(".pyi")).exists() else file
    homes = {
        alias.asname or alias.name: importlib.util.resolve_name(
            "." * node.level + node.module, module.__name__
        )
        for node in ast.parse(file.read_text("utf-8")).body
        if isinstance(node, ast.ImportFrom) and node.module
        for alias in node.names
    }
    for name in sorted(module.__all__, key=lambda name: (name[0].isupper(), name.lower())):
        if not inspect.ismodule(getattr(module, name)):
            yield name, homes.get(name, module.__name__)


def _entry(title: str, path: str, thing: Any) -> Iterator[str]:
    if callable(thing) and not thing.__doc__:
        raise SystemExit(f"{title} has no docstring")
    if inspect.isclass(thing) and thing is not Any:
        yield f"## {title}"
        yield from _class(thing)
        return
    heading = {"heading": title, "toc_label": title, "heading_level": 2, "show_root_heading": True}
    options = _options(**heading, show_attribute_values=False, show_root_full_path=False)
    yield f"::: {path}\n{options}"
    returned = getattr(thing, "__annotations__", {}).get("return")
    if getattr(returned, "__module__", "").startswith("jaxbandits") and not _is_public(returned):
        yield f"It returns a `{returned.__name__}`:"
        yield from _class(returned)


def _is_public(cls: type) -> bool:
    return any(cls.__name__ in module.__all__ for module in MODULES)


def _class(cls: type) -> Iterator[str]:
    """A class that users make shows its arguments, and a base class or a result its members."""
    is_made = issubclass(cls, Parametrised) and not inspect.isabstract(cls)
    if is_made:
        yield f"```python\n{cls.__name__}{_signature(cls)}\n```"
    own = [*vars(cls).get("__annotations__", ()), *vars(cls)]
    members = [name for name in dict.fromkeys(own) if _is_shown(cls, name, is_made)]
    yield f"::: {cls.__module__}.{cls.__name__}\n{_options(members=members or False)}"
    if is_made and (rows := list(_ranges(cls))):
        yield "\n".join(["| Parameter | Values | Shape |", "|---|---|---|", *rows])


def _is_shown(cls: type, name: str, is_made: bool) -> bool:
    member = vars(cls).get(name)
    if name.startswith("_") or is_made:
        return isinstance(member, classmethod) and not name.startswith("_")
    if issubclass(cls, Parametrised):  # the methods that no guide names serve the engine
        return name in cls.__abstractmethods__ or name in _named_in_guides()
    return True


@functools.cache
def _named_in_guides() -> set[str]:
    guides = (Path(__file__).parents[2] / "docs").glob("*.md")
    text = "".join(page.read_text("utf-8") for page in guides if page.name != "engine.md")
    return set(re.findall(r"(?:`|def |`\w+\.)(\w+)[`(]", text))


def _signature(cls: type) -> str:
    """With the defaults' values, and without the types, which the table gives."""
    fields = {field.name: field for field in dataclasses.fields(cls)}

    def plain(parameter: inspect.Parameter) -> inspect.Parameter:
        make = getattr(fields.get(parameter.name), "default_factory", None)
        default = make() if callable(make) else parameter.default
        return parameter.replace(annotation=parameter.empty, default=default)

    return str(inspect.Signature(list(map(plain, inspect.signature(cls).parameters.values()))))


def _ranges(cls: type) -> Iterator[str]:
    for field in dataclasses.fields(cls):
        spec = field.metadata.get("spec")
        if spec and spec.floats and field.name in inspect.signature(cls).parameters:
            yield f"| `{field.name}` | {spec.domain} | {SHAPES[spec.ndim]} |"


def _options(**options: Any) -> str:
    return f"    options: {json.dumps(options)}"
