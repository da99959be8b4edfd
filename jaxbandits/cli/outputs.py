"""Where a command may write. Each asks before it does any work."""

import contextlib
import os
import sys
from collections.abc import Iterable
from pathlib import Path

import click

from ..files.ownership import Outputs, is_plain_file

COMPARE_FILES = ("summary.csv", "curves.csv", "regret.png", "stopping.png")
_RELEASED_DOTS_PER_INCH = (200, 300)
_PNG_END = b"IEND\xaeB`\x82"


def outputs_in(folder: Path, *inputs: Path) -> Outputs:
    """They spare these `inputs`, and those that the command's options name."""
    context = click.get_current_context()
    options, command = context.params, str(context.command.name)
    files = [*inputs, *options["imports"], options.get("data")]
    read = [os.stat(file) for file in files if file not in (None, "-")]
    if "-" in files:
        with contextlib.suppress(OSError):  # it need not be a file
            read.append(os.fstat(sys.stdin.fileno()))
    # A plot is a view of a sweep, so either may draw the other's figure again.
    return Outputs(folder, "sweep" if command == "plot" else command, read, click.echo)


def holds_a_sweep(folder: Path) -> bool:
    return any(os.path.lexists(folder / name) for name in ("results.nc", "unfinished/grid.nc"))


def claim(folder: Path, names: Iterable[str]) -> Outputs:
    """For a command that writes a summary.csv, as a sweep does."""
    if holds_a_sweep(folder):
        raise ValueError(f"{folder} holds a sweep, and summary.csv is its; choose another --out")
    (outputs := outputs_in(folder)).require_free(names)
    return outputs


class SweepFigure:
    """The file for a figure of a sweep.

    A stored sweep may have figures from before there was a record of outputs. They must not stop
    it from being drawn again, and nothing proves them ours, so they are kept under another name.
    """

    def __init__(self, outputs: Outputs, name: str) -> None:
        self.outputs, self.file = outputs, outputs.folder / name
        outputs.require_free([] if self._predates_the_record() else [name])

    def write(self, contents: bytes) -> None:
        if self._predates_the_record():
            self.outputs.set_aside(self.file.name, "old")
        self.outputs.write({self.file.name: contents})

    def _predates_the_record(self) -> bool:
        from PIL import Image

        file, record = self.file, self.outputs.record
        if not (holds_a_sweep(file.parent) and is_plain_file(file)):
            return False
        if self.outputs.has_written(file.name):
            return False
        if record.exists() and file.stat().st_mtime_ns >= record.stat().st_mtime_ns:
            return False
        with contextlib.suppress(OSError), Image.open(file, formats=["PNG"]) as image:
            return (
                "Matplotlib" in image.info.get("Software", "")
                and round(image.info.get("dpi", [0])[0]) in _RELEASED_DOTS_PER_INCH
                and file.read_bytes().endswith(_PNG_END)
            )
        return False
