"""What every study shares: its command line, its figure and its file of numbers."""

import inspect
import io
import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxbandits import plots
from jaxbandits.files.ownership import Outputs
from jaxbandits.plots import style

DOTS_PER_INCH = 170
_WRITER = "study"


def panels(columns: int, rows: int = 1, **options: Any) -> tuple[Figure, Any]:
    """A figure as wide as a paper's column or page, and its axes."""
    figure, axes = plots.panels(columns, rows, **options)
    for ax in axes:
        ax.locator_params(axis="x", nbins=4)  # long round numbers would collide
    return figure, axes


def looks(ax: Axes, label: str) -> dict[str, Any]:
    """The label, and the colour and dashes that it has in every panel of this figure."""
    return style.line_style(style.place_of(ax, label)) | {"label": label}


def curve(ax: Axes, x: Any, mean: Any, stderr: Any, label: str) -> Any:
    """Draw a mean with its 95% band, and return its colour."""
    style.draw_band(ax, x, mean, style.BAND_ERRORS * stderr, label, own := looks(ax, label))
    return own["color"]


def points(ax: Axes, x: Any, mean: Any, stderr: Any, label: str) -> None:
    """Draw means with their 95% bars."""
    own = looks(ax, label)
    marks = {"marker": style.mark_of(own), "linestyle": ""}
    ax.errorbar(x, mean, style.BAND_ERRORS * np.asarray(stderr), **own | marks)


def slope(x: Any, y: Any) -> float:
    """The slope of the least-squares line."""
    return float(np.polyfit(x, y, 1)[0])


def save(out: Path, name: str, figure: Figure, numbers: dict[str, Any]) -> dict[str, Any]:
    """Write `name`.png and `name`.json, and return the numbers as plain Python values."""
    text = json.dumps(numbers, indent=1, default=lambda array: np.asarray(array).tolist())
    figure.savefig(picture := io.BytesIO(), format="png", dpi=DOTS_PER_INCH)
    files = {f"{name}.png": picture.getvalue(), f"{name}.json": f"{text}\n".encode()}
    Outputs(out, _WRITER).write(files)
    return json.loads(text)


def main(run: Callable[[Path, bool], Any], studies: Sequence[str] = ()) -> None:
    """Call `run(out, small)` from the command line. Its module's docstring is the help.

    It writes the files of these `studies`, or by default of the one that its file is named after.
    """
    names = studies or [Path(inspect.getfile(run)).stem]

    @click.command(help=sys.modules[run.__module__].__doc__)
    @click.option(
        "--out",
        type=click.Path(file_okay=False, path_type=Path),
        default="results",
        show_default=True,
        help="The folder for the figure and the numbers.",
    )
    @click.option("--small", is_flag=True, help="Use fewer runs and rounds.")
    def command(out: Path, small: bool) -> None:
        try:  # before the work, and not after it
            Outputs(out, _WRITER).require_free(x + end for x in names for end in (".png", ".json"))
        except (OSError, ValueError) as error:
            raise click.ClickException(f"cannot write to {out}: {error}") from None
        run(out, small)
        click.echo(f"Wrote to {out}")

    command()
