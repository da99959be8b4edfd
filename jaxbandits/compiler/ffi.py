"""A host kernel as an operation of XLA's, which a caller's `jit` reaches with no callback."""

import ctypes
import functools
import hashlib
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .host import HostKernel, linked

# The layouts are those of xla/ffi/api/c_api.h, at version 0.3. XLA first asks for that version,
# through an extension of kind 1. The last operand is the number of lanes, and the last result is
# the room for large arrays.
_HANDLER = """
%Extension = type {{i64, i32, ptr, ptr}}
%Metadata = type {{i64, i64, ptr, i32, i32, i32}}
%Buffer = type {{i64, ptr, i32, ptr}}
%Buffers = type {{i64, ptr, i64, ptr, ptr}}
%Frame = type {{i64, ptr, ptr, ptr, i32, %Buffers, %Buffers}}
define internal ptr @data(ptr %frame, i32 %side, i32 %number) {{
%sides = getelementptr %Frame, ptr %frame, i32 0, i32 5
%list.at = getelementptr %Buffers, ptr %sides, i32 %side, i32 4
%list = load ptr, ptr %list.at
%buffer.at = getelementptr ptr, ptr %list, i32 %number
%buffer = load ptr, ptr %buffer.at
%data.at = getelementptr %Buffer, ptr %buffer, i32 0, i32 3
%data = load ptr, ptr %data.at
ret ptr %data
}}
define ptr @handle(ptr %frame) {{
%arrays = alloca ptr, i32 {size}
%extension.at = getelementptr %Frame, ptr %frame, i32 0, i32 1
%extension = load ptr, ptr %extension.at
%plain = icmp eq ptr %extension, null
br i1 %plain, label %call, label %extended
extended:
%kind.at = getelementptr %Extension, ptr %extension, i32 0, i32 1
%kind = load i32, ptr %kind.at
%asks = icmp eq i32 %kind, 1
br i1 %asks, label %describe, label %call
describe:
%metadata.at = getelementptr %Extension, ptr %extension, i32 0, i32 3
%metadata = load ptr, ptr %metadata.at
%version = getelementptr %Metadata, ptr %metadata, i32 0, i32 1
store {{i64, ptr, i32, i32, i32}} {{i64 24, ptr null, i32 0, i32 3, i32 0}}, ptr %version
ret ptr null
call:
{stores}
%lanes.at = call ptr @data(ptr %frame, i32 0, i32 {operands})
%lanes = load i32, ptr %lanes.at
%scratch = call ptr @data(ptr %frame, i32 1, i32 {results})
call void @play_lanes(ptr %arrays, i32 %lanes, ptr %scratch)
ret ptr null
}}"""
_STORE = """%data{n} = call ptr @data(ptr %frame, i32 {side}, i32 {number})
%at{n} = getelementptr ptr, ptr %arrays, i32 {n}
store ptr %data{n}, ptr %at{n}"""


def call_in_trace(host: HostKernel, shared: Any, lanes: Any) -> Any:
    """What the compiled kernel gives, on one core. Under `vmap` it is called for each entry."""
    (shared, own), program = host.kernel.inputs(shared, lanes), host.kernel.program
    count = len(own[0])
    spare = -count % host.width
    own = [jnp.concatenate([x, *[x[-1:]] * spare]) for x in map(jnp.asarray, own)]
    given = (*shared, *(jnp.moveaxis(x, 0, -1) for x in own))
    like = [jax.ShapeDtypeStruct((*x.shape, count + spare), x.dtype) for x in program.outputs]
    name, _ = _registered(_with_handler(host), host.width)
    call = jax.ffi.ffi_call(
        name,
        [*like, jax.ShapeDtypeStruct((host.scratch_bytes,), np.uint8)],
        vmap_method="sequential",
    )
    *made, _ = call(
        *map(jnp.asarray, given, (x.dtype for x in program.inputs)), np.int32(count + spare)
    )
    return host.kernel.results([jnp.moveaxis(x, -1, 0)[:count] for x in made])


def _with_handler(host: HostKernel) -> str:
    operands, results = len(host.kernel.program.inputs), len(host.kernel.program.outputs)
    places = [(0, n) for n in range(operands)] + [(1, n) for n in range(results)]
    stores = (_STORE.format(n=n, side=side, number=own) for n, (side, own) in enumerate(places))
    return host.source + _HANDLER.format(
        size=len(places), stores="\n".join(stores), operands=operands, results=results
    )


@functools.cache  # for good, as XLA cannot forget a handler
def _registered(source: str, width: int) -> tuple[str, Any]:
    """A name that the code decides, so that JAX's persistent cache never mixes up two kernels."""
    name, library = hashlib.sha256(source.encode()).hexdigest(), linked(source, width, "handle")
    handler = jax.ffi.pycapsule(ctypes.c_void_p(library["handle"]))
    jax.ffi.register_ffi_target(f"jaxbandits_{name}", handler, platform="cpu")
    return f"jaxbandits_{name}", library
