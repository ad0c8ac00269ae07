"""Moving vectors to and from memory."""

from collections.abc import Sequence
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


def emit_address(
    context: Any, builder: Any, kind: Any, array: Any, indices: Sequence[Any], lanes: int
) -> Any:
    """Emit a pointer to `lanes` elements that lie side by side, from `array[indices]` on."""
    view = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:  # of the first lane and the last
        along, last = 0 if kind.layout == "F" else -1, list(indices)
        last[along] = builder.add(last[along], last[along].type(lanes - 1))
        for end in (indices, last):
            cgutils.get_item_pointer(context, builder, kind, view, end, boundscheck=True)
    pointer = cgutils.get_item_pointer(context, builder, kind, view, indices)
    element = HALF_BITS if kind.dtype == HALF else context.get_data_type(kind.dtype)
    return builder.bitcast(pointer, ir.VectorType(element, lanes).as_pointer())


def _address(context: Any, builder: Any, signature: Any, values: Any, lanes: int) -> Any:
    """`emit_address` for an operation whose first arguments are an array and an index."""
    kind, index = signature.args[:2]
    is_tuple = isinstance(index, types.BaseTuple)
    indices = cgutils.unpack_tuple(builder, values[1]) if is_tuple else [values[1]]
    return emit_address(context, builder, kind, values[0], indices, lanes)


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
def room_for(typing: Any, example: Any, count: Any) -> Any:
    """A pointer to room on the stack for a constant `count` of values like `example`."""

    def emit(context: Any, builder: Any, signature: Any, codes: Any) -> Any:
        return cgutils.alloca_once(builder, codes[0].type, size=count.literal_value)

    return types.CPointer(example)(example, count), emit
