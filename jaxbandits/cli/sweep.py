"""`jaxbandits sweep` and `jaxbandits plot`."""

import datetime
import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .inputs import Count, engine_option, import_option, out_option
from .table import decimals_for, print_table

if TYPE_CHECKING:
    import xarray as xr

    from ..sweeps.plan import Plan

_MAX_ROWS = 60
_KINDS = {
    "time": "regret_over_time",
    "against": "regret_against",
    "heat": "heat_map",
    "final": "final_regret",
    "pulls": "pulls_by_arm",
}


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@out_option
@import_option
@click.option("--runs", type=Count(), help="The runs in each cell, in place of the file's.")
@engine_option
@click.option("--dry-run", is_flag=True, help="Print the size, memory and time, and write nothing.")
@click.option(
    "--distributed",
    is_flag=True,
    help="Share the work among the processes of a Slurm, Open MPI or TPU job.",
)
@click.option(
    "--coordinator", metavar="HOST:PORT", help="Or share it by hand: process 0's address,"
)
@click.option("--processes", type=Count(1, 10**5), help="the number of processes,")
@click.option("--process-id", type=Count(0, 10**5), help="and this one's number, from 0.")
@click.option(
    "--gpu",
    "gpus",
    type=Count(0, 10**5),
    multiple=True,
    help="A GPU for this process, where several share a host. Repeat it for more.",
)
def sweep(
    file: Path,
    out: Path,
    imports: Sequence[Path],
    runs: int | None,
    engine: str | None,
    dry_run: bool,
    distributed: bool,
    gpus: Sequence[int],
    **peers: Any,
) -> None:
    """Play the grid that a TOML FILE describes. The same command resumes it."""
    _check_peers(**peers)
    if gpus and not (distributed or peers["coordinator"]):
        raise click.UsageError("--gpu goes with --distributed or --coordinator")
    if (distributed or peers["coordinator"]) and not dry_run:
        _join(gpus, **peers)
    from ..files.importing import import_classes
    from ..files.output import figure_bytes, write_files
    from ..plots.sweeps import overview
    from ..sweeps.api import perform
    from ..sweeps.plan import Plan
    from .notices import print_arms, print_if_single

    given = {key: value for key, value in {"runs": runs, "engine": engine}.items() if value}
    plan = Plan.read(file, import_classes(imports), **given)
    if plan.data or plan.minimize:
        print_arms([arms for _, arms in plan.instances], plan.data, plan.minimize)
    if dry_run:
        _describe(plan)
    elif (results := perform(plan, out, None)) is not None:
        write_files(out, {"regret.png": figure_bytes(overview(results).figure)})
        _print_summary(results)
        print_if_single(plan.settings.runs)
        click.echo(f"Wrote results.nc, summary.csv and regret.png in {out}")


def _check_peers(coordinator: str | None, processes: int | None, process_id: int | None) -> None:
    if coordinator is None and processes is None and process_id is None:
        return
    if coordinator is None or processes is None or process_id is None:
        raise click.UsageError("--coordinator, --processes and --process-id go together")
    host, _, port = coordinator.rpartition(":")
    if not (host and port.isdecimal() and 0 < int(port) < 2**16):
        raise click.UsageError(f"--coordinator takes HOST:PORT, not {coordinator!r}")
    if process_id >= processes:
        raise click.UsageError(f"--process-id must be from 0 to {processes - 1}, not {process_id}")


def _join(
    gpus: Sequence[int], coordinator: str | None, processes: int | None, process_id: int | None
) -> None:
    import jax

    # The processes exchange no arrays, so they need no sockets besides the coordinator's.
    jax.config.update("jax_cpu_collectives_implementation", None)
    # It would take SIGTERM as a notice that nothing reads. The work is saved as it goes.
    jax.config.update("jax_enable_preemption_service", False)
    by_hand: Any = {
        "cluster_detection_method": "deactivate",
        "coordinator_bind_address": coordinator,
    }
    jax.distributed.initialize(
        coordinator, processes, process_id, list(gpus) or None, **(by_hand if coordinator else {})
    )


def _describe(plan: "Plan") -> None:
    from ..sweeps.estimate import seconds

    axes = [f"variant {plan.shape[0]:,}", *(f"{axis.name} {len(axis):,}" for axis in plan.axes)]
    click.echo(f"Grid:    {plan.cells:,} cells ({' x '.join(axes)})")
    click.echo(
        f"Work:    {plan.settings.runs:,} runs a cell, {plan.total_rounds:.3g} rounds in all"
    )
    click.echo(
        f"Memory:  {plan.result_bytes / 1e6:,.1f} MB of results; twice that on disk to finish"
    )
    duration = datetime.timedelta(seconds=math.ceil(seconds(plan)))
    click.echo(f"Time:    about {duration} on this machine, from the start")


