"""Compile the programs that `simulate` runs for an H100, with no card, and count their work."""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from jax.experimental import topologies

import jaxbandits as jb
from jaxbandits.engine.compiling import programs_for
from jaxbandits.engine.job import Job
from jaxbandits.engine.kernel import DoesNotFit
from jaxbandits.engine.tiles import choose_tiling
from jaxbandits.gradients import scores

from ..benchmarks.timing import header, row
from . import listings
from .cases import cases

HERE = Path(__file__).parent
LIMITS = HERE / "limits.json"
QUICK = ("UCB", "KLUCB", "Thompson", "UCB on Gaussian", "KLUCB(MomentBound), 2 arms")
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
    for name, (policy, arms, observe) in cases().items():
        if name in QUICK or not quick:
            yield name, Job.checked(policy, arms, observe=observe, **size)
    if not quick:
        job = Job.checked(jb.SoftElim(0.5), cases()["UCB"].arms, **size)
        baseline = np.zeros((job.size, scores.STOPS), np.float32)
        yield "SoftElim, its gradient", scores.scoring(job, ["policy.theta", "arms.p"], baseline)


def measured(name: str, job: Job, device: Any, dump: Path) -> dict[str, Any]:
    started, tiling = sum(os.times()[:4]), choose_tiling(job, devices=(device,))
    programs = programs_for(job, tiling)
    compiled, _ = programs.advance.compiled(), programs.begin.compiled()
    seconds, memory = sum(os.times()[:4]) - started, compiled.memory_analysis()
    peak = memory.argument_size_in_bytes + memory.output_size_in_bytes + memory.temp_size_in_bytes
    found = {"policy": name, "engine": programs.engine, "compile_seconds": round(seconds, 1)}
    found |= {"runs": tiling.lanes, "peak_megabytes": round(peak / 1e6)}
    if programs.engine == "xla":
        return found | listings.of_hlo(compiled.as_text(), tiling.lanes)
    ptx = max(dump.glob("*.ptx"), key=lambda file: file.stat().st_mtime_ns)
    return found | listings.of_ptx(ptx.read_text(), ptx.with_suffix(".ptxas").read_text())


def rows(quick: bool) -> Iterator[dict[str, Any]]:
    card = (HERE / "h100.txtpb").read_text()
    device = topologies.get_topology_desc(
        platform="cuda", target_config=card, topology="1x1x1"
    ).devices[0]
    with tempfile.TemporaryDirectory() as dump:
        os.environ["MOSAIC_GPU_DUMP_TO"] = dump
        for engine in ("xla", "kernel"):
            for name, job in jobs(engine, quick):
                try:
                    yield measured(name, job, device, Path(dump))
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
    parser.add_argument("--json", action="store_true", help="print a list of objects")
    parser.add_argument("--quick", action="store_true", help=f"only {', '.join(QUICK)}")
    parser.add_argument(
        "--check", action="store_true", help=f"fail on counts above {LIMITS.name}'s"
    )
    parser.add_argument("--record", action="store_true", help=f"write {LIMITS.name} anew")
    options, found = parser.parse_args(), []
    if not options.json:
        header(*(column.replace("_", " ") for column in _COLUMNS))
    for each in rows(options.quick):
        found.append(each)
        if not options.json:
            row(*(each.get(column, "") for column in _COLUMNS))
    if options.json:
        print(json.dumps(found, indent=1))
    if options.record:
        limits = {
            f"{each['policy']} by {each['engine']}": {k: each[k] for k in _COUNTS if k in each}
            for each in found
            if each["policy"] in QUICK
        }
        LIMITS.write_text(json.dumps(limits, indent=1) + "\n")
    if options.check and (worse := list(regressions(found))):
        sys.exit("\n".join(worse))


if __name__ == "__main__":
    main()
