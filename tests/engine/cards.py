"""A stand-in for an NVIDIA card. It runs a launch's IR on the CPU, one thread after another."""

import contextlib
import ctypes
import functools
import json
import re

import jax
import llvmlite.binding as llvm
import numpy as np
import pytest

from jaxbandits.compiler import PtxKernel
from jaxbandits.compiler.kernels import optimised
from jaxbandits.engine.execution import compiling, executor, first_use
from jaxbandits.engine.execution.tiles import Tiling, choose_tiling

_PROGRAMS = compiling.Recent()  # apart from those of the real devices
_SOURCES = {}  # of each PTX
_GUARD = 64  # bytes after each result, which no thread may write
_UNWRITTEN = 0xA5


@functools.cache
def _thread(source):
    source = re.sub(r"%\w+ = call i32 @llvm.nvvm.*|declare .*@llvm.nvvm.*", "", source)
    source = source.replace("ptx_kernel void @play(", "void @play(i32 %block, i32 %thread, ")
    machine = llvm.Target.from_default_triple().create_target_machine(
        llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), opt=1, jit=True
    )
    engine = llvm.create_mcjit_compiler(optimised(source, machine), machine)
    engine.finalize_object()
    return engine, engine.get_function_address("play")


def launch(target, results, *, custom_call_api_version, legacy_backend_config):
    """In place of `jax.ffi.ffi_call`. Arrays cross as bytes, or XLA would narrow 64-bit ones."""
    fields = dict(re.findall(r'(\w+) = ("(?:[^"\\]|\\.)*"|\d+)', legacy_backend_config))
    address = _thread(_SOURCES[json.loads(fields["kernel_data"])])[1]
    like = [jax.ShapeDtypeStruct((*x.shape, x.dtype.itemsize), np.uint8) for x in results]

    def threads(*operands):
        made = [np.full(x.size + _GUARD, _UNWRITTEN, np.uint8) for x in like]
        arrays = [*map(np.ascontiguousarray, operands), *made]
        kinds = [ctypes.c_int32] * 2 + [ctypes.c_void_p] * len(arrays)
        play, pointers = ctypes.CFUNCTYPE(None, *kinds)(address), [x.ctypes.data for x in arrays]
        for place in np.ndindex(int(fields["grid_x"]), int(fields["block_x"])):
            play(*place, *pointers)
        assert all((x[-_GUARD:] == _UNWRITTEN).all() for x in made)
        return [x[:-_GUARD].reshape(y.shape) for x, y in zip(made, like, strict=True)]

    def call(*operands):
        made = jax.pure_callback(threads, like, *(x[..., None].view(np.uint8) for x in operands))
        return [x.view(y.dtype)[..., 0] for x, y in zip(made, results, strict=True)]

    return call


class _Noted(PtxKernel):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        _SOURCES[self.ptx] = self.source


@contextlib.contextmanager
def pretended(fresh=False):
    """The CPU passes for a card. A `fresh` one has yet to be used."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Tiling, "platform", "gpu")
        patch.setattr(executor, "choose_tiling", functools.partial(choose_tiling, platform="gpu"))
        patch.setattr(compiling, "nvidia_capability", lambda _: 7.5)
        patch.setattr(compiling, "PtxKernel", _Noted)
        patch.setattr(compiling, "_compiled", compiling.Recent() if fresh else _PROGRAMS)
        patch.setattr(first_use, "_objections", {} if fresh else {"cpu": None})
        patch.setattr(jax.ffi, "ffi_call", launch)
        compiling._warn_once.cache_clear()
        yield patch
