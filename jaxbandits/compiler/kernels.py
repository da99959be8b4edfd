"""A function of one lane as the body of an LLVM function, which a host or a card then wraps."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import llvmlite.binding as llvm
import numpy as np

from .arrays import Array, Buffer, write
from .ir import BOOL, INDEX, Target, Value, constant
from .lowering import COSTLY, Scope
from .operations import Operations
from .programs import Step, Variable, flattened

llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()

# Not NewGVN, which aborts the process on some programs.
PASSES = (
    "always_inliner",
    "sroa",
    "instruction_combine",
    "simplify_cfg",
    "loop_rotate",
    "aggressive_dce",
)


def _is_key(leaf: Any) -> bool:
    if found := jax.dtypes.issubdtype(getattr(leaf, "dtype", bool), jax.dtypes.prng_key):
        Variable.like(leaf)  # which refuses other generators
    return found


def _plain(tree: Any) -> list[Any]:
    return [jax.random.key_data(x) if _is_key(x) else x for x in jax.tree.leaves(tree)]


def _typed(leaves: Any, like: Any) -> Any:
    def typed(leaf: Any, like: Any) -> Any:
        return jax.random.wrap_key_data(leaf, impl="threefry2x32") if _is_key(like) else leaf

    return jax.tree.map(typed, jax.tree.unflatten(jax.tree.structure(like), leaves), like)


class Kernel:
    """`vmap(function, (None, 0))` for `function(shared, lane)`, given the types of those two.

    Its code takes a pointer for each array in turn: the constants, `shared`, the lanes and the
    results. The last two have the lanes on their last axis. It is also given the number of lanes,
    the first one that it is to play, and room for large arrays.
    """

    def __init__(self, function: Callable[[Any, Any], Any], shared: Any, lane: Any) -> None:
        def on_leaves(*leaves: Any) -> Any:
            results = function(*map(_typed, leaves, (shared, lane)))
            types = jax.tree.map(jax.typeof, results)
            self.like = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), types)
            return _plain(results)

        inputs = [
            jax.eval_shape(_plain, x)
            if any(map(_is_key, jax.tree.leaves(x)))
            else jax.tree.leaves(x)
            for x in (shared, lane)
        ]
        traced = jax.make_jaxpr(on_leaves)(*inputs)
        # Constants are inputs, as they may be large, or tracers of a caller's.
        self.constants, self.outputs = traced.consts, traced.out_avals
        jaxpr = traced.jaxpr
        hoisted = jaxpr.replace(constvars=[], invars=[*jaxpr.constvars, *jaxpr.invars])
        self.program = flattened(hoisted)
        for n, x in enumerate(self.constants):
            if _is_key(x):  # it will be given as words, like any other
                words = Variable((*x.shape, 2), np.dtype(np.uint32))
                self.program.steps.insert(
                    0, Step("random_wrap", [words], [self.program.inputs[n]], {})
                )
                self.program.inputs[n] = words
        self.n_shared = len(self.program.inputs) - len(inputs[1])

    def written(self, target: Target) -> Operations:
        """The body of `@play`, whose parameters are `self.parameters`."""
        code, program = Operations(target), self.program

        def buffer(number: int, like: Any) -> Buffer:
            stored = np.dtype(np.uint8) if like.dtype == BOOL else like.dtype
            pointer, own = f"%a{number}", number >= self.n_shared
            if own:
                step = f"getelementptr inbounds {code.type(stored)}, ptr {pointer}, i32 %lane"
                pointer = code.emit(step, INDEX).text
            stride = Value("%lanes", INDEX) if own else constant(1)
            return Buffer(
                code, pointer, like.shape, like.dtype, own and target.width > 1, stored, stride
            )

        buffers = [buffer(*each) for each in enumerate((*program.inputs, *program.outputs))]
        given, made = buffers[: len(program.inputs)], buffers[len(program.inputs) :]
        inputs = [Array.of(x, COSTLY * (n >= self.n_shared)) for n, x in enumerate(given)]
        write(zip(made, Scope(code).run(program, inputs), strict=True))
        return code

    @property
    def operations(self) -> float:
        """About how many one lane takes, or infinity if it has a loop or a branch."""
        if any(x.name in ("while", "scan", "cond") for x in self.program.steps):
            return math.inf
        return sum(
            max(math.prod(x.shape) for x in (*step.inputs, *step.outputs))
            for step in self.program.steps
        )

    @property
    def pointers(self) -> list[str]:
        return [f"%a{n}" for n in range(len(self.program.inputs) + len(self.program.outputs))]

    def inputs(self, shared: Any, lanes: Any) -> tuple[list[Any], list[Any]]:
        """The arrays that all lanes read, and those with an entry for each."""
        shared, lanes = _plain((self.constants, shared)), _plain(lanes)
        shapes, count = [x.shape for x in self.program.inputs], len(lanes[0])
        shapes[self.n_shared :] = [(count, *shape) for shape in shapes[self.n_shared :]]
        if (given := list(map(np.shape, shared + lanes))) != shapes:
            raise ValueError(f"the kernel takes the shapes {shapes}, not {given}")
        return shared, lanes

    def results(self, arrays: Any) -> Any:
        return _typed(arrays, self.like)


def optimised(
    source: str, machine: Any, vectorise: bool = False, names: Sequence[str] = PASSES
) -> Any:
    """The code is already fused, so a few quick passes are enough.

    With `vectorise`, all of LLVM's run first, to fill vectors from the arrays of a single lane.
    """
    module = llvm.parse_assembly(source, llvm.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    tuning = llvm.create_pipeline_tuning_options(2 if vectorise else 1)
    tuning.loop_vectorization, tuning.loop_unrolling = vectorise, False
    builder = llvm.create_pass_builder(machine, tuning)
    passes = builder.getModulePassManager() if vectorise else llvm.create_new_module_pass_manager()
    for name in names:
        getattr(passes, f"add_{name}_pass")()
    passes.run(module, builder)
    return module
