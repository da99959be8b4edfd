"""A kernel as machine code for this processor, with its lanes in SIMD vectors."""

import contextlib
import ctypes
import functools
import math
import os
import threading
import time
import uuid
from collections.abc import Iterator
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import numpy as np

from .cache import Entry
from .ir import Target
from .kernels import PASSES, Kernel, optimised

# As in XLA's own code, subnormal numbers count as 0. They would also be very slow.
_FLUSHING = {
    "x86_64": (
        """declare void @llvm.x86.sse.stmxcsr(ptr)
        declare void @llvm.x86.sse.ldmxcsr(ptr)""",
        """%old = alloca i32
        %new = alloca i32
        call void @llvm.x86.sse.stmxcsr(ptr %old)
        store i32 40896, ptr %new
        call void @llvm.x86.sse.ldmxcsr(ptr %new)""",
        "call void @llvm.x86.sse.ldmxcsr(ptr %old)",
    ),
    "aarch64": (
        """declare i64 @llvm.aarch64.get.fpcr()
        declare void @llvm.aarch64.set.fpcr(i64)""",
        """%old = call i64 @llvm.aarch64.get.fpcr()
        %new = or i64 %old, 16777216
        call void @llvm.aarch64.set.fpcr(i64 %new)""",
        "call void @llvm.aarch64.set.fpcr(i64 %old)",
    ),
}
_MODULE = """{declarations}
@room = global i64 1 ; llvmlite aborts at a call of memset unless it has reserved a writable page
define internal void @play({parameters}, i32 %lane, i32 %lanes, ptr noalias %scratch) noinline {{
{body}
ret void
}}
define void @play_lanes(ptr %arrays, i32 %lanes, ptr %scratch) {{
start:
{before}
{loads}
br label %next
next:
%lane = phi i32 [0, %start], [%following, %next]
call void @play({parameters}, i32 %lane, i32 %lanes, ptr %scratch)
%following = add i32 %lane, {width}
%more = icmp slt i32 %following, %lanes
br i1 %more, label %next, label %done
done:
{after}
ret void
}}"""
_BRIEF = Target(1, unrolled=0, registers=0, stack=2048, calls=True)
_TUNED = _BRIEF._replace(unrolled=800, chain=80, calls=False)
_PATIENCE = 1e-4  # seconds of a draft's play for each line, which is more than optimising it takes
_OPTIONS = threading.Lock()
_SIGNATURE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int32, ctypes.c_void_p)


def host_target(lanes: int, ragged: bool, brief: bool) -> Target:
    """For calls with so many lanes. Two vectors in flight hide each other's latency.

    One is better for `ragged` lanes, which often wait for each other. A `brief` job would not repay
    the time that longer code takes to compile.
    """
    widest = _native_width() * (1 if ragged or brief else 2)
    width = 1 if lanes <= 2 else min(1 << (lanes - 1).bit_length(), widest)
    return (_BRIEF if brief else _TUNED)._replace(width=width)


@functools.cache
def _native_width() -> int:
    features = llvm.get_host_cpu_features()
    return 16 if features.get("avx512f") else 8 if features.get("avx") else 4


