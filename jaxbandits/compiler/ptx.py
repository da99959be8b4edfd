"""A kernel as PTX for NVIDIA cards, with a thread for each lane."""

import json
import math
import re
from typing import Any

import jax
import jax.numpy as jnp
import llvmlite.binding as llvm

from .ir import Target
from .kernels import Kernel, optimised
from .programs import DoesNotFit

# Arrays of 32 or more stay in local memory. A call's 32 reports would crowd out a loop's state.
_TARGET = Target(1, unrolled=200, registers=31, stack=math.inf)
_THREADS = 128  # in a block, which leaves each of them all 255 registers
_MOST_ARRAYS = 512  # whose pointers fill the 4 KiB that every card allows for parameters
# The driver sets this aside for every thread that the card can hold: 4.4 GB on an H100.
_MOST_LOCAL_BYTES = 16 * 2**10
# Inputs may share memory, but are never written. XLA gives each result memory of its own.
_MODULE = """{declarations}
declare i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
define ptx_kernel void @play({parameters}) "denormal-fp-math-f32"="preserve-sign" {{
{prologue}
%block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
%thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
%first = mul i32 %block, {threads}
%lane = add i32 %first, %thread
%lanes = add i32 0, {lanes}
%spare = icmp uge i32 %lane, %lanes
br i1 %spare, label %done, label %start
start:
{body}
br label %done
done:
ret void
}}"""
_CALL = """{{name = "play", kernel_type = "ptx", kernel_data = {ptx}, shared_mem_bytes = 0,
grid_x = {blocks}, grid_y = 1, grid_z = 1, block_x = {threads}, block_y = 1, block_z = 1}}"""


class PtxKernel:
    """For so many lanes, on a card of this compute capability. Calling it is an operation of JAX's.

    LLVM's defaults round division and roots exactly, and fuse only the products that it is told to.
    """

    def __init__(self, kernel: Kernel, lanes: int, capability: float) -> None:
        self.kernel, self.lanes, program = kernel, lanes, kernel.program
        if (count := len(kernel.pointers)) > _MOST_ARRAYS:
            raise DoesNotFit(f"it passes {count} arrays, and a card takes {_MOST_ARRAYS}")
        own = (*program.inputs[kernel.n_shared :], *program.outputs)
        if (size := lanes * max(math.prod(x.shape) for x in own)) >= 2**31:
            raise DoesNotFit(f"a tile has an array of {size:,} entries")
        code = kernel.written(_TARGET)
        self.source = _MODULE.format(
            declarations="\n".join(code.declarations),
            parameters=", ".join(
                f"ptr noalias {'readonly ' * (n < len(program.inputs))}{name}"
                for n, name in enumerate(kernel.pointers)
            ),
            prologue="\n".join(code.prologue),
            body="\n".join(code.lines),
            threads=_THREADS,
            lanes=lanes,
        )
        # Drivers compile PTX for any later card. sm_80 added a maximum that keeps NaN.
        machine = llvm.Target.from_triple("nvptx64-nvidia-cuda").create_target_machine(
            "sm_80" if capability >= 8 else "sm_52", "+ptx70", opt=2
        )
        self.ptx: str = machine.emit_assembly(optimised(self.source, machine))
        local = sum(map(int, re.findall(r"__local_depot\d+\[(\d+)\]", self.ptx)))
        if local > _MOST_LOCAL_BYTES:
            raise DoesNotFit(f"a thread needs {local:,} bytes, and may have {_MOST_LOCAL_BYTES:,}")

    def __call__(self, shared: Any, lanes: Any) -> Any:
        (shared, own), program = self.kernel.inputs(shared, lanes), self.kernel.program
        given = (*shared, *(jnp.moveaxis(x, 0, -1) for x in own))
        blocks = math.ceil(self.lanes / _THREADS)
        # With no `output_indices`, XLA passes a pointer to each operand and then to each result.
        launch = jax.ffi.ffi_call(
            "__gpu$xla.gpu.ptx",
            [jax.ShapeDtypeStruct((*x.shape, self.lanes), x.dtype) for x in program.outputs],
            custom_call_api_version=1,
            legacy_backend_config=_CALL.format(
                ptx=json.dumps(self.ptx), blocks=blocks, threads=_THREADS
            ),
        )
        made = launch(*map(jnp.asarray, given, (x.dtype for x in program.inputs)))
        return self.kernel.results([jnp.moveaxis(x, -1, 0) for x in made])
