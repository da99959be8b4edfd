"""The `jaxbandits` command.

So that `--help` is instant, no module here imports JAX, pandas or matplotlib until a command runs.
"""

import importlib
import io
import sys
from typing import Any

import click

from .errors import one_line_errors
from .startup import compilation_cache, quick_turns, rare_garbage_collection

_MODULES = {
    "compare": "compare",
    "analyze": "analyze",
    "design": "design",
    "sweep": "sweep",
    "table": "results",
    "plot": "results",
    "sensitivity": "gradients",
    "tune": "gradients",
}


class _Commands(click.Group):
    """Loads a command when it is named, and gives all of them the same error handling."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in _MODULES:
            return None
        return getattr(importlib.import_module(f".{_MODULES[name]}", __name__), name)

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):  # a console may lack the letters of a name
            sys.stdout.reconfigure(errors="backslashreplace")
        with one_line_errors(), compilation_cache(), rare_garbage_collection(), quick_turns():
            return super().invoke(ctx)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="jaxbandits")
def main() -> None:
    """Simulate multi-armed bandit policies."""
