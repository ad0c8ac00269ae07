"""What a function reads from outside itself: globals, closures, defaults and attributes.

Compiling freezes those values. So each read is kept, and made again before every search.
"""

import builtins
import inspect
from collections.abc import Callable
from functools import partial
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from nearfit.core.arrays import Array
from nearfit.core.inputs.frames import has_large_integers
from nearfit.neighbours.metrics.user.changes import fingerprint, is_copied, is_readable
from nearfit.neighbours.metrics.user.compiler.library.containers import (
    LIST,
    READ_ONLY,
    BoundMethod,
    Buffer,
    Items,
)
from nearfit.neighbours.metrics.user.compiler.library.numbers import Approx
from nearfit.neighbours.metrics.user.compiler.values import Unsupported, as_scalar, describe

_KINDS: dict[Any, type] = {bool: bool, int: int, float: float}
_KINDS |= {np.bool_: bool, np.int64: int, np.float64: float}
_LONGEST_TUPLE = 8  # a longer one of numbers is held like a list
_MOST_OBJECTS = 64  # in a list or set; a loop over them is compiled once for each
_FIELD = type(NamedTuple("Example", [("field", int)]).field)  # type: ignore[attr-defined]
_ABSENT = object()
_PLAIN_DESCRIPTORS = (FunctionType, MemberDescriptorType, staticmethod, classmethod, _FIELD)


class Captured:
    """The reads that one compilation made, and the copies of arrays that its code points to."""

    def __init__(self) -> None:
        self._reads: list[tuple[Callable[[], Any], Any]] = []
        self._values: dict[Any, Any] = {}
        self._alive: list[Any] = []

    def is_current(self) -> bool:
        return all(fingerprint(_attempt(read)) == seen for read, seen in self._reads)

    def read(self, get: Callable[[Any, Any], Any], owner: Any, key: Any) -> Any:
        """`get(owner, key)`, as the compiler holds such a value."""
        if (place := (get, id(owner), key)) not in self._values:
            value = self._watch(partial(get, owner, key))
            self._values[place] = value if value is _ABSENT else self.convert(value)
        if self._values[place] is _ABSENT:
            raise Unsupported(f"it reads {key!r}, which is not defined")
        return self._values[place]

    def _watch(self, read: Callable[[], Any]) -> Any:
        value = _attempt(read)
        self._reads.append((read, fingerprint(value)))
        self._alive.append(value)  # so that no other object takes an id
        return value

    def items(self, owner: Any, name: str) -> Any:
        """The tuple or dict in an attribute such as `__defaults__`, with each item converted."""
        self._watch(partial(_entries, owner, name))
        held = getattr(owner, name) or ()
        if type(held) is dict:
            return {key: self.convert(value) for key, value in held.items()}
        return tuple(map(self.convert, held))

    def getter(self, owner: Any, name: str) -> Any:
        """The function behind a property, or None if this is no property."""
        return self.read(_getter, owner, name)

    def attribute(self, owner: Any, name: str) -> Any:
        """A stored attribute or a method. A computed one is refused, since it may vary."""
        if not isinstance(owner, ModuleType):
            found = inspect.getattr_static(owner, name, _ABSENT)
            is_computed = hasattr(type(found), "__get__") and type(found) not in _PLAIN_DESCRIPTORS
            if found is _ABSENT or is_computed or _has_own_lookup(owner):
                raise Unsupported(f"it uses .{name} of {describe(owner)}")
        return self.read(getattr, owner, name)

    def convert(self, value: Any) -> Any:
        """A value of Python's, as the compiler holds it."""
        kind = type(value)
        if kind is MethodType:
            return BoundMethod(value.__func__, value.__self__)
        if kind in (np.bool_, np.int64, np.float64):  # which must not get Python's arithmetic
            return as_scalar(value.item())
        if kind is np.ndarray:
            return self._array(value)
        return self._collection(value) if kind in (list, tuple, set, frozenset) else value

    def _array(self, array: Array) -> Buffer:
        if array.dtype.type not in _KINDS:
            raise Unsupported(f"it uses an array of {array.dtype}, not float64, int64 or bool")
        if array.ndim not in (1, 2):
            raise Unsupported(f"it uses an array with {array.ndim} axes")
        if is_copied(array):
            return self._buffer(array, _KINDS[array.dtype.type], READ_ONLY)
        if not is_readable(array):
            raise Unsupported(f"it uses a large array of {array.dtype}, not float64")
        self._alive.append(array)
        strides = tuple(stride // array.itemsize for stride in array.strides)
        return Buffer(array.ctypes.data, array.shape, strides, float, READ_ONLY)

    def _collection(self, items: Any) -> Any:
        kind = type(items)
        if not is_copied(items):
            raise Unsupported(f"it uses a very long {kind.__name__}, not an array")
        if kind is list or (kind is tuple and len(items) > _LONGEST_TUPLE):
            kinds = _kinds_in(items)
            if len(kinds) == 1 and None not in kinds:
                return self._buffer(np.array(items), kinds.pop(), LIST)
            # In pairs such as (column, weight), an int must stay an int.
            if kinds == {int, float} and type(items[0]) is not tuple:
                return self._buffer(np.array(items), Approx, LIST)
        if len(items) > _MOST_OBJECTS:
            raise Unsupported(f"it uses a {kind.__name__} of more than {_MOST_OBJECTS} objects")
        values = tuple(map(self.convert, items))
        return values if kind is tuple else Items(values, kind is list)

    def _buffer(self, array: Array, kind: type, mode: str) -> Buffer:
        may_round = array.dtype == object or (kind is Approx and np.abs(array).max() >= 2**53)
        if may_round or has_large_integers(array):
            raise Unsupported("it uses an integer beyond 2**53")
        words = np.zeros((1 + (kind is Approx), *array.shape))
        words[0] = array
        self._alive.append(words)
        strides = (*array.shape[1:], 1)
        return Buffer(
            words.ctypes.data, array.shape, strides, kind, mode, array.size, kind is Approx
        )


def global_value(function: FunctionType, name: str) -> Any:
    return function.__globals__[name] if name in function.__globals__ else vars(builtins)[name]


def free_value(function: FunctionType, index: int) -> Any:
    return (function.__closure__ or ())[index].cell_contents


def dict_view(mapping: dict[Any, Any], name: str) -> list[Any]:
    return list(getattr(mapping, name)())


def _entries(owner: Any, name: str) -> tuple[Any, ...]:
    held = getattr(owner, name) or ()
    return tuple(held.items() if type(held) is dict else held)


def _getter(owner: Any, name: str) -> Any:
    found = inspect.getattr_static(owner, name, None)
    is_called = type(found) is property and not (isinstance(owner, type) or _has_own_lookup(owner))
    return found.fget if is_called else None


def _has_own_lookup(owner: Any) -> bool:
    return isinstance(type(owner).__getattribute__, FunctionType)


def _attempt(read: Callable[[], Any]) -> Any:
    try:
        return read()
    except (LookupError, AttributeError, ValueError):  # the last is an empty cell's
        return _ABSENT


def _kinds_in(items: Any) -> set[Any]:
    """The kinds of number in a list, or in a list of equally long lists; None for other objects."""
    is_nested = all(type(row) in (list, tuple) and len(row) == len(items[0]) for row in items)
    return {_KINDS.get(type(each)) for row in (items if is_nested else [items]) for each in row}
