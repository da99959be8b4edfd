"""The options that the commands share, and their loading."""

import decimal
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Command = Callable[..., Any]


class Count(click.ParamType):
    """A whole number, which may be typed as 100000, 100_000 or 1e5."""

    name = "N"

    def __init__(self, low: int = 1, high: int = 10**18) -> None:
        self.low, self.high = low, high

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        try:
            number = decimal.Decimal(value)
            if self.low <= number <= self.high and number == int(number):
                return int(number)
        except decimal.InvalidOperation:
            pass
        expected = f"a whole number from {self.low} to {self.high:.10g}, such as 1000 or 1e5"
        self.fail(f"expected {expected}, not {value!r}", param, ctx)


def horizon_option(default: int) -> Callable[[Command], Command]:
    return click.option(
        "--horizon", type=Count(), default=default, show_default=True, help="Rounds in each run."
    )


seed_option = click.option(
    "--seed",
    type=Count(0, 2**32 - 1),
    default=0,
    show_default=True,
    help="The same seed gives the same rewards.",
)

engine_option = click.option(
    "--engine",
    type=click.Choice(["auto", "xla", "kernel"], case_sensitive=False),
    help="kernel is compiled machine code, and fastest; xla plays anything.  [default: auto]",
)

out_option = click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="results",
    show_default=True,
    metavar="DIR",
    help="The folder to write to.",
)

import_option = click.option(
    "--import",
    "imports",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE.py",
    help="Run a Python file, and know its policies, models, families and rules by name.",
)


def feedback_options(command: Command) -> Command:
    """Add --every and --delay. The command gets them as `feedback`, which is None if instant."""

    @click.option(
        "--every",
        type=Count(),
        default=1,
        show_default=True,
        help="The policies learn only at the end of every N rounds.",
    )
    @click.option(
        "--delay",
        type=Count(0),
        default=0,
        show_default=True,
        help="Each reward comes N rounds after its pull.",
    )
    @functools.wraps(command)
    def loading(every: int, delay: int, **rest: Any) -> Any:
        from ..engine.loop.feedback import Feedback

        feedback = Feedback(every, delay)
        return command(feedback=None if feedback.is_instant else feedback, **rest)

    return loading


def _takes(metavar: str, text: str) -> dict[str, Any]:
    return {"metavar": metavar, "help": text}


_TABLE_OPTIONS = {
    "arm": _takes("COLUMN", "The column that names each row's arm; with --wide, the arms: A,B."),
    "reward": _takes("COLUMN", "The column of rewards, if a row is one observation."),
    "successes": _takes("COLUMN", "The column of successes, if a row holds counts."),
    "trials": _takes("COLUMN", "The column of trials, if a row holds counts."),
    "instance": _takes("COLUMN", "The column that splits the rows into separate bandits."),
    "wide": {"is_flag": True, "help": "Each column is an arm, and each cell a reward."},
    "missing": {
        "type": click.Choice(["zero", "skip"], case_sensitive=False),
        "help": "An empty cell means none, or not measured.  [default: it is an error]",
    },
    "no_totals": {"is_flag": True, "help": "A row or column that looks like totals is real."},
    "drop": _takes("PATTERN", "Leave out rows with a cell that matches, as in 'Total:*'.")
    | {"multiple": True},
    "exact_names": {"is_flag": True, "help": "Names that differ only in case are different."},
    "sheet": _takes("NAME", "A workbook's sheet.  [default: the one that has the columns]"),
    "sep": _takes("CHAR", "The separator.  [default: the one that the header uses]"),
    "decimal": _takes("CHAR", "The decimal mark, '.' or ','.  [default: the numbers' own]"),
    "encoding": _takes("NAME", "The text encoding.  [default: a byte-order mark's, or UTF-8]"),
}


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def table_options(but: str) -> Callable[[Command], Command]:
    """Add the options of the table reader, all but one."""
    options = [click.option(_flag(x), **own) for x, own in _TABLE_OPTIONS.items() if x != but]
    return lambda command: functools.reduce(lambda x, option: option(x), options[::-1], command)


def arms_options(command: Command) -> Command:
    """Add the options that state the arms. The command gets them as `bandits`."""

    @functools.wraps(command)
    def loading(means: Any, arms: Any, data: Any, minimize: bool, imports: Any, **rest: Any) -> Any:
        table = {name: rest.pop(name) for name in _TABLE_OPTIONS}
        if [means, arms, data].count(None) != 2:
            raise click.UsageError(
                'give one of --means 0.9,0.6, --arms "Gaussian([1, 0])" and --data FILE'
            )
        if data is None and (stray := [name for name, value in table.items() if value]):
            raise click.UsageError(f"{_flag(stray[0])} goes with --data")
        coins = means is not None and list(map(_probability, means.strip("[]() ,").split(",")))

        from ..arms.base import Arms
        from ..arms.discrete import Bernoulli
        from ..files.names import Names
        from ..files.user_code import import_classes
        from .bandits import Bandits, numbered

        names = Names(import_classes(imports))
        if data is None:
            groups = [numbered(Bernoulli([coins]) if coins else names.parse(arms, Arms))]
        else:
            from ..files.tables import read_instances

            groups = read_instances(data, **table)
        return command(bandits=Bandits(groups, minimize, names), **rest)

    options = [
        click.option("--means", metavar="P,P,...", help="The means of Bernoulli arms."),
        click.option(
            "--arms", metavar="TEXT", help='Arms of any family, such as "Gaussian([1, 0], std=2)".'
        ),
        click.option(
            "--data",
            type=click.Path(exists=True, dir_okay=False, allow_dash=True),
            help="A table to take the arms from: CSV, Excel or Parquet, or - for standard input.",
        ),
        *(click.option(_flag(name), **settings) for name, settings in _TABLE_OPTIONS.items()),
        click.option("--minimize", is_flag=True, help="A smaller outcome is better."),
        import_option,
    ]
    return functools.reduce(lambda inner, option: option(inner), options[::-1], loading)


def _probability(text: str) -> float:
    try:
        if 0 <= float(text) <= 1:
            return float(text)
    except ValueError:
        pass
    raise click.UsageError(f"--means takes numbers from 0 to 1, as in 0.9,0.6, not {text!r}")