class HostKernel:
    """A lane's results are the same for every target, which may be given as a width.

    A `draft` skips LLVM's optimisations, which are most of its time, and plays a few times slower.
    It is compiled again in full once it has played for as long as that takes.
    """

    def __init__(
        self, kernel: Kernel, target: int | Target, triple: str | None = None, draft: bool = False
    ) -> None:
        self.kernel, triple = kernel, triple or llvm.get_process_triple()
        code = kernel.written(_TUNED._replace(width=target) if isinstance(target, int) else target)
        self.width, self._draft = code.target.width, draft
        self._seconds_left = _PATIENCE * len(code.lines)
        self._libraries: list[Any] = []  # a draft's too, in which other threads may still be
        self._lock = threading.Lock()
        processor = triple.partition("-")[0].replace("arm64", "aarch64")
        declared, before, after = _FLUSHING.get(processor, ("", "", ""))
        self.scratch_bytes, pointers = code.scratch_bytes, kernel.pointers
        self.source = _MODULE.format(
            declarations="\n".join([declared, *code.declarations]),
            parameters=", ".join(f"ptr noalias {name}" for name in pointers),
            body="\n".join(code.prologue + code.lines),
            loads="\n".join(
                f"{x}at = getelementptr ptr, ptr %arrays, i32 {n}\n{x} = load ptr, ptr {x}at"
                for n, x in enumerate(pointers)
            ),
            **{"before": before, "after": after, "width": self.width},
        )

    def compile(self) -> "HostKernel":
        self._libraries.append(linked(self.source, self.width, "play_lanes", self._draft))
        self._play = _SIGNATURE(self._libraries[-1]["play_lanes"])
        return self

    def __call__(self, shared: Any, lanes: Any) -> Any:
        """Other threads run meanwhile."""
        return self.kernel.results(self._on_arrays(*self.kernel.inputs(shared, lanes)))

    def _on_arrays(self, shared: list[Any], own: list[Any]) -> list[np.ndarray]:
        count, program = len(own[0]), self.kernel.program
        lanes = math.ceil(count / self.width) * self.width
        spare = slice(None) if lanes == count else np.arange(lanes).clip(max=count - 1)
        own = [np.asarray(x)[spare].transpose(*range(1, x.ndim), 0) for x in own]
        given = [
            np.ascontiguousarray(x, like.dtype)
            for x, like in zip((*shared, *own), program.inputs, strict=True)
        ]
        made = [np.empty((*like.shape, lanes), like.dtype) for like in program.outputs]
        arrays = np.array([x.ctypes.data for x in given + made], np.uintp)
        scratch = np.empty(self.scratch_bytes + 64, np.uint8)
        with self._lock:
            if self._draft and self._seconds_left < 0:
                self._draft = False
                self.compile()
        started = time.thread_time()
        if lanes:
            self._play(arrays.ctypes.data, lanes, -(-scratch.ctypes.data // 64) * 64)
        self._seconds_left -= time.thread_time() - started
        return [x.transpose(-1, *range(x.ndim - 1))[:count] for x in made]


def linked(source: str, width: int, symbol: str, draft: bool = False) -> Any:
    """A library that gives the symbol's address. Its code lasts as long as it does."""
    # The small model reads constants more quickly, but only JITLink keeps them within reach.
    links = os.name != "nt"
    code = _object_code(source, width == 1 and not draft, draft, "small" if links else "large")
    library = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
    return library.export_symbol(symbol).link(_linker(links), uuid.uuid4().hex)


def _object_code(source: str, vectorise: bool, draft: bool, model: str) -> bytes:
    triple, processor, features = _host()
    # Elsewhere level 0 takes another selector of instructions, which may fuse other products.
    level = 2 if not draft else 0 if triple.startswith("x86_64") else 1
    passes, settings = ("sroa",) if draft else PASSES, (level, "pic", model)
    versions = llvmlite.__version__, llvm.llvm_version_info
    entry = Entry(source, vectorise, passes, settings, _host(), versions)
    if (code := entry.read()) is None:
        started, target = time.perf_counter(), llvm.Target.from_triple(triple)
        machine = target.create_target_machine(processor, features, *settings, jit=True)
        module = optimised(source, machine, vectorise, passes)
        with _in_written_order():
            code = machine.emit_object(module)
        entry.write(code, time.perf_counter() - started)
    return code


@functools.cache
def _host() -> tuple[str, str, str]:
    features = llvm.get_host_cpu_features().flatten()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features


@functools.cache
def _linker(links: bool) -> Any:
    return llvm.create_lljit_compiler(use_jit_link=links)


@contextlib.contextmanager
def _in_written_order() -> Iterator[None]:
    """LLVM's scheduler would pull interleaved chains apart. Its option is the whole process's."""
    with _OPTIONS:
        llvm.set_option("", "-enable-misched=false")
        try:
            yield
        finally:
            llvm.set_option("", "-enable-misched=true")
