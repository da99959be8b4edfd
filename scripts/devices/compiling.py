"""Compile the programs that `simulate` runs for NVIDIA cards, with no card, and count their work.

XLA compiles for an H100, and ptxas assembles the kernel for --card.
"""

import argparse
import json
import os
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from jax.experimental import topologies

import jaxbandits as jb
from jaxbandits.compiler import DoesNotFit
from jaxbandits.engine.execution.compiling import lowered, ptx_kernels
from jaxbandits.engine.execution.job import Job
from jaxbandits.engine.execution.tiles import choose_tiling
from jaxbandits.gradients import scores
from jaxbandits.numerics import backend
from jaxbandits.simulation.requests import job_for

from ..benchmarks.timing import header, row
from . import listings
from .cases import cases

HERE = Path(__file__).parent
LIMITS = HERE / "limits.json"
CARDS = ("sm_75", "sm_80", "sm_89", "sm_90", "sm_120")
BENCHMARK = ("UCB", "KLUCB", "Thompson")
QUICK = {"xla": (*BENCHMARK, "KLUCB(MomentBound), 2 arms"), "kernel": BENCHMARK}
_COUNTS = ("kernels", "bytes", "inner_kernels", "inner_bytes", "spill_bytes", "memory_accesses")
_COLUMNS = (
    "policy",
    "engine",
    "compile_seconds",
    "peak_megabytes",
    *_COUNTS,
    "registers",
    "instructions",
)


def jobs(engine: str, quick: bool) -> Iterator[tuple[str, Job]]:
    size: Any = {"horizon": 10_000, "runs": 2**18, "engine": engine}
    for name, case in cases().items():
        if name in QUICK[engine] or not quick:
            yield name, job_for(**size | case)
    if not quick:
        job = job_for(jb.SoftElim(0.5), cases()["UCB"]["arms"], **size)
        baseline = np.zeros((job.size, scores.STOPS), np.float32)
        yield "SoftElim, its gradient", scores.scoring(job, ["policy.theta", "arms.p"], baseline)


def assembled(ptx: str, card: str) -> str:
    """What ptxas says of it."""
    ptxas = Path(sysconfig.get_path("purelib"), "nvidia", "cu13", "bin", "ptxas")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "play.ptx").write_text(ptx)
        command = [str(ptxas), "--verbose", "--gpu-name", card, "play.ptx"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stderr


def measured(name: str, job: Job, device: Any, card: str) -> dict[str, Any]:
    started, tiling = sum(os.times()[:4]), choose_tiling(job, devices=(device,))
    capability = int(card.removeprefix("sm_")) / 10
    with job.precision(), backend.compiling_for(tiling.platform):
        kernels = ptx_kernels(job, tiling, capability) if job.engine == "kernel" else []
        programs = lowered(job, tiling, kernels)
    # XLA checks a launch's fields, but leaves its PTX to the driver.
    compiled, _ = programs.advance.compiled(), programs.begin.compiled()
    reports = [assembled(kernel.ptx, card) for kernel in kernels]
    seconds, memory = sum(os.times()[:4]) - started, compiled.memory_analysis()
    peak = memory.argument_size_in_bytes + memory.output_size_in_bytes + memory.temp_size_in_bytes
    found = {"policy": name, "engine": programs.engine, "compile_seconds": round(seconds, 1)}
    found |= {"runs": tiling.lanes, "peak_megabytes": round(peak / 1e6)}
    if kernels:
        return found | listings.of_ptx(kernels[1].ptx, reports[1])
    return found | listings.of_hlo(compiled.as_text(), tiling.lanes)


def h100() -> Any:
    description = (HERE / "h100.txtpb").read_text()
    return topologies.get_topology_desc(
        platform="cuda", target_config=description, topology="1x1x1"
    ).devices[0]


def rows(quick: bool, card: str, engines: tuple[str, ...]) -> Iterator[dict[str, Any]]:
    device = h100()
    for engine in engines:
        for name, job in jobs(engine, quick):
            try:
                yield measured(name, job, device, card)
            except DoesNotFit as reason:
                print(f"{name}: {reason}", file=sys.stderr)


def regressions(found: list[dict[str, Any]]) -> Iterator[str]:
    now = {f"{each['policy']} by {each['engine']}": each for each in found}
    for name, limits in json.loads(LIMITS.read_text()).items():
        for count, limit in limits.items():
            if (value := now.get(name, {}).get(count)) is None or value > limit:
                yield f"{name}: {count} is {value}, and was {limit}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/compile-for-gpu", description=__doc__)
    parser.add_argument("--card", choices=CARDS, default="sm_90", help="sm_90 by default")
    parser.add_argument("--engine", choices=("xla", "kernel"), help="only this one")
    parser.add_argument("--json", action="store_true", help="print a list of objects")
    parser.add_argument("--quick", action="store_true", help=f"only the rows of {LIMITS.name}")
    parser.add_argument(
        "--check", action="store_true", help=f"fail on counts above {LIMITS.name}'s"
    )
    parser.add_argument("--record", action="store_true", help=f"write {LIMITS.name} anew")
    options, found = parser.parse_args(), []
    if (options.check or options.record) and (options.engine or options.card != "sm_90"):
        parser.error(f"{LIMITS.name} is for both engines on sm_90")
    engines = (options.engine,) if options.engine else ("xla", "kernel")
    if not options.json:
        header(*(column.replace("_", " ") for column in _COLUMNS))
    for each in rows(options.quick, options.card, engines):
        found.append(each)
        if not options.json:
            row(*(each.get(column, "") for column in _COLUMNS))
    if options.json:
        print(json.dumps(found, indent=1))
    if options.record:
        limits = {
            f"{each['policy']} by {each['engine']}": {k: each[k] for k in _COUNTS if k in each}
            for each in found
            if each["policy"] in QUICK[each["engine"]]
        }
        LIMITS.write_text(json.dumps(limits, indent=1) + "\n")
    if options.check and (worse := list(regressions(found))):
        sys.exit("\n".join(worse))


if __name__ == "__main__":
    main()
