"""Counting what a compiled program does in one round, from XLA's and ptxas's listings."""

import math
import re
from typing import Any

_FREE = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "after-all"}
_INSTRUCTION = re.compile(r"\s+(?:ROOT )?(%\S+) = (.*?) ([a-z][a-z-]*)\((.*)")


def _bytes(shapes: str) -> int:
    return sum(
        max(int(bits or 8) // 8, 1) * math.prod(map(int, filter(None, sizes.split(","))))
        for bits, sizes in re.findall(r"(?:pred|[a-z]+(\d+))\[([\d,]*)\]", shapes)
    )


def of_hlo(text: str, lanes: int) -> dict[str, Any]:
    """Kernels, and their operands' and results' bytes for one run.

    The loop over stops holds the loop over rounds. Loops inside that, for rejections and solves,
    are counted apart, for one pass of each.
    """
    blocks = re.findall(r"^(ENTRY )?(%\S+) \(.*?\{\n(.*?)^\}", text, re.S | re.M)
    bodies = {entry or name: body for entry, name, body in blocks}

    def work(name: str) -> tuple[int, int, list[str]]:
        found = [m.groups() for m in map(_INSTRUCTION.match, bodies[name].splitlines()) if m]
        sizes = {value: _bytes(shape) for value, shape, _, _ in found}
        kernels, moved, loops = 0, 0, []
        for value, _, operation, rest in found:
            if operation == "while":
                loops.append(rest)
            elif operation in ("call", "conditional"):
                for called in set(re.findall(r"%[\w.-]+", rest)) & set(bodies):
                    more = work(called)
                    kernels, moved, loops = kernels + more[0], moved + more[1], loops + more[2]
            elif operation not in _FREE:
                operands = set(re.findall(r"%[\w.-]+", rest.partition(")")[0]))
                kernels, moved = kernels + 1, moved + sizes[value] + sum(map(sizes.get, operands))
        return kernels, moved, loops

    def one_pass(loop: str) -> tuple[int, int, list[str]]:
        test, body = (
            work(re.findall(rf"{part}=(%[\w.-]+)", loop)[0]) for part in ("condition", "body")
        )
        return test[0] + body[0], test[1] + body[1], body[2]

    def nested(loops: list[str]) -> list[tuple[int, int, list[str]]]:
        return [each for found in map(one_pass, loops) for each in (found, *nested(found[2]))]

    def heaviest(loops: list[str]) -> str:
        return max(loops, key=lambda loop: sum(moved for _, moved, _ in nested([loop])))

    kernels, moved, inner = one_pass(heaviest(one_pass(heaviest(work("ENTRY ")[2]))[2]))
    return {
        "kernels": kernels,
        "bytes": round(moved / lanes),
        "inner_kernels": sum(count for count, _, _ in nested(inner)),
        "inner_bytes": round(sum(moved for _, moved, _ in nested(inner)) / lanes),
    }


def of_ptx(ptx: str, report: str) -> dict[str, Any]:
    """Registers and spills, and the instructions in the loop over rounds, inner loops once each."""
    lines = [line.strip() for line in ptx.splitlines()]
    labels = {line.partition(":")[0]: n for n, line in enumerate(lines) if line.startswith("$L")}
    # Blocks are in no fixed order, so loops are found from the jumps.
    starts = sorted(labels.values())
    blocks = dict(
        zip(
            starts,
            (lines[a:b] for a, b in zip(starts, [*starts[1:], None], strict=True)),
            strict=True,
        )
    )
    edges = {}
    for start, following in zip(starts, [*starts[1:], None], strict=True):
        code = [line for line in blocks[start] if line.endswith(";")]
        edges[start] = {labels[name] for name in re.findall(r"bra\S*\s+(\$L\w+)", "\n".join(code))}
        if following and not (code and code[-1].startswith(("bra", "ret"))):
            edges[start].add(following)

    def reached(start: int, among: set[int]) -> set[int]:
        seen, front = set(), {start}
        while front := {end for each in front for end in edges[each] & among} - seen:
            seen |= front
        return seen

    def largest_loop(among: set[int]) -> set[int]:
        reach = {start: reached(start, among) for start in among}
        loops = ({other for other in reach[start] if start in reach[other]} for start in among)
        return max(loops, key=lambda loop: sum(len(blocks[start]) for start in loop))

    stops = largest_loop(set(starts))
    heads = {end for start in set(starts) - stops for end in edges[start] & stops} or {min(stops)}
    code = [
        line
        for start in largest_loop(stops - heads)
        for line in blocks[start]
        if line.endswith(";") and not line.startswith((".", "//"))
    ]
    return {
        "registers": int(re.findall(r"Used (\d+) registers", report)[0]),
        "spill_bytes": sum(map(int, re.findall(r"(\d+) bytes spill", report)[:2])),
        "instructions": len(code),
        "memory_accesses": sum(bool(re.match(r"(@\S+\s+)?(ld|st)\.", line)) for line in code),
    }
