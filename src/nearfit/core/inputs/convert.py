"""Turning what users pass (lists, arrays, columns, frames) into NumPy arrays."""

import datetime
from collections.abc import Iterable, Iterator, Mapping, Set, ValuesView
from contextlib import suppress
from itertools import filterfalse
from operator import length_hint
from typing import Any

import numpy as np

from nearfit.core.arrays import Array
from nearfit.core.errors import InputError, Name, in_row
from nearfit.core.inputs.frames import (
    EXACT_INTEGERS,
    Names,
    as_series,
    frame_to_array,
    is_numpy_series,
    is_polars_series,
    polars_to_array,
    series_to_array,
    with_missing,
)

_TIMES = datetime.date | datetime.timedelta | np.datetime64 | np.timedelta64
_NOT_NUMBERS = str | bytes | np.complexfloating | _TIMES  # though `float` takes some
_PLAIN_NUMBERS = {float, int, bool, np.float64, np.float32, np.int64, np.bool_}
_PLAIN_TIMES = {datetime.date, datetime.datetime, datetime.timedelta, type(None)}
_CONVERT_DATES = (
    "convert them to numbers in a unit of your choice, such as (t - t0) / np.timedelta64(1, 's')"
)


def as_array(values: Any, argument: str) -> Array:
    """`values` as an array of its own type, with masked numbers as NaN. It may be a view.

    No integer is rounded: large ones that stand beside floats or nulls make an array of objects.
    """
    if type(values) is np.ndarray:
        return values
    if is_numpy_series(values):
        return np.asarray(values.to_numpy())
    if is_polars_series(values):
        return polars_to_array(values)
    if is_sparse(values):
        raise InputError(Name(argument), " is a sparse matrix; pass a dense one, from .toarray()")
    if isinstance(values, list | tuple):
        if values and type(values[0]) in _PLAIN_TIMES and set(map(type, values)) <= _PLAIN_TIMES:
            return np.fromiter(values, object, len(values))  # far sooner than NumPy finds that type
        values = _items_converted(values, argument)
    if _has_unit(values):
        raise InputError(
            Name(argument),
            " has a unit, which nearfit would drop; pass its value in a unit of your choice, such "
            "as q.to_value('km') in astropy or q.m_as('km') in pint",
        )
    if isinstance(values, np.ndarray) and hasattr(values, "mask") and np.ma.is_masked(values):
        return with_missing(np.asarray(values), values.mask)
    if (table := frame_to_array(values)) is not None:
        return table
    if (series := as_series(values)) is not None:
        return series_to_array(series)
    if isinstance(values, Mapping):  # as one object: NumPy takes some for a list of their keys
        return np.fromiter([values], object, 1).reshape(())
    try:
        array = np.asarray(values)
    except OverflowError:  # no single unit holds all these times; `in_unit` will say which
        return np.array(values, object)
    except ValueError as error:  # NumPy has no narrower type for ragged lists
        raise _ragged(values, argument) from error
    return _unchanged(values, array) if isinstance(values, list | tuple) else array


def _ragged(rows: Any, argument: str) -> InputError:
    """The error for rows of different lengths, with the first odd one if it can be told."""
    start = "the rows of ", Name(argument), " differ in length"
    lengths = [length_hint(row, 1) for row in rows] if isinstance(rows, list | tuple) else []
    for row, length in enumerate(lengths):
        if length != lengths[0]:
            found = f", which is {length}", in_row([row]), f" but {lengths[0]} in the first"
            return InputError(*start, *found, "; give each the same")
    return InputError(*start, "; give each the same")


def is_sparse(values: Any) -> bool:
    """Whether `values` is one of SciPy's sparse matrices or arrays. This does not import SciPy."""
    return hasattr(type(values), "toarray")


def row_count(values: Any) -> int:
    """`len`, which sparse matrices refuse."""
    return int(values.shape[0]) if is_sparse(values) else len(values)


def as_typed(values: Any, argument: str) -> Array:
    """`as_array`, but objects that are all booleans, or all integers, get that type."""
    array = as_array(values, argument)
    return as_array(array.tolist(), argument) if array.dtype == object else array


def _has_unit(values: Any) -> bool:
    """Whether `values` is a quantity of astropy, pint or unyt."""
    if not hasattr(type(values), "to"):
        return False
    return getattr(values, "unit", getattr(values, "units", None)) is not None


