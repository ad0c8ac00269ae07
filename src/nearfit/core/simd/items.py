"""Reading and writing arrays in code that serves one problem, or a problem in each lane.

An index that leaves out the last axis means the vector along it, and a vector as the first index
means a row for each lane. Otherwise the item is a scalar. No index counts from the end.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

from numba import types
from numba.core import cgutils

from nearfit.core.simd.vector import (
    INT32,
    LANES,
    Vector,
    call_llvm,
    coerce,
    primitive,
    repeat,
    shuffle,
    suffix,
)


def _kind_at(array: Any, index: tuple[Any, ...], parts: int) -> Any:
    if isinstance(index[0], Vector):
        return Vector(array.dtype, index[0].lanes)
    return Vector(array.dtype) if len(index) + parts - 1 < array.ndim else array.dtype


def _pointers(
    context: Any, builder: Any, kind: Any, array: Any, kinds: Any, index: Any, parts: int
) -> Iterator[list[Any]]:
    """For each part of an item, one pointer to all of it, or one to each lane."""
    view, rest = context.make_array(kind)(context, builder, array), slice(1, len(kinds))
    others = coerce(context, builder, index[rest], kinds[rest], types.intp)
    if isinstance(kinds[0], Vector):
        rows = [builder.extract_element(index[0], INT32(i)) for i in range(kinds[0].lanes)]
    else:
        rows = [context.cast(builder, index[0], kinds[0], types.intp)]
    pointer = partial(cgutils.get_item_pointer, context, builder, kind, view)
    is_checked = context.enable_boundscheck
    for part in range(parts):
        last = [cgutils.intp_t(part), cgutils.intp_t(0)][: kind.ndim - len(kinds)]
        yield [pointer([row, *others, *last], boundscheck=is_checked) for row in rows]


def _reader(array: Any, index: tuple[Any, ...], parts: int) -> Any:
    kind = _kind_at(array, index, parts)
    result = kind if parts == 1 else types.UniTuple(kind, parts)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        codes, held = cgutils.unpack_tuple(builder, values[1]), context.get_value_type(kind)
        read = []
        for pointers in _pointers(context, builder, array, values[0], index, codes, parts):
            if len(pointers) == 1:
                value = builder.load(builder.bitcast(pointers[0], held.as_pointer()), align=1)
            else:
                value = held(None)
                for lane, pointer in enumerate(pointers):
                    value = builder.insert_element(value, builder.load(pointer), INT32(lane))
            read.append(value)
        return read[0] if parts == 1 else context.make_tuple(builder, result, read)

    return result(array, types.StarArgTuple.from_types(index)), emit


def _writer(array: Any, arguments: tuple[Any, ...], parts: int) -> Any:
    index, given = arguments[:-1], arguments[-1]
    kind = _kind_at(array, index, parts)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        *codes, value = cgutils.unpack_tuple(builder, values[1])
        pieces = [value] if parts == 1 else cgutils.unpack_tuple(builder, value)
        pieces = coerce(context, builder, pieces, [given] if parts == 1 else given, kind)
        places = _pointers(context, builder, array, values[0], index, codes, parts)
        for pointers, piece in zip(places, pieces, strict=True):
            if len(pointers) == 1:
                builder.store(piece, builder.bitcast(pointers[0], piece.type.as_pointer()), align=1)
            else:
                for lane, pointer in enumerate(pointers):
                    builder.store(builder.extract_element(piece, INT32(lane)), pointer)

    return types.none(array, types.StarArgTuple.from_types(arguments)), emit


@primitive
def item(typing: Any, array: Any, *index: Any) -> Any:
    """`array[index]`."""
    return _reader(array, index, 1)


@primitive
def set_item(typing: Any, array: Any, *index_and_value: Any) -> Any:
    """`array[index] = value`."""
    return _writer(array, index_and_value, 1)


@primitive
def entry(typing: Any, array: Any, *index: Any) -> Any:
    """The pair `array[index, 0], array[index, 1]`."""
    return _reader(array, index, 2)


@primitive
def set_entry(typing: Any, array: Any, *index_and_pair: Any) -> Any:
    """`array[index, 0], array[index, 1] = pair`."""
    return _writer(array, index_and_pair, 2)


def _pointer_to_pairs(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """LANES pairs of a matrix, from a row and column on, as one vector."""
    (matrix, *kinds), (row, first) = signature.args[:3], values[1:3]
    pointer, _ = (  # that to the last pair is made only to be checked
        next(_pointers(context, builder, matrix, values[0], kinds, [row, column], 2))[0]
        for column in (first, builder.add(first, first.type(LANES - 1)))
    )
    both = context.get_value_type(Vector(matrix.dtype, 2 * LANES))
    return builder.bitcast(pointer, both.as_pointer())


@primitive
def entries(typing: Any, matrix: Any, row: Any, first: Any) -> Any:
    """The pairs `matrix[row, first : first + LANES]`, as a pair of vectors."""
    result = types.UniTuple(Vector(matrix.dtype), 2)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        both = builder.load(_pointer_to_pairs(context, builder, signature, values), align=1)
        parts = [shuffle(builder, both, both, range(part, 2 * LANES, 2)) for part in range(2)]
        return context.make_tuple(builder, result, parts)

    return result(matrix, row, first), emit


@primitive
def set_entries(typing: Any, matrix: Any, row: Any, first: Any, pair: Any) -> Any:
    """The inverse of `entries`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        high, low = cgutils.unpack_tuple(builder, values[3])
        both = shuffle(builder, high, low, [i // 2 + i % 2 * LANES for i in range(2 * LANES)])
        builder.store(both, _pointer_to_pairs(context, builder, signature, values), align=1)

    return types.none(matrix, row, first, pair), emit


@primitive
def load_where(typing: Any, array: Any, first: Any, mask: Any, filler: Any) -> Any:
    """The vector from `array[first]` on where `mask` holds, and `filler` in the other lanes.

    Those are not read, so they may lie beyond the array's end.
    """
    kind = Vector(array.dtype, mask.lanes)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        [[pointer]] = _pointers(context, builder, array, values[0], [first], values[1:2], 1)
        others, alignment = repeat(builder, values[3], mask.lanes), INT32(1)
        name = f"llvm.masked.load.{suffix(kind)}.p0"
        return call_llvm(builder, name, others.type, [pointer, alignment, values[2], others])

    return kind(array, first, mask, array.dtype), emit
