"""Arrays, lists and the other things that can be indexed or looped over."""

from typing import Any, NamedTuple

from nearfit.neighbours.metrics.user.compiler.emitter import NO_ROOM_FOR_ERRORS
from nearfit.neighbours.metrics.user.compiler.library.numbers import Approx, approx
from nearfit.neighbours.metrics.user.compiler.primitives import (
    allocate,
    arrays_keep_errors,
    count,
    doubt_unless,
    is_known,
    load,
    new_counter,
    offset,
    refuse,
    require,
    select,
    store,
    truncate,
)

READ_ONLY, WRITABLE, LIST = "read-only", "writable", "list"

_WORD = 8  # bytes


class Buffer(NamedTuple):
    """An array of one or two axes. Whatever its kind, each element is stored as a float."""

    address: Any
    shape: tuple[Any, ...]
    strides: tuple[Any, ...]  # in words
    kind: type  # bool, int, float or Approx
    mode: str  # LIST stands for a list that cannot change, and has no arithmetic of its own
    errors: Any = 0  # for Approx: how many words after its value an element's error lies
    may_be_int: Any = False  # for Approx


class GrowingList(NamedTuple):
    """A list that the function made. Its header holds the length, capacity and items' address.

    An item is three words: a value, its error and a tag. A nested list's value is its header.
    """

    header: Any


_FLOAT_TAG, _MAYBE_INT_TAG, _INT_TAG, _BOOL_TAG, _LIST_TAG = 0.0, 1.0, 2.0, 3.0, 4.0


class Items(NamedTuple):
    """From outside the function: a set, or a list that holds other things than numbers."""

    values: tuple[Any, ...]
    is_list: bool


class Span(NamedTuple):
    """A `range`."""

    start: Any
    length: Any
    step: Any


class Slice(NamedTuple):
    start: Any
    stop: Any
    step: Any = None


class Mapped(NamedTuple):
    """What `map`, `zip`, `enumerate` and `reversed` give. It can be used only once."""

    function: Any
    sources: tuple[Any, ...]


class Generated(NamedTuple):
    """All that a generator expression yields. It can be used only once, and straight away."""

    items: GrowingList


class Cursor(NamedTuple):
    """How far a loop has come in what it loops over."""

    source: Any
    counter: Any


class Closure(NamedTuple):
    """A function made by the user's function, such as a comprehension."""

    code: Any
    scope: Any  # the function whose globals it shares
    free_values: tuple[Any, ...]
    defaults: tuple[Any, ...]


class BoundMethod(NamedTuple):
    function: Any
    owner: Any
    name: str = ""


def same(value: Any) -> Any:
    return value


def each(function: Any, values: tuple[Any, ...], argument: Any) -> tuple[Any, ...]:
    """`function(value, argument)` of all values. It recurses, so that their types may differ."""
    if len(values) == 0:
        return ()
    return (function(values[0], argument),) + each(function, values[1:], argument)  # noqa: RUF005


def length(items: Any) -> Any:
    if isinstance(items, Buffer):
        return items.shape[0]
    if isinstance(items, GrowingList):
        return truncate(load(items.header, 0))
    if isinstance(items, Span):
        return items.length
    if isinstance(items, Mapped):
        return _shortest(items.sources)
    if type(items) is tuple:
        return len(items)
    if isinstance(items, Items):
        return len(items.values)
    return refuse("it uses {} as a list", items)


def _shortest(sources: tuple[Any, ...]) -> Any:
    if len(sources) == 1:
        return length(sources[0])
    return min(length(sources[0]), _shortest(sources[1:]))


def item(items: Any, index: Any) -> Any:
    """`items[index]`, for an index from 0 that is known to be in range."""
    if isinstance(items, Buffer):
        if len(items.shape) == 1:
            return _element(items, offset(0, index, items.strides[0]))
        return view(items, offset(0, index, items.strides[0]), items.shape[1:], items.strides[1:])
    if isinstance(items, GrowingList):
        slot = _slot(items, index)
        if load(slot, 2) == _LIST_TAG:
            return GrowingList(truncate(load(slot, 0)))
        if load(slot, 2) == _INT_TAG:
            return truncate(load(slot, 0))
        doubt_unless(load(slot, 2) != _BOOL_TAG)
        return Approx(load(slot, 0), load(slot, 1), load(slot, 2) == _MAYBE_INT_TAG)
    if isinstance(items, Span):
        return offset(items.start, index, items.step)
    if isinstance(items, Mapped):
        return items.function(*each(item, items.sources, index))
    if isinstance(items, Items):
        return item(items.values, index)
    require(len(items) > 0, "an index is out of range")
    if len(items) == 1:
        return items[0]
    half = len(items) // 2  # a tuple's items may differ in type, so each needs its own path
    return item(items[:half], index) if index < half else item(items[half:], index - half)


def iterate(items: Any) -> Cursor:
    if isinstance(items, Cursor):
        return items
    return Cursor(items, new_counter())


def advance(cursor: Cursor) -> tuple[Any, bool]:
    index = count(cursor.counter)
    if index < length(cursor.source):
        return item(cursor.source, index), True
    return None, False


def unpack(items: Any, wanted: int) -> tuple[Any, ...]:
    require(length(items) == wanted, "it unpacks the wrong number of values")
    if type(items) is tuple:
        return items
    return _first(items, wanted)