def _items_converted(values: Any, argument: str) -> Any:
    """`values`, with any arrays among them converted: NumPy would drop their masks and units."""
    kinds = {kind for kind in set(map(type, values)) if hasattr(kind, "__array__")}
    if all(kind is np.ndarray or issubclass(kind, np.generic) for kind in kinds):
        is_nested = len(values) and isinstance(values[0], list | tuple)
        if not is_nested or _items_converted(values[0], argument) is values[0]:
            return values
    return [as_array(item, argument) for item in values]


def _unchanged(values: Any, array: Array) -> Array:
    """`array`, which NumPy made from a list; or an array of objects if that changed any value.

    To give all values one type, NumPy rounds large integers, turns numbers into text or durations
    and durations into dates, and wraps around the times that the finest unit cannot count.
    """
    if array.dtype.kind in "mM":
        items = list(values)
        for _ in range(array.ndim - 1):
            items = [item for row in items for item in row]
        if all(map(_is_same_time, items, array.flat)):
            return array
        return np.fromiter(items, object, len(items)).reshape(array.shape)
    if array.dtype.kind == "U":
        objects = np.array(values, object)
        return array if all(isinstance(value, str) for value in objects.flat) else objects
    if array.dtype != np.float64 or not (is_large := np.abs(array) >= EXACT_INTEGERS).any():
        return array
    objects = np.array(values, object)
    return objects if any(isinstance(v, int | np.integer) for v in objects[is_large]) else array


def _is_same_time(given: Any, converted: Any) -> bool:
    if type(given) is not type(converted):
        return False
    if given.dtype == converted.dtype or np.isnat(given):
        return True
    return bool(converted.astype(given.dtype) == given)


def as_floats(
    values: Any, argument: str, *, keep_float32: bool = False, names: Names = None
) -> Array:
    """`values` as float64 in its own shape and layout, with NaN for what is null or masked.

    The result may share memory with the input. An error calls the columns by their `names`.
    """
    array = as_array(values, argument)
    if array.dtype == np.float64 or (keep_float32 and array.dtype == np.float32):
        return array
    if array.dtype.kind in "biuf":
        return array.astype(np.float64)
    if array.dtype == object and set(map(type, array.ravel("K").tolist())) <= _PLAIN_NUMBERS:
        with suppress(OverflowError):  # of an integer, which the loop below reports
            return array.astype(np.float64)
    refuse_other_containers(array, argument)
    numbers = np.empty(array.shape)
    for place, value in np.ndenumerate(array):
        if (number := _as_number(value)) is None:
            is_time = isinstance(value, _TIMES)
            shown = value.item() if isinstance(value, np.generic) and not is_time else value
            raise InputError(
                Name(argument),
                f" must hold real numbers, but has {shown!r}",
                in_row(place, names),
                f"; for dates or durations, {_CONVERT_DATES}" * is_time,
                "; make periods dates with .to_timestamp()" * hasattr(value, "to_timestamp"),
            )
        numbers[place] = number
    return numbers


def refuse_other_containers(array: Array, argument: str) -> None:
    """Refuse records, or a dict, set, iterator or lazy frame that was taken for one object."""
    if array.dtype.names:
        raise InputError(
            Name(argument),
            f" is a structured array, of the fields {list(array.dtype.names)}; pass one field, or "
            "make a data frame of it",
        )
    if array.ndim or array.dtype != object:
        return
    if isinstance(given := array.item(), Mapping):
        advice = "make a data frame of it"
    elif isinstance(given, Set | Iterator | ValuesView):
        advice = "make a list of it"
    elif hasattr(given, "collect"):
        advice = "call its .collect() first"
    else:
        return
    found = f" must be a list, an array or a data frame, not a {type(given).__name__}; "
    raise InputError(Name(argument), found, advice)


def _as_number(value: Any) -> float | None:
    if type(value) is float:
        return value
    if is_missing(value):
        return np.nan
    if isinstance(value, _NOT_NUMBERS) or _has_unit(value):
        return None
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return None


def is_null(value: Any) -> bool:
    """Whether a Python object is None or one of pandas' or NumPy's markers of a missing value."""
    return value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant")


def is_missing(value: Any) -> bool:
    """Whether a Python object is a null, NaN or NaT."""
    return is_null(value) or (isinstance(value, float | np.generic) and bool(value != value))


def first_present(values: Iterable[Any]) -> Any:
    """The first value that is not missing, or None."""
    return next(filterfalse(is_missing, values), None)
