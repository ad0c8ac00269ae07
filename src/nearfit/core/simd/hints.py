"""Hints to the compiler, which change no result."""

from typing import Any

from llvmlite import ir
from numba import types

from nearfit.core.simd.vector import primitive


@primitive
def unsigned(typing: Any, index: Any) -> Any:
    """Mark an index as not negative, which spares the test for counting from the end."""
    return types.uint64(types.int64), lambda context, builder, signature, values: values[0]


@primitive
def never_inline(typing: Any) -> Any:
    """Stop the calling function from being inlined, so that its own callers compile sooner."""
    return types.none(), lambda context, builder, *_: builder.function.attributes.add("noinline")


@primitive
def rolled(typing: Any) -> Any:
    """Stop the enclosing loop from being vectorised or partly unrolled.

    A loop of few turns gains nothing from either, and both take long to compile. This emits no
    instruction, only a convergent call, which LLVM may not copy under a new condition.
    """

    def emit(context: Any, builder: Any, *_: Any) -> None:
        nothing = ir.InlineAsm(ir.FunctionType(ir.VoidType(), []), "", "", side_effect=True)
        builder.call(nothing, [], attrs=("convergent", "nounwind"))

    return types.none(), emit


@primitive
def as_index(typing: Any, number: Any) -> Any:
    """Any integer as an int64, so that a function that receives it is compiled only once."""
    return types.int64(types.int64), lambda context, builder, signature, values: values[0]


@primitive
def align_stack(typing: Any) -> Any:
    """Align the calling kernel's stack, so that no vector spilled there straddles cache lines."""

    def emit(context: Any, builder: Any, signature: Any, codes: Any) -> None:
        builder.function.attributes.alignstack = 64
        builder.function.attributes.add("noredzone")  # llvmlite prints no set that it finds empty

    return types.none(), emit