def _print_summary(results: "xr.Dataset") -> None:
    from ..sweeps.dataset import summary

    table = summary(results)
    shown = table.head(_MAX_ROWS)
    decimals = decimals_for(shown["regret"], shown["stderr"])

    def text(value: Any, form: str) -> str:
        if not isinstance(value, float):
            return str(value)
        return "" if math.isnan(value) else format(value, form)

    forms = [".7g"] * (shown.shape[1] - 2) + [f".{decimals}f"] * 2
    print_table(list(shown), (list(map(text, row, forms)) for row in shown.itertuples(index=False)))
    if len(table) > len(shown):
        click.echo(f"... and {len(table) - len(shown):,} more rows")


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--kind",
    type=click.Choice(list(_KINDS)),
    help="Regret over time, against --x, as a heat map over --x and --y, its final distribution, "
    "or pulls by arm.  [default: the one that --x and --y imply, or else an overview]",
)
@click.option("--x", metavar="AXIS", help="The horizontal axis.")
@click.option("--y", metavar="AXIS", help="The vertical axis of a heat map.")
@click.option("--select", metavar="AXIS=VALUE", multiple=True, help="Keep one value of an axis.")
@click.option("--average", metavar="AXIS", multiple=True, help="Average over an axis.")
@click.option("--log/--linear", default=None, help="The scale of the rounds, of --x or of pulls.")
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A .png, .pdf or .svg file.  [default: FOLDER/KIND.png]",
)
@import_option
def plot(
    folder: Path,
    kind: str | None,
    x: str | None,
    y: str | None,
    select: Sequence[str],
    average: Sequence[str],
    log: bool | None,
    out: Path | None,
    imports: Sequence[Path],
) -> None:
    """Draw the results of the sweep in FOLDER."""
    if kind is None and (x or y or select or average or log is not None):
        kind = "heat" if y else "against" if x else "time"
    axes = {"against": [x], "heat": [x, y]}.get(kind or "", [])
    if [bool(x), bool(y)] != [len(axes) > 0, len(axes) > 1]:
        needs = ("neither --x nor --y", "--x and no --y", "both --x and --y")[len(axes)]
        raise click.UsageError(f"--kind {kind} takes {needs}")
    if log is not None and kind in ("heat", "final"):
        raise click.UsageError(f"--kind {kind} takes neither --log nor --linear")
    out = out or folder / f"{kind or 'regret'}.png"
    if (form := out.suffix.lower()[1:]) not in ("png", "pdf", "svg"):
        raise click.UsageError(f"--out takes a .png, .pdf or .svg file, not {out}")
    from ..files.importing import import_classes
    from ..files.output import figure_bytes, write_files
    from ..plots import sweeps
    from ..sweeps.api import load

    import_classes(imports)
    results = load(folder)
    for choice in select:
        results = _selected(results, choice)
    if kind is None:
        ax = sweeps.overview(results)
    else:
        scale = {} if log is None else {"log": log}
        ax = getattr(sweeps, _KINDS[kind])(results, *axes, average=average, **scale)
    write_files(out.parent, {out.name: figure_bytes(ax.figure, form)})
    click.echo(f"Wrote {out}")


def _selected(results: "xr.Dataset", choice: str) -> "xr.Dataset":
    """Numbers match to the digits that a table prints."""
    import numpy as np
    import pandas as pd

    from ..sweeps.dataset import cell_table

    name, _, text = choice.partition("=")
    if name not in (axes := list(cell_table(results))):
        raise ValueError(f"--select takes AXIS=VALUE, not {choice!r}; found {', '.join(axes)}")
    values = np.atleast_1d(results[name].values)
    if values.dtype.kind in "iuf":
        error = np.abs(values - pd.to_numeric(text, errors="coerce"))
        matches = (error <= 1e-6 * np.abs(values)) & (error == np.fmin.reduce(error))
    else:
        matches = values == text
    if not matches.any():
        found = ", ".join(map(str, pd.Series(values).dropna().unique()[:20]))
        raise ValueError(f"--select: {name} has no value {text!r}; found {found}")
    chosen = np.flatnonzero(matches)
    return results.isel(
        {dim: chosen if dim == "variant" else chosen[0] for dim in results[name].dims}
    )