def as_tuple(items: Any) -> tuple[Any, ...]:
    require(is_known(length(items)), "it makes a tuple whose length may vary")
    return unpack(items, length(items))


def _first(items: Any, wanted: int) -> tuple[Any, ...]:
    if wanted == 0:
        return ()
    return _first(items, wanted - 1) + (item(items, wanted - 1),)  # noqa: RUF005


# Arrays


def new_buffer(shape: tuple[Any, ...], kind: type, may_be_int: Any = False) -> Buffer:
    """An array whose elements are still to be written."""
    require((shape[0] >= 0) & (shape[-1] >= 0), "it makes an array of a negative size")
    if len(shape) == 1:
        size, strides = shape[0], (1,)
    else:
        require(len(shape) == 2, "it makes an array with more than two axes")
        size, strides = shape[0] * shape[1], (shape[1], 1)  # type: ignore[assignment]
    if kind is float and arrays_keep_errors():
        kind = Approx
    address = allocate(size * (_WORD * (1 + (kind is Approx))))
    return Buffer(address, shape, strides, kind, WRITABLE, size, may_be_int)


def view(array: Buffer, at: Any, shape: tuple[Any, ...], strides: tuple[Any, ...]) -> Buffer:
    address = offset(array.address, at, _WORD)
    return Buffer(address, shape, strides, array.kind, array.mode, array.errors, array.may_be_int)


def transposed(array: Buffer) -> Buffer:
    return view(array, 0, array.shape[::-1], array.strides[::-1])


def with_mode(array: Buffer, mode: str) -> Buffer:
    address, shape, strides = array.address, array.shape, array.strides
    return Buffer(address, shape, strides, array.kind, mode, array.errors, array.may_be_int)


def _element(array: Buffer, at: Any) -> Any:
    value = load(array.address, at)
    if array.kind is Approx:
        return Approx(value, load(array.address, offset(at, array.errors, 1)), array.may_be_int)
    if array.kind is int:
        return truncate(value)
    return array.kind(value)


def put(vector: Buffer, index: Any, value: Any) -> None:
    """`vector[index] = value`, for an index in range and a value that NumPy would not cut down."""
    at, number = offset(0, index, vector.strides[0]), approx(value)
    store(vector.address, at, number.value)
    if vector.kind is Approx:
        store(vector.address, offset(at, vector.errors, 1), number.error)
    elif vector.kind is float:
        require(number.error == 0, NO_ROOM_FOR_ERRORS)
    else:
        require(isinstance(value, vector.kind), "it stores a number in an array of a narrower type")


def as_vector(items: Any, bools_count: bool = False) -> Any:
    """An array of one axis, or the numbers of a list or tuple as one.

    A boolean in a list is taken as 0 or 1 if `bools_count`. Otherwise the code gives up there.
    """
    if isinstance(items, Buffer):
        require(len(items.shape) == 1, "it does arithmetic on a whole matrix")
        return items
    if not isinstance(items, GrowingList):
        is_list = isinstance(items, Items) and items.is_list
        if not (is_list or isinstance(items, Span) or type(items) is tuple):
            refuse("it uses {} as an array", items)
        return as_vector(list_of(items), bools_count)
    size, has_ints = length(items), False
    for index in range(size):
        tag = load(_slot(items, index), 2)
        doubt_unless((tag < _BOOL_TAG) | ((tag == _BOOL_TAG) & bools_count))
        has_ints = has_ints | (tag != _FLOAT_TAG)
    return Buffer(_slot(items, 0), (size,), (3,), Approx, LIST, 1, has_ints)


# Lists


def new_list(*values: Any) -> GrowingList:
    items = GrowingList(allocate(3 * _WORD))
    for field in (0, 1, 2):
        store(items.header, field, 0.0)
    each(_append_to, values, items)
    return items


def list_of(source: Any) -> GrowingList:
    if isinstance(source, Generated):
        return source.items
    items = new_list()
    extend(items, source)
    return items


def extend(items: GrowingList, source: Any) -> None:
    for index in range(length(source)):  # the length at the start, should they be one list
        append(items, item(source, index))


def _slot(items: GrowingList, index: Any) -> Any:
    return offset(truncate(load(items.header, 2)), index, 3 * _WORD)


def _append_to(value: Any, items: GrowingList) -> None:
    append(items, value)


def append(items: GrowingList, value: Any) -> None:
    size = length(items)
    if size == load(items.header, 1):
        capacity = 2 * size + 32
        old, new = _slot(items, 0), allocate(capacity * (3 * _WORD))
        for word in range(3 * size):
            store(new, word, load(old, word))
        store(items.header, 1, capacity)
        store(items.header, 2, new)
    store(items.header, 0, size + 1)
    set_item(items, size, value)


def set_item(items: GrowingList, index: Any, value: Any) -> None:
    slot = _slot(items, index)
    if isinstance(value, GrowingList):
        store(slot, 0, value.header)
        store(slot, 2, _LIST_TAG)
        return
    number = approx(value)
    store(slot, 0, number.value)
    store(slot, 1, number.error)
    if isinstance(value, int):
        store(slot, 2, _BOOL_TAG if isinstance(value, bool) else _INT_TAG)
    else:
        store(slot, 2, select(number.may_be_int, _MAYBE_INT_TAG, _FLOAT_TAG))
