"""Run every study in this folder."""

import importlib
import pkgutil
from pathlib import Path
from typing import Any

import click

from . import common


def studies() -> list[str]:
    modules = pkgutil.iter_modules([str(Path(__file__).parent)])
    return sorted({module.name for module in modules} - {"common", "run_all"})


def run(out: Path, small: bool = False) -> dict[str, Any]:
    numbers = {}
    for name in studies():
        click.echo(name)
        numbers[name] = importlib.import_module(f"{__package__}.{name}").run(out, small)
    return numbers


if __name__ == "__main__":
    common.main(run, studies())
