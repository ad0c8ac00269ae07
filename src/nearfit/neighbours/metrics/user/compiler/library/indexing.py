"""Subscripts, with Python's rules for negative indices and slices."""

from typing import Any

from nearfit.neighbours.metrics.user.compiler.library.containers import (
    LIST,
    WRITABLE,
    Buffer,
    GrowingList,
    Items,
    Mapped,
    Slice,
    Span,
    append,
    as_vector,
    item,
    length,
    new_buffer,
    new_list,
    put,
    set_item,
    transposed,
    view,
)
from nearfit.neighbours.metrics.user.compiler.library.vectors import at, copy
from nearfit.neighbours.metrics.user.compiler.primitives import offset, refuse, require, select


def _whole(value: Any) -> Any:
    if isinstance(value, bool) or not isinstance(value, int):
        refuse("it uses {} as an index", value)
    return value


def _position(index: Any, size: Any) -> Any:
    require((_whole(index) >= -size) & (index < size), "an index is out of range")
    return select(index < 0, index + size, index)


def span(start: Any, stop: Any = None, step: Any = 1) -> Span:
    """`range`."""
    if stop is None:
        return span(0, start)
    distance = _whole(stop) - _whole(start)
    if _whole(step) == 1:
        return Span(start, select(distance > 0, distance, 0), step)
    return Span(start, max(-(-distance // step), 0), step)


def _sliced(where: Slice, size: Any) -> Span:
    """The positions that a slice picks."""
    if where.step is None:
        return span(_end(where.start, 0, 0, size), _end(where.stop, size, 0, size))
    low = select(_whole(where.step) < 0, -1, 0)
    first, last = select(low < 0, size - 1, 0), select(low < 0, -1, size)
    return span(_end(where.start, first, low, size), _end(where.stop, last, low, size), where.step)


def _end(given: Any, default: Any, low: Any, size: Any) -> Any:
    if given is None:
        return default
    return min(max(select(_whole(given) < 0, given + size, given), low), size + low)


def get(items: Any, index: Any) -> Any:
    """`items[index]`."""
    if isinstance(items, Buffer) and items.mode != LIST:
        return _of_array(items, index)
    require(not isinstance(items, Mapped), "it indexes an iterator")
    require(not isinstance(items, Items) or items.is_list, "it indexes a set")
    require(type(items) is not dict, "it looks in a dict for a key that varies")
    if not isinstance(index, Slice):
        return item(items, _position(index, length(items)))
    if isinstance(items, Buffer):
        return _of_array(items, index)
    require(isinstance(items, GrowingList), "it slices a tuple, a range or a list of objects")
    part = new_list()
    for position in _sliced(index, length(items)):
        append(part, item(items, position))
    return part


def _of_array(array: Buffer, index: Any) -> Any:
    if type(index) is tuple:
        require((len(index) == 2) & (len(array.shape) == 2), "it has the wrong number of indices")
        require(isinstance(index[1], (int, Slice)), "it picks the columns of a matrix")
        if not isinstance(index[0], Slice):
            return _of_array(_of_array(array, _whole(index[0])), index[1])
        return transposed(_of_array(transposed(_of_array(array, index[0])), index[1]))
    if isinstance(index, Slice):
        rows, stride = _sliced(index, length(array)), array.strides[0]
        shape = (rows.length,) + array.shape[1:]  # noqa: RUF005
        strides = (stride * rows.step,) + array.strides[1:]  # noqa: RUF005
        return view(array, offset(0, rows.start, stride), shape, strides)
    if isinstance(index, (Buffer, GrowingList)):
        return _picked(array, _positions(array, index))
    return item(array, _position(index, length(array)))


def _positions(vector: Buffer, index: Any) -> Buffer:
    """The positions that `index` picks. It is a mask, or an array or list of indices."""
    require(len(vector.shape) == 1, "it picks the rows of a matrix")
    positions, found = new_buffer((length(index),), int), 0
    is_mask = isinstance(index, Buffer) and as_vector(index).kind is bool
    if is_mask:
        require(length(index) == length(vector), "a mask has the wrong length")
    for place in range(length(index)):
        if not is_mask:
            put(positions, found, _position(item(index, place), length(vector)))
            found += 1
        elif item(index, place):
            put(positions, found, place)
            found += 1
    return view(positions, 0, (found,), (1,))


def _picked(vector: Buffer, positions: Buffer) -> Buffer:
    picked = new_buffer(positions.shape, vector.kind, vector.may_be_int)
    for place in range(length(positions)):
        put(picked, place, item(vector, item(positions, place)))
    return picked


def assign(items: Any, index: Any, value: Any) -> None:
    """`items[index] = value`."""
    if isinstance(items, GrowingList):
        set_item(items, _position(index, length(items)), value)
        return
    if not isinstance(items, Buffer) or items.mode != WRITABLE:
        refuse("it changes an object that it did not make")
    require(not items.may_be_int, "it changes an array that may hold integers")
    if type(index) is tuple and isinstance(index[0], int):
        require((len(index) == 2) & (len(items.shape) == 2), "it has the wrong number of indices")
        assign(_of_array(items, index[0]), index[1], value)
    elif isinstance(index, (Buffer, GrowingList)):
        _fill(items, _positions(items, index), value)
    elif isinstance(index, int) and len(items.shape) == 1:
        put(items, _position(index, length(items)), value)
    else:
        fill(_of_array(items, index), value)


def fill(array: Buffer, value: Any) -> None:
    """`array[:] = value`."""
    if len(array.shape) == 1:
        _fill(array, span(length(array)), value)
        return
    require(not isinstance(value, Buffer), "it fills a matrix from an array")
    for row in range(length(array)):
        fill(item(array, row), value)


def _fill(vector: Buffer, positions: Any, value: Any) -> None:
    if isinstance(value, Buffer):
        require(length(value) == length(positions), "its arrays differ in length")
        value = copy(value)  # as NumPy does where they overlap
    for place in range(length(positions)):
        put(vector, item(positions, place), at(value, place))
