"""Noticing that a value has changed since it was compiled into a function."""

from types import MethodType
from typing import Any

import numpy as np

# A copy is compared with its original before every search, so it must be small.
_LARGEST_COPY_OF_FLOATS = 1 << 20  # bytes; Numba too reads any larger array where it lies
_LARGEST_COPY, _MOST_ITEMS = 1 << 25, 1 << 16
_NUMBERS = bool, int, float, np.bool_, np.int64, np.float64


def is_copied(value: Any) -> bool:
    """Whether compiled code works on a copy of this array, list, tuple or set."""
    if type(value) is np.ndarray:
        return value.nbytes <= (_LARGEST_COPY_OF_FLOATS if is_readable(value) else _LARGEST_COPY)
    first = next(iter(value), None)
    return len(value) * (len(first) if isinstance(first, list | tuple) else 1) <= _MOST_ITEMS


def is_readable(array: Any) -> bool:
    """Whether compiled code can read this array where it lies."""
    return bool(array.dtype == float and array.flags.aligned)


def fingerprint(value: Any) -> Any:
    """A summary that is equal for two values if compiled code could not tell them apart.

    Other objects count by their id, so they must be kept alive.
    """
    kind = type(value)
    if kind is np.ndarray:
        contents = value.tobytes() if is_copied(value) else (value.ctypes.data, value.strides)
        return value.dtype, value.shape, contents
    if kind in (list, set, frozenset) or isinstance(value, tuple):
        return (kind, *map(fingerprint, value)) if is_copied(value) else kind
    if kind is MethodType:
        return id(value.__func__), id(value.__self__)
    return (kind, repr(value)) if kind in _NUMBERS or kind is str else id(value)
