"""Moving vectors to and from arrays, and hints to the compiler."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from nearfit.core.simd.halves import HALF, HALF_BITS, emit_float32
from nearfit.core.simd.vector import INT32, LANES, Vector, call_llvm, constant, primitive


def _index_type(index: Any) -> Any:
    return (
        types.UniTuple(types.intp, len(index)) if isinstance(index, types.BaseTuple) else types.intp
    )


def _address(context: Any, builder: Any, signature: Any, values: Any, lanes: int) -> Any:
    """A pointer to `lanes` elements that lie side by side in memory, from `array[index]` on."""
    kind, index = signature.args[:2]
    array = context.make_array(kind)(context, builder, values[0])
    is_tuple = isinstance(index, types.BaseTuple)
    indices = list(cgutils.unpack_tuple(builder, values[1])) if is_tuple else [values[1]]
    if context.enable_boundscheck:
        # Check the first lane and the last.
        along = 0 if kind.layout == "F" else -1
        last = list(indices)
        last[along] = builder.add(last[along], last[along].type(lanes - 1))
        for end in (indices, last):
            cgutils.get_item_pointer(context, builder, kind, array, end, boundscheck=True)
    pointer = cgutils.get_item_pointer(context, builder, kind, array, indices)
    element = HALF_BITS if kind.dtype == HALF else context.get_data_type(kind.dtype)
    return builder.bitcast(pointer, ir.VectorType(element, lanes).as_pointer())


@primitive
def load(typing: Any, array: Any, index: Any, lanes: Any = LANES) -> Any:
    """The vector that starts at `array[index]` and runs along the array's contiguous axis.

    Halves become float32.
    """
    count, lanes = constant(lanes)
    vector = Vector(types.float32 if array.dtype == HALF else array.dtype, count)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        held = builder.load(_address(context, builder, signature, values, vector.lanes), align=1)
        return emit_float32(builder, held) if array.dtype == HALF else held

    return vector(array, _index_type(index), lanes), emit


@primitive
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write `vector` from `array[index]` on, along the array's contiguous axis."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = _address(context, builder, signature, values, vector.lanes)
        builder.store(values[2], pointer, align=1)

    return types.none(array, _index_type(index), vector), emit


@primitive
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start bringing `array[index]` into the processor's cache."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = builder.bitcast(
            _address(context, builder, signature, values, 1), cgutils.voidptr_t
        )
        read, keep_close, as_data = INT32(0), INT32(3), INT32(1)
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), [pointer, read, keep_close, as_data])

    return types.none(array, _index_type(index)), emit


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

    For a loop of few turns that gains nothing, and takes long to compile. This emits no
    instruction, only a call of the kind that LLVM may not put under a new condition.
    """

    def emit(context: Any, builder: Any, *_: Any) -> None:
        nothing = ir.InlineAsm(ir.FunctionType(ir.VoidType(), []), "", "", side_effect=True)
        builder.call(nothing, [], attrs=("convergent", "nounwind"))

    return types.none(), emit


@primitive
def as_index(typing: Any, number: Any) -> Any:
    """Any integer as an int64, so that a function that receives it is compiled only once."""
    return types.int64(types.int64), lambda context, builder, signature, values: values[0]
