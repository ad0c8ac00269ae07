"""Telling whether a caller passed the same labels or times as before, without reading them again.

The same object may have been changed in place, so its values are compared with a copy.
"""

import operator
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numpy as np

from nearfit.core.arrays import Array
from nearfit.core.inputs.convert import as_array
from nearfit.core.inputs.frames import as_frame, as_series
from nearfit.core.inputs.labelled import pandas_index


def recogniser(values: Any) -> Callable[[Any], bool]:
    """A test of whether something holds what `values` holds now. It may wrongly say no."""
    kind, tests = type(values), list(map(_test_for, _pieces(values)))

    def is_same(other: Any) -> bool:
        if type(other) is not kind:
            return False
        pieces = _pieces(other)
        return len(pieces) == len(tests) and all(map(operator.call, tests, pieces))

    return is_same


def _pieces(values: Any) -> list[Any]:
    """What decides the values, in the forms that are quickest to compare."""
    if type(values) in (np.ndarray, list, tuple) or not hasattr(values, "__len__"):
        return [values]
    if pandas_index(values) is not None and values.ndim == 1:
        held = values.array
        if hasattr(held, "categories"):
            return [held.codes, *_pieces(held.categories.to_series())]
        if values.dtype == "string" and values.dtype.storage == "pyarrow":
            return [held.__arrow_array__()]
        if values.dtype.kind == "M" and hasattr(held, "asi8"):
            return [str(values.dtype), held.asi8]
    if (frame := as_frame(values)) is not None:
        return [piece for column in frame.iter_columns() for piece in _pieces(column.to_native())]
    if (series := as_series(values)) is None:
        return [str(getattr(values, "dtype", "")), as_array(values, "labels")]
    # Numbers may lie in a NumPy array's memory, and change with it. Text in Arrow's form cannot.
    kind, is_pandas = str(series.dtype), series.implementation.is_pandas_like()
    if not is_pandas and kind.startswith(("String", "Categorical", "Enum")):
        return [values]
    return [kind, as_array(values, "labels")]


def _test_for(piece: Any) -> Callable[[Any], bool]:
    if type(piece) is np.ndarray:
        # Only bytes cannot change. Any other read-only array may be written through another view.
        if isinstance(cast(Any, piece.base), bytes) and not piece.flags.writeable:
            return lambda other: other is piece
        array = piece.copy()
        return lambda other: type(other) is np.ndarray and _are_identical(array, other)
    if hasattr(piece, "equals"):
        text = piece.clone() if hasattr(piece, "clone") else piece  # Polars' may change in place
        return lambda other: other is text or (type(other) is type(text) and text.equals(other))
    if type(piece) not in (list, tuple):
        return lambda other: repr(other) == repr(piece) and type(other) is type(piece)
    kept = piece[:]
    # Other types may compare equal and yet differ, like the two 02:30s when clocks go back.
    are_plain = set(map(type, kept)) <= {str, int, type(None)}

    def is_equal(other: Any) -> bool:
        if type(other) is not type(kept) or len(other) != len(kept):
            return False
        with suppress(TypeError, ValueError):  # pandas' NA and arrays are neither equal nor not
            return bool(other == kept) if are_plain else all(map(operator.is_, other, kept))
        return False

    return is_equal


def _are_identical(kept: Array, other: Array) -> bool:
    """Whether two arrays have the same bytes, which for objects are their addresses."""
    if (kept.dtype, kept.shape) != (other.dtype, other.shape):
        return False
    if kept.dtype.kind == "T":
        return bool(np.array_equal(kept, other))
    word = next(f"u{size}" for size in (8, 4, 1) if kept.nbytes % size == 0)
    return bool((_words(kept, word) == _words(other, word)).all())


def _words(array: Array, word: str) -> Array:
    flat = np.ascontiguousarray(array).reshape(-1)
    return np.frombuffer(flat.tobytes(), word) if flat.dtype.hasobject else flat.view(word)
