"""`jaxbandits sweep`."""

import datetime
import ipaddress
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .inputs import Count, engine_option, import_option, out_option
from .outputs import COMPARE_FILES, SweepFigure, holds_a_sweep, outputs_in
from .startup import devices_in_use
from .table import print_designs, print_table, rounded

if TYPE_CHECKING:
    import xarray as xr

    from ..sweeps.plan import Plan

_MAX_ROWS = 60
_MAX_INSTANCES = 10  # more are averaged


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
    from ..files.output import figure_bytes
    from ..files.user_code import import_classes
    from ..plots.sweeps import overview
    from ..sweeps import hosts
    from ..sweeps.api import perform
    from ..sweeps.plan import Plan
    from .notices import print_arms

    given = {key: value for key, value in {"runs": runs, "engine": engine}.items() if value}
    plan = Plan.read(file, import_classes(imports), **given)
    if plan.data or plan.minimize:
        print_arms([arms for _, arms in plan.instances], plan.data, plan.minimize)
    if dry_run:
        return _describe(plan)
    with hosts.together():
        if hosts.is_leader():
            figure = _claim(out, file, plan)
    if (results := perform(plan, out, None)) is not None:
        figure.write(figure_bytes(overview(results).figure))
        _print_summary(results)
        devices = " and ".join(results.attrs["device"].splitlines())
        click.echo(f"Played on {devices}. Wrote results.nc, summary.csv and regret.png in {out}")


def _claim(out: Path, file: Path, plan: "Plan") -> SweepFigure:
    """The files of a comparison make way for a new sweep."""
    data = [plan.folder / plan.settings.arms["data"]] if plan.data else []
    outputs = outputs_in(out, file, *data)
    if not holds_a_sweep(out):
        outputs.require_free(["summary.csv", "regret.png"])
        outputs.make_way(COMPARE_FILES)
    return SweepFigure(outputs, "regret.png")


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
        "coordinator_bind_address": coordinator and _bind_address(coordinator),
    }
    jax.distributed.initialize(
        coordinator, processes, process_id, list(gpus) or None, **(by_hand if coordinator else {})
    )


def _bind_address(coordinator: str) -> str | None:
    """None leaves it to JAX, which heeds its variable and otherwise listens on every interface.

    A host's name will not do: on the host itself it often stands for 127.0.1.1.
    """
    host = coordinator.rpartition(":")[0].strip("[]")
    try:
        is_local = ipaddress.ip_address(host).is_loopback
    except ValueError:
        is_local = host.lower() == "localhost"
    return coordinator if is_local and "JAX_COORDINATOR_BIND_ADDRESS" not in os.environ else None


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
    click.echo(f"Device:  {devices_in_use()}")
    click.echo(f"Time:    about {duration} on this machine, from the start")


def _print_summary(results: "xr.Dataset") -> None:
    from ..analysis.cells import Cells, label_of
    from ..analysis.summaries import summarize
    from ..numerics.estimates import Estimate
    from .notices import print_if_single

    count = results.sizes.get("instance", 1)
    sampled = count > 1 and Cells(results, "instance").sampled
    averaged = sampled or count > _MAX_INSTANCES
    whole = summarize(results, ["instance"] * averaged)
    width = list(whole).index("stderr") + 1
    table, figures = whole.iloc[:, :width], whole.iloc[:_MAX_ROWS, width:]
    if sampled:
        click.echo(
            f"Bayesian regret: stderr covers the draw of {count:,} instances from the prior."
        )
    elif averaged:
        click.echo(f"Mean over {count:,} instances: stderr is for these instances as they are.")
    print_table(list(table), rounded(table[:_MAX_ROWS]))
    if len(table) > _MAX_ROWS:
        click.echo(f"... and {len(table) - _MAX_ROWS:,} more rows")
    if not sampled:
        print_if_single(results.sizes["run"])
    if names := list(figures)[::2]:
        rows = table[:_MAX_ROWS].drop(columns=["regret", "stderr"]).to_dict("records")
        each = [
            {name: Estimate(row[name], row[f"{name}_stderr"]) for name in names}
            for row in figures.to_dict("records")
        ]
        click.echo()
        print_designs(list(map(label_of, rows)), each)
