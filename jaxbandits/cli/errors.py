"""Errors and warnings as single lines."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

import click

from ..files.user_code import users_place
from .startup import failure_to_start

INTERRUPTED = 130  # the shell's status for Ctrl-C


@contextlib.contextmanager
def one_line_errors() -> Iterator[None]:
    """Turn the errors that bad input raises into one line and a non-zero exit."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            yield
    except KeyboardInterrupt:
        click.echo("Interrupted.", err=True)
        raise click.exceptions.Exit(INTERRUPTED) from None
    except (click.exceptions.NoArgsIsHelpError, click.exceptions.Exit, BrokenPipeError):
        raise
    except click.UsageError as error:  # with no context, click prints no usage above it
        raise click.UsageError(_one_line(error.format_message())) from error
    except Exception as error:
        message, place = _explained(error), users_place(error)
        if place and place not in (message or ""):
            message = f"{place}: {message or error}"
        if message is None:
            raise
        raise click.ClickException(_one_line(message)) from error


def _explained(error: Exception) -> str | None:
    """None for a fault of the package's own, which keeps its traceback."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, OSError | ValueError | TypeError | NotImplementedError):
        return str(error)
    return failure_to_start()


def _show_warning(message: Warning | str, *args: Any, **kwargs: Any) -> None:
    click.echo(f"Warning: {_one_line(message)}", err=True)


def _one_line(message: object) -> str:
    return " ".join(line.strip() for line in str(message).splitlines())
